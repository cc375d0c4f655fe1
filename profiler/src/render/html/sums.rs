//! Sums samples by everything that the page can select on.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::choices::{ChoiceSlot, Choices};
use crate::model::{Metric, ProcessId, Sample, StackId, Time};

/// In microseconds. Narrower bars would show the beat of the sampling clock and not the program.
const NARROWEST: u64 = 50_000;
const MOST_BUCKETS: i64 = 256;
/// Past this many sums, and at each doubling, the timeline gives up half of its buckets...
const MANY_SUMS: usize = 1 << 20;
/// ...down to this limit.
const FEWEST_BUCKETS: i64 = 32;
/// A capture reports a wait twice a second, so this many parts of one are finer than any bucket.
const MOST_PARTS: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SumKey {
    pub metric: Metric,
    pub stack: StackId,
    pub process: ChoiceSlot,
    pub route: ChoiceSlot,
    /// Counted from the start of the first capture, which a merged one may precede.
    pub bucket: Option<i64>,
}

#[derive(Debug, Default)]
pub struct PageSums {
    values: HashMap<SumKey, u64>,
    pub processes: Choices<ProcessId>,
    pub metrics: BTreeSet<Metric>,
    /// The first and last buckets that have a sample.
    pub span: Option<(i64, i64)>,
    origin: Option<Time>,
    /// How often buckets have doubled in width.
    widenings: u32,
}

impl PageSums {
    pub fn start_at(&mut self, time: Time) {
        self.origin = self.origin.or((time.0 != 0).then_some(time));
    }

    /// A long wait is spread over the time that it took, or the timeline would show a spike at its end.
    pub fn add(&mut self, sample: &Sample, route: ChoiceSlot) {
        self.metrics.insert(sample.metric);
        let periods = sample.periods();
        let step = periods.div_ceil(MOST_PARTS);
        for first in (0..periods).step_by(step as usize) {
            self.add_part(&sample.part(first..first.saturating_add(step).min(periods)), route);
        }
    }

    fn add_part(&mut self, sample: &Sample, route: ChoiceSlot) {
        let key = SumKey {
            metric: sample.metric,
            stack: sample.stack,
            process: self.processes.slot(sample.thread.process),
            route,
            bucket: (sample.time.0 != 0 && !sample.metric.distorts_time()).then(|| self.bucket_of(sample.time)),
        };
        self.add_value(key, sample.value);

        let halvings = (self.values.len() / MANY_SUMS).checked_ilog2().map_or(0, |log| log + 1);
        let limit = (MOST_BUCKETS >> halvings).max(FEWEST_BUCKETS);
        if let Some((first, last)) = self.span.filter(|(first, last)| last - first >= limit) {
            self.widen((1..i64::BITS).find(|times| (last >> times) - (first >> times) < limit).unwrap_or(1));
        }
    }

    /// By metric first. The order of a hash map must not reach the output, through rounding or otherwise.
    pub fn sorted(&self) -> Vec<(SumKey, u64)> {
        let mut values: Vec<_> = self.values.iter().map(|(&key, &value)| (key, value)).collect();
        values.sort_unstable_by_key(|(key, _)| (key.metric, key.stack, key.process, key.route, key.bucket));
        values
    }

    /// Of a bucket, in microseconds.
    pub fn width(&self) -> u64 {
        NARROWEST.saturating_mul(1 << self.widenings)
    }

    fn add_value(&mut self, key: SumKey, value: u64) {
        let sum = self.values.entry(key).or_default();
        *sum = sum.saturating_add(value);
    }

    fn bucket_of(&mut self, time: Time) -> i64 {
        let offset = i128::from(time.0) - i128::from(self.origin.get_or_insert(time).0);
        let bucket = (offset.div_euclid(NARROWEST.into()) as i64) >> self.widenings;
        self.span = Some(self.span.map_or((bucket, bucket), |(first, last)| (first.min(bucket), last.max(bucket))));
        bucket
    }

    fn widen(&mut self, times: u32) {
        self.widenings += times;
        self.span = self.span.map(|(first, last)| (first >> times, last >> times));
        for (key, value) in std::mem::take(&mut self.values) {
            self.add_value(SumKey { bucket: key.bucket.map(|bucket| bucket >> times), ..key }, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{MOST_BUCKETS, PageSums};
    use crate::model::{Id, Metric, Request, Sample, StackId, Thread, Time};

    fn sums(times: impl IntoIterator<Item = u64>) -> PageSums {
        let mut sums = PageSums::default();
        for time in times {
            let thread = Thread::new(Id::at(0), 0);
            let request = Request::default();
            sums.add(
                &Sample {
                    time: Time(time),
                    thread,
                    request,
                    stack: StackId::EMPTY,
                    metric: Metric::Cpu,
                    value: 1,
                    count: 1,
                },
                0,
            );
        }
        sums
    }

    #[test]
    fn an_hour_of_one_stack_is_a_few_even_sums() {
        let sums = sums((0..36_000).map(|tenth| 1 + tenth * 100_000));
        assert_eq!((sums.span, sums.width()), (Some((0, 140)), 25_600_000));
        assert!(sums.values.iter().all(|(key, &value)| value == if key.bucket == Some(140) { 160 } else { 256 }));
    }

    proptest! {
        #[test]
        fn any_times_keep_the_total_and_the_bound(times: Vec<(u64, u8)>) {
            let sums = sums(times.iter().map(|(time, shift)| time >> (shift % 64)));
            prop_assert_eq!(sums.values.values().sum::<u64>(), times.len() as u64);
            let (first, last) = sums.span.unwrap_or_default();
            prop_assert!(last - first < MOST_BUCKETS);
            prop_assert!(sums.values.keys().filter_map(|key| key.bucket).all(|bucket| (first..=last).contains(&bucket)));
        }
    }
}
