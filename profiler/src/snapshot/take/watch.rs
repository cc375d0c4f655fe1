//! Waits for a moment at which to take a snapshot, in any process of a target, present or future.
//!
//! Each process is held with ptrace, which costs it nothing until it gets a signal or forks. That is
//! how a respawned worker has its stop triggers before it runs.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::SnapshotConditions;
use super::copy::{Buffers, ENDED};
use super::now::cannot_copy;
use super::subject::{Builds, NO_HEAP, SnapshotTarget};
use super::trap::{Growth, Trap};
use crate::linux::ptrace::{self, PtraceEvent, Ptracer, StopReason, Stopped, shares_memory};
use crate::linux::task::{Registers, Task};
use crate::linux::user::GET_ACCESS;
use crate::linux::{limits, process};
use crate::php::{Finder, PhpProcess};
use crate::snapshot::file::{Cause, Snapshot, SnapshotInfo};
use crate::target::Target;
use crate::target::launch::{self, Launched};
use crate::target::stop::{EndConditions, EndReason};
use crate::target::survey::{self, TargetProcess};

/// Only while there is a heap to measure, or a command whose PHP hasn't been found.
const TICK: Duration = Duration::from_millis(100);
/// For what no fork shows: new threads, and processes that match.
const SEARCH_EVERY: Duration = Duration::from_secs(2);

pub enum Caught {
    Snapshot(Box<Snapshot>),
    /// Where no copy was wanted.
    Stack(Box<SnapshotInfo>),
}

pub struct SnapshotWatch {
    target: Target,
    conditions: SnapshotConditions,
    finder: Finder,
    builds: Builds,
    /// By tid.
    traps: HashMap<u32, Trap>,
    ptracer: Ptracer,
    refused: HashSet<u32>,
    /// Why the last process that couldn't be watched or copied couldn't.
    pub refusal: Option<String>,
    pub has_seen_php: bool,
    end_conditions: EndConditions,
    stopped_by: Option<EndReason>,
    tick: Interval,
    searches: Interval,
    command: Option<Launched>,
}

impl SnapshotWatch {
    /// Puts stop triggers on what is running, and launches the command. It needs a tokio runtime.
    pub fn start(
        target: Target,
        finder: Finder,
        conditions: SnapshotConditions,
        duration: Option<Duration>,
        stdout_is_taken: bool,
    ) -> Result<Self> {
        launch::check(&target.command)?;
        limits::lift();
        let mut tick = tokio::time::interval(TICK);
        let mut searches = tokio::time::interval_at(Instant::now() + SEARCH_EVERY, SEARCH_EVERY);
        for interval in [&mut tick, &mut searches] {
            interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
        }
        let mut watch = Self {
            target,
            conditions,
            finder,
            builds: Builds::default(),
            traps: HashMap::default(),
            end_conditions: EndConditions::new()?,
            ptracer: Ptracer::new()?,
            refused: HashSet::default(),
            refusal: None,
            has_seen_php: false,
            stopped_by: None,
            tick,
            searches,
            command: None,
        };
        if let Some(duration) = duration {
            watch.end_conditions.stop_after(duration);
        }
        watch.target.pids.iter().try_for_each(|&pid| watch.end_conditions.watch(pid))?;
        if watch.target.command.is_empty() {
            let denied = watch.search()?;
            ensure!(!watch.traps.is_empty() || denied == 0, "processes can't be looked into; {GET_ACCESS}");
            if let Some(refusal) = watch.refusal.take_if(|_| watch.traps.is_empty()) {
                bail!(refusal);
            }
        }
        log::info!("Profiling the heap of {}, {}", watch.target.describe(), conditions.describe());
        if !watch.target.command.is_empty() {
            let launched =
                launch::launch(&watch.target.command, stdout_is_taken, Some(watch.ptracer.handle().clone()))?;
            watch.end_conditions.watch(watch.command.insert(launched).pid())?;
        }
        Ok(watch)
    }

    /// `None` when the watch is over. `copies` is asked each time whether a snapshot is wanted, or only the stack.
    pub async fn next(&mut self, copies: impl Fn() -> bool) -> io::Result<Option<Caught>> {
        loop {
            let is_early = self.command.is_some() && self.traps.is_empty();
            let caught = tokio::select! {
                biased;
                stop = self.end_conditions.wait() => {
                    self.stopped_by = Some(stop);
                    return Ok(None);
                }
                _ = self.searches.tick() => self.on_tick(true, copies()),
                _ = self.tick.tick(), if is_early || self.conditions.above.is_some() => self.on_tick(is_early, copies()),
                notice = self.ptracer.next() => match notice? {
                    PtraceEvent::Stopped(stopped) => self.on_stop(stopped, copies()),
                    PtraceEvent::LetGo => self.start_again(copies()),
                },
            };
            if caught.is_some() {
                return Ok(caught);
            }
        }
    }

