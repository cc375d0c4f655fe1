//! `--view requests`: the routes, what a request to each costs, and where.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::{Value, json};
use strum::VariantArray;

use super::io::mean_count;
use crate::analysis::traffic::{CallTotal, CountAccuracy, Row, Traffic};
use crate::model::words::{count, percent};
use crate::model::{CallClass, Dictionary, Metric, Profile, Text, Unit, Weight};
use crate::render::json::{JsonObject, coverage};
use crate::render::sheet::{Sheet, Table};
use crate::render::{DEFAULT_ROWS, Format, RenderOptions, View, heading};

pub const TITLE: &str = "Requests";
/// Text shows the end of a hottest path, and JSON all of it.
const PATH_FRAMES: usize = 4;
/// A cost drawn from fewer samples has a standard error of over 20%, and is marked.
const FEW_SAMPLES: u64 = 25;

pub struct RequestsView<'a> {
    pub traffic: &'a Traffic,
    /// Ranks the routes, and picks their hottest paths.
    pub metric: Metric,
    pub names: &'a Dictionary,
}

impl RequestsView<'_> {
    /// `format` is text or JSON.
    pub fn write(
        &self,
        format: Format,
        profile: &Profile,
        options: &RenderOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let title = heading::title_of(TITLE, &profile.summary);
        if format == Format::Json {
            return self.data(&title, profile, out);
        }
        if options.brief.is_none() {
            writeln!(out, "{title}\n{}\n", heading::summary(profile))?;
        }
        self.sheet(options.limit.or(options.brief).unwrap_or(DEFAULT_ROWS)).write(out)
    }

    /// A table has `limit` routes at most, and one row for the rest.
    pub fn sheet(&self, limit: usize) -> Sheet {
        let whole = limited(&self.traffic.whole, limit);
        let partial = limited(&self.traffic.partial, limit);
        let (whole, after): (Vec<_>, Vec<_>) = whole.iter().map(Row::split).unzip();
        let after: Vec<_> = after.into_iter().flatten().collect();
        let (count_mark, length_mark) = match self.traffic.counts {
            CountAccuracy::Exact => ("", ""),
            CountAccuracy::AtLeast => ("≥", ""),
            CountAccuracy::Inferred => ("~", "~"),
        };
        let figures = |row: &Row| {
            let length = |percent| format!("{length_mark}{}", Unit::Nanoseconds.human(row.lengths.percentile(percent)));
            [vec![format!("{count_mark}{}", row.count()), length(50), length(95)], self.costs(row, row.count())]
                .concat()
        };
        let whole_rows = whole.iter().map(|row| {
            let peak = if row.peak == 0 { "-".to_owned() } else { Unit::Bytes.human(row.peak) };
            [figures(row), vec![peak, row.name()]].concat()
        });
        let after_rows = after.iter().map(|row| [figures(row), vec![row.name()]].concat());
        let partial_rows = partial.iter().map(|row| {
            let longest = Some(row.lengths.percentile(100)).filter(|&longest| longest > 0);
            let longest = longest.map_or("-".to_owned(), |longest| format!("≥{}", Unit::Nanoseconds.human(longest)));
            [vec![format!("≥{}", row.count()), longest], self.costs(row, 1), vec![row.name()]].concat()
        });
        let is_named = |row: &&Row| row.route.starts_with('/') || !row.route.starts_with('[');
        let paths = (whole.iter().filter(is_named).filter_map(|row| self.path(row, "")))
            .chain(after.iter().filter(is_named).filter_map(|row| self.path(row, " (after the response)")))
            .chain(partial.iter().filter(is_named).filter_map(|row| self.path(row, " (not seen whole)")));

        let costs: Vec<_> = self.columns().map(Metric::title).chain(self.classes().map(CallClass::title)).collect();
        let tables = vec![
            Table {
                header: [&["Count", "p50", "p95"], &costs[..], &["Peak heap", "Route, with costs a request"]].concat(),
                rows: whole_rows.collect(),
            },
            Table {
                header: [&["Count", "p50", "p95"], &costs[..], &["After the response, with costs a request"]].concat(),
                rows: after_rows.collect(),
            },
            Table {
                header: [&["Count", "Longest"], &costs[..], &["Not seen whole, with costs in all"]].concat(),
                rows: partial_rows.collect(),
            },
            Table { header: vec!["Share", "Hottest path"], rows: paths.collect() },
        ];
        Sheet { notes: self.notes(), tables }
    }

    /// What is exact, and what is not.
    fn notes(&self) -> Vec<String> {
        let Traffic { whole, partial, counts, .. } = self.traffic;
        if self.traffic.is_empty() {
            return vec!["No requests were seen. For a queue worker, record with --request-function.".to_owned()];
        }
        let counted = (!whole.is_empty()).then_some(match counts {
            CountAccuracy::Exact => "Counts, lengths and peak heap are measured.",
            CountAccuracy::AtLeast => "Not every request was counted, so counts are lower bounds.",
            CountAccuracy::Inferred => {
                "Counts and lengths are estimates (~): two calls with no sample or wait between them count as one."
            }
        });
        let sampled = format!("Costs and paths are estimates from samples; ? marks a cost with under {FEW_SAMPLES}.");
        let unseen = (!partial.is_empty()).then_some(
            "Requests not seen whole were uncounted, killed, or under way at the start or end; samples give lower bounds (≥).",
        );
        let waits = (!self.traffic.metrics.contains(&Metric::Wait)).then_some("Record with `-e wall` to see waiting.");
        let calls = self.classes().next().map(|_| "Queries and other calls are measured; `--view io` lists them.");
        [counted, Some(&sampled), calls, unseen, waits].into_iter().flatten().map(str::to_owned).collect()
    }

    /// Wall time needs no column where its two parts have theirs.
    fn columns(&self) -> impl Iterator<Item = Metric> {
        let metrics = &self.traffic.metrics;
        let is_split = metrics.contains(&Metric::Cpu) || metrics.contains(&Metric::Wait);
        metrics.iter().copied().filter(move |&metric| metric != Metric::Io && !(is_split && metric == Metric::Wall))
    }

    /// The classes of calls that any request has made.
    fn classes(&self) -> impl Iterator<Item = CallClass> {
        let rows = self.traffic.whole.iter().chain(&self.traffic.partial);
        let totals = rows.flat_map(|row| [row.calls, row.after_response.calls]);
        let is_made = move |&class: &CallClass| totals.clone().any(|totals| totals.of(class) != CallTotal::default());
        CallClass::VARIANTS.iter().copied().filter(is_made)
    }

    fn costs(&self, row: &Row, requests: u64) -> Vec<String> {
        let cost = |metric: Metric| {
            let total = row.costs.total(metric);
            let requests = requests.max(1);
            let mark = doubt(metric, total);
            match metric.unit() {
                Unit::Count if requests > 1 => format!("{mark}{:.2}", total.value as f64 / requests as f64),
                unit => format!("{mark}{}", unit.human(total.value / requests)),
            }
        };
        let calls = self.classes().map(|class| calls_cell(row.calls.of(class), requests.max(1)));
        self.columns().map(cost).chain(calls).collect()
    }

    fn path(&self, row: &Row, remark: &str) -> Option<Vec<String>> {
        let (frames, cost) = row.costs.hottest_path(self.metric, self.names);
        let skipped = frames.len().saturating_sub(PATH_FRAMES);
        let shown: Vec<&str> = (skipped > 0).then_some("…").into_iter().chain(names(&frames[skipped..])).collect();
        let total = row.costs.total(self.metric);
        let share = format!("{}{:.0}%", doubt(self.metric, total), percent(cost, total.value));
        (!shown.is_empty()).then(|| vec![share, format!("{}{remark}: {}", row.name(), shown.join(" > "))])
    }

    fn data(&self, title: &str, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let mut object = JsonObject::begin(out)?;
        object.field("view", View::Requests.to_string())?;
        object.field("metric", self.metric.to_string())?;
        object.field("title", title)?;
        coverage(profile).into_iter().try_for_each(|(key, value)| object.field(key, value))?;
        let counts = match self.traffic.counts {
            CountAccuracy::Exact => "exact",
            CountAccuracy::AtLeast => "at_least",
            CountAccuracy::Inferred => "inferred",
        };
        object.field("counts", counts)?;
        object.field("notes", self.notes())?;
        let length = |row: &Row, percent| json!(Unit::Nanoseconds.printed(row.lengths.percentile(percent)));
        let with_lengths = |row: &Row| {
            let mut data = self.row_data(row);
            data["p50"] = length(row, 50);
            data["p95"] = length(row, 95);
            data
        };
        let whole = self.traffic.whole.iter().map(|row| {
            let (before, after) = row.split();
            let mut data = with_lengths(&before);
            data["after_response"] = json!(after.as_ref().map(with_lengths));
            data["method"] = json!(Some(&*row.method).filter(|method| !method.is_empty()));
            data["peak_heap"] = json!(Some(row.peak).filter(|&peak| peak > 0));
            data
        });
        object.rows("routes", whole)?;
        let partial = self.traffic.partial.iter().map(|row| {
            let mut data = self.row_data(row);
            data["longest"] = length(row, 100);
            data
        });
        object.rows("not_seen_whole", partial)?;
        object.end()
    }

    fn row_data(&self, row: &Row) -> Value {
        let costs = self.traffic.metrics.iter().filter(|&&metric| metric != Metric::Io).map(|&metric| {
            let weight = row.costs.total(metric);
            let total = metric.unit().printed(weight.value);
            let mean = total as f64 / row.count().max(1) as f64;
            (metric.to_string(), json!({ "total": total, "per_request": mean, "samples": weight.count }))
        });
        let (frames, cost) = row.costs.hottest_path(self.metric, self.names);
        let mut data = json!({
            "route": &*row.route,
            "count": row.count(),
            "costs": Value::Object(costs.collect()),
            "hottest_path": names(&frames).collect::<Vec<_>>(),
            "hottest_path_percent": percent(cost, row.costs.total(self.metric).value),
        });
        for &class in CallClass::VARIANTS.iter().filter(|_| self.traffic.metrics.contains(&Metric::Io)) {
            data[class.to_string()] = calls_data(row.calls.of(class), row.count().max(1));
        }
        data
    }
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

fn calls_data(calls: CallTotal, requests: u64) -> Value {
    let count = (!calls.has_uncounted).then_some(calls.count);
    let time = Unit::Nanoseconds.printed(calls.time);
    json!({
        "count": count,
        "per_request": count.map(|count| count as f64 / requests as f64),
        "time": time,
        "time_per_request": time as f64 / requests as f64,
    })
}

fn names(frames: &[Text]) -> impl Iterator<Item = &str> {
    frames.iter().map(|name| &**name)
}

fn limited(rows: &[Row], limit: usize) -> Cow<'_, [Row]> {
    let Some((shown, others)) = rows.split_at_checked(limit).filter(|(_, others)| others.len() > 1) else {
        return Cow::Borrowed(rows);
    };
    let mut rest =
        Row { route: Text::new(format!("[{}]", count(others.len() as u64, "other route"))), ..Row::default() };
    others.iter().for_each(|row| rest.merge(row));
    shown.iter().cloned().chain([rest]).collect()
}

/// The mark of a figure that is drawn from few samples.
fn doubt(metric: Metric, total: Weight) -> &'static str {
    if metric.is_sampled() && total.count < FEW_SAMPLES { "?" } else { "" }
}
