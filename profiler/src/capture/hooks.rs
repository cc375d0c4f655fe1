//! Puts hardware breakpoints in PHP processes: at the start and end of a request, at a throw, and on
//! the cycle collector. They change no code, new workers and threads inherit them, and they go when
//! their descriptors are closed. A thread has room for all four, and no more.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use foldhash::{HashMap, HashSet};
use profiler_common::maps::Engine;

use super::debug_registers::{self, Condition};
use super::outside::Task;
use super::survey::Member;
use super::{Target, host, limits, perf};
use crate::php::collector;

/// The programs for the hooks that are wanted.
pub struct HookPrograms {
    pub requests: Option<OwnedFd>,
    pub throws: Option<OwnedFd>,
    pub collector: Option<OwnedFd>,
}

/// A process, and the addresses of two of its hooks.
type Place = (u32, u64, u64);

pub struct Hooks {
    programs: HookPrograms,
    target: Target,
    /// By the number in [`Engine::hooks`], which a fork copies and an exec drops.
    sets: HashMap<u64, (Place, Vec<OwnedFd>)>,
    last: u64,
    /// When `sets` is next searched for those that no process has any more.
    sweep_at: usize,
    /// Why a server's requests can't be counted, and whether that has been reported.
    uncounted: Option<io::Error>,
    is_reported: bool,
    warned_of_pending: bool,
    /// Why an event that was asked for can't be had.
    pub refusal: Option<String>,
}

impl Hooks {
    pub fn new(programs: HookPrograms, target: Target) -> Self {
        let sets = HashMap::default();
        Self {
            programs,
            target,
            sets,
            last: 0,
            sweep_at: 64,
            uncounted: None,
            is_reported: false,
            warned_of_pending: false,
            refusal: None,
        }
    }

    pub fn wants(&self, member: &Member) -> bool {
        (self.has_events() || has_requests(member)) && member.is_in(&self.target)
    }

    /// Exceptions or the collector are watched, so every process needs hooks, and from its start.
    pub fn has_events(&self) -> bool {
        self.programs.throws.is_some() || self.programs.collector.is_some()
    }

    /// Hooks `pid`, which is `member` or its parent, and says so in its engine.
    pub fn attach(&mut self, pid: u32, member: &Member, engine: &mut Engine) {
        let found = &member.found;
        // Breakpoints outlast an exec. If the addresses are the same after it, as for a process that was hooked in
        // the middle of one, each hit would count twice.
        let place = (pid, engine.request_start, engine.throw);
        self.sets.retain(|_, (earlier, _)| *earlier != place);
        let mut set = Vec::new();
        let mut add = |program: &OwnedFd, attr| {
            add_to_threads(pid, engine.has(Engine::THREADED | Engine::EMBEDDED), attr, program, &mut set)
        };
        let mut at = |program: &OwnedFd, address| match address {
            0 => Err(io::Error::other("the binary has no symbols")),
            _ => add(program, Condition::Execute(address)),
        };
        if let Some(program) = self.programs.requests.as_ref().filter(|_| has_requests(member)) {
            let added = at(program, engine.request_start).and_then(|()| at(program, engine.request_end));
            self.uncounted = self.uncounted.take().or(added.err());
        }
        let thrown = self.programs.throws.as_ref().map(|program| ("exceptions", at(program, engine.throw)));
        if thrown.is_some() && engine.has(Engine::PENDING) && !std::mem::replace(&mut self.warned_of_pending, true) {
            log::warn!(
                "{} can be examined only as it runs, so its first exceptions may be missed",
                found.binary.describe()
            );
        }
        let state = self.programs.collector.as_ref().and_then(|_| collector::find(found));
        let collected = self.programs.collector.as_ref().map(|program| match state {
            Some((active, _)) => ("cycle collector", add(program, Condition::Write { address: active, length: 1 })),
            None => {
                ("cycle collector", Err(io::Error::other("that needs PHP 7.3 or later, with symbols and without ZTS")))
            }
        });
        for (what, error) in
            [thrown, collected].into_iter().flatten().filter_map(|(what, added)| Some((what, added.err()?)))
        {
            let refusal = format!("can't watch the {what} of {}: {error}", found.binary.describe());
            if self.refusal.as_ref() != Some(&refusal) {
                log::warn!("{}", self.refusal.insert(refusal));
            }
        }
        (engine.collecting, engine.collections) = state.unwrap_or_default();
        self.last += 1;
        self.sets.insert(self.last, (place, set));
        engine.hooks = self.last;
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

/// A host that embeds PHP may serve requests in any way.
pub fn has_requests(member: &Member) -> bool {
    member.found.embedded || member.serves_requests()
}

/// A thread that has ended is no failure.
fn add_to_threads(
    pid: u32,
    all: bool,
    condition: Condition,
    program: &OwnedFd,
    set: &mut Vec<OwnedFd>,
) -> io::Result<()> {
    if !host::breakpoints_can_run_programs() {
        return Err(io::Error::other("on arm64 that needs Linux 6.6"));
    }
    for tid in if all { Task::all(pid).iter().map(|task| task.tid).collect() } else { vec![pid] } {
        match debug_registers::take_inherited(tid, condition)
            .and_then(|event| perf::run_program(event, program.as_raw_fd()))
        {
            Ok(event) if limits::can_keep(&event) => set.push(event),
            Ok(_) => return Err(io::Error::other(format!("too many files are open; {}", limits::RAISE_DESCRIPTORS))),
            Err(_) if (Task { pid, tid }).has_ended() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
