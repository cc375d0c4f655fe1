//! The columns of costs that routes, single requests and owners share.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use strum::VariantArray;

use crate::analysis::traffic::{CallTotals, FullPool};
use crate::model::words::{count, human_length, mean_count};
use crate::model::{CallClass, CallTotal, Metric, Time, Unit, Weight};

/// A cost drawn from fewer samples has a standard error of over 20%, and is marked.
pub const FEW_SAMPLES: u64 = 25;

pub struct CostColumns {
    metrics: Vec<Metric>,
    /// Each with the sum of all rows.
    classes: Vec<(CallClass, CallTotal)>,
}

impl CostColumns {
    /// For these metrics, and for each class of call whose `sum` isn't nothing.
    pub fn new(metrics: &BTreeSet<Metric>, sum: impl Fn(CallClass) -> CallTotal) -> Self {
        // Wall time needs no column where its two parts have theirs.
        let is_split = metrics.contains(&Metric::Cpu) || metrics.contains(&Metric::Wait);
        let has_column = |&metric: &Metric| metric != Metric::Io && !(is_split && metric == Metric::Wall);
        let sums = CallClass::VARIANTS.iter().map(|&class| (class, sum(class)));
        Self {
            metrics: metrics.iter().copied().filter(has_column).collect(),
            classes: sums.filter(|&(_, sum)| sum != CallTotal::default()).collect(),
        }
    }

    /// With no full stop.
    pub fn calls_note(&self) -> Option<&'static str> {
        (!self.classes.is_empty()).then(|| match self.classes.iter().any(|(_, sum)| sum.has_uncounted) {
            true => "Calls are measured, but SQLite's time (~) is an estimate, with no count",
            false => "Queries and other calls are measured",
        })
    }

    pub fn header(&self) -> Vec<&'static str> {
        self.metrics
            .iter()
            .map(|metric| metric.title())
            .chain(self.classes.iter().map(|(class, _)| class.title()))
            .collect()
    }

    /// Each is the mean of `requests`.
    pub fn cells(
        &self,
        cost: impl Fn(Metric) -> Weight,
        calls: impl Fn(CallClass) -> CallTotal,
        requests: u64,
    ) -> Vec<String> {
        let requests = requests.max(1);
        let cell = |&metric: &Metric| {
            let total = cost(metric);
            let mark = doubt(metric, total);
            match metric.unit() {
                Unit::Count if requests > 1 => format!("{mark}{:.2}", total.value as f64 / requests as f64),
                unit => format!("{mark}{}", unit.human(total.value / requests)),
            }
        };
        let of_calls = |&(class, sum): &(CallClass, CallTotal)| {
            let own = calls(class);
            // SQLite's statements can have run with no sample.
            calls_cell(
                CallTotal { has_uncounted: own.has_uncounted || own.count == 0 && sum.has_uncounted, ..own },
                requests,
            )
        };
        self.metrics.iter().map(cell).chain(self.classes.iter().map(of_calls)).collect()
    }
}

/// The mark of a figure that is drawn from few samples.
pub fn doubt(metric: Metric, total: Weight) -> &'static str {
    if metric.is_sampled() && total.count < FEW_SAMPLES { "?" } else { "" }
}

/// "101 in 12.3 ms"
fn calls_cell(calls: CallTotal, requests: u64) -> String {
    let count = mean_count(calls.count as f64 / requests as f64);
    let time = Unit::Nanoseconds.human(calls.time / requests);
    match calls {
        CallTotal { has_uncounted: true, count: 0, .. } => format!("~{time}"),
        CallTotal { has_uncounted: true, .. } => format!("≥{count} in ~{time}"),
        CallTotal { count: 0, time: 0, .. } => count,
        _ => format!("{count} in {time}"),
    }
}

/// The `total` and the `samples` of each metric but the calls, and whatever `more` adds for a total.
pub fn costs_data(
    metrics: &BTreeSet<Metric>,
    cost: impl Fn(Metric) -> Weight,
    more: impl Fn(&mut Value, u64),
) -> Value {
    let costs = metrics.iter().filter(|&&metric| metric != Metric::Io).map(|&metric| {
        let weight = cost(metric);
        let total = metric.unit().printed(weight.value);
        let mut data = json!({ "total": total, "samples": weight.count });
        more(&mut data, total);
        (metric.to_string(), data)
    });
    Value::Object(costs.collect())
}

/// Adds `queries` and the like as counts, and `queries_time` and the like. Each is null unless calls were recorded.
pub fn add_call_counts(data: &mut Value, metrics: &BTreeSet<Metric>, calls: impl Fn(CallClass) -> CallTotal) {
    for &class in CallClass::VARIANTS {
        let calls = metrics.contains(&Metric::Io).then(|| calls(class));
        data[class.to_string()] = json!(calls.filter(|calls| !calls.has_uncounted).map(|calls| calls.count));
        data[format!("{class}_time")] = json!(calls.map(|calls| Unit::Nanoseconds.printed(calls.time)));
    }
}

pub fn sum_of<'a>(totals: impl IntoIterator<Item = &'a CallTotals>, class: CallClass) -> CallTotal {
    totals.into_iter().map(|totals| totals.of(class)).sum()
}

/// "14:02:03.250", in UTC as the heading's time is.
pub fn time_of_day(time: Time) -> String {
    time.timestamp().map_or_else(|| "-".to_owned(), |timestamp| timestamp.strftime("%T%.3f").to_string())
}

pub fn full_pool_note(full: &FullPool) -> String {
    let container = full.worker.container_label();
    let place = if container.is_empty() { String::new() } else { format!(" in container {container}") };
    format!(
        "Pool {}{place} had no free worker for {} in all, with {} busy; at the longest for {}, from {} UTC.\n\
         A request that came then waited in the listen queue, and that wait is in no figure here.",
        full.worker.pool,
        human_length(full.time),
        count(full.workers.into(), "worker"),
        human_length(full.longest_time()),
        time_of_day(full.longest.0),
    )
}

pub fn full_pool_data(full: &FullPool) -> Value {
    json!({
        "pool": &*full.worker.pool,
        "container": Some(&*full.worker.container).filter(|id| !id.is_empty()),
        "container_name": Some(&*full.worker.container_name).filter(|name| !name.is_empty()),
        "workers": full.workers,
        "time": full.time.as_micros() as u64,
        "longest": full.longest_time().as_micros() as u64,
        "longest_start": full.longest.0.0,
    })
}
