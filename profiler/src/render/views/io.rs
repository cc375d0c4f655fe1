//! `--view io`: each statement that was sent to another server, how often, for how long, and by which line.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::analysis::calls::{Caller, Calls, Service, StatementRow};
use crate::analysis::place::SourceLine;
use crate::model::words::{count, mean_count, percent, shortened};
use crate::model::{CallKind, MULTIPLEXED, SQLITE, Text, Unit, Weight};
use crate::render::json::{JsonObject, coverage};
use crate::render::sheet::{Sheet, Table};
use crate::render::{DEFAULT_ROWS, Format, RenderOptions, View, heading};

pub const TITLE: &str = "Calls to other servers";
/// Text shows this many of a statement's callers, and JSON all.
const CALLERS: usize = 3;
/// A terminal shows the two ends of a longer statement.
pub const TEXT_WIDTH: usize = 240;

/// `format` is text or JSON.
pub fn write(calls: &Calls, format: Format, options: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let title = heading::title_of(TITLE, &calls.profile.summary).replacen(" of ", " from ", 1);
    if format == Format::Json {
        return data(calls, &title, out);
    }
    let sheet = sheet(calls, options.rows());
    sheet.write_titled(&title, &calls.profile, options.brief.is_some(), out)
}

/// A table has `limit` statements at most, and one row for the rest.
fn sheet(calls: &Calls, limit: usize) -> Sheet {
    let columns = StatementColumns::of(calls);
    let (shown, others) = calls.statements.split_at(limit.min(calls.statements.len()));
    let mut rows = Vec::new();
    for row in shown {
        rows.push([columns.figures(row), vec![statement_name(row, calls, TEXT_WIDTH)]].concat());
        let blank = vec![String::new(); columns.header().len()];
        rows.extend(callers(row).into_iter().map(|(text, _)| [&blank[..], &[format!("  {text}")]].concat()));
    }
    rows.extend(columns.rest(others));
    let header = [columns.header(), vec!["Statement, and its callers"]].concat();
    Sheet { notes: notes(calls), tables: vec![services(calls, limit.max(DEFAULT_ROWS)), Table { header, rows }] }
}

/// `limit` of them at most, and one row for the rest.
pub fn services(calls: &Calls, limit: usize) -> Table {
    let whole = calls.profile.total().value;
    let service = |service: &Service| {
        let share = format!("{:.1}%", percent(service.total.value, whole));
        let [count, time] = totals(service.total, service.is_counted());
        vec![count, time, share, service_name(service)]
    };
    let (shown, others) = calls.services.split_at(limit.min(calls.services.len()));
    let mut rows: Vec<_> = shown.iter().map(service).collect();
    if !others.is_empty() {
        let peer = Text::new(format!("[{}]", count(others.len() as u64, "other service")));
        let total = others.iter().map(|other| other.total).sum();
        rows.push(service(&Service { kind: CallKind::Other, peer, total }));
    }
    Table { header: vec!["Count", "Total", "Share", "Service"], rows }
}

/// The figures of a table of statements.
pub struct StatementColumns {
    has_requests: bool,
}

impl StatementColumns {
    pub fn of(calls: &Calls) -> Self {
        Self { has_requests: calls.statements.iter().any(|row| row.repeats().is_some()) }
    }

    pub fn header(&self) -> Vec<&'static str> {
        self.kept(["Count", "Per request", "Total", "Mean", "p95", "Slowest"])
    }

    pub fn figures(&self, row: &StatementRow) -> Vec<String> {
        let repeats =
            row.repeats().map_or("-".to_owned(), |repeats| mean_count(repeats.calls as f64 / repeats.requests as f64));
        let [calls, total] = totals(row.total, row.is_counted());
        let slowest = row.p95().map(|_| row.slowest);
        self.kept([calls, repeats, total, time_cell(row.mean()), time_cell(row.p95()), time_cell(slowest)])
    }

    /// One row for these, with its name, if there are any.
    pub fn rest(&self, others: &[StatementRow]) -> Option<Vec<String>> {
        let [calls, total] = totals(others.iter().map(|row| row.total).sum(), true);
        let mut row = self.kept([calls, String::new(), total, String::new(), String::new(), String::new()]);
        row.push(format!("[{}]", count(others.len() as u64, "other statement")));
        (!others.is_empty()).then_some(row)
    }

    fn kept<T>(&self, all: [T; 6]) -> Vec<T> {
        let mut cells = Vec::from(all);
        if !self.has_requests {
            cells.remove(1);
        }
        cells
    }
}

pub fn notes(calls: &Calls) -> Vec<String> {
    let has = |test: fn(&StatementRow) -> bool| calls.statements.iter().any(test);
    let notes = [
        (calls.statements.is_empty(), "No call to another server was seen."),
        (
            has(StatementRow::is_counted),
            "Every call is counted, and timed from its being sent to the end of its answer.",
        ),
        (
            calls.services.iter().map(|service| service.total.count).sum::<u64>() < calls.profile.total().count,
            "A service's time includes steps such as [connect], and its count doesn't.",
        ),
        (has(|row| row.repeats().is_some()), "Per request is the mean over the requests that ran the statement."),
        (
            has(|row| row.text.ends_with(MULTIPLEXED)),
            "A [multiplexed] call shared an HTTP/2 connection, so its time runs to an answer that may be another's.",
        ),
        (
            has(|row| !row.is_counted()),
            "SQLite sends nothing, so its times are estimates from samples (~), and its counts are unknown.",
        ),
    ];
    notes.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note.to_owned()).collect()
}

