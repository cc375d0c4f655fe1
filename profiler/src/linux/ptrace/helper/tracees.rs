//! The threads that are seized: which stops are passed through at once, and which wait for phpbpf.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::probes::AttachedProbes;
use super::trigger;
use super::waits::InterruptedWaits;
use crate::linux::process;
use crate::linux::ptrace::StopReason;
use crate::linux::ptrace::calls::{self, WaitStatus};
use crate::linux::ptrace::protocol::{self, HelperError, HelperEvent, Outcome};
use crate::linux::task::Registers;

/// How often a thread that waits for its probes to be out is looked at.
pub const RETRY: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Tracees {
    pub probes: AttachedProbes,
    threads: HashMap<u32, Tracee>,
}

struct Tracee {
    state: State,
    waits: InterruptedWaits,
    /// It is seized for one pause, and is then let go.
    is_passing: bool,
    /// Where it has had a trigger that runs a program.
    program_at: Option<u64>,
}

enum State {
    Running,
    /// It has been asked to stop, and its registers will go to this socket.
    Pausing(OwnedFd),
    /// It waits for phpbpf.
    Held {
        reason: StopReason,
        since: Instant,
    },
    /// It waits for its probes to be out.
    Clearing {
        has_execed: bool,
    },
    /// By job control.
    Suspended,
}

impl Tracee {
    fn followed(tid: u32) -> Self {
        Self { state: State::Running, waits: InterruptedWaits::follow(tid), is_passing: false, program_at: None }
    }

    /// Of one that has stopped at a signal.
    fn is_triggered(&self, tid: u32) -> bool {
        let is_at_program = || calls::registers(tid).is_ok_and(|all| self.program_at == Some(Registers::from(&all).ip));
        calls::signal_info(tid).is_some_and(|info| trigger::is_its_signal(&info, is_at_program))
    }

    fn resume(&mut self, tid: u32, signal: i32) {
        calls::resume(tid, signal, self.waits.follows_call());
    }
}

impl Tracees {
    pub fn seize(&mut self, tid: u32) -> io::Result<()> {
        // A child is seized from its fork, a little before its first stop is seen.
        if !self.threads.contains_key(&tid) && !calls::is_ours(tid) {
            let tracee = Tracee::followed(tid);
            calls::seize(tid, true)?;
            self.threads.insert(tid, tracee);
        }
        Ok(())
    }

    pub fn pause(&mut self, tid: u32, answer: OwnedFd) {
        let seized = if self.threads.contains_key(&tid) { Ok(()) } else { calls::seize(tid, false) };
        if let Err(error) = seized.and_then(|()| calls::interrupt(tid)) {
            return send_registers(&answer, Err(error));
        }
        let waits = InterruptedWaits::for_one_stop();
        self.threads.insert(tid, Tracee { state: State::Pausing(answer), waits, is_passing: true, program_at: None });
    }

    pub fn expect_signal_at(&mut self, tid: u32, address: u64) {
        if let Some(tracee) = self.threads.get_mut(&tid) {
            tracee.program_at = Some(address);
        }
    }

    /// One that has probes must stay seized, or it could exec with them.
    pub fn let_go_on_resuming(&mut self, tid: u32) {
        let has_probes = self.probes.pids().any(|pid| pid == tid);
        let is_clear = self.is_held(tid) && !has_probes && self.probes.are_out(tid, true);
        if let Some(tracee) = self.threads.get_mut(&tid).filter(|_| is_clear) {
            tracee.is_passing = true;
        }
    }

