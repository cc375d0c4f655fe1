//! A cost, charged to a stack.

use std::iter::Sum;
use std::ops::{AddAssign, Range};

use super::{Metric, Request, StackId, Thread, Time};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// In the metric's unit.
    pub value: u64,
    /// How many samples make up the value, which sets its error; or how many blocks.
    pub count: u64,
}

impl Weight {
    pub fn of(sample: &Sample) -> Self {
        // One line of a folded file stands for many samples.
        Self { value: sample.value, count: if sample.metric == Metric::Samples { sample.value } else { sample.count } }
    }

    pub fn without(self, part: Self) -> Self {
        Self { value: self.value.saturating_sub(part.value), count: self.count.saturating_sub(part.count) }
    }

    /// Bytes from before the attach have no count, so neither field alone tells.
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut total = Self::default();
        weights.for_each(|weight| total += weight);
        total
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.value = self.value.saturating_add(other.value);
        self.count = self.count.saturating_add(other.count);
    }
}
