//! A request's calls to other servers, by class.

use strum::VariantArray;

use crate::model::{CallClass, CallTotal, Dictionary, SQLITE, Sample};

const CLASSES: usize = CallClass::VARIANTS.len();

#[derive(Clone, Copy, Debug, Default)]
pub struct CallTotals([CallTotal; CLASSES]);

/// Those of one request, as they come.
#[derive(Debug, Default)]
pub struct RequestCalls {
    totals: CallTotals,
    /// When each began and ended, in microseconds.
    spans: [Vec<(u64, u64)>; CLASSES],
}

impl CallTotals {
    pub fn of(&self, class: CallClass) -> CallTotal {
        self.0[class as usize]
    }

    pub fn merge(&mut self, other: &Self) {
        for (total, other) in self.0.iter_mut().zip(other.0) {
            total.add(other);
        }
    }
}

impl RequestCalls {
    pub fn add(&mut self, names: &Dictionary, call: &Sample) {
        let Some(statement) = names.leaf(call.stack) else { return };
        let Some(class) = statement.call_kind().and_then(|kind| kind.class()) else { return };
        let total = &mut self.totals.0[class as usize];
        total.count = total.count.saturating_add(call.count);
        if &*statement.file == SQLITE {
            total.time = total.time.saturating_add(call.value);
            total.has_uncounted = true;
        } else {
            self.spans[class as usize].push((call.time.0.saturating_sub(call.value / 1000), call.time.0));
        }
    }

    /// Time in which calls overlapped counts once.
    pub fn totals(&self) -> CallTotals {
        let mut totals = self.totals;
        for (total, spans) in totals.0.iter_mut().zip(&self.spans) {
            let mut spans = spans.clone();
            spans.sort_unstable();
            let mut covered = 0;
            for (start, end) in spans {
                total.time = total.time.saturating_add(end.saturating_sub(start.max(covered)).saturating_mul(1000));
                covered = covered.max(end);
            }
        }
        totals
    }
}
