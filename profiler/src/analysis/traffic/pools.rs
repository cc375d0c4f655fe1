//! How long each pool had no free worker.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Dictionary, Process, Saturation, Text, Time};

/// A capture reports a long stretch in pieces, which are at most this far apart.
const BETWEEN_PIECES: Duration = Duration::from_millis(2);

#[derive(Clone, Debug, Default)]
pub struct FullPool {
    /// One of them, for its pool and its container.
    pub worker: Process,
    /// The most that were busy at once.
    pub workers: u32,
    pub time: Duration,
    /// The starts and the ends of the longest stretch, and of the latest.
    pub longest: (Time, Time),
    latest: (Time, Time),
}

#[derive(Debug, Default)]
pub struct FullPools(BTreeMap<(Text, Text), FullPool>);

impl FullPools {
    pub fn add(&mut self, names: &Dictionary, Saturation { process, start, end, workers }: Saturation) {
        let process = &names.processes[process];
        let key = (process.pool.clone(), process.container.clone());
        let full = self.0.entry(key).or_insert_with(|| FullPool { worker: process.clone(), ..FullPool::default() });
        full.workers = full.workers.max(workers);
        full.time = full.time.saturating_add(end.since(start));
        let goes_on = start >= full.latest.0 && start.since(full.latest.1) <= BETWEEN_PIECES;
        full.latest = (if goes_on { full.latest.0 } else { start }, end);
        if end.since(full.latest.0) > full.longest_time() {
            full.longest = full.latest;
        }
    }

    pub fn finish(self) -> Vec<FullPool> {
        self.0.into_values().collect()
    }
}

impl FullPool {
    pub fn longest_time(&self) -> Duration {
        self.longest.1.since(self.longest.0)
    }
}
