//! `--view slowest`: single requests, the longest first.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::costs::{
    CostColumns, FEW_SAMPLES, add_call_counts, costs_data, full_pool_data, full_pool_note, sum_of, time_of_day,
};
use super::requests::NO_REQUESTS;
use crate::analysis::route::without_secrets;
use crate::analysis::traffic::{SingleRequest, Traffic};
use crate::model::words::human_length;
use crate::model::{Metric, Profile};
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::render::{Format, RenderOptions, View, heading};

pub const TITLE: &str = "Slowest requests";

/// `format` is text or JSON.
pub fn write(
    traffic: &Traffic,
    format: Format,
    profile: &Profile,
    options: &RenderOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let title = heading::title_of(TITLE, &profile.summary);
    if format != Format::Json {
        let sheet = sheet(traffic, options.rows());
        return sheet.write_titled(&title, profile, options.brief.is_some(), out);
    }
    let mut object = JsonObject::of_view(View::Slowest, &title, profile, out)?;
    object.field("notes", notes(traffic))?;
    object.rows("requests", traffic.slowest.iter().map(|request| data(request, traffic)))?;
    object.rows("no_free_worker", traffic.full_pools.iter().map(full_pool_data))?;
    object.end()
}

fn sheet(traffic: &Traffic, limit: usize) -> Sheet {
    let shown = &traffic.slowest[..limit.min(traffic.slowest.len())];
    Sheet { notes: notes(traffic), tables: vec![table(&Vec::from_iter(shown), &traffic.metrics)] }
}

pub fn table(shown: &[&SingleRequest], metrics: &BTreeSet<Metric>) -> Table {
    let columns = CostColumns::new(metrics, |class| sum_of(shown.iter().map(|one| &one.calls), class));
    let row = |request: &&SingleRequest| {
        let costs = columns.cells(|metric| request.cost(metric), |class| request.calls.of(class), 1);
        let start = [request.id.to_string(), time_of_day(request.start), length(request), request.outcome.to_string()];
        [&start[..], &costs, &[route_and_path(request)]].concat()
    };
    let header = [&["Id", "Start, UTC", "Length", "Status"][..], &columns.header(), &["Request"]].concat();
    Table { header, rows: shown.iter().map(row).collect() }
}

fn notes(traffic: &Traffic) -> Vec<String> {
    if traffic.slowest.is_empty() {
        return vec![NO_REQUESTS.to_owned()];
    }
    let hint = "`--view waterfall --request ID` shows one of these in time order, and `--request ID` narrows any other report.";
    let pools = traffic.full_pools.iter().map(full_pool_note);
    [hint.to_owned()].into_iter().chain(accuracy(&Vec::from_iter(&traffic.slowest))).chain(pools).collect()
}

/// What is exact, and what is not.
pub fn accuracy(requests: &[&SingleRequest]) -> Vec<String> {
    let mut notes = vec![format!(
        "Lengths and calls are measured. Costs are estimates from samples; ? marks a cost with under {FEW_SAMPLES} samples."
    )];
    if requests.iter().any(|request| !request.is_whole) {
        notes.push("A request that wasn't seen from start to end has a lower bound (≥), and no status.".to_owned());
    }
    notes
}

pub fn length(request: &SingleRequest) -> String {
    let length = human_length(request.length);
    if request.is_whole { length } else { format!("≥{length}") }
}

/// "GET /products/{slug}"
pub fn route(request: &SingleRequest) -> String {
    format!("{} {}", request.method, request.route).trim_start().to_owned()
}

/// "GET /products/{slug}  (/products/red-shoe)"
pub fn route_and_path(request: &SingleRequest) -> String {
    let path = without_secrets(&request.url);
    let is_news = path.starts_with('/') && path != *request.route.name;
    if is_news { format!("{}  ({path})", route(request)) } else { route(request) }
}

pub fn data(request: &SingleRequest, traffic: &Traffic) -> Value {
    let mut data = json!({
        "id": request.id.to_string(),
        "start": request.start.0,
        "length": request.length.as_micros() as u64,
        "seen_whole": request.is_whole,
        "method": Some(&*request.method).filter(|method| !method.is_empty()),
        "route": &*request.route.name,
        "host": Some(&*request.route.host).filter(|host| !host.is_empty()),
        "path": without_secrets(&request.url),
        "status": request.outcome.status,
        "failure": request.outcome.failure.map(|failure| failure.to_string()),
        "pid": request.pid,
        "peak_heap": Some(request.peak).filter(|&peak| peak > 0),
        "costs": costs_data(&traffic.metrics, |metric| request.cost(metric), |_, _| {}),
    });
    add_call_counts(&mut data, &traffic.metrics, |class| request.calls.of(class));
    data
}
