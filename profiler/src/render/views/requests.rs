//! `--view requests`: the routes, what a request to each costs, and where.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use strum::VariantArray;

use super::costs::{CostColumns, FEW_SAMPLES, costs_data, doubt, full_pool_data, full_pool_note, sum_of};
use crate::analysis::owners::Owners;
use crate::analysis::route::OTHER_ROUTES;
use crate::analysis::traffic::{CountAccuracy, HottestPath, Row, Traffic};
use crate::model::words::{count, percent};
use crate::model::{CallClass, CallTotal, Dictionary, Metric, Profile, Route, Text, Unit};
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::render::{Format, RenderOptions, View, heading};

pub const NO_REQUESTS: &str =
    "No requests were seen, or the filters keep none. For a worker of your own, record with --request-function.";
pub const TITLE: &str = "Requests";
/// Text shows this many frames of a hottest path, of which this many are kept for its end. JSON has all.
const PATH_FRAMES: usize = 4;
const END_FRAMES: usize = 2;
/// In nanoseconds. Laravel and Symfony finish every response early, so text leaves out work after it that is always less.
const SLIGHT_WORK: u64 = 20_000_000;

/// A namespace, or the directory of a file.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[^{:]*[\\/]").expect("the pattern is fixed"));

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
        let sheet = self.sheet(options.rows());
        sheet.write_titled(&title, profile, options.brief.is_some(), out)
    }

    /// A table has `limit` routes at most, and one row for the rest.
    pub fn sheet(&self, limit: usize) -> Sheet {
        let whole = limited(&self.traffic.whole, limit);
        let partial = limited(&self.traffic.partial, limit);
        let (whole, after): (Vec<_>, Vec<_>) = whole.iter().map(Row::split).unzip();
        let after: Vec<_> =
            after.into_iter().flatten().filter(|row| row.lengths.percentile(100) >= SLIGHT_WORK).collect();
        let (count_mark, length_mark) = match self.traffic.counts {
            CountAccuracy::Exact => ("", ""),
            CountAccuracy::AtLeast => ("≥", "~"),
            CountAccuracy::Inferred => ("~", "~"),
        };
        let columns = self.columns();
        let costs = |row: &Row, requests| {
            columns.cells(|metric| row.costs.total(metric), |class| row.calls.of(class), requests)
        };
        let figures = |row: &Row| {
            let length = |percent| format!("{length_mark}{}", Unit::Nanoseconds.human(row.lengths.percentile(percent)));
            [vec![format!("{count_mark}{}", row.count()), length(50), length(95)], costs(row, row.count())].concat()
        };
        let has_errors = whole.iter().any(|row| row.errors() > 0);
        let has_peaks = whole.iter().any(|row| row.peak > 0);
        let whole_rows = whole.iter().map(|row| {
            let mut cells = figures(row);
            cells.splice(1..1, has_errors.then(|| row.errors().to_string()));
            cells.extend(has_peaks.then(|| if row.peak == 0 { "-".to_owned() } else { Unit::Bytes.human(row.peak) }));
            [cells, vec![row.name()]].concat()
        });
        let after_rows = after.iter().map(|row| [figures(row), vec![row.name()]].concat());
        let partial_rows = partial.iter().map(|row| {
            let count = if row.is_uncounted { "-".to_owned() } else { format!("≥{}", row.count()) };
            let longest = Some(row.lengths.percentile(100)).filter(|&longest| longest > 0);
            let longest = longest.map_or("-".to_owned(), |longest| format!("≥{}", Unit::Nanoseconds.human(longest)));
            [vec![count, longest], costs(row, 1), vec![row.name()]].concat()
        });
        let mut owners = Owners::default();
        let rows = [(&whole[..], ""), (&after, " (after the response)"), (&partial, " (not seen whole)")];
        let rows = rows.into_iter().flat_map(|(rows, remark)| rows.iter().map(move |row| (row, remark)));
        let paths =
            rows.filter(|(row, _)| !is_rest(row)).filter_map(|(row, remark)| self.path(row, remark, &mut owners));

        let costs = columns.header();
        let mut header = [&["Count", "p50", "p95"], &costs[..]].concat();
        header.splice(1..1, has_errors.then_some("Errors"));
        header.extend(has_peaks.then_some("Peak heap").into_iter().chain(["Route, with costs a request"]));
        let tables = vec![
            Table { header, rows: whole_rows.collect() },
            Table {
                header: vec!["Count", "Share", "Answered with an error, or died"],
                rows: whole.iter().flat_map(refusals).collect(),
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
            return vec![NO_REQUESTS.to_owned()];
        }
        let counted = (!whole.is_empty()).then_some(match counts {
            CountAccuracy::Exact => "Counts, lengths, statuses and peak heap are measured.",
            CountAccuracy::AtLeast => {
                "Not every request was counted, so counts are lower bounds, and lengths (~) are of those that were."
            }
            CountAccuracy::Inferred => {
                "Counts and lengths are estimates (~): two calls with no sample or wait between them count as one."
            }
        });
        let sampled = format!("Costs and paths are estimates from samples; ? marks a cost with under {FEW_SAMPLES}.");
        let unseen = (!partial.is_empty()).then_some(
            "Requests not seen whole were uncounted, or under way at the start or end; samples give lower bounds (≥).",
        );
        let waits = (!self.traffic.metrics.contains(&Metric::Wait)).then_some("Record with `-e wall` to see waiting.");
        let calls = self.columns().calls_note();
        let notes = [counted, Some(&sampled), calls, unseen, waits].into_iter().flatten().map(str::to_owned);
        notes.chain(self.traffic.full_pools.iter().map(full_pool_note)).collect()
    }

    fn columns(&self) -> CostColumns {
        let rows = self.traffic.whole.iter().chain(&self.traffic.partial);
        let totals = rows.flat_map(|row| [&row.calls, &row.after_response.calls]);
        CostColumns::new(&self.traffic.metrics, |class| sum_of(totals.clone(), class))
    }

    fn path(&self, row: &Row, remark: &str, owners: &mut Owners) -> Option<Vec<String>> {
        let path = row.costs.hottest_path(self.metric, self.names, owners);
        let total = row.costs.total(self.metric);
        let share = format!("{}{:.0}%", doubt(self.metric, total), percent(path.cost, total.value));
        let owner = path.owner.iter().filter(|owner| owner.kind.is_add_on()).map(|owner| format!("[{owner}] "));
        let text = format!("{}{remark}: {}{}", row.name(), owner.collect::<String>(), shortened(&path));
        (!path.frames.is_empty()).then(|| vec![share, text])
    }

    fn data(&self, title: &str, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let mut object = JsonObject::of_view(View::Requests, title, profile, out)?;
        let counts = match self.traffic.counts {
            CountAccuracy::Exact => "exact",
            CountAccuracy::AtLeast => "at_least",
            CountAccuracy::Inferred => "inferred",
        };
        object.field("counts", counts)?;
        object.field("notes", self.notes())?;
        let length = |row: &Row, percent| json!(Unit::Nanoseconds.printed(row.lengths.percentile(percent)));
        let mut owners = Owners::default();
        let mut with_lengths = |row: &Row| {
            let mut data = self.row_data(row, &mut owners);
            data["p50"] = length(row, 50);
            data["p95"] = length(row, 95);
            data
        };
        let whole = self.traffic.whole.iter().map(|row| {
            let (before, after) = row.split();
            let mut data = with_lengths(&before);
            data["after_response"] = json!(after.as_ref().map(&mut with_lengths));
            data["method"] = json!(Some(&*row.method).filter(|method| !method.is_empty()));
            data["peak_heap"] = json!(Some(row.peak).filter(|&peak| peak > 0));
            data["errors"] = json!(row.errors());
            data["statuses"] = counts_by(row.outcomes.iter().map(|(outcome, &count)| (outcome.status, count)));
            data["failures"] = counts_by(row.outcomes.iter().map(|(outcome, &count)| (outcome.failure, count)));
            data
        });
        object.rows("routes", whole)?;
        let partial = self.traffic.partial.iter().map(|row| {
            let mut data = self.row_data(row, &mut owners);
            data["longest"] = if row.count() == 0 { Value::Null } else { length(row, 100) };
            data
        });
        object.rows("not_seen_whole", partial)?;
        object.rows("no_free_worker", self.traffic.full_pools.iter().map(full_pool_data))?;
        object.end()
    }

    fn row_data(&self, row: &Row, owners: &mut Owners) -> Value {
        let requests = (!row.is_uncounted).then_some(row.count());
        let add_mean = |data: &mut Value, total| data["per_request"] = mean(total, requests);
        let path = row.costs.hottest_path(self.metric, self.names, owners);
        let mut data = json!({
            "route": &*row.route.name,
            "host": Some(&*row.route.host).filter(|host| !host.is_empty()),
            "count": requests,
            "costs": costs_data(&self.traffic.metrics, |metric| row.costs.total(metric), add_mean),
            "hottest_path": path.frames.iter().map(|(name, _)| &**name).collect::<Vec<_>>(),
            "hottest_path_percent": percent(path.cost, row.costs.total(self.metric).value),
            "hottest_path_owner": path.owner.as_ref().map(|owner| &*owner.name),
        });
        for &class in CallClass::VARIANTS.iter().filter(|_| self.traffic.metrics.contains(&Metric::Io)) {
            data[class.to_string()] = calls_data(row.calls.of(class), requests);
        }
        data
    }
}

