//! `--view leaks`

use std::io;

use serde_json::json;

use super::chart::{COLOURS, Chart};
use super::view::{MemoryView, bytes, trace_data, which_trace, whole};
use crate::analysis::allocations::behaviour::{AllocResults, Leak};
use crate::model::CaptureSummary;
use crate::model::words::count;
use crate::render::View;
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};

pub const VIEW: MemoryView = MemoryView { view: View::Leaks, title: "Leaks", sheet, chart, data };

/// The first few lines are shown with this many of their calls.
const LINES_WITH_CALLS: usize = 3;
const MOST_CALLS: usize = 12;

/// Allocations a second while tracing, if the trace lasted long enough to tell.
fn pace(results: &AllocResults) -> Option<f64> {
    (results.longest.seconds > 0.0).then(|| results.longest.allocations / results.longest.seconds)
}

pub fn place(function: &str, file: &str, line: u32) -> String {
    match file {
        "" => function.to_owned(),
        _ if file == function => format!("{file}:{line}"),
        _ => format!("{function} ({file}:{line})"),
    }
}

fn duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2.0 * length).unwrap_or((1.0, "seconds"));
    format!("{:.1} {unit}", seconds / length)
}

fn verdict(results: &AllocResults) -> Vec<String> {
    let leaks = &results.leaks;
    let span = &results.longest;
    let pace = pace(results);
    if !leaks.judged {
        return vec!["There are too few allocations to show a trend; trace for longer.".to_owned()];
    }
    if span.has_ended && span.url.is_some() && leaks.lines.is_empty() {
        let held = bytes(leaks.in_use);
        if leaks.peak > 2.0 * leaks.in_use {
            return vec![format!(
                "No line grew throughout the request. It took {} at its peak, and held {held} at its end; `--metric peak` says in what.",
                bytes(leaks.peak)
            )];
        }
        return vec![format!(
            "No leak was found. The request held {held}, and has ended; `--metric live` says in what."
        )];
    }
    let mut notes = vec![match leaks.lines.len() {
        0 => "No line's survivors keep growing.".to_owned(),
        n if span.has_ended => format!("The survivors of {} kept growing.", count(n as u64, "line")),
        n => format!("The survivors of {} keep growing.", count(n as u64, "line")),
    }];
    if let Some(growth) = leaks.heap_growth {
        let timed = pace.map(|pace| format!(", or {} a second while traced", bytes(growth * pace))).unwrap_or_default();
        let [holds, gains] = if span.has_ended { ["held", "gained"] } else { ["holds", "gains"] };
        notes.push(format!(
            "The heap {holds} {} and {gains} {} every million allocations{timed}.",
            bytes(leaks.in_use),
            bytes(growth * 1e6)
        ));
    } else if !leaks.lines.is_empty() {
        notes
            .push("Older blocks are freed about as fast, so this may be a full cache that is turning over.".to_owned());
    }
    if leaks.peak > 2.0 * leaks.in_use && span.has_ended {
        notes.push(format!("It took {} at its peak; `--metric peak` says in what.", bytes(leaks.peak)));
    }
    if span.has_ended {
        notes.push(format!("The {} has ended.", if span.url.is_some() { "request" } else { "script" }));
        return notes;
    }
    if let Some(left) = leaks.allocations_left {
        let limit = bytes(span.limit as f64);
        let times = left / span.allocations;
        notes.push(format!(
            "It reaches memory_limit ({limit}) in {} more allocations: {times:.1} times the work that was traced.",
            whole(left)
        ));
        notes.extend(pace.map(|pace| {
            format!(
                "That is {} at the traced speed. Traced code runs slower, so a busy process has less.",
                duration(left / pace)
            )
        }));
    } else if leaks.heap_growth.is_some() {
        notes.push("No memory_limit applies to it.".to_owned());
    }
    if span.url.is_some() && !leaks.lines.is_empty() {
        notes.push("This is growth within one request, whose memory PHP frees when it ends.".to_owned());
    }
    notes
}

