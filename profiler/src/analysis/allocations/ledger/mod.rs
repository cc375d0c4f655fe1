//! Turns what an allocator did into samples of the memory metrics. Memory follows live blocks and distinct stacks.

mod amount;
mod book;
mod bounds;
mod tally;
#[cfg(test)]
mod tests;
mod totals;

use indexmap::IndexMap;

pub use amount::Amount;
pub use book::{Book, Posting};
pub use bounds::Bounds;
pub use totals::Labels;
use totals::{Totals, to_samples};

use crate::model::{Change, Dictionary, Event, HeapAbout, HeapEvent, Metric, Sample, Thread};

/// Looks on as the ledger works, for views that need more than sums.
pub trait Observer {
    /// A block within the bounds has been made or freed, and `book` shows it already.
    fn posted(&mut self, _names: &Dictionary, _thread: Thread, _book: &Book, _posting: &Posting) {}

    /// The trace has reached the moment that `live` describes.
    fn measured(&mut self, _names: &Dictionary, _thread: Thread, _book: &Book) {}

    /// The trace is over.
    fn closed(&mut self, _names: &Dictionary, _thread: Thread, _book: &Book) {}
}

impl Observer for () {}

impl<O: Observer> Observer for Option<O> {
    #[inline]
    fn posted(&mut self, names: &Dictionary, thread: Thread, book: &Book, posting: &Posting) {
        if let Some(observer) = self {
            observer.posted(names, thread, book, posting);
        }
    }

    fn measured(&mut self, names: &Dictionary, thread: Thread, book: &Book) {
        if let Some(observer) = self {
            observer.measured(names, thread, book);
        }
    }

    fn closed(&mut self, names: &Dictionary, thread: Thread, book: &Book) {
        if let Some(observer) = self {
            observer.closed(names, thread, book);
        }
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    bounds: Bounds,
    open: IndexMap<Thread, Book, foldhash::fast::RandomState>,
    totals: Totals,
}

impl Ledger {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, ..Self::default() }
    }

    /// Takes any event. The end of a capture ends its traces.
    #[inline]
    pub fn add(&mut self, names: &Dictionary, event: &Event, observer: &mut impl Observer) {
        match event {
            Event::Heap(event) => self.post(names, event, observer),
            Event::End { .. } => {
                while let Some((&thread, _)) = self.open.last() {
                    self.close(names, thread, observer);
                }
            }
            _ => {}
        }
    }

    /// What the traces that are under way hold at this moment.
    pub fn live(&self, labels: Labels) -> Vec<Sample> {
        let amounts = self.open.iter().flat_map(|(&thread, book)| {
            book.tallies.iter().map(move |(tally, _)| ((thread, book.request.url, tally.owner), tally.live))
        });
        let mut samples = Vec::new();
        to_samples(Metric::Live, amounts, labels, &mut |sample| samples.push(sample));
        samples
    }

    /// One sample for each metric, thread, URL and stack of the traces that have ended. They have no times.
    pub fn finish(self, labels: Labels, emit: impl FnMut(Sample)) -> HeapAbout {
        self.totals.finish(labels, emit)
    }

    #[inline]
    fn post(&mut self, names: &Dictionary, event: &HeapEvent, observer: &mut impl Observer) {
        let thread = event.thread;
        if let Change::Begin(trace) = event.change {
            self.close(names, thread, observer);
            self.open.extend(self.bounds.gate(event).map(|gate| (thread, Book::new(event, trace, gate))));
        } else if let Some(book) = self.open.get_mut(&thread) {
            let was_measuring = book.is_measuring();
            if let Some(posting) = book.post(names, event) {
                observer.posted(names, thread, book, &posting);
            }
            if was_measuring && !book.is_measuring() {
                observer.measured(names, thread, book);
            }
            if matches!(event.change, Change::End) {
                self.close(names, thread, observer);
            }
        }
    }

    fn close(&mut self, names: &Dictionary, thread: Thread, observer: &mut impl Observer) {
        if let Some(book) = self.open.swap_remove(&thread) {
            if book.is_measuring() {
                observer.measured(names, thread, &book);
            }
            observer.closed(names, thread, &book);
            self.totals.add(thread, &book);
        }
    }
}
