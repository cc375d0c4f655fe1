//! The events that slow PHP down, `-e alloc`, `-e malloc` and `-e calls`: which processes are traced, and when.
//!
//! A probe must never be in a PHP that is starting: with `opcache.huge_code_pages` it would copy the
//! breakpoint, and die. So probes go in only once a request has begun, and since they survive an exec,
//! every process that has them is held at its exec until they are out.

mod attach;
mod decoders;
mod options;
mod picker;
mod stops;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};

use self::decoders::Decoders;
use self::options::has_process_per_request;
pub use self::options::{Allocator, TracingOptions};
use self::picker::RequestPicker;
use super::alloc::calls::CallDecoder;
use super::alloc::probed::Probed;
use super::function_calls::{FunctionCallDecoder, Watchpoints};
use crate::bpf::record::RingRecord;
use crate::capture::Budget;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::host;
use crate::linux::ptrace::{PtraceEvent, Ptracer, StopTrigger};
use crate::linux::task::Task;
use crate::model::{Loss, Sink, Time};
use crate::php::PhpProcess;
use crate::php::allocator::ProbePlanner;
use crate::snapshot::file::Snapshot;
use crate::snapshot::take::TraceSnapshots;
use crate::target::Target;
use crate::target::survey::TargetProcess;

/// How often a process is looked at while its last snapshot is waited for.
const RETRY: Duration = Duration::from_millis(1);
/// How long a process has to reach a moment at which its heap can be copied.
const SAFEPOINT_TIMEOUT: Duration = Duration::from_secs(5);

const NO_REQUESTS: &str = "--url, --requests and --one-in need a server with a process for each request, \
    such as php-fpm; without them, phpbpf traces the whole process";

pub struct TracingSource {
    options: TracingOptions,
    target: Target,
    planner: ProbePlanner,
    traced: HashSet<u32>,
    /// Each where its event is wanted.
    probed: Option<Probed>,
    watchpoints: Option<Watchpoints>,
    decoders: Decoders,
    ptracer: Ptracer,
    triggers: HashMap<u32, StopTrigger>,
    /// The commands whose last trigger was set at their exec, and that have yet to reach it.
    starting: HashSet<u32>,
    /// The scripts that were left out for want of room. Each is a loss, unless it goes on to exec another program.
    untraced: HashSet<u32>,
    /// The processes that have been found untraceable.
    refused: HashSet<u32>,
    picker: RequestPicker,
    /// Why the last process that couldn't be traced couldn't.
    refusal: Option<String>,
    said_full: bool,
    snapshots: Option<TraceSnapshots>,
    /// Once tracing has finished, if one was asked for and could be taken.
    pub snapshot: Option<Snapshot>,
}

impl Source for TracingSource {
    type Options = TracingOptions;

    fn require(options: &TracingOptions, requirements: &mut Requirements) -> Result<()> {
        RequestPicker::require(options, &mut requirements.bpf);
        if options.counts_calls {
            Watchpoints::require(&mut requirements.bpf);
        }
        if options.allocator.is_some() {
            Probed::require(options.max_processes as u32, &mut requirements.bpf);
        }
        Ok(())
    }