fn service_name(service: &Service) -> String {
    match service.kind {
        _ if &*service.peer == SQLITE => SQLITE.to_owned(),
        kind if service.peer.is_empty() => format!("{}, in other statements", kind.title()),
        CallKind::Other => service.peer.to_string(),
        kind => format!("{} at {}", kind.title(), service.peer),
    }
}

/// A count and a time.
fn totals(total: Weight, is_counted: bool) -> [String; 2] {
    let time = Unit::Nanoseconds.human(total.value);
    if is_counted { [total.count.to_string(), time] } else { ["-".to_owned(), format!("~{time}")] }
}

/// From nanoseconds, or "-" if they are unknown.
pub fn time_cell(time: Option<u64>) -> String {
    time.map_or("-".to_owned(), |time| Unit::Nanoseconds.human(time))
}

/// A line of text for each of the commonest, and one for the rest.
pub fn callers(row: &StatementRow) -> Vec<(String, Option<&Caller>)> {
    let shown = if row.callers.len() == CALLERS + 1 { CALLERS + 1 } else { CALLERS };
    let mut lines = Vec::new();
    for caller in row.callers.iter().take(shown) {
        let share = match (row.callers.len(), row.total.count) {
            (1, _) => String::new(),
            (_, 0) => format!("{:.0}% ", percent(caller.total.value, row.total.value)),
            _ if caller.total.count == 0 => "prepared ".to_owned(),
            _ => format!("{} ", caller.total.count),
        };
        lines.push((format!("{share}from {}", place(caller)), Some(caller)));
    }
    if let Some(rest) = row.callers.len().checked_sub(shown).filter(|&rest| rest > 0) {
        lines.push((format!("and from {}", count(rest as u64, "other line")), None));
    }
    lines
}

/// With its [`peer`].
pub fn statement_name(row: &StatementRow, calls: &Calls, width: usize) -> String {
    let text = shortened(&row.text, width);
    peer(row, calls).map_or_else(|| text.clone(), |peer| format!("{text} at {peer}"))
}

/// A statement's peer, where its text doesn't tell it apart.
pub fn peer<'a>(row: &'a StatementRow, calls: &Calls) -> Option<&'a Text> {
    let has_twin = || calls.statements.iter().any(|other| other.text == row.text && other.peer != row.peer);
    let is_needed = row.text != row.peer && !row.peer.is_empty() && (row.kind == CallKind::Other || has_twin());
    is_needed.then_some(&row.peer)
}

/// "App\Shop::cart (/app/Shop.php:12)". Scripts and closures have only their place.
pub fn place(Caller { function, file, line, .. }: &Caller) -> String {
    place_of(function, file, *line)
}

pub fn place_of(function: &Text, file: &Text, line: u32) -> String {
    if function.is_empty() {
        return "code that a filter hides".to_owned();
    }
    SourceLine { function: function.clone(), file: file.clone(), line }.to_string()
}

fn data(calls: &Calls, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut object = JsonObject::begin(out)?;
    object.field("view", View::Io.to_string())?;
    object.field("title", title)?;
    coverage(&calls.profile).into_iter().try_for_each(|(key, value)| object.field(key, value))?;
    object.field("requests", calls.profile.summary.completed)?;
    object.field("notes", notes(calls))?;
    let service = |service: &Service| {
        let Service { kind, peer, total } = service;
        let count = service.is_counted().then_some(total.count);
        json!({ "kind": kind.to_string(), "peer": &**peer, "count": count, "time": microseconds(total.value) })
    };
    object.rows("services", calls.services.iter().map(service))?;
    object.rows("io", calls.statements.iter().map(statement_data))?;
    object.end()
}

fn microseconds(time: u64) -> u64 {
    Unit::Nanoseconds.printed(time)
}

fn statement_data(row: &StatementRow) -> Value {
    let repeats = row.repeats();
    json!({
        "kind": row.kind.to_string(),
        "text": &*row.text,
        "peer": &*row.peer,
        "count": row.is_counted().then_some(row.total.count),
        "per_request": repeats.map(|repeats| repeats.calls as f64 / repeats.requests as f64),
        "most_per_request": repeats.map(|repeats| repeats.most),
        "requests": repeats.map_or(0, |repeats| repeats.requests),
        "time": microseconds(row.total.value),
        "mean": row.mean().map(microseconds),
        "p95": row.p95().map(microseconds),
        "slowest": row.p95().map(|_| microseconds(row.slowest)),
        "callers": row.callers.iter().map(|caller| caller_data(caller, row)).collect::<Vec<_>>(),
    })
}

pub fn caller_data(Caller { function, file, line, total }: &Caller, row: &StatementRow) -> Value {
    json!({
        "function": &**function,
        "file": Some(&**file).filter(|file| !file.is_empty()),
        "line": Some(line).filter(|&&line| line != 0),
        "count": row.is_counted().then_some(total.count),
        "time": microseconds(total.value),
    })
}
