//! Keeps a thread's waits as they would be with no tracer.
//!
//! The kernel drops a signal that a thread ignores, such as SIGCHLD, but it wakes a traced thread for it. Most calls
//! then go on by themselves. [Some](super::timeouts) fail, so the helper has them made again. That starts their timeout
//! afresh, so it also ends them when the first one would have.

use std::time::Duration;

use procfs::process::{Process, Status};

use super::switches::SwitchLog;
use super::timeouts::{Timeout, timeout_of};
use crate::linux::host;
use crate::linux::ptrace::calls::{self, CallEdge};

const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// Of one thread. Times are those of `CLOCK_MONOTONIC`.
pub struct InterruptedWaits {
    switches: Option<SwitchLog>,
    seized: Duration,
    /// The call that has been made again, until it returns.
    restarted: Option<Restarted>,
    /// The count of the thread's sleeps, stops included, when it last went on to a signal's handler.
    handled_at: Option<u64>,
}

#[derive(Clone, Copy)]
struct Restarted {
    number: i64,
    deadline: Duration,
    result: i64,
}

impl InterruptedWaits {
    /// For a thread that will stay seized.
    pub fn follow(tid: u32) -> Self {
        Self { switches: SwitchLog::open(tid), ..Self::for_one_stop() }
    }

    /// For a thread that was running a moment ago, so that any wait has only just begun.
    pub fn for_one_stop() -> Self {
        Self { switches: None, seized: now(), restarted: None, handled_at: None }
    }

    /// Whether the thread must stop at the edges of its system calls.
    pub fn follows_call(&self) -> bool {
        self.restarted.is_some()
    }

    /// How long it is until the thread must be interrupted, to end its call.
    pub fn time_left(&self) -> Option<Duration> {
        self.restarted.map(|call| call.deadline.saturating_sub(now()))
    }

    /// The thread has stopped for `signal`, or for none that it will ever see.
    pub fn on_stop(&mut self, tid: u32, signal: Option<i32>) {
        let Some(call) = calls::failed_call(tid) else { return };
        let Ok(status) = Process::new(tid as i32).and_then(|thread| thread.status()) else { return };
        let earlier = self.restarted.take();
        let sleeps = status.voluntary_ctxt_switches;
        // On arm64, a thread that is back from a handler looks just as it did before it.
        let is_after_handler = self.handled_at.is_some_and(|at| Some(at + 1) == sleeps);
        if would_fail_untraced(&status, signal) || cfg!(target_arch = "aarch64") && is_after_handler {
            self.handled_at = sleeps;
            return;
        }
        let Some(timeout) = timeout_of(status.tgid as u32, &call) else { return };
        if let Timeout::After { length, result } = timeout {
            let first =
                || Restarted { number: call.number, deadline: self.asleep_since().saturating_add(length), result };
            self.restarted = Some(earlier.unwrap_or_else(first));
        }
        if !self.end_if_due(tid) {
            let _ = calls::restart(tid, &call);
        }
    }

    pub fn on_call_edge(&mut self, tid: u32) {
        let is_same_call = match calls::call_edge(tid) {
            Some(CallEdge::Entry { number }) => self.restarted.is_some_and(|call| call.number == number),
            Some(CallEdge::Exit { result }) => result == -i64::from(libc::EINTR) && !self.end_if_due(tid),
            None => false,
        };
        if !is_same_call {
            self.restarted = None;
        }
    }

    /// The thread has been stopped by job control, or has exec'd. The call would have ended with no tracer too.
    pub fn forget_call(&mut self) {
        self.restarted = None;
    }

    fn end_if_due(&mut self, tid: u32) -> bool {
        let due = self.restarted.take_if(|call| call.deadline <= now());
        due.is_some_and(|call| calls::set_result(tid, call.result).is_ok())
    }

    /// Where that isn't known it is a later time, so that the call isn't cut short.
    fn asleep_since(&self) -> Duration {
        self.switches.as_ref().and_then(SwitchLog::asleep_since).map_or_else(now, |since| since.max(self.seized))
    }
}

/// Whether the signal at hand, or one that is next in line, is one that the thread doesn't ignore.
fn would_fail_untraced(status: &Status, signal: Option<i32>) -> bool {
    let bit = |signal: i32| 1u64 << ((signal - 1) & 63);
    let by_default = IGNORED_BY_DEFAULT.into_iter().fold(0, |mask, signal| mask | bit(signal));
    let ignored = status.sigign | by_default & !status.sigcgt;
    let pending = (status.sigpnd | status.shdpnd) & !status.sigblk;
    (signal.map_or(0, bit) | pending) & !ignored != 0
}

fn now() -> Duration {
    Duration::from_nanos(host::monotonic())
}