    pub fn is_held(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|tracee| matches!(tracee.state, State::Held { .. }))
    }

    /// When the thread that has waited longest for phpbpf stopped.
    pub fn held_since(&self) -> Option<Instant> {
        let since = |tracee: &Tracee| if let State::Held { since, .. } = tracee.state { Some(since) } else { None };
        self.threads.values().filter_map(since).min()
    }

    /// Whether probes are slowing some process.
    pub fn are_slowed(&self) -> bool {
        let is_suspended = |pid| self.threads.get(&pid).is_some_and(|tracee| matches!(tracee.state, State::Suspended));
        !self.probes.pids().all(is_suspended)
    }

    /// How long it is until the first restarted call must be ended.
    pub fn next_timeout(&self) -> Option<Duration> {
        self.threads.values().filter_map(|tracee| tracee.waits.time_left()).min()
    }

    pub fn resume(&mut self, tid: u32) {
        let Some(tracee) = self.threads.get_mut(&tid) else { return };
        match tracee.state {
            State::Pausing(_) => tracee.state = State::Running,
            State::Held { .. } if tracee.is_passing => self.let_go(tid),
            State::Held { reason, .. } => {
                tracee.state = State::Clearing { has_execed: reason == StopReason::Exec };
                // The child of a vfork has no memory of its own.
                let parent = (reason == StopReason::Born).then(|| process::parent_of(tid)).flatten();
                if let Some(parent) = parent.filter(|&parent| !calls::shares_memory(parent, tid)) {
                    self.probes.remove_inherited(parent, tid);
                }
            }
            _ => {}
        }
    }

    pub fn resume_all(&mut self) {
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            self.resume(tid);
        }
    }

    /// Does what has become due, and says how soon there will be more.
    pub fn tick(&mut self) -> Option<Duration> {
        let mut next = None;
        for (&tid, tracee) in &mut self.threads {
            let mut wait = tracee.waits.time_left();
            if let State::Clearing { has_execed } = tracee.state {
                // Where removal takes seconds, a request is better slow than kept waiting. An exec could be fatal.
                if self.probes.are_out(tid, has_execed) || !has_execed && self.probes.is_slow() {
                    tracee.state = State::Running;
                    tracee.resume(tid, 0);
                } else {
                    wait = Some(RETRY);
                }
            }
            if wait == Some(Duration::ZERO) {
                let _ = calls::interrupt(tid);
                wait = Some(RETRY);
            }
            next = next.into_iter().chain(wait).min();
        }
        next
    }

    /// Deals with a thread that has stopped or ended. It gives what phpbpf must hear of.
    pub fn on_report(&mut self, tid: u32, report: &WaitStatus) -> Option<HelperEvent> {
        let reason = match *report {
            WaitStatus::Stopped { signal, event } => self.on_stop(tid, signal, event)?,
            WaitStatus::Ended => StopReason::Ended,
        };
        // A process's real parent isn't told of its end until this is done.
        calls::collect(tid, report);
        if matches!(reason, StopReason::Exec | StopReason::Ended) {
            self.probes.remove(tid);
        }
        let tracee = self.threads.get_mut(&tid)?;
        let before = std::mem::replace(&mut tracee.state, State::Held { reason, since: Instant::now() });
        let is_passing = tracee.is_passing;
        if reason == StopReason::Ended {
            self.threads.remove(&tid);
        }
        let registers = || calls::registers(tid).map(|all| Registers::from(&all));
        if let State::Pausing(answer) = before {
            send_registers(&answer, registers());
            return None;
        }
        if is_passing {
            self.resume(tid);
            return None;
        }
        let is_triggered = reason == StopReason::Triggered;
        let registers = is_triggered.then(|| registers().ok()).flatten();
        let thread_pointer = is_triggered.then(|| calls::thread_pointer(tid)).flatten();
        Some(HelperEvent::Stop { tid, reason, registers, thread_pointer })
    }

    /// `None` if the stop has been dealt with.
    fn on_stop(&mut self, tid: u32, signal: i32, event: i32) -> Option<StopReason> {
        let is_new = !self.threads.contains_key(&tid);
        let tracee = self.threads.entry(tid).or_insert_with(|| Tracee::followed(tid));
        if matches!(tracee.state, State::Suspended) {
            tracee.state = State::Running;
        }
        let is_job_control = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
        match event {
            libc::PTRACE_EVENT_STOP if tracee.is_passing => {
                if !is_job_control {
                    tracee.waits.on_stop(tid, None);
                }
                return Some(StopReason::Triggered);
            }
            _ if is_job_control => {
                tracee.waits.forget_call();
                tracee.state = State::Suspended;
                calls::listen(tid);
            }
            libc::PTRACE_EVENT_EXEC => {
                tracee.waits.forget_call();
                return Some(StopReason::Exec);
            }
            libc::PTRACE_EVENT_STOP if is_new => return Some(StopReason::Born),
            libc::PTRACE_EVENT_STOP => {
                tracee.waits.on_stop(tid, None);
                tracee.resume(tid, 0);
            }
            0 if signal == calls::SYSTEM_CALL_STOP => {
                tracee.waits.on_call_edge(tid);
                tracee.resume(tid, 0);
            }
            0 if tracee.is_triggered(tid) => {
                tracee.waits.on_stop(tid, None);
                return Some(StopReason::Triggered);
            }
            0 => {
                tracee.waits.on_stop(tid, Some(signal));
                // Any stop cancels the request for one.
                if matches!(tracee.state, State::Pausing(_)) {
                    let _ = calls::interrupt(tid);
                }
                tracee.resume(tid, signal);
            }
            _ => tracee.resume(tid, 0),
        }
        None
    }

    fn let_go(&mut self, tid: u32) {
        if calls::detach(tid) {
            self.threads.remove(&tid);
        } else if let Some(tracee) = self.threads.get_mut(&tid) {
            tracee.state = State::Running;
            tracee.waits.forget_call();
        }
    }
}

fn send_registers(answer: &OwnedFd, registers: io::Result<Registers>) {
    let outcome: Outcome<Registers> = registers.map_err(HelperError::from);
    let _ = protocol::send(answer, &outcome, &[]);
}
