//! Rations tracing: in any minute, probes are in a process for no longer than the budget allows.
//!
//! Times are those of the monotonic clock.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::linux::host;

const WINDOW: Duration = Duration::from_secs(60);
/// What is set aside for taking the probes out: all at once, and one by one.
const QUICK_REMOVAL: Duration = Duration::from_millis(100);
const SLOW_REMOVAL: Duration = Duration::from_secs(10);

/// Its clones keep one account, so that a new capture gets no new allowance.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Mutex<Account>>);

#[derive(Debug)]
pub struct Account {
    allowed: Duration,
    removal: Duration,
    /// Since the account was opened.
    spent: Duration,
    /// The oldest first. Only the last can be under way.
    intervals: VecDeque<TracedInterval>,
}

#[derive(Debug)]
struct TracedInterval {
    pid: u32,
    start: Duration,
    /// When its probes are out; while it is under way, when they must be.
    end: Duration,
    /// When the process runs at full speed again; `None` while it is under way.
    recovered: Option<Duration>,
}

impl Budget {
    pub fn new(percent: f64) -> Self {
        let allowed = WINDOW.mul_f64(percent / 100.0);
        let account = Account { allowed, removal: QUICK_REMOVAL, spent: Duration::ZERO, intervals: VecDeque::new() };
        Self(Arc::new(Mutex::new(account)))
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now() -> Duration {
        Duration::from_nanos(host::monotonic())
    }
}

impl Account {
    /// In any minute.
    pub fn allowed(&self) -> Duration {
        self.allowed
    }

    /// By the traces that have ended.
    pub fn spent(&self) -> Duration {
        self.spent
    }

    /// What the last minute has left of it.
    pub fn left(&self, now: Duration) -> Duration {
        let since = now.saturating_sub(WINDOW);
        let used = self.intervals.iter().map(|interval| interval.end.saturating_sub(interval.start.max(since))).sum();
        self.allowed.saturating_sub(used)
    }

    /// Whether a trace may begin. Those that are `paced` are spread over the minute.
    pub fn is_open(&self, now: Duration, paced: bool) -> bool {
        let recent = self.intervals.iter().filter(|interval| interval.end + WINDOW > now);
        let longest = recent.map(TracedInterval::length).max().unwrap_or_default();
        // A request that began on scraps would only be cut short.
        let needed = (2 * longest).clamp(self.allowed / 2, self.allowed);
        let stretch = if paced { WINDOW.div_duration_f64(self.allowed) } else { 1.0 };
        let is_due =
            |last: &TracedInterval| last.recovered.is_some() && now >= last.start + last.length().mul_f64(stretch);
        self.intervals.back().is_none_or(is_due) && self.left(now) >= needed
    }

    /// No trace is under way.
    pub fn is_idle(&self) -> bool {
        self.deadline().is_none()
    }

    /// Whether probes were slowing the process at that time.
    pub fn slowed(&self, pid: u32, time: Duration) -> bool {
        let interval = self.intervals.iter().rfind(|interval| interval.start <= time);
        interval
            .is_some_and(|interval| interval.pid == pid && interval.recovered.is_none_or(|recovered| time < recovered))
    }

    /// For a kernel that takes probes out one by one. Fails if that alone would use up the budget.
    pub fn expect_slow_removal(&mut self) -> Result<()> {
        self.removal = SLOW_REMOVAL;
        ensure!(
            self.allowed >= SLOW_REMOVAL * 3 / 2,
            "Linux {} takes seconds to detach the probes, which is more than the budget; use Linux 6.6, or \
             --alloc-budget 25%",
            host::release()
        );
        Ok(())
    }

    /// The account must be [open](Self::is_open).
    pub fn begin(&mut self, pid: u32, now: Duration) {
        self.intervals.retain(|interval| interval.end + WINDOW > now);
        self.intervals.push_back(TracedInterval { pid, start: now, end: now + self.left(now), recovered: None });
    }

    /// The process that is being traced, and when its probes must start to come out. That is a tenth early, since
    /// on a busy host phpbpf may not get a CPU at once.
    pub fn deadline(&self) -> Option<(u32, Duration)> {
        let interval = self.intervals.back().filter(|interval| interval.recovered.is_none())?;
        Some((interval.pid, interval.end.saturating_sub(self.removal + interval.length() / 10)))
    }

    /// Between requests, a stop trigger keeps the process from running while its probes come out.
    pub fn end(&mut self, now: Duration, between_requests: bool) {
        let Some(interval) = self.intervals.back_mut().filter(|interval| interval.recovered.is_none()) else { return };
        interval.end = now + self.removal;
        interval.recovered = Some(if between_requests && self.removal == QUICK_REMOVAL { now } else { interval.end });
        self.spent += interval.length();
    }
}

impl TracedInterval {
    fn length(&self) -> Duration {
        self.end.saturating_sub(self.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Traces whenever it may, for an hour, and gives the stretches in which there were probes.
    fn greedy(percent: f64, paced: bool, mut request: impl FnMut() -> Duration) -> Vec<(Duration, Duration)> {
        let budget = Budget::new(percent);
        let mut account = budget.account();
        let mut now = Duration::ZERO;
        let mut probed = Vec::new();
        while now < 60 * WINDOW {
            if account.is_open(now, paced) {
                account.begin(7, now);
                let end = (now + request()).min(account.deadline().unwrap().1);
                assert!(end > now && account.slowed(7, end) && !account.slowed(8, end));
                account.end(end, true);
                assert!(account.slowed(7, now) && !account.slowed(7, end));
                probed.push((now, end + QUICK_REMOVAL));
            }
            now += Duration::from_millis(250);
        }
        probed
    }

    #[test]
    fn no_minute_exceeds_the_budget_and_little_of_it_is_wasted() {
        let mut random = fastrand::Rng::with_seed(1);
        for (percent, paced, longest) in [(1.0, false, 90_000), (5.0, true, 300), (5.0, false, 4000), (50.0, true, 900)]
        {
            let probed = greedy(percent, paced, || Duration::from_millis(random.u64(1..longest)));
            let allowed = WINDOW.mul_f64(percent / 100.0);
            for &(since, _) in &probed {
                let within =
                    |&(start, end): &(Duration, Duration)| end.min(since + WINDOW).saturating_sub(start.max(since));
                assert!(probed.iter().map(within).sum::<Duration>() <= allowed, "{percent}% from {since:?}");
            }
            let total: Duration = probed.iter().map(|&(start, end)| end - start).sum();
            assert!(total >= 60 * allowed * 2 / 5, "{percent}%: {total:?}");
        }
    }
}
