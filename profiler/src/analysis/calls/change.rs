//! What has become of each statement from one capture to another.

use std::collections::BTreeMap;

use super::{Caller, Calls, Repeats, StatementRow};
use crate::analysis::noise::{CERTAINTY, Observations};
use crate::model::{CallKind, Text};

/// A smaller rise isn't shown.
const LEAST_RISE: f64 = 1.1;
/// A statement has become slower if it has this many calls on each side, its mean has grown by this factor, and its
/// faster calls are slower than the slower ones were.
const LEAST_CALLS: u64 = 5;
const LEAST_SLOWING: f64 = 1.5;

pub struct StatementChange<'a> {
    /// Of the second capture. If it went to several peers, this is the costliest.
    pub row: &'a StatementRow,
    pub is_new: bool,
    /// The route on which it has risen most. The counts are then those of one request, and else those of the capture.
    pub route: Option<&'a str>,
    /// Before, then after.
    pub counts: [f64; 2],
    /// Those of the second capture, on that route. The one whose calls have risen most is first.
    pub callers: Vec<&'a Caller>,
}

/// A statement that runs more or less often, or that takes more or less time.
pub struct StatementDifference<'a> {
    /// Before, then after, as the counts are. A side that never ran it has none.
    pub rows: [Option<&'a StatementRow>; 2],
    /// These three are as in a [`StatementChange`]. The caller is of the side that ran it more.
    pub route: Option<&'a str>,
    pub counts: [f64; 2],
    pub caller: Option<&'a Caller>,
}

impl StatementDifference<'_> {
    /// Of those calls together, in nanoseconds.
    pub fn times(&self) -> [f64; 2] {
        [0, 1].map(|side| self.counts[side] * self.rows[side].and_then(StatementRow::mean).unwrap_or(0) as f64)
    }
}

/// One text, over all its peers: an address can differ from one capture to the next.
struct Merged<'a> {
    row: &'a StatementRow,
    count: u64,
    by_route: BTreeMap<&'a str, Repeats>,
    /// By route, and under `None` those of the whole capture.
    callers: BTreeMap<Option<&'a str>, Vec<&'a Caller>>,
}

