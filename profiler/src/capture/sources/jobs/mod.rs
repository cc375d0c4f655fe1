//! Counts and times jobs, with watchpoints in each worker. The decoder turns their records into requests.
//!
//! Without this source, samples still say which job they are in. That gives totals, and no counts.

mod hold;
mod news;
mod plan;
mod worker;

use std::io;
use std::os::fd::OwnedFd;

use anyhow::Result;
use aya::maps::{HashMap as BpfMap, MapData};
use foldhash::{HashMap, HashSet};
use profiler_common::jobs::{CallKey, JobEvent, OpenCall};
use profiler_common::maps::Engine;
use profiler_common::marks::{Role, marked};

use self::hold::Holds;
use self::plan::{Program, REGISTERS};
use self::worker::Worker;
use crate::bpf::programs::Plain;
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::capture::tracker::ProcessTracker;
use crate::linux::process;
use crate::linux::ptrace::{PtraceEvent, Ptracer, StopReason, Stopped};
use crate::model::{Event, Loss, Sink, Time};
use crate::php::marks::{JobRules, Marks};
use crate::php::{Hints, PhpProcess, workers};
use crate::target::survey::TargetProcess;

/// On the whole host, counting each Fiber's.
const MAX_OPEN_CALLS: u32 = 16_384;

#[derive(Clone, Copy)]
pub struct JobOptions {
    /// The command that is launched is expected to run jobs.
    pub holds_command: bool,
}

pub struct JobSource {
    /// In the order of [`Program::ALL`].
    programs: Vec<OwnedFd>,
    open_calls: BpfMap<MapData, Plain<CallKey>, Plain<OpenCall>>,
    mismatches: BpfMap<MapData, u64, u8>,
    ptracer: Option<Ptracer>,
    holds: Holds,
    /// By pid, which is also the number in [`Engine::job_watches`]. A child that is forked has its parent's watchpoints.
    workers: HashMap<u32, Worker>,
    /// The processes whose jobs can't be counted, and the reasons that have been given.
    given_up: HashSet<u32>,
    reasons: HashSet<String>,
    /// What the programs have said that may call for other watchpoints.
    news: Vec<JobEvent>,
}

impl Source for JobSource {
    type Options = JobOptions;

    fn require(_: &JobOptions, Requirements { bpf, .. }: &mut Requirements) -> Result<()> {
        bpf.settings.counts_jobs = 1;
        bpf.map_sizes.push(("OPEN_CALLS", MAX_OPEN_CALLS));
        bpf.perf_programs.extend(Program::ALL.map(Program::name));
        Ok(())
    }

    fn attach(options: JobOptions, _: &[TargetProcess], Context { programs, .. }: &mut Context) -> Result<Self> {
        Ok(Self {
            programs: Program::ALL.iter().map(|program| programs.descriptor(program.name())).collect::<Result<_>>()?,
            open_calls: programs.take_map("OPEN_CALLS")?,
            mismatches: programs.take_map("MISMATCHES")?,
            ptracer: options.holds_command.then(Ptracer::new).transpose()?,
            holds: Holds::default(),
            workers: HashMap::default(),
            given_up: HashSet::default(),
            reasons: HashSet::default(),
            news: Vec::new(),
        })
    }

    fn start(&mut self, members: &[TargetProcess], _: u64, context: &mut Context) -> Result<()> {
        for member in members.iter().filter(|member| is_script(member)) {
            if self.adopt(member, member.php.pid, false, context).is_some() {
                self.refresh(member.php.pid, context);
            }
        }
        Ok(())
    }

    fn ptracer(&mut self) -> Option<&mut Ptracer> {
        self.ptracer.as_mut()
    }

    fn act(&mut self, event: Option<PtraceEvent>, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        for event in std::mem::take(&mut self.news) {
            self.on_news(&event, context);
        }
        match &event {
            Some(PtraceEvent::LetGo) => {
                self.holds.clear();
                context.decoder.losses.add(Loss::LetGo, 1);
            }
            Some(PtraceEvent::Stopped(stopped)) => drop(self.on_stop(stopped, context)),
            None => {}
        }
        Ok(())
    }

    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        if self.workers.is_empty() {
            return Ok(());
        }
        let in_use = context.tracker.engines.all(|engine| engine.job_watches);
        self.workers.retain(|&pid, _| in_use.contains(&pid.into()));
        self.given_up.retain(|&pid| process::exists(pid));
        for pid in self.workers.keys().copied().filter(|&pid| !self.holds.has(pid)).collect::<Vec<_>>() {
            self.refresh(pid, context);
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        if context.decoder.requests.are_jobs_only() && !context.decoder.namer.has_seen_job {
            log::warn!(
                "no call of a --request-function was seen; give a function of PHP code with its namespace, as a report \
                 names it"
            );
        }
        self.holds.clear();
        self.ptracer = None;
        self.workers.clear();
        Ok(())
    }
}

