//! Percentiles, in memory that doesn't grow with the number of values.

use foldhash::HashMap;

/// A value keeps its `BITS` leading bits, so the middle of its bin is within 1 part in 2^`BITS` of it.
#[derive(Clone, Debug, Default)]
pub struct Histogram<const BITS: u32> {
    /// The weight in each bin, by the bin's middle.
    bins: HashMap<u64, f64>,
    total: f64,
}

impl<const BITS: u32> Histogram<BITS> {
    pub fn middle_of(value: u64) -> u64 {
        let width = 1 << (u64::BITS - value.leading_zeros()).saturating_sub(BITS);
        value - value % width + width / 2
    }

    pub fn add(&mut self, value: u64, weight: f64) {
        *self.bins.entry(Self::middle_of(value)).or_default() += weight;
        self.total += weight;
    }

    pub fn merge(&mut self, other: &Self) {
        other.bins.iter().for_each(|(&middle, &weight)| self.add(middle, weight));
    }

    pub fn total(&self) -> f64 {
        self.total
    }

    /// The least value that `percent` of the weight doesn't exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let mut bins = Vec::from_iter(&self.bins);
        bins.sort_unstable_by_key(|&(middle, _)| middle);
        let mut left = self.total * percent as f64 / 100.0;
        let reached = bins.into_iter().find(|&(_, weight)| {
            left -= weight;
            left <= 0.0
        });
        reached.map(|(&middle, _)| middle)
    }

    /// How many bins are in use.
    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.bins.len()
    }
}
