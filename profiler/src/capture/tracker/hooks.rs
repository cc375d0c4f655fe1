//! Puts hardware breakpoints in PHP processes: at the ends of a request and at its headers, at a throw, and on
//! the cycle collector. They change no code, new workers and threads inherit them, and they go when
//! their descriptors are closed. A thread has room for four.

use std::io;
use std::os::fd::OwnedFd;

use foldhash::{HashMap, HashSet};
use profiler_common::layout::SG_CURRENT_USER;
use profiler_common::maps::Engine;

use crate::bpf::programs::Programs;
use crate::linux::debug_registers::{self, Condition};
use crate::linux::process;
use crate::linux::task::Task;
use crate::model::{Loss, Losses};
use crate::php::PhpProcess;
use crate::target::Target;
use crate::target::survey::TargetProcess;

#[derive(Default)]
pub struct WantedHooks {
    /// The program for the ends of requests.
    pub requests: Option<&'static str>,
    /// It is wanted only at the headers, for the routes of the requests that are sampled.
    pub only_headers: bool,
    /// With one register, counts matter more than routes.
    pub must_count: bool,
    pub events: Vec<EventHook>,
}

/// A debug register for an event that any PHP can have.
#[derive(Clone, Copy)]
pub struct EventHook {
    /// For messages: "can't watch the exceptions of".
    pub what: &'static str,
    pub program: &'static str,
    /// What sets it off in a process. It may add to the engine what its program needs.
    pub condition: fn(&PhpProcess, &mut Engine) -> Condition,
    /// The user is told of a binary that can be hooked only once it runs.
    pub warns_if_late: bool,
}

/// The debug registers that were taken in one process. Those that it has forked since hold them too.
struct Set {
    owner: u32,
    _registers: Vec<OwnedFd>,
}

/// Why a process lacks some of its hooks.
#[derive(Default)]
struct Failures {
    requests: Option<io::Error>,
    /// What can't be watched, and why.
    events: Vec<(&'static str, io::Error)>,
}

pub struct Hooks {
    request_program: Option<OwnedFd>,
    only_headers: bool,
    must_count: bool,
    /// Each with its program.
    events: Vec<(EventHook, OwnedFd)>,
    target: Target,
    /// By the number in [`Engine::hooks`], which a fork copies and an exec drops.
    sets: HashMap<u64, Set>,
    last: u64,
    /// When `sets` is next searched for those that no process has any more.
    sweep_at: usize,
    /// Why a server's requests can't be counted, and whether that has been reported.
    uncounted: Option<io::Error>,
    is_reported: bool,
    warned_of_pending: bool,
    /// Since they were last taken.
    pub losses: Losses,
    /// What PHP did before this is no loss.
    pub is_capturing: bool,
    /// Why an event that was asked for can't be had.
    pub refusal: Option<String>,
}

impl Hooks {
    /// `None` if none is wanted.
    pub fn new(wanted: &WantedHooks, target: &Target, programs: &Programs) -> anyhow::Result<Option<Self>> {
        if wanted.requests.is_none() && wanted.events.is_empty() {
            return Ok(None);
        }
        let events = wanted.events.iter().map(|&hook| Ok((hook, programs.descriptor(hook.program)?)));
        Ok(Some(Self {
            request_program: wanted.requests.map(|name| programs.descriptor(name)).transpose()?,
            only_headers: wanted.only_headers,
            must_count: wanted.must_count,
            events: events.collect::<anyhow::Result<_>>()?,
            target: target.clone(),
            sets: HashMap::default(),
            last: 0,
            losses: Losses::default(),
            is_capturing: false,
            sweep_at: 64,
            uncounted: None,
            is_reported: false,
            warned_of_pending: false,
            refusal: None,
        }))
    }

    pub fn wants(&self, member: &TargetProcess) -> bool {
        // A master that has just been reloaded has no title yet, and its first workers must inherit the hooks.
        let is_reloaded = || member.serves_requests() && self.sets.values().any(|set| set.owner == member.php.pid);
        (self.has_events() || has_requests(member)) && (member.is_in(&self.target) || is_reloaded())
    }

    /// If so, every process needs hooks, and from its start.
    fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Hooks `pid`, which is `member` or its parent, and says so in its engine. Gives the numbers of the sets that
    /// had to be closed for it, whose other holders need new ones.
    pub fn attach(&mut self, pid: u32, member: &TargetProcess, engine: &mut Engine) -> Vec<u64> {
        // A process keeps its registers taken across an exec, as php-fpm's master makes at each reload.
        let mut closed = self.close_those_of(&[pid]);
        engine.lacks_register = 0;
        let (mut registers, mut failures) = self.take_registers(pid, member, engine, self.only_headers);
        if failures.lack_registers() && !debug_registers::exec_frees_inherited() {
            drop(registers);
            let ancestors: Vec<_> = process::ancestors(pid).take(64).collect();
            closed.extend(self.close_those_of(&ancestors));
            (registers, failures) = self.take_registers(pid, member, engine, self.only_headers);
        }
        if failures.lack_registers() && engine.headers != 0 && !self.only_headers {
            drop(registers);
            engine.lacks_register = 1;
            (registers, failures) = self.take_registers(pid, member, engine, self.only_headers);
        }
        if failures.requests.is_some() && engine.lacks_register != 0 && !self.must_count {
            drop(registers);
            let uncounted = failures.requests;
            (registers, failures) = self.take_registers(pid, member, engine, true);
            failures.requests = uncounted;
        }
        // One that has just ended has lost its engine, and so only seems to have had no hooks.
        if !Task::of(pid).has_ended() {
            let is_late = self.is_capturing && pid == member.php.pid && engine.has(Engine::INSPECTED);
            self.losses.add(Loss::Unwatched, u64::from(!failures.events.is_empty() || is_late && self.has_events()));
            self.losses.add(Loss::Uncounted, u64::from(is_late && member.serves_requests() && !self.only_headers));
        }
        self.report(failures, &member.php, engine);
        self.last += 1;
        self.sets.insert(self.last, Set { owner: pid, _registers: registers });
        engine.hooks = self.last;
        closed
    }