impl Decode for JobSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        match record {
            RingRecord::Name(name, _) => {
                let pattern = decoder.namer.marks.of(name.id).map(|marked| &marked.pattern);
                if pattern.zip(decoder.frame_of(name.id)).is_some_and(|(pattern, frame)| !pattern.matches(&frame.name))
                {
                    let _ = self.mismatches.insert(name.id, 1, 0);
                }
            }
            RingRecord::Boundary(boundary) => {
                let Some(thread) = decoder.members.thread(boundary.pid, boundary.tid) else { return };
                for job in decoder.requests.end_jobs(boundary, thread, decoder.time(boundary.time)) {
                    decoder.emit(Event::Completed(job));
                }
            }
            RingRecord::Job(event) if self.is_news(event) => self.news.push(*event),
            _ => {}
        }
    }
}

impl JobSource {
    fn on_stop(&mut self, stopped: &Stopped, context: &mut Context) -> Option<()> {
        let pid = stopped.tid;
        let ptrace = self.ptracer.as_ref()?.handle().clone();
        if stopped.reason == StopReason::Exec {
            context.tracker.look_at(pid, None);
            self.holds.end(pid, &ptrace);
            let member = TargetProcess::of(context.tracker.binaries.find(pid)?);
            if is_script(&member) && !self.holds.begin(&member.php, &ptrace) && !ptrace.has_let_go() {
                context.decoder.losses.add(Loss::Uncounted, 1);
                let reason = "the first are missed without a PHP that has symbols, and a free debug register";
                self.warn_once(pid, "are counted in part", reason);
            }
        } else if stopped.reason == StopReason::Triggered {
            let php = context.tracker.binaries.find(pid)?;
            if !self.is_still_loading(&php, stopped.thread_pointer, context) {
                self.holds.end(pid, &ptrace);
            }
            self.watch(pid, context);
            self.holds.go_on(&php, &ptrace);
        }
        Some(())
    }

    /// Whether a process that is held should be stopped again after its next file.
    fn is_still_loading(&mut self, php: &PhpProcess, thread_pointer: Option<u64>, context: &mut Context) -> bool {
        let pid = php.pid;
        if context.tracker.engines.get(pid).is_none_or(|engine| !engine.has(Engine::INSPECTED)) {
            context.tracker.examine(pid, Hints { thread_pointer, started: true });
        }
        if !self.workers.contains_key(&pid) {
            self.adopt(&TargetProcess::of(php.clone()), pid, true, context);
        }
        let marks = &context.decoder.namer.marks;
        let Some((worker, engine)) = self.workers.get_mut(&pid).zip(context.tracker.engines.get(pid)) else {
            return !self.given_up.contains(&pid);
        };
        worker.search(marks, &engine);
        !worker.has_all(marks) && worker.known.plan().1.len() < REGISTERS
    }

    /// Takes a process for a worker if it is one. Unless that `is_expected`, one that has a loop must be in it.
    fn adopt(&mut self, member: &TargetProcess, tid: u32, is_expected: bool, context: &mut Context) -> Option<()> {
        let php = &member.php;
        let engine = context.tracker.engines.ready(php.pid).filter(|_| !self.given_up.contains(&php.pid))?;
        let mut worker = Worker::of(php, tid, &engine, is_script(member))?;
        let marks = &context.decoder.namer.marks;
        if !context.decoder.requests.are_jobs_only() {
            let is_running = |kind| {
                let mut own =
                    marks.functions.iter().filter(|one| one.worker == Some(kind) && one.role != Role::Respond);
                own.all(|one| {
                    let needs_frame = one.role == Role::Loop && !is_expected;
                    worker.find(one).is_some_and(|function| !needs_frame || worker.frame_of(function).is_some())
                })
            };
            worker.kind = Some((0..workers::ALL.len()).find(|&kind| is_running(kind))?);
            log::debug!("process {} is {}", php.pid, workers::ALL[worker.kind?].name);
        }
        context.decoder.requests.add_worker(php.pid);
        if engine.has(Engine::JIT) && engine.has(Engine::INSPECTED) {
            self.give_up(php.pid, "code from the JIT can't be watched; set opcache.jit_buffer_size=0", context);
            return None;
        }
        context.tracker.engines.replace(php.pid, Engine { job_watches: php.pid.into(), ..engine });
        self.workers.insert(php.pid, worker);
        Some(())
    }

