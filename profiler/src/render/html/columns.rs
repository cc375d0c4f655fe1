//! The sums that the flamegraph is drawn from, in columns because those compress well.

use std::collections::BTreeMap;

use serde::Serialize;

use super::choices::Menu;
use super::sites::Numbered;
use super::sums::{PageSums, SumKey};
use crate::model::{CaptureSummary, Dictionary, Metric, Process, StackId};
use crate::render::heading;

const PROCESSES: usize = 100;

/// One metric's values, by site.
#[derive(Serialize)]
pub struct Sums<V> {
    pub title: String,
    pub name: String,
    unit: &'static str,
    /// The difference from the row before.
    site: Vec<u32>,
    value: Vec<V>,
}

/// The same, with all that a row can be selected by.
#[derive(Serialize)]
pub struct Columns {
    #[serde(flatten)]
    sums: Sums<u64>,
    basis: Vec<String>,
    process: Vec<u16>,
    route: Vec<u16>,
    bucket: Vec<i64>,
}

#[derive(Default, Serialize)]
pub struct Buckets {
    count: i64,
    width: u64,
    offset: u64,
}

impl<V> Sums<V> {
    pub fn new(metric: Metric, values: impl Iterator<Item = (StackId, V)>, numbered: &Numbered<'_>) -> Self {
        let mut rows: Vec<_> = values.map(|(stack, value)| (numbered.position(stack), value)).collect();
        rows.sort_by_key(|&(site, _)| site);
        Self::of_sorted(metric, rows.into_iter())
    }

    fn of_sorted(metric: Metric, rows: impl Iterator<Item = (u32, V)>) -> Self {
        let mut previous = 0;
        let (site, value) = rows.map(|(site, value)| (site - std::mem::replace(&mut previous, site), value)).unzip();
        Self { title: metric.title().to_owned(), name: metric.to_string(), unit: metric.unit().into(), site, value }
    }
}

impl Buckets {
    pub fn of(sums: &PageSums) -> Self {
        let (first, last) = sums.span.unwrap_or((0, -1));
        let width = sums.width();
        Self { count: last - first + 1, width, offset: width.saturating_mul(first.try_into().unwrap_or(0)) }
    }
}

/// Each value as a share of its metric. Metrics differ in unit, so menus rank by that.
pub fn shares(values: &[(SumKey, u64)]) -> impl Iterator<Item = (&SumKey, f64)> {
    values.chunk_by(|a, b| a.0.metric == b.0.metric).flat_map(|values| {
        let total = values.iter().map(|&(_, value)| value as f64).sum::<f64>().max(1.0);
        values.iter().map(move |(key, value)| (key, *value as f64 / total))
    })
}

pub fn process_menu(sums: &PageSums, values: &[(SumKey, u64)], names: &Dictionary) -> Menu {
    let listed = sums.processes.costliest(shares(values).map(|(key, share)| (key.process, share)), PROCESSES);
    let labels = listed.into_iter().map(|(slot, process)| (slot, process_label(&names.processes[process])));
    sums.processes.menu(labels, "process")
}

/// The one that the page opens on comes first.
pub fn by_metric(
    sums: &PageSums,
    values: &[(SumKey, u64)],
    numbered: &Numbered<'_>,
    [processes, routes]: [&Menu; 2],
    opening: Option<Metric>,
    summary: &CaptureSummary,
) -> Vec<Columns> {
    let first = sums.span.map_or(0, |(first, _)| first);
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for &(key, value) in values {
        let bucket = key.bucket.map_or(-1, |bucket| bucket - first);
        let place = (numbered.position(key.stack), processes.entry(key.process), routes.entry(key.route), bucket);
        rows.entry((Some(key.metric) != opening, key.metric)).or_default().push((place, value));
    }
    let columns = rows.into_iter().map(|((_, metric), mut rows)| {
        rows.sort_unstable();
        // Places repeat where processes or routes share the last entry of their menu.
        rows.dedup_by(|(place, value), (kept_place, sum)| {
            let is_same = place == kept_place;
            if is_same {
                *sum = sum.saturating_add(*value);
            }
            is_same
        });
        Columns {
            sums: Sums::of_sorted(metric, rows.iter().map(|&((site, ..), value)| (site, value))),
            basis: heading::basis(summary, metric),
            process: rows.iter().map(|&((_, process, ..), _)| process).collect(),
            route: rows.iter().map(|&((.., route, _), _)| route).collect(),
            bucket: rows.iter().map(|&((.., bucket), _)| bucket).collect(),
        }
    });
    columns.collect()
}

/// "1234 php-fpm (www)"
fn process_label(process: &Process) -> String {
    if process.pid == 0 && process.name.is_empty() {
        return "[unknown]".to_owned();
    }
    let label = format!("{} {}", process.pid, process.name);
    let home = if process.pod.is_empty() { process.container_label() } else { &process.pod };
    let places = [&process.pool, home].into_iter().filter(|place| !place.is_empty());
    match places.map(|place| format!("{place:.24}")).collect::<Vec<_>>().join(" in ") {
        places if places.is_empty() => label.trim_end().to_owned(),
        places => format!("{label} ({places})"),
    }
}