    pub fn close(&mut self, number: u64) {
        self.sets.remove(&number);
    }

    fn close_those_of(&mut self, owners: &[u32]) -> Vec<u64> {
        self.sets.extract_if(|_, set| owners.contains(&set.owner)).map(|(number, _)| number).collect()
    }

    fn take_registers(
        &self,
        pid: u32,
        member: &TargetProcess,
        engine: &mut Engine,
        only_headers: bool,
    ) -> (Vec<OwnedFd>, Failures) {
        let counts = self.request_program.is_some() && has_requests(member);
        let may_keep_scripts = member.php.binary.may_keep_scripts();
        let can_watch = !engine.has(Engine::THREADED) && engine.sapi != 0 && !may_keep_scripts;
        let has_room = counts && engine.has(Engine::READY) && (engine.lacks_register == 0 || can_watch);
        let address = |name, is_wanted: bool| member.php.function(name).filter(|_| is_wanted).unwrap_or(0);
        engine.headers = address("sapi_send_headers", has_room);
        engine.worker_end = address("sapi_deactivate", has_room && may_keep_scripts && !only_headers);

        let mut registers = Vec::new();
        let mut failures = Failures::default();
        let all_threads = engine.has(Engine::THREADED | Engine::EMBEDDED);
        let mut add = |program: &OwnedFd, condition| match condition {
            Condition::Execute(0) => Err(io::Error::other("the binary has no symbols")),
            Condition::Write { address: 0, .. } => {
                Err(io::Error::other("that needs PHP 7.3 or later, with symbols and without ZTS"))
            }
            _ => add_to_threads(pid, all_threads, condition, program, &mut registers),
        };
        if let Some(program) = self.request_program.as_ref().filter(|_| counts) {
            let added =
                request_conditions(engine, only_headers).into_iter().try_for_each(|condition| add(program, condition));
            failures.requests = added.err();
        }
        for (hook, program) in &self.events {
            if let Err(error) = add(program, (hook.condition)(&member.php, engine)) {
                failures.events.push((hook.what, error));
            }
        }
        (registers, failures)
    }

    fn report(&mut self, failures: Failures, php: &PhpProcess, engine: &Engine) {
        self.uncounted = self.uncounted.take().or(failures.requests);
        if let Some((hook, _)) = self.events.iter().find(|(hook, _)| hook.warns_if_late)
            && engine.has(Engine::PENDING)
            && !std::mem::replace(&mut self.warned_of_pending, true)
        {
            let php = php.binary.describe();
            log::warn!("{php} can be examined only as it runs, so its first {} may be missed", hook.what);
        }
        for (what, error) in failures.events {
            let refusal = format!("can't watch the {what} of {}: {error}", php.binary.describe());
            if self.refusal.as_ref() != Some(&refusal) {
                log::warn!("{}", self.refusal.insert(refusal));
            }
        }
    }

    /// Why some requests can't be counted; it is given once.
    pub fn take_uncounted(&mut self) -> Option<&io::Error> {
        self.uncounted.as_ref().filter(|_| !std::mem::replace(&mut self.is_reported, true))
    }

    /// Now and then, closes the sets that aren't among those `in_use`.
    pub fn sweep(&mut self, in_use: impl FnOnce() -> HashSet<u64>) {
        if self.sets.len() >= self.sweep_at {
            let in_use = in_use();
            self.sets.retain(|number, _| in_use.contains(number));
            self.sweep_at = 64.max(2 * self.sets.len());
        }
    }
}

impl Failures {
    fn lack_registers(&self) -> bool {
        self.requests.iter().chain(self.events.iter().map(|(_, error)| error)).any(debug_registers::are_exhausted)
    }
}

/// What marks the start and the end of a request, and the sending of its headers.
///
/// The watchpoint is a last resort, since some processors copy memory ten times slower while any is set.
fn request_conditions(engine: &Engine, only_headers: bool) -> Vec<Condition> {
    let mut conditions = if only_headers {
        Vec::new()
    } else if engine.watches_requests() {
        vec![Condition::ReadOrWrite { address: engine.sapi.wrapping_add(SG_CURRENT_USER.into()), length: 8 }]
    } else {
        vec![Condition::Execute(engine.request_start), Condition::Execute(engine.request_end)]
    };
    conditions.extend([engine.headers, engine.worker_end].into_iter().filter(|&at| at != 0).map(Condition::Execute));
    conditions
}

/// A host that embeds PHP may serve requests in any way.
pub fn has_requests(member: &TargetProcess) -> bool {
    member.php.embedded || member.serves_requests()
}

/// A thread that has ended is no failure.
fn add_to_threads(
    pid: u32,
    all: bool,
    condition: Condition,
    program: &OwnedFd,
    set: &mut Vec<OwnedFd>,
) -> io::Result<()> {
    for tid in if all { Task::all(pid).iter().map(|task| task.tid).collect() } else { vec![pid] } {
        match debug_registers::run_inherited(tid, condition, program) {
            Ok(event) => set.push(event),
            Err(_) if (Task { pid, tid }).has_ended() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
