//! What the page of `serve` has beyond a report: its range of time, and the requests of that range.

use std::ops::Range;
use std::time::Duration;

use serde::Serialize;

use super::tables::{Link, PageRow, PageSection, PageTable};
use crate::analysis::history::{History, ListedRequest, RequestSums};
use crate::model::Time;
use crate::model::words::{count, human_length};
use crate::render::{Details, HistoryView};

const ROUTES: usize = 200;
const NO_REQUESTS: &str = "No request ended in this range.";
const NOT_COUNTED: &str = "No requests were being counted in this range: phpbpf wasn't running, or had `-e cpu`.";
const UNDER_WAY: &str = "These slow requests are in no figure above. Each ended after this range, or wasn't seen from its \
    start to its end; ≥ marks a length that is known only in part.";
const INCOMPLETE: &str = "Not every request of this range was counted, so the counts are lower bounds.";
const METHOD: &str = "A request counts at the moment that it ended. It is an error if its status is 500 or more, or if \
    it died. Counts are exact, and percentiles are within 1%.";

/// Times are in milliseconds.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageHistory {
    range: [u64; 2],
    held: [u64; 2],
    route: Option<String>,
    request: Option<String>,
    details: Details,
    has_directory: bool,
    origin: u64,
    bar_width: u64,
    bars: Vec<Bar>,
    facts: Vec<(&'static str, String)>,
    notes: Vec<&'static str>,
    method: &'static str,
    sections: Vec<PageSection>,
}

#[derive(Serialize)]
struct Bar {
    watched: u64,
    requests: u64,
    errors: u64,
    slow: u64,
    /// The median, p95 and the longest, in nanoseconds.
    lengths: [u64; 3],
}

impl PageHistory {
    pub fn new(view: &HistoryView) -> Self {
        let HistoryView { history, held, route, request, details, has_directory } = view;
        let bar = |(sums, watched): &(RequestSums, Duration)| Bar {
            watched: watched.as_millis() as u64,
            requests: sums.count(),
            errors: sums.errors,
            slow: sums.slow,
            lengths: lengths(sums).map(|length| length.as_nanos() as u64),
        };
        let total = &history.total;
        let names = ["Requests", "Errors", "Slow", "Median", "p95", "Longest"];
        let mut facts: Vec<_> = names.into_iter().zip(figures(total)).filter(|_| total.count() > 0).collect();
        facts.iter_mut().filter(|(name, _)| *name == "Slow").for_each(|(_, figure)| {
            *figure += &format!(" over {}", humantime::format_duration(history.slower_than));
        });
        let is_unwatched = history.bars.iter().all(|(_, watched)| watched.is_zero());
        let why_empty = if is_unwatched { NOT_COUNTED } else { NO_REQUESTS };
        let under_way = requests("Under way", "Request under way", &history.under_way, 0);
        let notes = [(total.count() == 0).then_some(why_empty), history.is_incomplete.then_some(INCOMPLETE)];
        let sections = [
            requests("Slowest requests", "Request", &history.slowest, total.count()),
            under_way.map(|section| PageSection { notes: vec![UNDER_WAY.to_owned()], ..section }),
            requests("Failed requests", "Failed request", &history.failed, total.errors),
            routes(history).filter(|_| route.is_none()),
        ];
        Self {
            range: milliseconds(&history.range),
            held: milliseconds(held),
            route: route.clone(),
            request: request.map(|id| id.to_string()),
            details: *details,
            has_directory: *has_directory,
            origin: history.origin.0 / 1000,
            bar_width: history.bar_width.as_millis() as u64,
            bars: history.bars.iter().map(bar).collect(),
            facts,
            notes: notes.into_iter().flatten().collect(),
            method: METHOD,
            sections: sections.into_iter().flatten().collect(),
        }
    }
}

fn milliseconds(range: &Range<Time>) -> [u64; 2] {
    [range.start.0 / 1000, range.end.0.div_ceil(1000)]
}

fn lengths(sums: &RequestSums) -> [Duration; 3] {
    [sums.percentile(50), sums.percentile(95), sums.longest()]
}

fn figures(sums: &RequestSums) -> Vec<String> {
    let counts = [sums.count(), sums.errors, sums.slow].map(|count| count.to_string());
    [counts, lengths(sums).map(human_length)].concat()
}

/// `listed` are the slowest of `all`.
fn requests(title: &'static str, heading: &'static str, listed: &[ListedRequest], all: u64) -> Option<PageSection> {
    let row = |request: &ListedRequest| {
        let start = request.span.start.timestamp().unwrap_or_default().strftime("%F %T%.3f").to_string();
        let [since, until] = milliseconds(&(request.span.start..Time(request.span.end.0 + 1)));
        let length = format!("{}{}", if request.outcome.is_some() { "" } else { "≥" }, human_length(request.length));
        PageRow {
            name: Some(request.route.clone()),
            cells: vec![start, length, request.outcome.unwrap_or_default().to_string()],
            link: Some(Link::Page { since, until, request: Some(request.id.to_string()), route: None }),
            ..PageRow::default()
        }
    };
    let header = vec![heading, "Start, UTC", "Length", "Status"];
    let left_out = format!("These are the {} slowest of {}.", listed.len(), count(all, "request"));
    (!listed.is_empty()).then(|| PageSection {
        title,
        tables: vec![PageTable { header, rows: listed.iter().map(row).collect(), ..PageTable::default() }],
        footnotes: Vec::from_iter((all > listed.len() as u64).then_some(left_out)),
        ..PageSection::default()
    })
}

fn routes(history: &History) -> Option<PageSection> {
    let [since, until] = milliseconds(&history.range);
    let row = |(name, sums): &(String, RequestSums)| PageRow {
        name: Some(name.clone()),
        cells: [figures(sums), vec![human_length(sums.time)]].concat(),
        link: Some(Link::Page { since, until, request: None, route: Some(name.clone()) }),
        ..PageRow::default()
    };
    let header = vec!["Route", "Count", "Errors", "Slow", "Median", "p95", "Longest", "Time in all"];
    let rows: Vec<_> = history.routes.iter().take(ROUTES).map(row).collect();
    let left_out = format!("These {ROUTES} of {} took most time.", count(history.routes.len() as u64, "route"));
    (!rows.is_empty()).then(|| PageSection {
        title: "Routes",
        tables: vec![PageTable { header, rows, ..PageTable::default() }],
        footnotes: Vec::from_iter((history.routes.len() > ROUTES).then_some(left_out)),
        ..PageSection::default()
    })
}