    /// Fails if there are `members`, and none of them can be traced.
    fn attach(options: TracingOptions, members: &[TargetProcess], context: &mut Context) -> Result<Self> {
        // A snapshot is given the stack of every block.
        let sample_bytes = if options.snapshot { 0 } else { options.sample_bytes };
        let probed = options.allocator.map(|_| Probed::new(&mut context.programs, sample_bytes)).transpose()?;
        // An allocator's probes mark the ends of requests for both.
        let watchpoints = options.counts_calls.then(|| Watchpoints::new(&mut context.programs, probed.is_none()));
        let mut planner = ProbePlanner::new(options.is_of_libc());
        let members: Vec<_> = members.iter().filter(|member| !options.passes_over(member)).collect();
        ensure!(
            !members.is_empty() || options.budget.is_none() || options.requests.is_none(),
            "there is no request to trace: the target has no server with a process for each, such as php-fpm"
        );
        let mut checks = members.iter().map(|member| {
            ensure!(!options.picks_requests() || has_process_per_request(member), NO_REQUESTS);
            let plan = options.allocator.map(|_| planner.plan(&member.php)).transpose();
            plan.map(drop).with_context(|| cannot_trace(&options, &member.php))
        });
        if let Some(Err(error)) = checks.next().filter(|first| first.is_ok() || checks.all(|other| other.is_err())) {
            return Err(error);
        }
        let any_thread = options.is_of_libc() || members.iter().any(|member| member.php.binary.threaded);
        if let Some(probed) = probed.as_ref().filter(|probed| !probed.detach_quickly(any_thread)) {
            let old = format!("Linux {} takes seconds to detach the probes", host::release());
            let needed = if probed.detach_quickly(false) { "6.10" } else { "6.6" };
            ensure!(
                options.one_in.is_none(),
                "{old}, which would slow the requests in between; --one-in needs {needed}"
            );
            if let Some(budget) = &options.budget {
                budget.account().expect_slow_removal()?;
            }
            log::warn!("{old}, so a traced process stays slow for that long afterwards");
        }
        Ok(Self {
            snapshots: options.snapshot.then(TraceSnapshots::default),
            snapshot: None,
            decoders: Decoders {
                allocations: CallDecoder::new(options.is_of_libc(), options.sample_bytes),
                functions: FunctionCallDecoder::new(context.depth),
            },
            traced: HashSet::default(),
            watchpoints: watchpoints.transpose()?,
            picker: RequestPicker::new(&options, &mut context.programs)?,
            options,
            target: context.target.clone(),
            planner,
            probed,
            ptracer: Ptracer::new()?,
            untraced: HashSet::default(),
            triggers: HashMap::default(),
            starting: HashSet::default(),
            refused: HashSet::default(),
            refusal: None,
            said_full: false,
        })
    }

    fn start(&mut self, members: &[TargetProcess], _: u64, context: &mut Context) -> Result<()> {
        if self.options.allocator.is_some() {
            log::info!("Code runs up to about 30 times slower while its allocations are traced");
        }
        if self.options.counts_calls {
            log::info!("Each function call takes some 10 to 15 µs longer while calls are counted");
        }
        self.add_members(members, context);
        match self.refusal.take() {
            Some(refusal) if self.triggers.is_empty() && self.traced.is_empty() => bail!(refusal),
            _ => Ok(()),
        }
    }

    /// How long the budget has left for the trace that is under way.
    fn due_in(&self) -> Option<Duration> {
        self.deadline().map(|(_, deadline)| deadline.saturating_sub(Budget::now()))
    }

    fn ptracer(&mut self) -> Option<&mut Ptracer> {
        Some(&mut self.ptracer)
    }

    /// Deals with a process that has stopped, and with what its calls have shown.
    fn act(&mut self, event: Option<PtraceEvent>, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        if let Some((pid, _)) = self.deadline().filter(|&(_, deadline)| deadline <= Budget::now()) {
            self.take_out(pid, false);
            context.drain(&mut self.decoders, sink)?;
            self.detach(pid, context);
        }
        // All that a stopped process did has to be known before anything is decided about it.
        if matches!(&event, Some(PtraceEvent::Stopped(stopped)) if self.traced.contains(&stopped.tid)) {
            context.drain(&mut self.decoders, sink)?;
        }
        for pid in std::mem::take(&mut self.decoders.allocations.custom_heaps) {
            self.detach(pid, context);
            let error = anyhow!("it doesn't use PHP's allocator (USE_ZEND_ALLOC=0); use -e malloc");
            self.refuse(pid, error.context(format!("can't trace the allocations of process {pid}")));
        }
        for pid in self.decoders.take_finished() {
            self.detach(pid, context);
        }
        match (event, &mut self.snapshots) {
            (Some(PtraceEvent::Stopped(stopped)), Some(snapshots)) if snapshots.has_stopped(&stopped) => {
                snapshots.on_stop(stopped, |tid| self.decoders.allocations.sites(tid, &context.decoder.names))
            }
            (Some(PtraceEvent::Stopped(stopped)), _) => self.on_stop(&stopped, context),
            (Some(PtraceEvent::LetGo), _) => self.on_let_go(context, sink)?,
            (None, _) => {}
        }
        self.picker.arm(&self.options, self.has_room());
        self.decoders.allocations.flush(&mut context.decoder);
        Ok(())
    }

    /// Finds what no fork or exec shows: a process that has come to match, or a host that has loaded PHP.
    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        self.decoders.functions.flush(&mut context.decoder);
        if let Some(watchpoints) = &mut self.watchpoints {
            watchpoints.add_new_threads(self.ptracer.handle(), &mut context.decoder.losses);
        }
        if !self.options.can_afford() {
            // No request need stop until one can be traced.
            if self.traced.is_empty() {
                self.triggers.clear();
            }
        } else if self.has_room() {
            self.add_members(&context.find_members(), context);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        let has_nothing_left = self.traced.is_empty() && self.triggers.is_empty();
        let all_refused = !self.target.pids.is_empty() && self.target.pids.iter().all(|pid| self.refused.contains(pid));
        self.picker.is_done(&self.options) || has_nothing_left && all_refused
    }

