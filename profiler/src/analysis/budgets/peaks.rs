//! The peak heap of each request or script whose allocations were traced.

use std::collections::BTreeMap;

use super::figures::{Figures, Worst};
use crate::analysis::allocations::ledger::{Observer, TraceLedger};
use crate::analysis::runs::Work;
use crate::model::{Dictionary, Method, RequestId, Thread};

#[derive(Default)]
pub struct TracedPeaks(pub(super) BTreeMap<Work, Figures>);

impl Observer for TracedPeaks {
    fn closed(&mut self, names: &Dictionary, thread: Thread, ledger: &TraceLedger) {
        if ledger.trace.malloc {
            return;
        }
        let (value, parts) = ledger.peak();
        let parts: Vec<_> = parts.collect();
        let work = match ledger.request.url {
            Some(_) => Work::of_request(names, ledger.request, Method::default()),
            None => Work::of_script(names, thread.process, parts.iter().map(|&(stack, _)| stack)),
        };
        let id = ledger.request.url.map(|_| RequestId::new(thread, ledger.request));
        self.0.entry(work).or_default().add_worst(Worst { value, id, parts });
    }
}
