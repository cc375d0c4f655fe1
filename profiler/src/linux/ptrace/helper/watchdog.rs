//! Sees to it that PHP runs on within a second, whether it is phpbpf or the helper that has stopped working.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

/// How often the watchdog must be [fed](Watchdog::feed).
pub const TICK: Duration = Duration::from_millis(100);
/// A helper that goes this long without feeding it is killed, and the kernel lets its threads go.
const OWN_PATIENCE: Duration = Duration::from_millis(700);
/// phpbpf may take as long as it needs to answer, as for the copy of a large heap, while it gets `PROGRESS` of CPU time
/// in each `PATIENCE`. It doesn't if it is stopped, starved, or blocked on its output.
const PATIENCE: Duration = Duration::from_millis(500);
const PROGRESS: Duration = Duration::from_millis(75);

pub struct Watchdog {
    /// It sends SIGKILL, which also ends a process that is stopped, or frozen by cgroup v2.
    timer: Timer,
    phpbpf: ClockId,
    /// While phpbpf owes an answer: when it was last seen to work, and its CPU time then.
    mark: Option<(Instant, Duration)>,
}

impl Watchdog {
    pub fn new() -> io::Result<Self> {
        let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
        let timer = Timer::new(ClockId::CLOCK_MONOTONIC, kill)?;
        Ok(Self { timer, phpbpf: ClockId::pid_cpu_clock_id(nix::unistd::getppid())?, mark: None })
    }

    pub fn feed(&mut self) -> io::Result<()> {
        Ok(self.timer.set(Expiration::OneShot(OWN_PATIENCE.into()), TimerSetTimeFlags::empty())?)
    }

    /// For a step of the helper's own that is known to be slow, and that phpbpf waits for.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.mark = None;
        Ok(self.timer.set(Expiration::OneShot(Duration::ZERO.into()), TimerSetTimeFlags::empty())?)
    }

    /// `waiting_since` is the time of the oldest question that phpbpf hasn't answered.
    pub fn has_phpbpf_stalled(&mut self, waiting_since: Option<Instant>) -> bool {
        // Nearly every answer comes at once, and needs no look at the clock.
        let Some(since) = waiting_since.filter(|since| since.elapsed() >= TICK / 2) else {
            self.mark = None;
            return false;
        };
        let used = self.phpbpf.now().map_or(Duration::ZERO, Duration::from);
        self.mark.take_if(|(marked, _)| *marked < since);
        let (marked, used_then) = self.mark.get_or_insert((Instant::now(), used));
        if used >= *used_then + PROGRESS {
            *marked = Instant::now();
            *used_then = used;
        }
        marked.elapsed() >= PATIENCE
    }
}
