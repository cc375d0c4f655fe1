//! `--view timeline`

use std::io;

use serde_json::json;

use super::chart::{COLOURS, Chart, GREY, PALE};
use super::view::{MemoryView, bytes, trace_data, which_trace, whole};
use crate::analysis::allocations::behaviour::{AllocResults, Point};
use crate::model::CaptureSummary;
use crate::render::View;
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};

pub const VIEW: MemoryView = MemoryView { view: View::Timeline, title: "Heap timeline", sheet, chart, data };

const OTHERS: &str = "[other functions]";
const REST: &str = "[older or filtered out]";
const MOST_ROWS: usize = 20;
/// In characters.
const BAR_WIDTH: f64 = 40.0;

fn ceiling(points: &[Point]) -> f64 {
    points.iter().map(|point| point.highest.max(point.reserved as f64)).fold(1.0, f64::max)
}

fn sheet(summary: &CaptureSummary, results: &AllocResults, rows: usize) -> Sheet {
    let functions = &results.timeline.functions;
    let points = &results.timeline.points;
    let cells = |bytes: f64| (BAR_WIDTH * bytes / ceiling(points)).round() as usize;
    let steps = points.chunks(points.len().div_ceil(rows.clamp(1, MOST_ROWS)).max(1)).filter_map(|step| {
        let last = step.last()?;
        let highest = step.iter().map(|point| point.highest).fold(0.0, f64::max);
        let reserved = step.iter().map(|point| point.reserved).max()? as f64;
        let bar = "█".repeat(cells(last.in_use)) + &"░".repeat(cells(reserved).saturating_sub(cells(last.in_use)));
        let clock = whole(last.allocations).to_string();
        let seconds = format!("{:.3}", last.seconds);
        let reserved = if reserved == 0.0 { "-".to_owned() } else { bytes(reserved) };
        Some(vec![clock, seconds, bytes(last.in_use), bytes(highest), reserved, bar])
    });
    let slices = functions.iter().enumerate().filter_map(|(index, name)| {
        let most = points.iter().rev().max_by(|a, b| a.slices[index].total_cmp(&b.slices[index]))?;
        let last = points.last()?.slices[index];
        Some(vec![bytes(most.slices[index]), whole(most.allocations).to_string(), bytes(last), name.to_string()])
    });
    let meaning = match points.is_empty() {
        true => "Nothing was allocated.",
        false => "Steps are even in allocations, since tracing distorts time.",
    };
    let header = vec!["Allocations", "Seconds", "In use", "Highest", "Reserved", "In use, within reserved"];
    Sheet {
        notes: which_trace(summary, results).into_iter().chain([meaning.to_owned()]).collect(),
        tables: vec![
            Table { header, rows: steps.collect() },
            Table { header: vec!["Most held", "At allocation", "At the end", "Function"], rows: slices.collect() },
        ],
    }
}

fn chart(heading: &[String], results: &AllocResults) -> String {
    let functions = &results.timeline.functions;
    let points = &results.timeline.points;
    let mut chart = Chart::new(heading);
    let plot = chart.plot_bytes(results.longest.allocations, ceiling(points));
    let column = |value: &dyn Fn(&Point) -> f64| points.iter().map(value).collect::<Vec<_>>();
    let mut layers = vec![(REST, PALE, column(&Point::rest))];
    let slices = functions.iter().zip(COLOURS).enumerate();
    layers.extend(slices.map(|(index, (name, colour))| (&**name, colour, column(&|point| point.slices[index]))));
    layers.push((OTHERS, GREY, column(&|point| point.others)));
    layers.retain(|(.., values)| values.iter().any(|&bytes| bytes >= 1.0));

    let mut base: Vec<_> = points.iter().map(|point| (point.allocations, 0.0)).collect();
    for (_, colour, values) in &layers {
        let top: Vec<_> = base.iter().zip(values).map(|(&(x, y), bytes)| (x, y + bytes)).collect();
        let outline = plot.points(top.iter().chain(base.iter().rev()).copied());
        chart.add(format_args!(r#"<polygon points="{outline}" fill="{colour}"/>"#));
        base = top;
    }
    let highest = plot.points(points.iter().map(|point| (point.allocations, point.highest)));
    chart.add(format_args!(r#"<polyline class="ink" points="{highest}" fill="none" stroke-width="0.7"/>"#));
    if points.iter().any(|point| point.reserved > 0) {
        let reserved = plot.points(points.iter().map(|point| (point.allocations, point.reserved as f64)));
        chart.add(format_args!(
            r#"<polyline class="ink" points="{reserved}" fill="none" stroke-width="1.5" stroke-dasharray="6 4"/>"#
        ));
        chart.note(
            "The dashed line is what is reserved from the system, and the thin one the most in use during each step.",
        );
    } else {
        chart.note("The thin line is the most in use during each step.");
    }
    layers.iter().rev().for_each(|(name, colour, _)| chart.legend(colour, name));
    chart.finish()
}

fn data(results: &AllocResults, object: &mut JsonObject<'_>) -> io::Result<()> {
    object.field("trace", trace_data(results))?;
    object.field("functions", results.timeline.functions.iter().map(|name| &**name).collect::<Vec<_>>())?;
    let points = results.timeline.points.iter().map(|point| {
        json!({
            "allocations": whole(point.allocations),
            "seconds": point.seconds,
            "in_use": whole(point.in_use),
            "highest": whole(point.highest),
            "reserved": (point.reserved != 0).then_some(point.reserved),
            "slices": point.slices.iter().copied().map(whole).collect::<Vec<_>>(),
            "others": whole(point.others),
            "rest": whole(point.rest()),
        })
    });
    object.rows("points", points)
}