    /// Ends every trace. The probes are detached in the background, and then the processes are let go.
    fn finish(&mut self, _: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        self.take_last_snapshot(context, sink)?;
        if let Some(shortfall) = self.picker.shortfall(&self.options) {
            log::info!("{shortfall}");
        }
        let losses = &mut context.decoder.losses;
        losses.add(Loss::LetGo, self.ptracer.handle().has_let_go().into());
        losses.add(Loss::Untraced, self.untraced.drain().count() as u64);
        let pids = self.traced.clone();
        self.let_go();
        losses.add(Loss::FunctionCall, self.watchpoints.as_ref().map_or(0, |watchpoints| watchpoints.missed));
        context.drain(&mut self.decoders, sink)?;
        for pid in pids {
            self.decoders.remove(pid, &mut context.decoder);
        }
        Ok(())
    }

    fn refusal(&self, other: Option<String>) -> Option<String> {
        self.refusal.clone().or(other)
    }
}

impl Decode for TracingSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.decoders.decode(record, decoder);
    }
}

impl TracingSource {
    fn deadline(&self) -> Option<(u32, Duration)> {
        self.options.budget.as_ref()?.account().deadline()
    }

    fn take_last_snapshot(&mut self, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        let start = Instant::now();
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.begin_last(self.ptracer.handle());
        }
        while let Some(snapshots) = &mut self.snapshots
            && snapshots.awaits_last(|tid| {
                context.drain(&mut self.decoders, sink).ok()?;
                self.decoders.allocations.sites(tid, &context.decoder.names)
            })
            && start.elapsed() < SAFEPOINT_TIMEOUT
        {
            match self.ptracer.try_next()? {
                None => std::thread::sleep(RETRY),
                event => self.act(event, context, sink)?,
            }
        }
        self.snapshot = self.snapshots.take().and_then(TraceSnapshots::into_snapshot);
        Ok(())
    }

    fn let_go(&mut self) {
        self.ptracer.release();
        self.triggers.clear();
        for pid in self.traced.clone() {
            self.take_out(pid, false);
        }
    }

    fn has_room(&self) -> bool {
        self.traced.len() < self.options.max_processes
    }

    fn detach(&mut self, pid: u32, context: &mut Context) {
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.remove(pid);
        }
        self.take_out(pid, true);
        self.decoders.remove(pid, &mut context.decoder);
    }

    fn take_out(&mut self, pid: u32, between_requests: bool) {
        if self.traced.remove(&pid) {
            self.remove_probes(pid);
            self.picker.ended += 1;
            self.close_account(between_requests);
        }
    }

    fn remove_probes(&mut self, pid: u32) {
        if let Some(watchpoints) = &mut self.watchpoints {
            watchpoints.detach(self.ptracer.handle(), pid);
        }
        if let Some(probed) = &mut self.probed {
            probed.detach(self.ptracer.handle(), pid);
        }
    }

    fn close_account(&self, between_requests: bool) {
        if let Some(budget) = &self.options.budget {
            budget.account().end(Budget::now(), between_requests);
        }
    }

    /// A process that has just ended is no failure, nor is one that has been let go.
    fn refuse_on_error(&mut self, php: &PhpProcess, result: Result<()>) {
        if let Err(error) = result
            && !Task::of(php.pid).has_ended()
            && !self.ptracer.handle().has_let_go()
        {
            self.refuse(php.pid, error.context(cannot_trace(&self.options, php)));
        }
    }

    fn refuse(&mut self, pid: u32, error: anyhow::Error) {
        self.triggers.remove(&pid);
        self.refused.insert(pid);
        let message = format!("{error:#}");
        if self.refusal.as_ref() != Some(&message) {
            log::warn!("{message}");
            self.refusal = Some(message);
        }
    }
}

/// After a failure too, the budget must learn that the probes are out.
impl Drop for TracingSource {
    fn drop(&mut self) {
        self.let_go();
    }
}

fn cannot_trace(options: &TracingOptions, php: &PhpProcess) -> String {
    format!("can't trace the {} of {}", options.subject(), php.binary.describe())
}
