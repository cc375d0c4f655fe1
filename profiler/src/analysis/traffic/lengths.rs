//! Percentiles of requests' lengths, in memory that doesn't grow with their number.

use std::collections::BTreeMap;
use std::time::Duration;

/// A length keeps this many leading bits, which puts the middle of its bin within 0.8% of it.
const BITS: u32 = 7;

/// How many requests fell in each bin, by the bin's middle in microseconds.
#[derive(Clone, Debug, Default)]
pub struct Lengths(BTreeMap<u64, u64>);

impl Lengths {
    pub fn add(&mut self, length: Duration) {
        let micros = u64::try_from(length.as_micros()).unwrap_or(u64::MAX);
        let width = 1 << (u64::BITS - micros.leading_zeros()).saturating_sub(BITS);
        *self.0.entry(micros - micros % width + width / 2).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&bin, &count)| *self.0.entry(bin).or_default() += count);
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// The least length that `percent` of them don't exceed, in nanoseconds; 0 if there are none.
    pub fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.count() * percent).div_ceil(100);
        let mut seen = 0;
        let bin = self.0.iter().find(|&(_, &count)| {
            seen += count;
            seen >= rank
        });
        bin.map_or(0, |(&micros, _)| micros.saturating_mul(1000))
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
        assert!(lengths.0.len() < 1000);
        assert_eq!(lengths.percentile(100), u64::MAX);
    }
}
