//! What the programs report during one turn.

use std::collections::BTreeMap;

use profiler_common::access::Hit;

use crate::model::{Observation, Request, StackId, Time, UrlId};

#[derive(Default)]
pub struct TurnHits {
    pub tid: u32,
    pub has_trapped: bool,
    pub is_over: bool,
    pub freed: bool,
    pub uses: u32,
    /// All accesses, and the writes among them.
    places: BTreeMap<(Option<UrlId>, Time, StackId), (u32, u32)>,
}

impl TurnHits {
    pub fn of(tid: u32) -> Self {
        Self { tid, ..Self::default() }
    }

    /// `request` is `None` in one that isn't wanted.
    pub fn add(&mut self, tag: u32, request: Option<Request>, stack: StackId) {
        self.has_trapped = true;
        match tag {
            Hit::USE => self.uses += 1,
            Hit::FULL | Hit::FREED => {
                self.is_over = true;
                self.freed = tag == Hit::FREED;
            }
            _ => {
                let Some(request) = request else { return };
                let (accesses, writes) = self.places.entry((request.url, request.start, stack)).or_default();
                *if tag == Hit::WRITE { writes } else { accesses } += 1;
            }
        }
    }

    pub fn seen(&self) -> impl Iterator<Item = (Request, Observation)> {
        let hits = self.places.iter().map(|(&(url, start, stack), &(accesses, writes))| {
            (Request { url, start }, Observation::Hits { stack, reads: accesses.saturating_sub(writes), writes })
        });
        [(Request::default(), Observation::Turn { uses: self.uses, freed: self.freed })].into_iter().chain(hits)
    }
}
