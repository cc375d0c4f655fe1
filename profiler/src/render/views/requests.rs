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
use crate::model::{CallClass, CallTotal, Dictionary, Metric, Outcome, Profile, Route, Text, Unit};
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::render::{Format, RenderOptions, View, heading};

pub const NO_REQUESTS: &str =
    "No requests were seen, or the filters keep none. For a worker of your own, record with --request-function.";
const TITLE: &str = "Requests";
pub const REFUSALS: [&str; 3] = ["Count", "Share", "Answered with an error, or died"];
const TO_CALLS: &str = "; `--view io` lists them";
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
    names: &'a Dictionary,
    columns: CostColumns,
}

/// The rows of each table.
pub struct RouteRows {
    /// Up to the response, and after it.
    pub whole: Vec<Row>,
    pub after: Vec<Row>,
    pub partial: Vec<Row>,
}

impl RouteRows {
    pub fn new(whole: &[Row], partial: &[Row]) -> Self {
        let (whole, after): (Vec<_>, Vec<_>) = whole.iter().map(Row::split).unzip();
        let after = after.into_iter().flatten().filter(|row| row.lengths.percentile(100) >= SLIGHT_WORK).collect();
        Self { whole, after, partial: partial.to_vec() }
    }

    pub fn groups(&self) -> [&[Row]; 3] {
        [&self.whole, &self.after, &self.partial]
    }
}

impl<'a> RequestsView<'a> {
    pub fn new(traffic: &'a Traffic, metric: Metric, names: &'a Dictionary) -> Self {
        let rows = traffic.whole.iter().chain(&traffic.partial);
        let totals = rows.flat_map(|row| [&row.calls, &row.after_response.calls]);
        let columns = CostColumns::new(&traffic.metrics, |class| sum_of(totals.clone(), class));
        Self { traffic, metric, names, columns }
    }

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
    fn sheet(&self, limit: usize) -> Sheet {
        let rows = RouteRows::new(&limited(&self.traffic.whole, limit), &limited(&self.traffic.partial, limit));
        let mut owners = Owners::default();
        let groups = rows.groups().into_iter().zip(["", " (after the response)", " (not seen whole)"]);
        let all = groups.flat_map(|(rows, remark)| rows.iter().map(move |row| (row, remark)));
        let paths = all.filter_map(|(row, remark)| {
            let (share, path) = self.path(row, &mut owners)?;
            Some(vec![share, format!("{}{remark}: {path}", row.name())])
        });
        let tables = vec![
            self.whole_table(&Vec::from_iter(&rows.whole)),
            Table {
                header: REFUSALS.into(),
                rows: rows.whole.iter().flat_map(refusals).map(|(_, cells)| cells).collect(),
            },
            self.after_table(&Vec::from_iter(&rows.after)),
            self.partial_table(&Vec::from_iter(&rows.partial)),
            Table { header: vec!["Share", "Hottest path"], rows: paths.collect() },
        ];
        Sheet { notes: self.notes(TO_CALLS), tables }
    }

    pub fn whole_table(&self, rows: &[&Row]) -> Table {
        let has_errors = rows.iter().any(|row| row.errors() > 0);
        let has_peaks = rows.iter().any(|row| row.peak > 0);
        let mut table = self.counted_table(rows, "Route, with costs a request");
        if has_errors {
            table.insert_column(1, "Errors", rows.iter().map(|row| row.errors().to_string()));
        }
        if has_peaks {
            let peak = |row: &&Row| if row.peak == 0 { "-".to_owned() } else { Unit::Bytes.human(row.peak) };
            table.insert_column(table.header.len() - 1, "Peak heap", rows.iter().map(peak));
        }
        table
    }

    pub fn after_table(&self, rows: &[&Row]) -> Table {
        self.counted_table(rows, "After the response, with costs a request")
    }

