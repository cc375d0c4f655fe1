//! The lines whose floor keeps rising as the same work is done over again.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::minima::{Level, PeriodMinima};
use crate::analysis::allocations::ledger::TraceLedger;
use crate::model::{Dictionary, StackId, Text};

/// Fewer periods than this show no trend.
const LEAST_PERIODS: usize = 8;
/// Growth that has slowed to less than this share of its usual rate is a cache that is nearly full.
const LEAST_LATE_SHARE: f64 = 0.25;
/// A floor that gives back more than this share of its rises is only wandering.
const MOST_FALLS: f64 = 0.2;
/// Where older blocks go about as fast as new ones come, a full cache is turning over.
const LEAST_NET_SHARE: f64 = 0.2;
/// What a request held until its end did no harm, unless that took this share of `memory_limit`,
const HARMFUL_SHARE: f64 = 0.5;
/// or the same share of PHP's default limit.
const DEFAULT_LIMIT: u64 = 128 << 20;

#[derive(Debug, Default)]
pub struct Leaks {
    /// The trace was long enough to tell.
    pub judged: bool,
    /// The fastest first.
    pub lines: Vec<Leak>,
    /// The allocations in each period of [`Leak::minima`].
    pub period: f64,
    /// The bytes that the heap gains for each allocation: the lines' growth, less the older blocks that go.
    pub heap_growth: Option<f64>,
    pub in_use: f64,
    pub peak: f64,
    /// Until `memory_limit`, at that rate.
    pub allocations_left: Option<f64>,
    /// The heap is a request's, and small.
    is_harmless_once_freed: bool,
}

#[derive(Debug)]
pub struct Leak {
    pub function: Text,
    pub file: Text,
    pub line: u32,
    /// Bytes for each allocation that the process makes.
    pub growth: f64,
    /// Held at the end.
    pub bytes: f64,
    pub blocks: f64,
    pub minima: Vec<f64>,
    /// The function, file and line of each call on the path that grew most, the innermost first.
    pub stack: Vec<(Text, Text, u32)>,
}

impl Leaks {
    pub(super) fn new(names: &Dictionary, minima: &PeriodMinima, ledger: &TraceLedger) -> Self {
        if minima.periods < LEAST_PERIODS {
            return Self { in_use: ledger.in_use, peak: minima.peak, ..Self::default() };
        }
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for (&stack, level) in minima.stacks.iter().filter(|(_, level)| level.minima[minima.periods - 1] > 0.0) {
            if let Some(site) = names.source_of(stack).or(names.stacks.leaf_first(stack).next()) {
                let frame = &names.frames[site.frame];
                by_line.entry((&frame.file, site.line, &frame.name)).or_default().push((stack, level));
            }
        }
        let mut lines = Vec::new();
        for ((file, line, function), mut stacks) in by_line {
            // One caller's leak can hide behind the swings of another's queue.
            if steady_growth(&sum(&stacks, minima.periods)).is_none() {
                stacks.retain(|(_, level)| steady_growth(&level.minima[..minima.periods]).is_some());
            }
            if !grows_by_repetition(names, &stacks, minima) {
                continue;
            }
            let sums = sum(&stacks, minima.periods);
            let rise = |level: &Level| (level.minima[minima.periods - 1] - level.minima[minima.periods / 2]) as i64;
            let steepest = stacks.iter().max_by_key(|(stack, level)| (rise(level), *stack));
            if let Some((growth, &(stack, _))) = steady_growth(&sums).zip(steepest) {
                let calls = names.stacks.leaf_first(stack).map(|site| (&names.frames[site.frame], site.line));
                lines.push(Leak {
                    function: function.clone(),
                    file: file.clone(),
                    line,
                    growth: growth / minima.width,
                    bytes: stacks.iter().map(|(_, level)| level.bytes).sum(),
                    blocks: stacks.iter().map(|(_, level)| level.blocks).sum(),
                    minima: sums,
                    stack: calls.map(|(frame, line)| (frame.name.clone(), frame.file.clone(), line)).collect(),
                });
            }
        }
        lines.sort_by(|a, b| b.growth.total_cmp(&a.growth));

        // The heap's own floor swings with every queue and cache, so it is used only where no line explains growth.
        let is_of_request = ledger.request.url.is_some() && !ledger.trace.malloc;
        let heap_growth = if lines.is_empty() {
            // Every request's heap grows from its start, as it loads what it needs.
            let is_loading = is_of_request && ledger.trace.from_start;
            steady_growth(&minima.heap.minima[..minima.periods])
                .filter(|_| !is_loading)
                .map(|growth| growth / minima.width)
        } else {
            let gained: f64 = lines.iter().map(|leak| leak.growth).sum();
            // Only a fall in every quarter counts: a queue drains once, and so does an old array that is replaced.
            let older = slopes(&minima.older.minima[..minima.periods]).into_iter().fold(f64::MIN, f64::max);
            let net = gained + older.min(0.0) / minima.width;
            (net > LEAST_NET_SHARE * gained).then_some(net)
        };
        // PHP holds the limit against what it has reserved.
        let taken = ledger.in_use.max(ledger.reserved as f64);
        let room = (ledger.trace.limit as f64 - taken).max(0.0);
        let allocations_left = heap_growth.filter(|_| ledger.trace.limit != 0).map(|growth| room / growth);
        // A request that dies at the limit has freed its memory by its end.
        let limit = if ledger.trace.limit == 0 { DEFAULT_LIMIT } else { ledger.trace.limit.min(DEFAULT_LIMIT) };
        let is_large = taken.max(minima.peak) >= HARMFUL_SHARE * limit as f64;
        Self {
            judged: true,
            lines,
            period: minima.width,
            heap_growth,
            in_use: ledger.in_use,
            peak: minima.peak,
            allocations_left,
            is_harmless_once_freed: is_of_request && !is_large,
        }
    }

