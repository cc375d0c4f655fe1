//! The samples since the last push, summed by series and stack.

use foldhash::HashMap;

use crate::model::{Dictionary, Metric, Process, Sample, StackId, Text, Weight};

/// What a receiver keeps apart. It has no pid or URL, whose number is unbounded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    pub pool: Text,
    pub container: Text,
    pub container_name: Text,
    pub pod: Text,
}

impl Series {
    pub fn of(process: &Process) -> Self {
        let Process { pool, container, container_name, pod, .. } = process.clone();
        Self { pool, container, container_name, pod }
    }
}

#[derive(Default)]
pub struct Period(HashMap<(Series, Metric), HashMap<StackId, Weight>>);

impl Period {
    pub fn add(&mut self, names: &Dictionary, metric: Metric, sample: &Sample) {
        let stacks = self.0.entry((Series::of(&names.processes[sample.thread.process]), metric)).or_default();
        *stacks.entry(sample.stack).or_default() += Weight::of(sample);
    }

    /// Whether more would take too long to encode between two drains of the ring buffer.
    pub fn is_large(&self) -> bool {
        self.0.values().map(HashMap::len).sum::<usize>() > 50_000
    }

    /// Stacks come in the order of their ids, which keeps those with common callers together.
    pub fn into_series(self) -> impl Iterator<Item = ((Series, Metric), Vec<(StackId, Weight)>)> {
        self.0.into_iter().map(|(series, stacks)| {
            let mut stacks = Vec::from_iter(stacks);
            stacks.sort_unstable_by_key(|&(stack, _)| stack);
            (series, stacks)
        })
    }
}
