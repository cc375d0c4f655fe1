//! `--view lifetimes`

use std::io;

use serde_json::{Value, json};

use super::chart::{COLOURS, Chart, LEFT, RIGHT, short};
use super::view::{MemoryView, bytes, whole};
use crate::analysis::allocations::behaviour::{AllocResults, SizeClass};
use crate::model::CaptureSummary;
use crate::render::View;
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};

pub const VIEW: MemoryView = MemoryView { view: View::Lifetimes, title: "Lifetimes", sheet, chart, data };

const MEANING: &str = "A lifetime is the number of allocations that a block outlives. Survivors have none.";
/// In characters.
const BOX_PLOT_WIDTH: usize = 32;

/// A scale that is logarithmic and still has a place for zero.
fn height(lifetime: u64) -> f64 {
    if lifetime == 0 { 0.0 } else { 1.0 + (lifetime as f64).log10() }
}

fn tallest(results: &AllocResults) -> f64 {
    height(results.lifetimes.classes().map(|class| class.longest).max().unwrap_or(0)).ceil().max(2.0)
}

fn size(class: &SizeClass) -> String {
    bytes(class.largest as f64).replace(".00 ", " ").replace(".0 ", " ")
}

/// "  ──▒▒█▒──"
fn box_plot(percentiles: [u64; 5], tallest: f64) -> String {
    let [low, left, median, right, high] =
        percentiles.map(|at| (height(at) / tallest * BOX_PLOT_WIDTH as f64) as usize);
    let cell = |at| match at {
        _ if at == median => '█',
        _ if (left..=right).contains(&at) => '▒',
        _ if at >= low => '─',
        _ => ' ',
    };
    (0..=high).map(cell).collect()
}

fn sheet(_: &CaptureSummary, results: &AllocResults, _: usize) -> Sheet {
    let row = |class: &SizeClass| {
        let mut row = vec![size(class), whole(class.blocks).to_string(), bytes(class.bytes)];
        row.push(whole(class.blocks - class.freed).to_string());
        let percentiles = class.percentiles();
        row.extend((0..5).map(|index| percentiles.map_or("-".to_owned(), |at| at[index].to_string())));
        row.push(percentiles.map(|at| box_plot(at, tallest(results))).unwrap_or_default());
        row
    };
    let header =
        vec!["Size up to", "Blocks", "Bytes", "Survivors", "5%", "25%", "Median", "75%", "95%", "On a log scale"];
    let calls = results.lifetimes.calls();
    let all: f64 = calls.iter().map(|(_, calls)| calls).sum();
    let calls = calls
        .into_iter()
        .map(|(name, calls)| vec![whole(calls).to_string(), format!("{:.1}%", 100.0 * calls / all), name.to_owned()]);
    let tables = vec![
        Table { header, rows: results.lifetimes.classes().map(row).collect() },
        Table { header: vec!["Calls", "Share", "Entry point"], rows: calls.collect() },
    ];
    Sheet { notes: vec![MEANING.to_owned()], tables }
}

fn chart(heading: &[String], results: &AllocResults) -> String {
    let mut chart = Chart::new(heading);
    let classes = results.lifetimes.classes().collect::<Vec<_>>();
    let tick = |n: u8| (f64::from(n), if n == 0 { "0".to_owned() } else { short(10f64.powi(i32::from(n) - 1)) });
    let plot = chart.plot(classes.len() as f64, &(0..=tallest(results) as u8).map(tick).collect::<Vec<_>>());
    let half = (0.3 * (plot.x(1.0) - LEFT)).min(24.0);
    for (index, class) in classes.iter().enumerate() {
        let x = plot.x(index as f64 + 0.5);
        let label = if classes.len() > 16 { size(class).replace(' ', "").replace("iB", "") } else { size(class) };
        chart.below(plot, x, 0, &label);
        chart.below(plot, x, 1, &short(class.blocks.round()));
        let Some([low, under, median, over, high]) = class.percentiles().map(|all| all.map(|at| plot.y(height(at))))
        else {
            continue;
        };
        let left = x - half;
        let width = 2.0 * half;
        let longest = plot.y(height(class.longest));
        let colour = COLOURS[1];
        chart.add(format_args!(
            r#"<path class="ink" d="M{x:.1} {low:.1}V{high:.1}m-5 0h10M{x:.1} {low:.1}m-5 0h10" fill="none"/>"#
        ));
        chart.add(format_args!(r#"<circle cx="{x:.1}" cy="{longest:.1}" r="2.5" fill="{}"/>"#, COLOURS[0]));
        chart.add(format_args!(
            r#"<rect x="{left:.1}" y="{over:.1}" width="{width:.1}" height="{:.1}" fill="{colour}"/>"#,
            under - over
        ));
        chart.add(format_args!(r#"<path class="ink" d="M{left:.1} {median:.1}h{width:.1}" stroke-width="2.5"/>"#));
    }
    chart.note("Allocations outlived by freed blocks. Under each box: the largest size in its class, and how many blocks were made.");
    chart.note("A box spans 25% to 75% around the median, whiskers reach 5% and 95%, and the dot is the longest.");

    chart.row();
    chart.note("Calls by entry point");
    let calls = results.lifetimes.calls();
    for &(name, n) in &calls {
        let y = chart.row();
        let left = LEFT + 110.0;
        let width = (RIGHT - left - 80.0) * n / calls[0].1;
        chart.text((LEFT, y), "", name);
        chart.add(format_args!(
            r#"<rect x="{left}" y="{:.1}" width="{width:.1}" height="13" fill="{}"/>"#,
            y - 11.0,
            COLOURS[2]
        ));
        chart.text((left + width + 6.0, y), r#"class="muted""#, &whole(n).to_string());
    }
    chart.finish()
}

fn data(results: &AllocResults, object: &mut JsonObject<'_>) -> io::Result<()> {
    let classes = results.lifetimes.classes().map(|class| {
        let lifetime = class.percentiles().map(|all| {
            let named = SizeClass::PERCENTILES.iter().zip(all).map(|(percentile, at)| (format!("p{percentile}"), at));
            named.chain([("max".to_owned(), class.longest)]).collect::<Value>()
        });
        json!({
            "min_size": class.smallest,
            "max_size": class.largest,
            "blocks": whole(class.blocks),
            "bytes": whole(class.bytes),
            "survivors": whole(class.blocks - class.freed),
            "lifetime": lifetime,
        })
    });
    object.rows("classes", classes)?;
    let calls = results.lifetimes.calls().into_iter();
    object.rows("entry_points", calls.map(|(name, calls)| json!({ "name": name, "calls": whole(calls) })))
}
