//! Adds up finished traces, and turns the sums into samples.

use foldhash::HashMap;

use super::tally::Owner;
use super::{Amount, TraceLedger};
use crate::model::{AllocSummary, Dictionary, Metric, Pseudo, Request, Sample, StackId, Thread, Time};

/// The stacks that stand for bytes of unknown origin.
#[derive(Clone, Copy, Debug)]
pub struct UnknownStacks {
    before_attach: StackId,
    untraced: StackId,
}

impl UnknownStacks {
    pub fn new(names: &mut Dictionary) -> Self {
        let mut stack = |pseudo: Pseudo| names.stacks.intern([names.frames.intern(pseudo.into()).into()]);
        Self { before_attach: stack(Pseudo::BeforeAttach), untraced: stack(Pseudo::Untraced) }
    }
}

pub type TotalsKey = (Thread, Request, Owner);

/// Only traces of the highest kind that was seen count towards `live` and `peak`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    #[default]
    Process,
    PartOfRequest,
    WholeRequest,
}

#[derive(Debug, Default)]
pub struct TraceTotals {
    summary: AllocSummary,
    kind: Kind,
    /// How many traces of that kind each thread has had.
    traces: HashMap<Thread, u64>,
    /// Live, and at the peak.
    held: HashMap<TotalsKey, [Amount; 2]>,
    /// Allocated, and temporary.
    made: HashMap<TotalsKey, [Amount; 2]>,
}

impl TraceTotals {
    pub fn add(&mut self, thread: Thread, ledger: &TraceLedger) {
        if !ledger.measured && ledger.allocations == 0 {
            return;
        }
        self.summary.begin(&ledger.trace, ledger.request);
        self.summary.allocations += ledger.allocations;
        self.summary.drift = self.summary.drift.saturating_add(ledger.drift);
        let kind = match (ledger.torn_down, ledger.request.url) {
            (true, _) if ledger.trace.from_start && !ledger.cursor.began_early => Kind::WholeRequest,
            (false, None) => Kind::Process,
            _ => Kind::PartOfRequest,
        };
        if ledger.measured && kind > self.kind {
            self.kind = kind;
            self.traces.clear();
            self.held.clear();
        }
        let holds = ledger.measured && kind == self.kind;
        if holds {
            *self.traces.entry(thread).or_default() += 1;
        }
        for (tally, peak) in ledger.tallies.iter() {
            let add = |sums: &mut HashMap<TotalsKey, [Amount; 2]>, amounts: [Amount; 2]| {
                if amounts.iter().any(|amount| amount.is_positive()) {
                    let sums = sums.entry((thread, ledger.undated_request(), tally.owner)).or_default();
                    // Drift can be negative, which no format can show.
                    sums.iter_mut().zip(amounts).filter(|(_, a)| a.is_positive()).for_each(|(sum, a)| *sum += a);
                }
            };
            add(&mut self.made, [tally.allocated, tally.temporary]);
            if holds {
                add(&mut self.held, [tally.live, peak]);
            }
        }
    }

    pub fn finish(mut self, labels: UnknownStacks, mut emit: impl FnMut(Sample)) -> AllocSummary {
        let traces = self.traces.values().sum();
        self.summary.held_in = traces;
        self.summary.is_mean = self.kind != Kind::Process && traces > 1;
        self.summary.whole_requests = self.kind == Kind::WholeRequest;
        for ((thread, ..), amounts) in &mut self.held {
            // Processes that run side by side add up, but the same heap seen twice doesn't.
            let n = if self.kind == Kind::Process { self.traces.get(thread).copied().unwrap_or(1) } else { traces };
            *amounts = amounts.map(|amount| amount.over(n));
        }
        let held = sorted(self.held);
        let made = sorted(self.made);
        let columns = [(&held, 0), (&held, 1), (&made, 0), (&made, 1), (&made, 0)];
        for (metric, (rows, column)) in Metric::OF_ALLOC_TRACE.into_iter().zip(columns) {
            let amounts = rows.iter().map(|(key, amounts)| (*key, amounts[column]));
            let sum = to_samples(metric, amounts, labels, &mut emit);
            let variance = if metric == Metric::Allocations { sum.blocks_variance } else { sum.bytes_variance };
            self.summary.errors.insert(metric, variance.max(0.0).sqrt());
        }
        self.summary
    }
}

/// So that the same input gives the same bytes in every format.
fn sorted(sums: HashMap<TotalsKey, [Amount; 2]>) -> Vec<(TotalsKey, [Amount; 2])> {
    let mut rows: Vec<_> = sums.into_iter().collect();
    rows.sort_unstable_by_key(|&((thread, request, owner), _)| {
        (owner, request.url, request.route, thread.process, thread.tid)
    });
    rows
}

/// Rounds the running sum and not each amount, so that many small fractions still reach the total, which it returns.
pub fn to_samples(
    metric: Metric,
    amounts: impl Iterator<Item = (TotalsKey, Amount)>,
    labels: UnknownStacks,
    emit: &mut impl FnMut(Sample),
) -> Amount {
    let mut sum = Amount::default();
    for ((thread, request, owner), amount) in amounts.filter(|(_, amount)| amount.is_positive()) {
        let before = sum;
        sum += amount;
        let count = (sum.blocks.round() - before.blocks.round()) as u64;
        let value =
            if metric == Metric::Allocations { count } else { (sum.bytes.round() - before.bytes.round()) as u64 };
        let stack = match owner {
            Owner::Stack(stack) => stack,
            Owner::BeforeAttach => labels.before_attach,
            Owner::Untraced => labels.untraced,
        };
        if value > 0 || count > 0 {
            emit(Sample { time: Time(0), thread, request, stack, metric, value, count });
        }
    }
    sum
}
