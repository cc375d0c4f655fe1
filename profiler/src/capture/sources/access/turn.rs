//! What the programs report during one turn.

use std::collections::BTreeMap;

use profiler_common::access::HitKind;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::model::{Observation, Request, StackId, Time, UrlId};

#[derive(Default)]
pub struct TurnHits {
    pid: u32,
    pub tid: u32,
    pub has_trapped: bool,
    pub is_over: bool,
    pub freed: bool,
    pub uses: u32,
    /// All accesses, and the writes among them.
    places: BTreeMap<(Option<UrlId>, Time, StackId), (u32, u32)>,
}

impl TurnHits {
    pub fn of(pid: u32, tid: u32) -> Self {
        Self { pid, tid, ..Self::default() }
    }

    pub fn seen(&self) -> impl Iterator<Item = (Request, Observation)> {
        let hits = self.places.iter().map(|(&(url, start, stack), &(accesses, writes))| {
            (Request::new(url, start), Observation::Hits { stack, reads: accesses.saturating_sub(writes), writes })
        });
        [(Request::default(), Observation::Turn { uses: self.uses, freed: self.freed })].into_iter().chain(hits)
    }
}

impl Decode for TurnHits {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        let RingRecord::Hit(hit) = record else { return };
        self.has_trapped = true;
        match hit.kind {
            HitKind::Use => self.uses += 1,
            HitKind::Full | HitKind::Freed => {
                self.is_over = true;
                self.freed = hit.kind == HitKind::Freed;
            }
            HitKind::Access | HitKind::Write => {
                let Some((_, request)) = decoder.owner(self.pid, self.tid, hit.has_url, hit.request_time) else {
                    return;
                };
                let stack = decoder.defined_stack(hit.stack);
                let (accesses, writes) = self.places.entry((request.url, request.start, stack)).or_default();
                *if hit.kind == HitKind::Write { writes } else { accesses } += 1;
            }
        }
    }
}