/// A row for each way in which a route's requests went wrong, a client's errors included.
fn refusals(row: &Row) -> impl Iterator<Item = Vec<String>> {
    let wrong = row.outcomes.iter().filter(|(outcome, _)| outcome.is_error() || outcome.status >= Some(400));
    wrong.map(|(outcome, &count)| {
        vec![count.to_string(), format!("{:.0}%", percent(count, row.count())), format!("{}: {outcome}", row.name())]
    })
}

/// The end of a path, and before it the last of the user's own frames. Only those keep their namespaces.
fn shortened(HottestPath { frames, .. }: &HottestPath) -> String {
    let mut by_worth: Vec<_> = (0..frames.len()).collect();
    by_worth.sort_by_key(|&index| (index + END_FRAMES >= frames.len(), frames[index].1, index));
    let kept = &by_worth[frames.len().saturating_sub(PATH_FRAMES)..];
    let text = |(index, (name, is_own)): (usize, &(Text, bool))| match (kept.contains(&index), is_own) {
        (false, _) => "…".to_owned(),
        (true, true) => name.to_string(),
        (true, false) => PREFIX.replace_all(name, "").into_owned(),
    };
    let mut shown: Vec<_> = frames.iter().enumerate().map(text).collect();
    shown.dedup_by(|next, last| *next == "…" && *last == "…");
    shown.join(" > ")
}