    pub fn partial_table(&self, rows: &[&Row]) -> Table {
        let cells = |row: &&Row| {
            let count = if row.is_uncounted { "-".to_owned() } else { format!("≥{}", row.count()) };
            let longest = Some(row.lengths.percentile(100)).filter(|&longest| longest > 0);
            let longest = longest.map_or("-".to_owned(), |longest| format!("≥{}", Unit::Nanoseconds.human(longest)));
            [vec![count, longest], self.costs(row, 1), vec![row.name()]].concat()
        };
        let header =
            [&["Count", "Longest"], &self.columns.header()[..], &["Not seen whole, with costs in all"]].concat();
        Table { header, rows: rows.iter().map(cells).collect() }
    }

    fn counted_table(&self, rows: &[&Row], subject: &'static str) -> Table {
        let (count_mark, length_mark) = match self.traffic.counts {
            CountAccuracy::Exact => ("", ""),
            CountAccuracy::AtLeast => ("≥", "~"),
            CountAccuracy::Inferred => ("~", "~"),
        };
        let cells = |row: &&Row| {
            let length = |percent| format!("{length_mark}{}", Unit::Nanoseconds.human(row.lengths.percentile(percent)));
            let counted = vec![format!("{count_mark}{}", row.count()), length(50), length(95)];
            [counted, self.costs(row, row.count()), vec![row.name()]].concat()
        };
        let header = [&["Count", "p50", "p95"], &self.columns.header()[..], &[subject]].concat();
        Table { header, rows: rows.iter().map(cells).collect() }
    }

    fn costs(&self, row: &Row, requests: u64) -> Vec<String> {
        self.columns.cells(|metric| row.costs.total(metric), |class| row.calls.of(class), requests)
    }

    /// What is exact, and what is not. `to_calls` ends the sentence on calls.
    pub fn notes(&self, to_calls: &str) -> Vec<String> {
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
        let sampled =
            format!("Costs and paths are estimates from samples; ? marks a cost with under {FEW_SAMPLES} samples.");
        let unseen = (!partial.is_empty()).then_some(
            "Requests not seen whole were uncounted, or under way at the start or end; samples give lower bounds (≥).",
        );
        let waits = (!self.traffic.metrics.contains(&Metric::Wait)).then_some("Record with `-e wall` to see waiting.");
        let calls = self.columns.calls_note().map(|note| format!("{note}{to_calls}."));
        let notes = [counted, Some(&sampled), calls.as_deref(), unseen, waits].into_iter().flatten().map(str::to_owned);
        notes.chain(self.traffic.full_pools.iter().map(full_pool_note)).collect()
    }

    /// A route's hottest path, after its share of the route's cost.
    pub fn path(&self, row: &Row, owners: &mut Owners) -> Option<(String, String)> {
        if is_rest(row) {
            return None;
        }
        let path = row.costs.hottest_path(self.metric, self.names, owners);
        let total = row.costs.total(self.metric);
        let share = format!("{}{:.0}%", doubt(self.metric, total), percent(path.cost, total.value));
        let owner = path.owner.iter().filter(|owner| owner.kind.is_add_on()).map(|owner| format!("[{owner}] "));
        let text = format!("{}{}", owner.collect::<String>(), shortened(&path));
        (!path.frames.is_empty()).then_some((share, text))
    }

    fn data(&self, title: &str, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let mut object = JsonObject::of_view(View::Requests, title, profile, out)?;
        let counts = match self.traffic.counts {
            CountAccuracy::Exact => "exact",
            CountAccuracy::AtLeast => "at_least",
            CountAccuracy::Inferred => "inferred",
        };
        object.field("counts", counts)?;
        object.field("notes", self.notes(TO_CALLS))?;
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
pub fn refusals(row: &Row) -> impl Iterator<Item = (Outcome, Vec<String>)> {
    row.outcomes.iter().filter(|(outcome, _)| outcome.is_refusal()).map(|(&outcome, &count)| {
        let share = format!("{:.0}%", percent(count, row.count()));
        (outcome, vec![count.to_string(), share, format!("{}: {outcome}", row.name())])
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
    shown.iter().cloned().chain([rest(&Vec::from_iter(others))]).collect()
}

/// One row for several routes.
pub fn rest(others: &[&Row]) -> Row {
    let name = Text::new(format!("[{}]", count(others.len() as u64, "other route")));
    let mut rest = Row { route: Route { name, ..Route::default() }, ..Row::default() };
    others.iter().for_each(|row| rest.merge(row));
    rest
}
