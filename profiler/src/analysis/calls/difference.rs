//! The statements that run more or less often in the second of two captures, or that take more or less time there.

use std::collections::BTreeMap;

use super::change::{Merged, StatementChange, Statements, merge, rise, rises};
use super::{Caller, Calls};
use crate::model::{Text, Weight};

/// A statement has become slower if it has this many calls on each side, its mean has grown by this factor, and its
/// faster calls are slower than the slower ones were.
const LEAST_CALLS: u64 = 5;
const LEAST_SLOWING: f64 = 1.5;

pub struct StatementDifference<'a> {
    pub text: &'a Text,
    /// These three are as in a [`StatementChange`]. The caller is of the side that ran it more.
    pub route: Option<&'a str>,
    pub counts: [f64; 2],
    pub caller: Option<&'a Caller>,
    /// Of one of those calls, in nanoseconds. A side that made none has none.
    pub means: [Option<u64>; 2],
}

impl StatementDifference<'_> {
    /// Of those calls together, in nanoseconds.
    pub fn times(&self) -> [f64; 2] {
        [0, 1].map(|side| self.counts[side] * self.means[side].unwrap_or(0) as f64)
    }
}

pub struct StatementComparison<'a> {
    sides: [&'a Calls; 2],
    statements: [Statements<'a>; 2],
    exposures: [f64; 2],
}

impl<'a> StatementComparison<'a> {
    /// `exposures` are how much each capture covers, in requests, seconds or runs.
    pub fn new(sides: [&'a Calls; 2], exposures: [f64; 2]) -> Self {
        Self { sides, statements: sides.map(merge), exposures }
    }

    /// On `only` one route, or each on the route where it has changed most. The greatest change in time is first.
    pub fn differences(&self, only: Option<&str>) -> Vec<StatementDifference<'a>> {
        let Self { sides, statements: [before, after], exposures } = self;
        let mut fallen = rises([sides[1], sides[0]], [after, before], [exposures[1], exposures[0]], only);
        fallen.iter_mut().for_each(|change| change.counts.reverse());
        let slowed = after.iter().filter_map(|(key, new)| self.change_of_speed([before.get(key)?, new], only));

        let mut found = BTreeMap::new();
        for change in rises(*sides, [before, after], *exposures, only).into_iter().chain(fallen).chain(slowed) {
            let StatementChange { row, route, counts, callers, .. } = change;
            let key = (row.kind, &row.text);
            let means = [before, after].map(|side| mean_time(total(side.get(&key)?, route)));
            let caller = callers.first().copied();
            found.entry(key).or_insert(StatementDifference { text: &row.text, route, counts, caller, means });
        }
        let mut differences: Vec<_> = found.into_values().collect();
        differences.sort_by(|a, b| rise(b.times()).abs().total_cmp(&rise(a.times()).abs()));
        differences
    }

    /// On the route that runs it most, of those that both sides have.
    fn change_of_speed(&self, both @ [old, new]: [&Merged<'a>; 2], only: Option<&str>) -> Option<StatementChange<'a>> {
        let is_shared = |route: &str| old.by_route.contains_key(route) && only.is_none_or(|only| only == route);
        let shared = new.by_route.iter().filter(|(route, _)| is_shared(route));
        let route = shared.max_by_key(|(_, repeats)| repeats.calls).map(|(&route, _)| route);
        if only.is_some() && route.is_none() || !is_slower(old, new, route) && !is_slower(new, old, route) {
            return None;
        }
        let requests = |side: usize| route.map_or(1, |route| self.sides[side].requests[route]) as f64;
        let counts = [0, 1].map(|side| total(both[side], route).count as f64 / requests(side));
        Some(StatementChange { row: new.row, is_new: false, route, counts, callers: new.callers.get(&route)?.clone() })
    }
}

/// On one route, or in the whole capture.
fn total<'a>(statement: &Merged<'a>, route: Option<&'a str>) -> Weight {
    statement.callers.get(&route).into_iter().flatten().map(|caller| caller.total).sum()
}

fn mean_time(total: Weight) -> Option<u64> {
    total.value.checked_div(total.count)
}

fn is_slower<'a>(before: &Merged<'a>, after: &Merged<'a>, route: Option<&'a str>) -> bool {
    let totals = [before, after].map(|side| total(side, route));
    let [old, new] = totals.map(|total| mean_time(total).unwrap_or(0) as f64);
    totals.iter().all(|total| total.count >= LEAST_CALLS)
        && new > LEAST_SLOWING * old
        && after.row.lengths.percentile(25) > before.row.lengths.percentile(75)
}
