//! Turns what an allocator did into samples of the memory metrics. Memory follows live blocks and distinct stacks.

mod amount;
mod bounds;
mod tally;
#[cfg(test)]
mod tests;
mod totals;
mod trace_ledger;

use indexmap::IndexMap;

pub use amount::Amount;
pub use bounds::Bounds;
pub use totals::UnknownStacks;
use totals::{TraceTotals, to_samples};
pub use trace_ledger::{BlockChange, TraceLedger};

use crate::model::{AllocChange, AllocEvent, AllocSummary, Dictionary, Event, Metric, Sample, Thread};

/// Looks on as the ledger works, for views that need more than sums.
pub trait Observer {
    /// A block within the bounds has been made or freed, and `ledger` shows it already.
    fn posted(&mut self, _names: &Dictionary, _thread: Thread, _ledger: &TraceLedger, _change: &BlockChange) {}

    /// The trace has reached the moment that `live` describes.
    fn measured(&mut self, _names: &Dictionary, _thread: Thread, _ledger: &TraceLedger) {}

    /// The trace is over.
    fn closed(&mut self, _names: &Dictionary, _thread: Thread, _ledger: &TraceLedger) {}
}

impl Observer for () {}

impl<O: Observer> Observer for Option<O> {
    #[inline]
    fn posted(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger, change: &BlockChange) {
        if let Some(observer) = self {
            observer.posted(names, thread, ledger, change);
        }
    }

    fn measured(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        if let Some(observer) = self {
            observer.measured(names, thread, ledger);
        }
    }

    fn closed(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        if let Some(observer) = self {
            observer.closed(names, thread, ledger);
        }
    }
}

impl<A: Observer, B: Observer> Observer for (A, B) {
    #[inline]
    fn posted(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger, change: &BlockChange) {
        self.0.posted(names, thread, ledger, change);
        self.1.posted(names, thread, ledger, change);
    }

    fn measured(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        self.0.measured(names, thread, ledger);
        self.1.measured(names, thread, ledger);
    }

    fn closed(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        self.0.closed(names, thread, ledger);
        self.1.closed(names, thread, ledger);
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    bounds: Bounds,
    open: IndexMap<Thread, TraceLedger, foldhash::fast::RandomState>,
    totals: TraceTotals,
}

impl Ledger {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, ..Self::default() }
    }

    /// Takes any event. The end of a capture ends its traces.
    #[inline]
    pub fn add(&mut self, names: &Dictionary, event: &Event, observer: &mut impl Observer) {
        match event {
            Event::Alloc(event) => self.post(names, event, observer),
            Event::End { .. } => {
                while let Some((&thread, _)) = self.open.last() {
                    self.close(names, thread, observer);
                }
            }
            _ => {}
        }
    }

    /// What the traces that are under way hold at this moment.
    pub fn live(&self, labels: UnknownStacks) -> Vec<Sample> {
        let amounts = self.open.iter().flat_map(|(&thread, ledger)| {
            ledger.tallies.iter().map(move |(tally, _)| ((thread, ledger.undated_request(), tally.owner), tally.live))
        });
        let mut samples = Vec::new();
        to_samples(Metric::Live, amounts, labels, &mut |sample| samples.push(sample));
        samples
    }

    /// One sample for each metric, thread, URL and stack of the traces that have ended. They have no times.
    pub fn finish(self, labels: UnknownStacks, emit: impl FnMut(Sample)) -> AllocSummary {
        self.totals.finish(labels, emit)
    }

    #[inline]
    fn post(&mut self, names: &Dictionary, event: &AllocEvent, observer: &mut impl Observer) {
        let thread = event.thread;
        if let AllocChange::Begin(trace) = event.change {
            self.close(names, thread, observer);
            self.open.extend(self.bounds.cursor(event).map(|cursor| (thread, TraceLedger::new(event, trace, cursor))));
        } else if let Some(ledger) = self.open.get_mut(&thread) {
            let was_measuring = ledger.is_measuring();
            if let Some(change) = ledger.post(names, event) {
                observer.posted(names, thread, ledger, &change);
            }
            if was_measuring && !ledger.is_measuring() {
                observer.measured(names, thread, ledger);
            }
            if matches!(event.change, AllocChange::End) {
                self.close(names, thread, observer);
            }
        }
    }

    fn close(&mut self, names: &Dictionary, thread: Thread, observer: &mut impl Observer) {
        if let Some(ledger) = self.open.swap_remove(&thread) {
            if ledger.is_measuring() {
                observer.measured(names, thread, &ledger);
            }
            observer.closed(names, thread, &ledger);
            self.totals.add(thread, &ledger);
        }
    }
}