/// The greatest rise first. `exposures` are how much each capture covers, in requests, seconds or runs.
pub fn statement_changes(sides: [&'_ Calls; 2], exposures: [f64; 2]) -> Vec<StatementChange<'_>> {
    if !sides.iter().all(|side| side.were_recorded()) {
        return Vec::new();
    }
    let [before, after] = sides.map(merge);
    let mut changes = Vec::new();
    for (key, new) in after.into_iter().filter(|(_, new)| new.count > 0) {
        let old = before.get(&key);
        let is_new = old.is_none();
        let shared: Vec<_> = new.by_route.iter().filter(|(route, _)| sides[0].requests.contains_key(**route)).collect();
        let on_route = |&(&route, &repeats): &(&&'_ str, &Repeats)| {
            let earlier = old.and_then(|old| old.by_route.get(route)).copied().unwrap_or_default();
            let means = [mean(earlier, sides[0].requests[route]), mean(repeats, sides[1].requests[route])];
            let counts = means.map(|(mean, _)| mean);
            let is_certain = counts[1] - counts[0] > CERTAINTY * (means[0].1 + means[1].1).sqrt();
            (is_new || is_certain && counts[1] > LEAST_RISE * counts[0]).then_some(counts)
        };
        let risen = shared.iter().filter_map(|pair| Some((Some(*pair.0), on_route(pair)?)));
        let in_all = [old.map_or(0, |old| old.count), new.count].map(|count| count as f64);
        // A slower run makes fewer calls a second, and a longer one makes more in all. So both must have risen.
        let has_risen =
            in_all[1] > LEAST_RISE * in_all[0] && in_all[1] / exposures[1] > LEAST_RISE * in_all[0] / exposures[0];
        let whole = (is_new || has_risen && new.by_route.is_empty()).then_some((None, in_all));
        if let Some((route, counts)) = risen.max_by(|a, b| rise(a.1).total_cmp(&rise(b.1))).or(whole) {
            let exposures = route.map_or(exposures, |route| sides.map(|side| side.requests[route] as f64));
            let callers = [old, Some(&new)].map(|side| side.and_then(|side| side.callers.get(&route)));
            let callers = by_rise(callers.map(|callers| callers.map_or(&[][..], Vec::as_slice)), exposures);
            changes.push(StatementChange { row: new.row, is_new, route, counts, callers });
        }
    }
    changes.sort_by(|a, b| rise(b.counts).total_cmp(&rise(a.counts)));
    changes
}

/// The greatest change in time first.
pub fn statement_differences(sides: [&'_ Calls; 2], exposures: [f64; 2]) -> Vec<StatementDifference<'_>> {
    let merged = sides.map(merge);
    let rows_of = |key| merged.each_ref().map(|side| side.get(&key).map(|sum| sum.row));
    let risen = statement_changes(sides, exposures);
    let mut fallen = statement_changes([sides[1], sides[0]], [exposures[1], exposures[0]]);
    for change in &mut fallen {
        change.counts.reverse();
    }
    let mut found = BTreeMap::new();
    for StatementChange { row, route, counts, callers, .. } in risen.into_iter().chain(fallen) {
        let key = (row.kind, &row.text);
        let caller = callers.first().copied();
        found.entry(key).or_insert(StatementDifference { rows: rows_of(key), route, counts, caller });
    }
    for (&key, new) in &merged[1] {
        let Some(old) = merged[0].get(&key) else { continue };
        if !is_slower(old.row, new.row) && !is_slower(new.row, old.row) {
            continue;
        }
        let shared = new.by_route.iter().filter(|(route, _)| old.by_route.contains_key(**route));
        let route = shared.max_by_key(|(_, repeats)| repeats.calls).map(|(&route, _)| route);
        let counts = [0, 1].map(|side| {
            let sum = [old, new][side];
            route.map_or(sum.count as f64, |route| mean(sum.by_route[route], sides[side].requests[route]).0)
        });
        let caller = new.callers.get(&route).and_then(|callers| callers.first()).copied();
        found.entry(key).or_insert(StatementDifference { rows: rows_of(key), route, counts, caller });
    }
    let mut differences: Vec<_> = found.into_values().collect();
    differences.sort_by(|a, b| rise(b.times()).abs().total_cmp(&rise(a.times()).abs()));
    differences
}

fn is_slower(before: &StatementRow, after: &StatementRow) -> bool {
    let [old, new] = [before, after].map(|row| row.mean().unwrap_or(0) as f64);
    before.total.count.min(after.total.count) >= LEAST_CALLS
        && new > LEAST_SLOWING * old
        && after.lengths.percentile(25) > before.lengths.percentile(75)
}

fn rise([before, after]: [f64; 2]) -> f64 {
    after - before
}

/// The second side's callers. They are matched by function, since an edit moves lines.
fn by_rise<'a>(sides: [&[&'a Caller]; 2], exposures: [f64; 2]) -> Vec<&'a Caller> {
    let mut rates = BTreeMap::<&Text, [f64; 2]>::new();
    for (side, callers) in sides.into_iter().enumerate() {
        for caller in callers {
            rates.entry(&caller.function).or_default()[side] += caller.total.count as f64 / exposures[side];
        }
    }
    let mut callers = sides[1].to_vec();
    callers.sort_by(|a, b| rise(rates[&b.function]).total_cmp(&rise(rates[&a.function])));
    callers
}

/// The count of one of a route's requests, and the square of its standard error.
fn mean(repeats: Repeats, requests: u64) -> (f64, f64) {
    let counts = Observations { count: requests as f64, sum: repeats.calls as f64, squares: repeats.squares };
    (counts.mean(), counts.variance_of_mean())
}

fn merge(calls: &Calls) -> BTreeMap<(CallKind, &Text), Merged<'_>> {
    let mut merged = BTreeMap::new();
    for row in &calls.statements {
        let empty = Merged { row, count: 0, by_route: BTreeMap::new(), callers: BTreeMap::new() };
        let sum = merged.entry((row.kind, &row.text)).or_insert(empty);
        sum.count += row.total.count;
        sum.callers.entry(None).or_default().extend(&row.callers);
        for (route, on_route) in &row.by_route {
            sum.by_route.entry(route).or_default().add(on_route.repeats);
            sum.callers.entry(Some(route)).or_default().extend(&on_route.callers);
        }
    }
    merged
}