fn sheet(summary: &CaptureSummary, results: &AllocResults, rows: usize) -> Sheet {
    let lines = &results.leaks.lines;
    let row = |leak: &Leak| {
        let timed = pace(results).map_or("?".to_owned(), |pace| bytes(leak.growth * pace));
        let place = place(&leak.function, &leak.file, leak.line);
        vec![timed, bytes(leak.growth * 1e6), bytes(leak.bytes), whole(leak.blocks).to_string(), place]
    };
    let header = vec!["Per second", "Per million allocations", "Held", "Blocks", "Line"];
    let calls = lines.iter().take(rows.min(LINES_WITH_CALLS)).enumerate().flat_map(|(rank, leak)| {
        leak.stack.iter().take(MOST_CALLS).enumerate().map(move |(depth, (function, file, line))| {
            let (rank, from) = if depth == 0 { ((rank + 1).to_string(), "") } else { (String::new(), "from ") };
            vec![rank, format!("{from}{}", place(function, file, *line))]
        })
    });
    let more = (lines.len() > rows).then(|| format!("The fastest {rows} are listed; --limit shows more."));
    Sheet {
        notes: which_trace(summary, results).into_iter().chain(verdict(results)).chain(more).collect(),
        tables: vec![
            Table { header, rows: lines.iter().take(rows).map(row).collect() },
            Table { header: vec!["Rank", "The calls that leak most"], rows: calls.collect() },
        ],
    }
}

fn chart(heading: &[String], results: &AllocResults) -> String {
    let leaks = &results.leaks;
    let mut chart = Chart::new(heading);
    let shown = || leaks.lines.iter().zip(COLOURS);
    if let Some(most) = shown().flat_map(|(leak, _)| leak.minima.iter().copied()).reduce(f64::max) {
        let plot = chart.plot_bytes(results.longest.allocations, most);
        chart.note("The least that each line held in each period, from the period's start:");
        for (leak, colour) in shown() {
            let points =
                plot.points(leak.minima.iter().enumerate().map(|(n, &floor)| (n as f64 * leaks.period, floor)));
            chart
                .add(format_args!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>"#));
            chart.legend(colour, &place(&leak.function, &leak.file, leak.line));
        }
    }
    // A page that embeds the chart has the heading and the verdict already.
    if !heading.is_empty() {
        chart.row();
        verdict(results).iter().for_each(|note| chart.note(note));
    } else if leaks.lines.is_empty() {
        return String::new();
    }
    chart.finish()
}

fn data(results: &AllocResults, object: &mut JsonObject<'_>) -> io::Result<()> {
    let leaks = &results.leaks;
    let pace = pace(results);
    let rate = |growth: f64| json!({ "per_allocation": growth, "per_second": pace.map(|pace| growth * pace) });
    let site = |function: &str, file: &str, line: u32| json!({ "function": function, "file": (!file.is_empty()).then_some(file), "line": (line != 0).then_some(line) });
    object.field("trace", trace_data(results))?;
    object.field("judged", leaks.judged)?;
    object.field("in_use", whole(leaks.in_use))?;
    object.field("growth", leaks.heap_growth.map(rate))?;
    object.field("allocations_left", leaks.allocations_left.map(whole))?;
    object.field("seconds_left", leaks.allocations_left.zip(pace).map(|(left, pace)| left / pace))?;
    object.field("period", whole(leaks.period))?;
    let rows = leaks.lines.iter().map(|leak| {
        let mut row = site(&leak.function, &leak.file, leak.line);
        row["growth"] = rate(leak.growth);
        row["bytes"] = whole(leak.bytes).into();
        row["blocks"] = whole(leak.blocks).into();
        row["floors"] = leak.minima.iter().copied().map(whole).collect();
        row["stack"] = leak.stack.iter().map(|(function, file, line)| site(function, file, *line)).collect();
        row
    });
    object.rows("leaks", rows)
}
