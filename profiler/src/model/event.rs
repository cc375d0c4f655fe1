//! The stream that live capture, recordings and other tools' files all yield.

use std::io;
use std::ops::Range;
use std::time::Duration;

use super::{
    AccessEvent, AllocEvent, CaptureId, CompletedRequest, Dictionary, Loss, Metric, ProcessId, Responded, SampleExtras,
    StackId, UrlId,
};

/// Microseconds since the Unix epoch; zero where the source keeps no times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
}

/// The request that a thread is serving. A thread and a start time identify one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: Option<UrlId>,
    /// Zero outside a request, or where it isn't known.
    pub start: Time,
}

/// A cost, charged to a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Time,
    pub thread: Thread,
    pub request: Request,
    pub stack: StackId,
    pub metric: Metric,
    /// In the metric's [`Unit`](super::Unit).
    pub value: u64,
    /// 1 for a sample of time, or more for a wait. For a memory metric, the number of blocks, or 0 where that is unknown.
    pub count: u64,
}

impl Sample {
    /// How many periods of the clock it stands for: more than one only for a wait. The last ends at its time.
    pub fn periods(&self) -> u64 {
        if matches!(self.metric, Metric::Wall | Metric::Wait) && self.time.0 != 0 { self.count.max(1) } else { 1 }
    }

    /// The sample of some of its [periods](Self::periods), which are numbered back from the last.
    pub fn part(&self, periods: Range<u64>) -> Self {
        let value_of = |n: u64| (u128::from(self.value) * u128::from(n) / u128::from(self.periods())) as u64;
        let later = value_of(periods.start);
        let time = Time(self.time.0.saturating_sub(later / 1000));
        let value = value_of(periods.end) - later;
        if self.periods() == 1 { *self } else { Self { time, value, count: periods.end - periods.start, ..*self } }
    }
}

/// A stream is one or more captures, each from its `Start` to its `End`. Within a capture, times
/// rise only roughly: CPUs race for the ring buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Start(CaptureId),
    Sample(Sample),
    Alloc(AllocEvent),
    Access(AccessEvent),
    Responded(Responded),
    Completed(CompletedRequest),
    Lost(Loss, u64),
    End {
        time: Time,
        /// The capture did not end by itself, and `time` is that of the last event to survive.
        cut: bool,
    },
}

/// Anything that consumes events.
pub trait Sink {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()>;

    /// In place of `accept`, for a sample of a live capture that was asked for extras.
    fn accept_with_extras(&mut self, names: &Dictionary, sample: Sample, _extras: &SampleExtras) -> io::Result<()> {
        self.accept(names, Event::Sample(sample))
    }
}

impl<F: FnMut(&Dictionary, Event) -> io::Result<()>> Sink for F {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        self(names, event)
    }
}
