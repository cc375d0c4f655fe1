//! Turns the trace of each request into what it held and what it allocated.

use std::io;

use crate::analysis::aggregate::Aggregator;
use crate::analysis::allocations::ledger::{Labels, Ledger};
use crate::model::{About, Change, Dictionary, Event, Metric, Profile, Sink};

/// One request is traced at a time.
#[derive(Default)]
pub struct Requests {
    open: Option<Trace>,
    ended: Vec<Trace>,
}

#[derive(Default)]
struct Trace {
    ledger: Ledger,
    about: About,
}

impl Requests {
    /// Of each request that has ended since the last call, `live` and `allocated`.
    pub fn take(&mut self, names: &mut Dictionary) -> Vec<[Profile; 2]> {
        let profiles = self.ended.drain(..).map(|Trace { ledger, about }| {
            let mut sums = [Metric::Live, Metric::Allocated].map(|metric| Aggregator::after(about.clone(), metric));
            ledger.finish(Labels::new(names), |sample| {
                sums.iter_mut().for_each(|sums| sums.add(names, Event::Sample(sample)));
            });
            sums.map(|sums| sums.profile(names))
        });
        profiles.collect()
    }
}

impl Sink for Requests {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            // Losses are reported at the next tick, when the request may have ended.
            Event::Lost(..) => {
                self.open.iter_mut().chain(&mut self.ended).for_each(|trace| trace.about.note(names, event))
            }
            Event::Heap(heap) => {
                let trace = self.open.get_or_insert_default();
                trace.ledger.add(names, &event, &mut ());
                trace.about.note(names, event);
                match heap.change {
                    Change::Begin(_) => trace.about.cut = true,
                    Change::Teardown => trace.about.cut = false,
                    Change::End => self.ended.extend(self.open.take()),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}
