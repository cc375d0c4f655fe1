//! Percentiles of requests' lengths.

use std::time::Duration;

use crate::analysis::histogram::Histogram;

/// In microseconds, each to within 0.8%.
#[derive(Clone, Debug, Default)]
pub struct Lengths {
    histogram: Histogram<7>,
    longest: u64,
}

impl Lengths {
    pub fn add(&mut self, length: Duration) {
        let micros = u64::try_from(length.as_micros()).unwrap_or(u64::MAX);
        self.histogram.add(micros, 1.0);
        self.longest = self.longest.max(micros);
    }

    pub fn merge(&mut self, other: &Self) {
        self.histogram.merge(&other.histogram);
        self.longest = self.longest.max(other.longest);
    }

    pub fn count(&self) -> u64 {
        self.histogram.total() as u64
    }

    pub fn longest(&self) -> Duration {
        Duration::from_micros(self.longest)
    }

    /// The least length that `percent` of them don't exceed, in nanoseconds; 0 if there are none.
    pub fn percentile(&self, percent: u64) -> u64 {
        self.histogram.percentile(percent).map_or(0, |micros| micros.min(self.longest).saturating_mul(1000))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::Lengths;

    proptest! {
        #[test]
        fn a_percentile_is_within_a_hundredth(mut micros in vec(0..4_000_000_000u64, 1..200), percent in 1..=100usize) {
            let mut lengths = Lengths::default();
            micros.iter().for_each(|&length| lengths.add(Duration::from_micros(length)));
            micros.sort_unstable();
            let exact = 1000 * micros[(micros.len() * percent).div_ceil(100) - 1];
            prop_assert!(lengths.percentile(percent as u64).abs_diff(exact) <= exact / 100);
        }
    }

    #[test]
    fn a_million_lengths_take_a_few_bins_and_the_longest_fits() {
        let mut lengths = Lengths::default();
        (0..1_000_000).for_each(|micros| lengths.add(Duration::from_micros(micros)));
        lengths.add(Duration::MAX);
        assert!(lengths.histogram.len() < 1000);
        assert_eq!(lengths.percentile(100), u64::MAX);
    }
}
