//! The profiles or the traces that wait for one receiver, and the count of what became of each.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use strum::{EnumCount, IntoStaticStr, VariantArray};

use crate::model::words::count;

/// One encoded profile or trace.
pub struct Payload {
    pub body: Bytes,
    pub made: Instant,
    samples: u64,
}

impl Payload {
    pub fn new(body: Vec<u8>, samples: u64) -> Self {
        Self { body: body.into(), made: Instant::now(), samples }
    }
}

/// Why a profile was given up. The names are those in /metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Dropped {
    QueueFull,
    Refused,
    /// It was sent whole and may have been stored, so sending it again could count it twice.
    Unanswered,
    /// Its attempts ran out, or it grew too old to be accepted.
    Expired,
    Shutdown,
    /// Of a trace that came after too many others.
    RateLimit,
}

/// Every profile is in one of `sent`, `queued` and `dropped`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PushStats {
    pub sent: u64,
    /// With the one that is being sent.
    pub queued: u64,
    dropped: [u64; Dropped::COUNT],
    pub dropped_samples: u64,
    pub retries: u64,
}

impl PushStats {
    pub fn dropped(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Dropped::VARIANTS.iter().map(<&str>::from).zip(self.dropped)
    }

    fn conclude(&mut self, samples: u64, fate: Result<(), Dropped>) {
        self.queued -= 1;
        match fate {
            Ok(()) => self.sent += 1,
            Err(reason) => {
                self.dropped[reason as usize] += 1;
                self.dropped_samples += samples;
            }
        }
    }

    /// "12 profiles; dropped 2 with 180 samples (queue_full 1, refused 1)"
    pub fn describe(&self, noun: &str) -> String {
        let sent = count(self.sent, noun);
        let reasons: Vec<_> = self.dropped().filter(|&(_, n)| n > 0).map(|(why, n)| format!("{why} {n}")).collect();
        if reasons.is_empty() {
            return sent;
        }
        let dropped = self.dropped.iter().sum::<u64>();
        let samples = Some(self.dropped_samples).filter(|&n| n > 0).map(|n| format!(" with {}", count(n, "sample")));
        format!("{sent}; dropped {dropped}{} ({})", samples.unwrap_or_default(), reasons.join(", "))
    }
}

/// The lock is never held across I/O, so a push doesn't wait for the network.
pub struct Queue {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Payload>,
    bytes: usize,
    /// The samples in the payload that the sender holds.
    taken: Option<u64>,
    closed: bool,
    counts: PushStats,
}

impl State {
    fn pop(&mut self) -> Option<Payload> {
        self.waiting.pop_front().inspect(|payload| self.bytes -= payload.body.len())
    }

    fn drop_waiting(&mut self) {
        while let Some(payload) = self.pop() {
            self.counts.conclude(payload.samples, Err(Dropped::Shutdown));
        }
    }

    fn conclude_taken(&mut self, fate: Result<(), Dropped>) {
        if let Some(samples) = self.taken.take() {
            self.counts.conclude(samples, fate);
        }
    }
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The oldest make room. The newest is always kept, whatever its size.
    pub fn push(&self, payload: Payload) {
        let mut state = self.state();
        while state.bytes + payload.body.len() > self.capacity
            && let Some(oldest) = state.pop()
        {
            state.counts.conclude(oldest.samples, Err(Dropped::QueueFull));
        }
        state.bytes += payload.body.len();
        state.counts.queued += 1;
        state.waiting.push_back(payload);
        self.changed.notify_all();
    }

    /// Counts one that was never queued.
    pub fn turn_away(&self, reason: Dropped) {
        self.state().counts.dropped[reason as usize] += 1;
    }

    /// Waits for the oldest payload, which must then be [concluded](Self::conclude). `None` is the end.
    pub fn take(&self) -> Option<Payload> {
        let state = self.changed.wait_while(self.state(), |state| state.waiting.is_empty() && !state.closed);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        state.pop().inspect(|payload| state.taken = Some(payload.samples))
    }

    /// A receiver that fails a last attempt isn't troubled with the rest.
    pub fn conclude(&self, fate: Result<(), Dropped>) {
        let mut state = self.state();
        state.conclude_taken(fate);
        if fate == Err(Dropped::Shutdown) {
            state.drop_waiting();
        }
        self.changed.notify_all();
    }

    /// Waits before another attempt, unless the queue is closed first.
    pub fn back_off(&self, length: Duration) {
        let waited = self.changed.wait_timeout_while(self.state(), length, |state| !state.closed);
        waited.unwrap_or_else(PoisonError::into_inner).0.counts.retries += 1;
    }

    pub fn close(&self) {
        self.state().closed = true;
        self.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.state().closed
    }

    /// Waits for the queue to empty, and counts what is left at the deadline as dropped.
    pub fn settle(&self, deadline: Instant) -> PushStats {
        let patience = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(self.state(), patience, |state| state.counts.queued > 0);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.conclude_taken(Err(Dropped::Shutdown));
        state.drop_waiting();
        state.counts
    }

    pub fn counts(&self) -> PushStats {
        self.state().counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room_and_each_is_counted_once() {
        let queue = Queue::new(250);
        (1..=5).for_each(|n| queue.push(Payload::new(vec![n; 100], n.into())));
        assert_eq!(queue.take().unwrap().body[0], 4);
        queue.conclude(Ok(()));
        assert_eq!(queue.take().unwrap().body[0], 5);
        queue.close();
        let counts = queue.settle(Instant::now());
        assert_eq!(counts.describe("profile"), "1 profile; dropped 4 with 11 samples (queue_full 3, shutdown 1)");

        queue.conclude(Ok(()));
        assert_eq!((queue.counts().sent, queue.counts().queued), (1, 0));
        assert!(queue.take().is_none());
    }
}