fn mean(total: u64, requests: Option<u64>) -> Value {
    json!(requests.map(|requests| total as f64 / requests.max(1) as f64))
}

fn counts_by(counts: impl Iterator<Item = (Option<impl ToString>, u64)>) -> Value {
    let mut sums = BTreeMap::<_, u64>::new();
    for (key, count) in counts.filter_map(|(key, count)| Some((key?.to_string(), count))) {
        *sums.entry(key).or_default() += count;
    }
    json!(sums)
}

fn calls_data(calls: CallTotal, requests: Option<u64>) -> Value {
    let count = (!calls.has_uncounted).then_some(calls.count);
    let time = Unit::Nanoseconds.printed(calls.time);
    json!({
        "count": count,
        "per_request": count.map(|count| mean(count, requests)),
        "time": time,
        "time_per_request": mean(time, requests),
    })
}

/// Whether a row stands for several routes.
fn is_rest(row: &Row) -> bool {
    &*row.route.name == OTHER_ROUTES || row.route.name.ends_with(" other routes]")
}

fn limited(rows: &[Row], limit: usize) -> Cow<'_, [Row]> {
    let Some((shown, others)) = rows.split_at_checked(limit).filter(|(_, others)| others.len() > 1) else {
        return Cow::Borrowed(rows);
    };
    let name = Text::new(format!("[{}]", count(others.len() as u64, "other route")));
    let mut rest = Row { route: Route { name, ..Route::default() }, ..Row::default() };
    others.iter().for_each(|row| rest.merge(row));
    shown.iter().cloned().chain([rest]).collect()
}
