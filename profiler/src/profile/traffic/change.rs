//! What changed for each route between two profiles.

use foldhash::HashMap;

use super::{Row, Traffic};
use crate::profile::{Difference, Judge, Metric, Sampling, Weight};

#[derive(Clone, Copy, Debug)]
pub struct RouteChange<'a> {
    /// Before, then after.
    pub rows: [&'a Row; 2],
    /// For each request.
    pub cost: Difference,
}

/// The routes that have whole requests on both sides, the greatest change first.
pub fn route_changes([before, after]: [&'_ Traffic; 2], metric: Metric) -> Vec<RouteChange<'_>> {
    let old: HashMap<_, _> = before.whole.iter().map(|row| (row.name(), row)).collect();
    let pairs: Vec<_> = after.whole.iter().filter_map(|row| Some([*old.get(&row.name())?, row])).collect();
    let costs: Vec<_> = pairs.iter().map(|rows| rows.map(|row| row.costs.total(metric))).collect();
    let mut wholes = [Weight::default(); 2];
    costs.iter().for_each(|cost| (0..2).for_each(|side| wholes[side] += cost[side]));

    let judge = Judge::new([1.0; 2], [Sampling::Counted; 2], wholes, costs.iter().copied());
    let mut changes: Vec<_> = (pairs.into_iter().zip(costs))
        .map(|(rows, cost)| RouteChange { rows, cost: judge.over(rows.map(|row| row.count() as f64)).change(cost) })
        .collect();
    changes.sort_by(|a, b| b.cost.delta().abs().total_cmp(&a.cost.delta().abs()));
    changes
}