    /// The request or script has ended, so its heap grows no further.
    pub(super) fn end(&mut self) {
        self.allocations_left = None;
        if self.is_harmless_once_freed {
            self.lines.clear();
            self.heap_growth = None;
        }
    }
}

/// A line that each new part of a program calls once, to register a hook or to fill a cache, grows only until the
/// program runs out of parts. A leak also grows through the calls that were made in the first half of the trace.
fn grows_by_repetition(names: &Dictionary, stacks: &[(StackId, &Level)], minima: &PeriodMinima) -> bool {
    let halfway = minima.width * minima.periods as f64 / 2.0;
    // A loop that is written as recursion has a new stack each time round, but no new call.
    let calls = |stack: StackId| names.stacks.leaf_first(stack).map(|site| (site.frame, site.line));
    let early_calls: HashSet<_> =
        stacks.iter().filter(|(_, level)| level.since < halfway).flat_map(|&(stack, _)| calls(stack)).collect();
    let early: Vec<_> =
        stacks.iter().copied().filter(|&(stack, _)| calls(stack).all(|call| early_calls.contains(&call))).collect();
    steady_growth(&sum(&early, minima.periods)).is_some()
}

fn sum(stacks: &[(StackId, &Level)], periods: usize) -> Vec<f64> {
    (0..periods).map(|period| stacks.iter().map(|(_, level)| level.minima[period]).sum()).collect()
}

/// The rise in a period, if the floor rose in each of the last three quarters; the first is for warming up.
/// It is the median of the three, so a cache that fills once neither passes for a leak nor inflates one.
fn steady_growth(minima: &[f64]) -> Option<f64> {
    let slopes = slopes(minima);
    let usual = median(slopes);
    let steps = || minima[minima.len() / 4 - 1..].windows(2).map(|pair| pair[1] - pair[0]);
    let rises: f64 = steps().map(|step| step.max(0.0)).sum();
    let falls: f64 = steps().map(|step| -step.min(0.0)).sum();
    let keeps_rising = slopes.iter().all(|&slope| slope > 0.0) && slopes[2] >= LEAST_LATE_SHARE * usual;
    (keeps_rising && falls <= MOST_FALLS * rises).then_some(usual)
}

/// Over each of the last three quarters.
fn slopes(minima: &[f64]) -> [f64; 3] {
    let first = minima.len() / 4 - 1;
    let last = minima.len() - 1;
    let at = |quarter: usize| first + (last - first) * quarter / 3;
    [0, 1, 2].map(|q| (minima[at(q + 1)] - minima[at(q)]) / (at(q + 1) - at(q)) as f64)
}

fn median(mut slopes: [f64; 3]) -> f64 {
    slopes.sort_by(f64::total_cmp);
    slopes[1]
}

#[cfg(test)]
mod tests {
    use super::steady_growth;

    #[test]
    fn only_a_floor_that_keeps_rising_is_growth() {
        let growth = |minima: [u16; 8]| steady_growth(&minima.map(f64::from));
        assert_eq!(growth([0, 10, 20, 30, 40, 50, 60, 70]), Some(10.0));
        assert_eq!(growth([0, 10, 20, 30, 940, 950, 960, 970]), Some(10.0), "a leak beside a cache");
        assert_eq!(growth([0, 0, 0, 400, 900, 900, 900, 900]), None, "a cache that fills once");
        assert_eq!(growth([0, 500, 800, 900, 950, 975, 980, 982]), None, "one that is nearly full");
        assert_eq!(growth([0, 10, 90, 20, 80, 30, 70, 40]), None, "a queue");
    }
}
