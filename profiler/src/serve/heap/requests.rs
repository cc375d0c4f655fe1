//! Turns the trace of each request into what it held and what it allocated.

use std::io;

use crate::analysis::aggregate::Aggregator;
use crate::analysis::allocations::ledger::{Ledger, UnknownStacks};
use crate::model::{AllocChange, CaptureSummary, Dictionary, Event, Metric, Profile, Sink};

/// One request is traced at a time.
#[derive(Default)]
pub struct TracedRequests {
    open: Option<Trace>,
    ended: Vec<Trace>,
}

#[derive(Default)]
struct Trace {
    ledger: Ledger,
    summary: CaptureSummary,
}

impl TracedRequests {
    /// Of each request that has ended since the last call, `live` and `allocated`.
    pub fn take(&mut self, names: &mut Dictionary) -> Vec<[Profile; 2]> {
        let profiles = self.ended.drain(..).map(|Trace { ledger, summary }| {
            let mut sums = [Metric::Live, Metric::Allocated].map(|metric| Aggregator::after(summary.clone(), metric));
            ledger.finish(UnknownStacks::new(names), |sample| {
                sums.iter_mut().for_each(|sums| sums.add(names, Event::Sample(sample)));
            });
            sums.map(|sums| sums.profile(names))
        });
        profiles.collect()
    }
}

impl Sink for TracedRequests {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            // Losses are reported at the next tick, when the request may have ended.
            Event::Lost(..) => {
                self.open.iter_mut().chain(&mut self.ended).for_each(|trace| trace.summary.add_event(names, event))
            }
            Event::Alloc(alloc) => {
                let trace = self.open.get_or_insert_default();
                trace.ledger.add(names, &event, &mut ());
                trace.summary.add_event(names, event);
                match alloc.change {
                    AllocChange::Begin(_) => trace.summary.cut = true,
                    AllocChange::Teardown => trace.summary.cut = false,
                    AllocChange::End => self.ended.extend(self.open.take()),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}
