//! What changed for each route between two profiles.

use foldhash::HashMap;

use super::{Row, Traffic};
use crate::analysis::noise::{Difference, ErrorModel, Observations, SignificanceTest};
use crate::model::{Metric, Weight};

#[derive(Clone, Copy, Debug)]
pub struct RouteChange<'a> {
    /// Before, then after.
    pub rows: [&'a Row; 2],
    /// For each request.
    pub cost: Difference,
}

/// The routes that have whole requests on both sides.
pub fn shared_routes([before, after]: [&'_ Traffic; 2]) -> Vec<[&'_ Row; 2]> {
    let old: HashMap<_, _> = before.whole.iter().map(|row| (row.name(), row)).collect();
    after.whole.iter().filter_map(|row| Some([*old.get(&row.name())?, row])).collect()
}

/// For each of the [`shared_routes`], the greatest change first.
pub fn route_changes(traffic: [&'_ Traffic; 2], metric: Metric) -> Vec<RouteChange<'_>> {
    let pairs = shared_routes(traffic);
    let costs: Vec<_> = pairs.iter().map(|rows| rows.map(|row| row.costs.total(metric))).collect();
    let mut wholes = [Weight::default(); 2];
    for &[before, after] in &costs {
        wholes[0] += before;
        wholes[1] += after;
    }

    let test =
        SignificanceTest::new([1.0; 2], [ErrorModel::Counted; 2], wholes, costs.iter().copied()).with_half_the_budget();
    let change = |(rows, cost): ([_; 2], [Weight; 2])| {
        let requests = [0, 1].map(|side| observations(rows[side], cost[side], metric));
        RouteChange { rows, cost: test.change_of_mean(cost, requests) }
    };
    let mut changes: Vec<_> = pairs.into_iter().zip(costs).map(change).collect();
    changes.sort_by(|a, b| b.cost.delta().abs().total_cmp(&a.cost.delta().abs()));
    changes
}

fn observations(row: &Row, cost: Weight, metric: Metric) -> Observations {
    let squares = row.squares.0.get(&metric).copied().unwrap_or(0.0);
    Observations { count: row.count() as f64, sum: cost.value as f64, squares }
}
