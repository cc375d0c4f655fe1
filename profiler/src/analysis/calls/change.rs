//! The statements that are new in the second of two captures, or that run more often there.

use std::collections::BTreeMap;

use super::{Caller, Calls, Repeats, StatementRow};
use crate::analysis::noise::{CERTAINTY, Observations};
use crate::model::{CallKind, Text};

/// A smaller rise isn't shown.
const LEAST_RISE: f64 = 1.1;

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

/// One text, over all its peers: an address can differ from one capture to the next.
pub(super) struct Merged<'a> {
    pub row: &'a StatementRow,
    pub count: u64,
    pub by_route: BTreeMap<&'a str, Repeats>,
    /// By route, and under `None` those of the whole capture.
    pub callers: BTreeMap<Option<&'a str>, Vec<&'a Caller>>,
}

pub(super) type Statements<'a> = BTreeMap<(CallKind, &'a Text), Merged<'a>>;

/// The greatest rise first. `exposures` are how much each capture covers, in requests, seconds or runs.
pub fn statement_changes(sides: [&'_ Calls; 2], exposures: [f64; 2]) -> Vec<StatementChange<'_>> {
    rises(sides, sides.map(merge).each_ref(), exposures, None)
}

/// The same, from statements that have been merged, and on `only` one route if that is given.
pub(super) fn rises<'a>(
    sides: [&Calls; 2],
    [before, after]: [&Statements<'a>; 2],
    exposures: [f64; 2],
    only: Option<&str>,
) -> Vec<StatementChange<'a>> {
    if !sides.iter().all(|side| side.were_recorded()) {
        return Vec::new();
    }
    let mut changes = Vec::new();
    for (key, new) in after.iter().filter(|(_, new)| new.count > 0) {
        let old = before.get(key);
        let is_new = old.is_none();
        let is_shared = |route: &str| sides[0].requests.contains_key(route) && only.is_none_or(|only| only == route);
        let shared: Vec<_> = new.by_route.iter().filter(|(route, _)| is_shared(route)).collect();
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
        let whole =
            (is_new || has_risen && new.by_route.is_empty()).then_some((None, in_all)).filter(|_| only.is_none());
        if let Some((route, counts)) = risen.max_by(|a, b| rise(a.1).total_cmp(&rise(b.1))).or(whole) {
            let exposures = route.map_or(exposures, |route| sides.map(|side| side.requests[route] as f64));
            let callers = [old, Some(new)].map(|side| side.and_then(|side| side.callers.get(&route)));
            let callers = by_rise(callers.map(|callers| callers.map_or(&[][..], Vec::as_slice)), exposures);
            changes.push(StatementChange { row: new.row, is_new, route, counts, callers });
        }
    }
    changes.sort_by(|a, b| rise(b.counts).total_cmp(&rise(a.counts)));
    changes
}

pub(super) fn rise([before, after]: [f64; 2]) -> f64 {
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

pub(super) fn merge(calls: &Calls) -> Statements<'_> {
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
