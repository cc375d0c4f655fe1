//! What is known of the requests to one route.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Lengths;
use super::calls::CallTotals;
use crate::model::{Metric, Outcome, Route, StackId, Text, Weight};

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
            self.0.entry(*key).and_modify(|whole| *whole = whole.without(*weight));
        }
    }

    pub fn total(&self, metric: Metric) -> Weight {
        self.of(metric).map(|(_, weight)| weight).sum()
    }

    /// The samples of time. Wall time that has been split is given as its two parts.
    pub fn of_time(&self) -> impl Iterator<Item = (StackId, Weight)> {
        let is_part = |metric| matches!(metric, Metric::Cpu | Metric::Wait);
        let is_split = self.iter().any(|(metric, ..)| is_part(metric));
        let samples = self.iter().filter(move |&(metric, ..)| is_part(metric) || !is_split && metric == Metric::Wall);
        samples.map(|(_, stack, weight)| (stack, weight))
    }

    pub fn totals(&self) -> BTreeMap<Metric, Weight> {
        let mut totals = BTreeMap::<_, Weight>::new();
        self.iter().for_each(|(metric, _, weight)| *totals.entry(metric).or_default() += weight);
        totals
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, StackId, Weight)> {
        self.0.iter().map(|(&(metric, stack), &weight)| (metric, stack, weight))
    }

    pub fn of(&self, metric: Metric) -> impl Iterator<Item = (StackId, Weight)> {
        self.0.iter().filter(move |((own, _), _)| *own == metric).map(|(&(_, stack), &weight)| (stack, weight))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Empty for a job, and for requests that weren't seen whole.
    pub method: Text,
    pub route: Route,
    /// How many whole requests ended in each way.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// Some of its costs are of jobs that can't be told apart, so `lengths` doesn't count them.
    pub is_uncounted: bool,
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

    pub fn errors(&self) -> u64 {
        self.outcomes.iter().filter(|(outcome, _)| outcome.is_error()).map(|(_, count)| count).sum()
    }

    pub fn merge(&mut self, other: &Self) {
        other.outcomes.iter().for_each(|(&outcome, count)| *self.outcomes.entry(outcome).or_default() += count);
        self.is_uncounted |= other.is_uncounted;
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
        for (metric, total) in request.totals() {
            *self.0.entry(metric).or_default() += (total.value as f64).powi(2);
        }
    }
}