    /// Lets every process go.
    pub fn release(self) -> Released {
        drop(self.ptracer);
        Released { command: self.command, end_conditions: self.end_conditions, stopped_by: self.stopped_by }
    }

    /// Gives the number of processes that this user may not look into.
    fn search(&mut self) -> Result<usize> {
        let pids = self.command.as_ref().map_or_else(|| self.target.pids.clone(), |command| vec![command.pid()]);
        let survey = survey::survey(&Target { pids, ..self.target.clone() }, &mut self.finder)?;
        for TargetProcess { php, command_line, .. } in survey.members {
            // A pool's title is its workers' alone, but it is their master that forks the next.
            if !command_line.pool().is_empty()
                && let Some(master) = process::parent_of(php.pid).and_then(|master| self.find(master))
            {
                self.add_members(&master);
            }
            self.add_members(&php);
        }
        Ok(survey.denied.len())
    }

    fn find(&mut self, pid: u32) -> Option<PhpProcess> {
        self.finder.process(pid).ok()?.1
    }

    fn add_members(&mut self, php: &PhpProcess) {
        self.has_seen_php = true;
        // What a script starts is not what the user launched, unless that is a server.

        if self.conditions.teardown
            && process::ancestors(php.pid).any(|pid| self.traps.contains_key(&pid))
            && !TargetProcess::of(php.clone()).serves_requests()
        {
            return;
        }
        let main = Task::of(php.pid);
        for Task { tid, .. } in if php.binary.threaded || php.embedded { Task::all(php.pid) } else { vec![main] } {
            if !self.traps.contains_key(&tid) && !self.refused.contains(&tid) {
                let seized = self.ptracer.handle().seize(tid);
                let seized = seized.map_err(|error| anyhow!(ptrace::explain(Task { tid, ..main }, Some(error))));
                let trap =
                    seized.and_then(|()| Trap::new(self.ptracer.handle(), php, tid, self.conditions, &mut self.builds));
                let armed = trap.and_then(|trap| {
                    self.traps.insert(tid, trap);
                    self.look_at_growth(tid, true).map(drop)
                });
                self.refuse_on_error(
                    tid,
                    armed.with_context(|| format!("can't watch {}", php.binary.describe())),
                    true,
                );
            }
        }
    }

    fn start_again(&mut self, copies: bool) -> Option<Caught> {
        self.traps.clear();
        if let Some(command) = &self.command {
            command.seize_again(self.ptracer.handle());
        }
        self.on_tick(true, copies)
    }

    fn on_stop(&mut self, stopped: Stopped, copies: bool) -> Option<Caught> {
        let tid = stopped.tid;
        if stopped.reason == StopReason::Triggered {
            let registers = stopped.registers?;
            let caught = self.on_trigger(stopped, registers, copies);
            return self.refuse_on_error(tid, caught.with_context(|| cannot_copy(tid)), false).flatten();
        }
        self.traps.remove(&tid);
        self.refused.remove(&tid);
        // The child of a vfork is about to exec.
        let is_own = || stopped.reason == StopReason::Exec || !shares_memory(process::parent_of(tid).unwrap_or(0), tid);
        if stopped.reason != StopReason::Ended && is_own() {
            let php = self.find(tid)?;
            self.add_members(&php);
        }
        None
    }

    fn on_trigger(&mut self, stopped: Stopped, registers: Registers, copies: bool) -> Result<Option<Caught>> {
        let tid = stopped.tid;
        let Some(trap) = self.traps.get_mut(&tid) else { return Ok(None) };
        let is_over = trap.is_at_teardown(&registers);
        let limit = trap.limit_reached(&registers);
        let mut cause = match (limit, &trap.growth) {
            (Some((_, limit, asked)), _) => Cause::Limit { limit, asked },
            _ if is_over && self.conditions.teardown => Cause::Teardown,
            (_, Growth::Passed(safepoint, _)) if is_over || safepoint.is_ready(&registers) => safepoint.cause,
            _ => {
                let has_begun = trap.is_at_script_start(&registers);
                ensure!(self.look_at_growth(tid, has_begun)? || !has_begun, NO_HEAP);
                return Ok(None);
            }
        };
        let php = trap.php.clone();
        if matches!(trap.growth, Growth::Passed(..)) {
            trap.find_heap(&mut self.builds, true)?;
        }
        if !self.admits(&php) {
            return Ok(None);
        }
        let subject = SnapshotTarget::of(&php, &mut self.builds)?;
        if let Some((is_hard, stated, asked)) = limit {
            let heap = subject.heap(tid).context(NO_HEAP)?;
            let memory = &subject.reader.memory;
            let limit = heap.limit(memory).unwrap_or(0);
            // It has been caught at memory_limit already, on its way to the hard limit.
            if is_hard && heap.in_use(memory) > limit {
                return Ok(None);
            }
            // Unless the first number is right, the site isn't what it was taken for.
            cause = Cause::Limit { limit, asked: if is_hard || stated == limit { asked } else { 0 } };
        }
        if !copies {
            let taken = subject.describe(tid, registers, cause)?;
            stopped.resume()?;
            return Ok(Some(Caught::Stack(Box::new(taken))));
        }
        let copied = subject.copy(tid, registers, cause, &mut Buffers::default());
        let resumed = stopped.resume();
        // A thread that ends after its heap is copied has left a good copy.
        if self.ptracer.handle().has_let_go() {
            resumed?;
        }
        if copied.is_err() && Task::of(tid).has_ended() {
            log::warn!("{}", self.refusal.insert(format!("{}: {ENDED}", cannot_copy(tid))));
        }
        Ok(Some(Caught::Snapshot(Box::new(subject.finish(copied?)))))
    }

