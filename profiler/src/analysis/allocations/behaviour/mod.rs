//! What a ledger's sums don't show: which lines leak, how long blocks live, and how the heap moves.
//!
//! Probes distort time, so each of these runs on the allocation clock.

mod leaks;
mod lifetimes;
mod minima;
mod timeline;

use foldhash::HashMap;

pub use leaks::{Leak, Leaks};
pub use lifetimes::{Lifetimes, SizeClass};
use minima::PeriodMinima;
use timeline::TimelineBuilder;
pub use timeline::{Point, Timeline};

use super::ledger::{BlockChange, Observer, TraceLedger};
use crate::analysis::access::Accesses;
use crate::analysis::select::TimeRange;
use crate::analysis::shape::{Shape, Shaper};
use crate::model::{Dictionary, Text, Thread, Time};

#[derive(Debug, Default)]
pub struct AllocResults {
    pub lifetimes: Lifetimes,
    /// The trace that `leaks` and `timeline` describe: the one with the most allocations, among those that leak if any do.
    pub longest: TraceSpan,
    pub leaks: Leaks,
    pub timeline: Timeline,
    /// These come from an [`AccessEstimator`](crate::analysis::access::AccessEstimator).
    pub accesses: Accesses,
}

/// The part of one trace that was studied.
#[derive(Clone, Debug, Default)]
pub struct TraceSpan {
    pub pid: u32,
    pub url: Option<Text>,
    pub allocations: f64,
    pub seconds: f64,
    /// `memory_limit`, or 0.
    pub limit: u64,
    /// The request or script was seen to end.
    pub has_ended: bool,
}

struct Track {
    /// The clock and the time before the first allocation that counts.
    start: (f64, Time),
    minima: PeriodMinima,
    builder: TimelineBuilder,
}

impl Track {
    /// Allocations and seconds since the start.
    fn elapsed(&self, ledger: &TraceLedger) -> (f64, f64) {
        (ledger.clock - self.start.0, ledger.time.since(self.start.1).as_secs_f64())
    }
}

pub struct AllocAnalysis {
    shaper: Shaper,
    tracks: HashMap<Thread, Track>,
    /// Traces that have been measured. Whether they end is known only later.
    measured: HashMap<Thread, (TraceSpan, Leaks, TimelineBuilder)>,
    results: AllocResults,
}

impl AllocAnalysis {
    /// Of the shape, only the patterns apply.
    pub fn new(shape: &Shape) -> Self {
        Self {
            shaper: Shaper::new(shape.patterns(), TimeRange::default()),
            tracks: HashMap::default(),
            measured: HashMap::default(),
            results: AllocResults::default(),
        }
    }

    pub fn finish(self) -> AllocResults {
        self.results
    }
}

impl Observer for AllocAnalysis {
    fn posted(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger, change: &BlockChange) {
        let kept = self.shaper.keeps(names, change.stack);
        if kept {
            self.results.lifetimes.add(ledger, change);
        }
        if !ledger.is_measuring() {
            return;
        }
        let stack = kept.then(|| self.shaper.stack(names, thread, None, change.stack));
        let track = self.tracks.entry(thread).or_insert_with(|| Track {
            start: (ledger.clock - change.amount.blocks, ledger.time),
            minima: PeriodMinima::default(),
            builder: TimelineBuilder::default(),
        });
        let (clock, seconds) = track.elapsed(ledger);
        track.minima.add(clock, ledger, stack, change);
        track.builder.add(self.shaper.names(), stack, change);
        track.builder.watch(clock, seconds, ledger, change);
    }

    fn measured(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        let Some(mut track) = self.tracks.remove(&thread) else { return };
        let (allocations, seconds) = track.elapsed(ledger);
        let span = TraceSpan {
            pid: names.processes[thread.process].pid,
            url: ledger.request.route.map(|route| Text::new(names.routes[route].to_string())),
            allocations,
            seconds,
            limit: ledger.trace.limit,
            has_ended: false,
        };
        track.builder.push(allocations, seconds, ledger);
        self.measured.insert(thread, (span, Leaks::new(self.shaper.names(), &track.minima, ledger), track.builder));
    }

    fn closed(&mut self, _: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        let Some((span, mut leaks, builder)) = self.measured.remove(&thread) else { return };
        if ledger.has_ended {
            leaks.end();
        }
        let rank = |span: &TraceSpan, leaks: &Leaks| (!leaks.lines.is_empty(), span.allocations);
        if rank(&span, &leaks) > rank(&self.results.longest, &self.results.leaks) {
            self.results.longest = TraceSpan { has_ended: ledger.has_ended, ..span };
            self.results.leaks = leaks;
            self.results.timeline = builder.finish();
        }
    }
}
