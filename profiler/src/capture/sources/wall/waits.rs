//! Weighs waits: those that have ended, those that are going on, and those that began before the attach.

use foldhash::HashMap;
use profiler_common::waits::{STACK_SLOTS, Wait, WaitKind};
use profiler_common::wire::StackHeader;

use crate::analysis::waiting::RUN_QUEUE;
use crate::linux::process;
use crate::model::{Frame, FrameKind};

/// Where a thread waited. Most waits are too short to be sampled, so it is kept as it came.
#[derive(Clone, Default)]
pub enum WaitStack {
    #[default]
    Unknown,
    /// By the programs, with its sites.
    Sent(StackHeader, Vec<u8>),
    /// Read from outside, the root first.
    Read(Vec<(Frame, u32)>),
}

#[derive(Default)]
struct Waiter {
    stacks: [WaitStack; STACK_SLOTS],
    /// The start of its latest wait that is known of, and how many samples of that have been given.
    since: u64,
    given: u64,
    is_over: bool,
}

/// Samples of one wait: how many, and the time of the last.
#[derive(Clone, Copy)]
pub struct WaitSamples {
    pub kind: u8,
    pub time: u64,
    pub samples: u64,
}

pub struct Waits {
    /// In nanoseconds.
    pub period: u64,
    threads: HashMap<u32, Waiter>,
}

impl Waits {
    pub fn new(period: u64) -> Self {
        Self { period, threads: HashMap::default() }
    }

    pub fn stack(&mut self, tid: u32, slot: u8) -> &mut WaitStack {
        &mut self.threads.entry(tid).or_default().stacks[usize::from(slot) % STACK_SLOTS]
    }

    /// What hasn't been given yet of a wait that has ended.
    pub fn ended(&mut self, wait: &Wait) -> [WaitSamples; 2] {
        let blocked = self.up_to(wait, wait.blocked.into());
        self.threads.entry(wait.tid).or_default().is_over = true;
        // The time of the switch isn't sent, and the last sample is known to be no later than this.
        let time = wait.woken + u64::from(wait.queued).saturating_sub(1) * self.period;
        [blocked, WaitSamples { kind: WaitKind::RunQueue as u8, time, samples: wait.queued.into() }]
    }

    /// What hasn't been given yet of a wait that was going on at `now`. It may have ended since.
    pub fn so_far(&mut self, wait: &Wait, now: u64) -> Option<WaitSamples> {
        let waiter = self.threads.entry(wait.tid).or_default();
        let is_stale = waiter.since > wait.since || waiter.since == wait.since && waiter.is_over;
        let end = if wait.woken == 0 { now } else { wait.woken };
        (!is_stale).then(|| self.up_to(wait, wait.samples_until(end, self.period)))
    }

    pub fn forget_ended(&mut self) {
        self.threads.retain(|&tid, _| process::exists(tid));
    }

    fn up_to(&mut self, wait: &Wait, samples: u64) -> WaitSamples {
        let waiter = self.threads.entry(wait.tid).or_default();
        if waiter.since != wait.since {
            waiter.since = wait.since;
            waiter.given = 0;
            waiter.is_over = false;
        }
        // A sample stands for the time that leads up to it, but can't be later than the wait's end.
        let time = (wait.since + samples * self.period).min(if wait.woken == 0 { u64::MAX } else { wait.woken });
        let part = WaitSamples { kind: wait.kind, time, samples: samples.saturating_sub(waiter.given) };
        waiter.given += part.samples;
        part
    }
}

/// The leaf that marks a sample as a wait.
pub fn leaf(kind: u8) -> Frame {
    let name = match WaitKind::ALL.get(usize::from(kind)) {
        Some(WaitKind::Network) => "network",
        Some(WaitKind::Disk) => "disk",
        Some(WaitKind::Lock) => "lock",
        Some(WaitKind::Sleep) => "sleep",
        Some(WaitKind::Child) => "child",
        Some(WaitKind::RunQueue) => return Frame::bare(FrameKind::Wait, RUN_QUEUE),
        Some(WaitKind::Other) | None => "other",
    };
    Frame::bare(FrameKind::Wait, format!("[wait: {name}]"))
}
