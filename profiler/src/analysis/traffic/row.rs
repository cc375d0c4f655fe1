//! What is known of the requests to one route.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Lengths;
use super::calls::CallTotals;
use crate::analysis::waiting::RUN_QUEUE;
use crate::model::{Dictionary, FrameId, Metric, StackId, Stacks, Text, Weight};

/// The hottest path goes on while a callee has at least one part in this many of the route's cost.
const HOT_SHARE: u64 = 5;

#[derive(Clone, Debug, Default)]
pub struct Costs(HashMap<(Metric, StackId), Weight>);

impl Costs {
    pub fn add(&mut self, metric: Metric, stack: StackId, weight: Weight) {
        *self.0.entry((metric, stack)).or_default() += weight;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&(metric, stack), &weight)| self.add(metric, stack, weight));
    }

    /// Takes out a part of itself.
    fn remove(&mut self, part: &Self) {
        for (key, weight) in &part.0 {
            self.0.entry(*key).and_modify(|whole| {
                whole.value = whole.value.saturating_sub(weight.value);
                whole.count = whole.count.saturating_sub(weight.count);
            });
        }
    }

    pub fn total(&self, metric: Metric) -> Weight {
        self.of(metric).map(|(_, weight)| weight).sum()
    }

    /// Follows the costliest callee from the root. Gives the names on the way, and the cost under the last.
    ///
    /// The costliest single stack would say little of a large application, where no stack has 1%. Time in the
    /// run queue stays with its function, whose share would otherwise shrink on a busy host.
    pub fn hottest_path(&self, metric: Metric, names: &Dictionary) -> (Vec<Text>, u64) {
        let mut paths = Stacks::default();
        let mut totals = vec![0u64];
        for (stack, weight) in self.of(metric) {
            let frames: Vec<FrameId> = names.stacks.leaf_first(stack).map(|site| site.frame).collect();
            frames.into_iter().rev().fold(StackId::EMPTY, |caller, frame| {
                let path = paths.push(caller, frame.into());
                totals.resize(paths.len(), 0);
                totals[path.index()] = totals[path.index()].saturating_add(weight.value);
                path
            });
        }
        let least = self.total(metric).value.div_ceil(HOT_SHARE).max(1);
        let mut hot: Vec<_> = paths.iter().filter(|(path, ..)| totals[path.index()] >= least).collect();
        hot.retain(|(.., site)| &*names.frames[site.frame].name != RUN_QUEUE);
        hot.sort_by_key(|&(path, _, site)| (Reverse(totals[path.index()]), site.frame));
        let mut at = StackId::EMPTY;
        let mut frames = Vec::new();
        let callees: HashMap<_, _> = hot.into_iter().rev().map(|(path, caller, site)| (caller, (path, site))).collect();
        while let Some(&(path, site)) = callees.get(&at) {
            frames.push(names.frames[site.frame].name.clone());
            at = path;
        }
        (frames, totals[at.index()])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, StackId, Weight)> {
        self.0.iter().map(|(&(metric, stack), &weight)| (metric, stack, weight))
    }

    fn of(&self, metric: Metric) -> impl Iterator<Item = (StackId, Weight)> {
        self.0.iter().filter(move |((own, _), _)| *own == metric).map(|(&(_, stack), &weight)| (stack, weight))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Empty for a request function, and for requests that weren't seen whole.
    pub method: Text,
    pub route: Text,
    /// Of a request that wasn't seen whole, from its start to its last sample.
    pub lengths: Lengths,
    /// The highest of any request's, or 0 where none is known.
    pub peak: u64,
    /// Those after the response too.
    pub costs: Costs,
    /// Of whole requests, only those before the response.
    pub calls: CallTotals,
    /// Of whole requests. [`Row::merge`] leaves it alone.
    pub squares: Squares,
    pub after_response: AfterResponse,
}

/// What requests did once their clients had the response.
#[derive(Clone, Debug, Default)]
pub struct AfterResponse {
    pub lengths: Lengths,
    pub costs: Costs,
    pub calls: CallTotals,
}

impl Row {
    /// "GET /user/{n}"
    pub fn name(&self) -> String {
        if self.method.is_empty() { self.route.to_string() } else { format!("{} {}", self.method, self.route) }
    }

    pub fn count(&self) -> u64 {
        self.lengths.count()
    }

    pub fn merge(&mut self, other: &Self) {
        self.lengths.merge(&other.lengths);
        self.costs.merge(&other.costs);
        self.calls.merge(&other.calls);
        self.after_response.calls.merge(&other.after_response.calls);
        self.peak = self.peak.max(other.peak);
        self.after_response.lengths.merge(&other.after_response.lengths);
        self.after_response.costs.merge(&other.after_response.costs);
    }

    /// The row up to the response, and one for the work after it if any request had some.
    pub fn split(&self) -> (Self, Option<Self>) {
        let mut before = self.clone();
        let AfterResponse { lengths, costs, calls } = std::mem::take(&mut before.after_response);
        before.costs.remove(&costs);
        let after =
            Self { method: self.method.clone(), route: self.route.clone(), lengths, costs, calls, ..Self::default() };
        (before, Some(after).filter(|after| after.count() > 0))
    }
}

/// The sum of the square of each request's cost, which tells how much a route's requests differ.
#[derive(Clone, Debug, Default)]
pub struct Squares(pub(super) BTreeMap<Metric, f64>);

impl Squares {
    pub(super) fn add(&mut self, request: &Costs) {
        let mut totals = BTreeMap::<Metric, f64>::new();
        for (metric, _, weight) in request.iter() {
            *totals.entry(metric).or_default() += weight.value as f64;
        }
        for (metric, total) in totals {
            *self.0.entry(metric).or_default() += total * total;
        }
    }
}