    /// A worker has its stop triggers from its birth, when it still has its master's title.
    fn admits(&self, php: &PhpProcess) -> bool {
        TargetProcess::of(php.clone()).is_in(&self.target)
    }

    /// Says whether the heap is known. Finding it is worth a try only if `searches`.
    fn look_at_growth(&mut self, tid: u32, searches: bool) -> Result<bool> {
        let (Some(trap), Some(threshold)) = (self.traps.get_mut(&tid), self.conditions.above) else { return Ok(true) };
        if matches!(trap.growth, Growth::Unstarted(_)) && !(searches && trap.find_heap(&mut self.builds, false)?) {
            return Ok(false);
        }
        trap.measure(threshold).map(|()| true)
    }

    fn on_tick(&mut self, searches: bool, copies: bool) -> Option<Caught> {
        if searches {
            // It fails only once a --pid has ended.
            let _ = self.search();
        }
        self.conditions.above?;
        let tids: Vec<_> = self.traps.keys().copied().collect();
        tids.into_iter().find_map(|tid| {
            let caught = self.catch_asleep(tid, copies);
            self.refuse_on_error(tid, caught.with_context(|| cannot_copy(tid)), false).flatten()
        })
    }

    fn catch_asleep(&mut self, tid: u32, copies: bool) -> Result<Option<Caught>> {
        // A build with no symbols has no stop trigger at a script's start.
        let has_no_trigger = self.traps.get(&tid).is_some_and(|trap| matches!(trap.growth, Growth::Unstarted(None)));
        self.look_at_growth(tid, has_no_trigger)?;
        let Some(trap) = self.traps.get_mut(&tid) else { return Ok(None) };
        let Growth::Passed(safepoint, _) = &trap.growth else { return Ok(None) };
        let caught = if copies {
            let finish = |copied| Caught::Snapshot(Box::new(safepoint.subject.finish(copied)));
            safepoint.copy_if_asleep().map(|copied| copied.map(finish))
        } else {
            safepoint.describe_if_asleep().map(|taken| taken.map(|taken| Caught::Stack(Box::new(taken))))
        };
        let Some(caught) = caught else { return Ok(None) };
        trap.find_heap(&mut self.builds, true)?;
        let php = trap.php.clone();
        Ok(Some(caught?).filter(|_| self.admits(&php)))
    }

    /// Warns of a failure, unless the thread has just ended. One that `is_lasting` isn't tried again.
    fn refuse_on_error<T>(&mut self, tid: u32, result: Result<T>, is_lasting: bool) -> Option<T> {
        let message = match result {
            Ok(value) => return Some(value),
            Err(error) => format!("{error:#}"),
        };
        if is_lasting && self.ptracer.handle().has_let_go() {
            return None;
        }
        if is_lasting {
            self.traps.remove(&tid);
            self.refused.insert(tid);
        }
        if !Task::of(tid).has_ended() && self.refusal.as_ref() != Some(&message) {
            log::warn!("{}", self.refusal.insert(message));
        }
        None
    }
}

/// What is left of a watch: the command, if it launched one.
pub struct Released {
    command: Option<Launched>,
    end_conditions: EndConditions,
    stopped_by: Option<EndReason>,
}

impl Released {
    /// The command's exit status becomes phpbpf's.
    pub async fn wait(mut self) -> io::Result<ExitCode> {
        let Some(command) = self.command else { return Ok(ExitCode::SUCCESS) };
        command.see_out(&mut self.end_conditions, self.stopped_by).await
    }
}