    /// Looks for functions that a worker has loaded since the last time.
    fn refresh(&mut self, pid: u32, context: &mut Context) -> Option<()> {
        let engine = context.tracker.engines.get(pid)?;
        let worker = self.workers.get_mut(&pid)?;
        let jobs = worker.known.jobs().count();
        if worker.search(&context.decoder.namer.marks, &engine) {
            // A class is loaded as it is first used.
            context.decoder.losses.add(Loss::Uncounted, (jobs > 0 && worker.known.jobs().count() > jobs).into());
            self.watch(pid, context);
        }
        Some(())
    }

    /// Says whether any watchpoint has moved; `None` if the worker has been given up.
    fn watch(&mut self, pid: u32, context: &mut Context) -> Option<bool> {
        let worker = self.workers.get_mut(&pid)?;
        if let Some(ptracer) = self.ptracer.as_ref().filter(|_| worker.known.site.is_some()) {
            self.holds.end(pid, ptracer.handle());
        }
        match worker.watch(&self.programs) {
            Ok(true) => {
                if worker.known.may_miss_calls() {
                    context.decoder.losses.add(Loss::Uncounted, 1);
                    self.warn_once(pid, "are counted in part", "the first can be missed where a pattern matches many");
                }
                self.enter_accepting_call(pid);
                Some(true)
            }
            Ok(false) => Some(false),
            Err(_) if !process::exists(pid) => None,
            Err(error) => {
                self.give_up(pid, &error.to_string(), context);
                None
            }
        }
    }

    /// An idle worker is in the function that accepts jobs, and its next job begins as that returns.
    fn enter_accepting_call(&mut self, pid: u32) -> Option<()> {
        const ONLY_IF_NEW: u64 = 1;
        let worker = self.workers.get(&pid)?;
        let accepting = worker.known.jobs().find(|function| function.role == Role::Accept)?;
        let (frame, caller) = worker.frame_of(accepting.address)?;
        let call = OpenCall { frame, name: marked(0, accepting.mark as u32), start: 1, epoch: 0 };
        self.open_calls.insert(Plain(CallKey { caller, tid: worker.tid.into() }), Plain(call), ONLY_IF_NEW).ok()
    }

    fn give_up(&mut self, pid: u32, reason: &str, context: &mut Context) {
        self.given_up.insert(pid);
        if let Some(worker) = self.workers.remove(&pid) {
            context.decoder.requests.drop_jobs(worker.tid);
        }
        let is_watched = |engine: &Engine| engine.job_watches == u64::from(pid);
        let holders =
            context.tracker.engines.change(|engine| is_watched(&engine).then_some(Engine { job_watches: 0, ..engine }));
        self.given_up.extend(holders);
        context.decoder.losses.add(Loss::Uncounted, 1);
        self.warn_once(pid, "get totals and no count", reason);
    }

    fn warn_once(&mut self, pid: u32, outcome: &str, reason: &str) {
        if self.reasons.insert(reason.to_owned()) {
            log::warn!("the jobs of process {pid} {outcome}: {reason}");
        }
    }
}

fn is_script(member: &TargetProcess) -> bool {
    member.php.binary.sapi == "cli" && !member.serves_requests()
}

/// Whether a process has loaded any worker's function for jobs.
pub fn is_known_worker(member: &TargetProcess, tracker: &ProcessTracker) -> bool {
    let engine = tracker.engines.ready(member.php.pid);
    let worker = engine.and_then(|engine| Worker::of(&member.php, member.php.pid, &engine, true));
    let marks = Marks::new(&JobRules::default(), false);
    worker.is_some_and(|worker| marks.functions.iter().any(|one| one.worker.is_some() && worker.find(one).is_some()))
}
