//! The least that each stack holds in each period of a trace. Churn, however large, leaves this floor alone.

use foldhash::HashMap;

use crate::analysis::allocations::ledger::{BlockChange, TraceLedger};
use crate::model::{EntryPoint, StackId};

/// When this many periods have passed, each pair becomes one.
const MOST_PERIODS: usize = 16;
/// In allocations.
const SHORTEST_PERIOD: f64 = 16.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub bytes: f64,
    pub blocks: f64,
    /// The clock when it was first seen.
    pub since: f64,
    /// For each finished period, and then the one under way.
    pub minima: [f64; MOST_PERIODS + 1],
}

#[derive(Debug)]
pub struct PeriodMinima {
    pub stacks: HashMap<StackId, Level>,
    pub heap: Level,
    /// Blocks that the trace did not see being made.
    pub older: Level,
    /// The most that the heap has held.
    pub peak: f64,
    /// How many have finished.
    pub periods: usize,
    pub width: f64,
}

impl Default for PeriodMinima {
    fn default() -> Self {
        Self {
            stacks: HashMap::default(),
            heap: Level::default(),
            older: Level::default(),
            peak: 0.0,
            periods: 0,
            width: SHORTEST_PERIOD,
        }
    }
}

impl PeriodMinima {
    pub fn add(&mut self, clock: f64, ledger: &TraceLedger, stack: Option<StackId>, change: &BlockChange) {
        // Between the two halves of a reallocation the block seems gone, which must set no floor.
        let is_free = change.lifetime.is_some();
        let is_realloc = change.entry == EntryPoint::Realloc;
        while (is_free || !is_realloc) && clock > (self.periods + 1) as f64 * self.width {
            self.next_period();
        }
        let now = self.periods;
        let sinks = is_free && !is_realloc;
        let set = |level: &mut Level, bytes: f64| {
            level.bytes = bytes;
            if sinks {
                level.minima[now] = level.minima[now].min(bytes);
            }
        };
        self.peak = self.peak.max(ledger.in_use);
        set(&mut self.heap, ledger.in_use);
        set(&mut self.older, ledger.older);
        if let Some(stack) = stack {
            let level = self.stacks.entry(stack).or_insert_with(|| Level { since: clock, ..Level::default() });
            let change = if is_free { -change.amount } else { change.amount };
            level.blocks += change.blocks;
            set(level, level.bytes + change.bytes);
        }
    }

    fn next_period(&mut self) {
        self.periods += 1;
        let merges = self.periods == MOST_PERIODS;
        if merges {
            self.periods = MOST_PERIODS / 2;
            self.width *= 2.0;
        }
        for Level { bytes, minima, .. } in self.stacks.values_mut().chain([&mut self.heap, &mut self.older]) {
            if merges {
                (0..self.periods).for_each(|period| minima[period] = minima[2 * period].min(minima[2 * period + 1]));
            }
            minima[self.periods] = *bytes;
        }
    }
}
