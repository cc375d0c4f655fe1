//! How many allocations a block outlives, by its size, and which of the allocator's functions are called.

use std::collections::BTreeMap;

use crate::analysis::allocations::ledger::{BlockChange, TraceLedger};
use crate::analysis::histogram::Histogram;
use crate::model::EntryPoint;

/// A percentile is off by at most 1 part in 32.
type LifetimeHistogram = Histogram<5>;

#[derive(Debug, Default)]
pub struct Lifetimes {
    /// By the power of two that sizes round up to.
    classes: Vec<SizeClass>,
    /// Calls that allocate and calls that free, by whether the allocator is libc's.
    calls: BTreeMap<(bool, EntryPoint), [f64; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct SizeClass {
    pub smallest: u64,
    pub largest: u64,
    pub blocks: f64,
    pub bytes: f64,
    /// The rest were still live at the end, and have no lifetime.
    pub freed: f64,
    pub longest: u64,
    lifetimes: LifetimeHistogram,
}

impl Lifetimes {
    pub(super) fn add(&mut self, ledger: &TraceLedger, change: &BlockChange) {
        let is_free = change.lifetime.is_some();
        if !(is_free && change.entry == EntryPoint::Realloc) {
            self.calls.entry((ledger.trace.malloc, change.entry)).or_default()[usize::from(is_free)] +=
                change.amount.blocks;
        }
        if !ledger.is_measuring() {
            return;
        }
        let power = (change.size.max(8) - 1).ilog2() as usize + 1;
        for power in self.classes.len()..=power {
            let smallest = if power <= 3 { 0 } else { (1 << (power - 1)) + 1 };
            let largest = 2u64.saturating_pow(power as u32);
            self.classes.push(SizeClass { smallest, largest, ..SizeClass::default() });
        }
        let class = &mut self.classes[power];
        if let Some(lifetime) = change.lifetime {
            class.lifetimes.add(lifetime, change.amount.blocks);
            class.freed += change.amount.blocks;
            class.longest = class.longest.max(lifetime);
        } else {
            class.blocks += change.amount.blocks;
            class.bytes += change.amount.bytes;
        }
    }

    pub fn classes(&self) -> impl Iterator<Item = &SizeClass> {
        self.classes.iter().filter(|class| class.blocks > 0.0)
    }

    /// Each function's name and calls, the most called first.
    pub fn calls(&self) -> Vec<(&'static str, f64)> {
        let named =
            self.calls.iter().flat_map(|(&(malloc, entry), &calls)| names(malloc, entry).into_iter().zip(calls));
        let mut sums = BTreeMap::<_, f64>::new();
        named.filter(|&(_, calls)| calls > 0.0).for_each(|(name, calls)| *sums.entry(name).or_default() += calls);
        let mut calls = Vec::from_iter(sums);
        calls.sort_by(|a, b| b.1.total_cmp(&a.1));
        calls
    }
}

impl SizeClass {
    pub const PERCENTILES: [u8; 5] = [5, 25, 50, 75, 95];

    /// The lifetimes at [`Self::PERCENTILES`] of the blocks that were freed, if any were.
    pub fn percentiles(&self) -> Option<[u64; 5]> {
        let at =
            |percent: u8| self.lifetimes.percentile(percent.into()).map_or(self.longest, |at| at.min(self.longest));
        (self.freed > 0.0).then(|| Self::PERCENTILES.map(at))
    }
}

/// The function that allocates, and the one that frees.
fn names(malloc: bool, entry: EntryPoint) -> [&'static str; 2] {
    match (malloc, entry) {
        (false, EntryPoint::Sized) => ["_emalloc_N", "_efree_N"],
        (false, EntryPoint::Large) => ["_emalloc_large", "_efree_large"],
        (false, EntryPoint::Huge) => ["_emalloc_huge", "_efree_huge"],
        (false, EntryPoint::Realloc) => ["_erealloc", "_erealloc"],
        (false, _) => ["_emalloc", "_efree"],
        (true, EntryPoint::Realloc) => ["realloc", "realloc"],
        (true, EntryPoint::Calloc) => ["calloc", "free"],
        (true, EntryPoint::Aligned) => ["memalign", "free"],
        (true, _) => ["malloc", "free"],
    }
}

#[cfg(test)]
mod tests {
    use super::LifetimeHistogram;

    #[test]
    fn a_bin_stands_for_its_lifetimes_to_one_part_in_32() {
        for lifetime in (0..5000).chain((12..64).map(|power| 1 << power)).chain([u64::MAX]) {
            assert!(LifetimeHistogram::middle_of(lifetime).abs_diff(lifetime) <= lifetime / 32, "{lifetime}");
        }
    }
}
