//! The samples since the last push, summed by series and stack.

use foldhash::HashMap;

use crate::model::{Dictionary, Sample, StackId, Text, Weight};

/// What a receiver keeps apart. It has no pid or URL, whose number is unbounded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    pub pool: Text,
    pub container: Text,
    pub pod: Text,
}

#[derive(Default)]
pub struct Period(HashMap<Series, HashMap<StackId, Weight>>);

impl Period {
    pub fn add(&mut self, names: &Dictionary, sample: &Sample) {
        let process = &names.processes[sample.thread.process];
        let pool = process.pool.clone();
        let container = process.container.clone();
        let pod = process.pod.clone();
        let stacks = self.0.entry(Series { pool, container, pod }).or_default();
        *stacks.entry(sample.stack).or_default() += Weight::of(sample);
    }

    /// Whether more would take too long to encode between two drains of the ring buffer.
    pub fn is_large(&self) -> bool {
        self.0.values().map(HashMap::len).sum::<usize>() > 50_000
    }

    /// Stacks come in the order of their ids, which keeps those with common callers together.
    pub fn into_series(self) -> impl Iterator<Item = (Series, Vec<(StackId, Weight)>)> {
        self.0.into_iter().map(|(series, stacks)| {
            let mut stacks = Vec::from_iter(stacks);
            stacks.sort_unstable_by_key(|&(stack, _)| stack);
            (series, stacks)
        })
    }
}
