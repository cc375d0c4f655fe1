//! `--view access`

use std::io;

use serde_json::{Value, json};

use super::chart::{COLOURS, Chart, LEFT, RIGHT, short};
use super::leaks::place;
use super::view::{MemoryView, whole};
use crate::analysis::access::{Amounts, ClassAccesses, FieldAccesses};
use crate::analysis::allocations::behaviour::AllocResults;
use crate::model::CaptureSummary;
use crate::model::words::count;
use crate::render::View;
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};

pub const VIEW: MemoryView = MemoryView { view: View::Access, title: "Accesses", sheet, chart, data };

const KINDS: [&str; 3] = ["reads", "writes", "reference-count writes"];
const MEANING: [&str; 2] = [
    "Fields take turns to be watched, on sampled objects. Seen is what a field's own turns counted; the other",
    "figures are estimates, scaled to all the turns of its class. Error is the standard error of a row's sum.",
];
const LOWER_BOUND: &str =
    "Rows marked ≥ are lower bounds: the code reached them without reading the class, as the JIT's can.";
const MOST_CLASSES: usize = 8;
/// How many of a stack's frames a table shows.
const CALLS: usize = 3;

fn figures(amounts: Amounts, prefix: &str) -> Vec<String> {
    amounts.map(|amount| if amount == 0.0 { "0".to_owned() } else { format!("{prefix}{}", whole(amount)) }).into()
}

fn bound(row: &FieldAccesses) -> &'static str {
    if row.is_lower_bound { "≥" } else { "" }
}

fn summary(class: &ClassAccesses) -> String {
    let [reads, writes, refcounts] = class.amounts().map(whole);
    format!(
        "{}: about {}, {} and {} in {}; {} ended with the object freed.",
        class.name,
        count(reads, "read"),
        count(writes, "write"),
        count(refcounts, "reference-count write"),
        count(class.turns, "turn"),
        class.freed,
    )
}

fn caveats(results: &AllocResults) -> impl Iterator<Item = String> {
    let classes = &results.accesses.classes;
    let is_bounded = classes.iter().flat_map(|class| &class.fields).any(|row| row.is_lower_bound);
    let more = classes.len().saturating_sub(MOST_CLASSES);
    let more = (more > 0).then(|| format!("JSON has {} more.", count(more as u64, "class")));
    is_bounded.then(|| LOWER_BOUND.to_owned()).into_iter().chain(more)
}

fn sheet(_: &CaptureSummary, results: &AllocResults, limit: usize) -> Sheet {
    let classes = || results.accesses.classes.iter().take(MOST_CLASSES);
    let has_several = classes().count() > 1;
    let name = |class: &str, field: &str| if has_several { format!("{class}: {field}") } else { field.to_owned() };
    let field_row = |row: &FieldAccesses| {
        let error = row.error.filter(|_| !row.is_lower_bound);
        let error = error.map_or("-".to_owned(), |error| format!("{:.0}%", (100.0 * error).ceil()));
        let rest = [error, row.seen.to_string(), row.turns.to_string(), name(&row.field.class, &row.field.name)];
        [vec![row.field.offset.to_string()], figures(row.amounts, bound(row)), rest.into()].concat()
    };
    let fields = classes().map(|class| Table {
        header: vec!["Offset", "Reads", "Writes", "Refcount", "Error", "Seen", "Turns", "Field"],
        rows: class.fields.iter().map(field_row).collect(),
    });
    let stacks = results.accesses.stacks.iter().take(limit).map(|row| {
        let calls = row.frames.iter().take(CALLS).enumerate().map(|(depth, (frame, line))| match depth {
            0 if frame.has_source() && *line != 0 => place(&frame.name, &frame.file, *line),
            _ => frame.name.to_string(),
        });
        let calls: Vec<_> = calls.chain((row.frames.len() > CALLS).then(|| "…".to_owned())).collect();
        let last = format!("{} in {}", name(&row.field.class, &row.field.name), calls.join(" ← "));
        [figures(row.amounts, ""), vec![row.seen.to_string(), last]].concat()
    });
    let stacks =
        Table { header: vec!["Reads", "Writes", "Refcount", "Seen", "Field and stack"], rows: stacks.collect() };
    let notes = classes().map(summary).chain([MEANING.join("\n")]).chain(caveats(results));
    Sheet { notes: notes.collect(), tables: fields.chain([stacks]).collect() }
}

fn chart(heading: &[String], results: &AllocResults) -> String {
    let mut chart = Chart::new(heading);
    let left = LEFT + 190.0;
    let colours = [COLOURS[1], COLOURS[0], COLOURS[4]];
    let total = |row: &FieldAccesses| row.amounts.iter().sum::<f64>();
    let reach = |row: &FieldAccesses| total(row) * (1.0 + row.error.unwrap_or(0.0));
    for class in results.accesses.classes.iter().take(MOST_CLASSES) {
        let scale = (RIGHT - left - 60.0) / class.fields.iter().map(reach).fold(1.0, f64::max);
        chart.row();
        let y = chart.row();
        chart.text((LEFT - 12.0, y), r#"class="muted" text-anchor="end""#, "offset");
        chart.text((LEFT, y), r#"font-weight="600""#, &class.name);
        for row in &class.fields {
            let y = chart.row();
            let mut x = left;
            chart.text((LEFT - 12.0, y), r#"class="muted" text-anchor="end""#, &row.field.offset.to_string());
            let is_property = row.field.name.starts_with('$') && !row.field.name.ends_with(')');
            let label: String = row.field.name.chars().take(28).collect();
            chart.text((LEFT, y), if is_property { "" } else { r#"class="muted""# }, &label);
            for (width, colour) in row.amounts.map(|amount| amount * scale).into_iter().zip(colours) {
                chart.add(format_args!(
                    r#"<rect x="{x:.1}" y="{:.1}" width="{width:.1}" height="13" fill="{colour}"/>"#,
                    y - 11.0
                ));
                x += width;
            }
            let error = (reach(row) - total(row)) * scale;
            if error > 0.0 {
                let from = x - error;
                let length = 2.0 * error;
                chart.add(format_args!(
                    r#"<path class="ink" d="M{from:.1} {:.1}v6m0 -3h{length:.1}m0 -3v6" fill="none"/>"#,
                    y - 7.5
                ));
            }
            chart.text(
                (x + error + 6.0, y),
                r#"class="muted""#,
                &format!("{}{}", bound(row), short(total(row).round())),
            );
        }
    }
    chart.row();
    colours.into_iter().zip(KINDS).for_each(|(colour, kind)| chart.legend(colour, kind));
    chart.note("Estimated accesses to the sampled objects. Whiskers reach one standard error each way.");
    caveats(results).for_each(|caveat| chart.note(&caveat));
    chart.finish()
}

fn with_amounts(mut row: Value, amounts: Amounts) -> Value {
    for (key, amount) in ["reads", "writes", "refcount_writes"].into_iter().zip(amounts) {
        row[key] = json!(whole(amount));
    }
    row
}

fn data(results: &AllocResults, object: &mut JsonObject<'_>) -> io::Result<()> {
    let field = |row: &FieldAccesses| {
        let data = json!({
            "offset": row.field.offset,
            "size": row.field.size,
            "name": &*row.field.name,
            "seen": row.seen,
            "turns": row.turns,
            "standard_error": row.error.map(|error| whole(error * row.amounts.iter().sum::<f64>())),
            "lower_bound": row.is_lower_bound,
        });
        with_amounts(data, row.amounts)
    };
    let classes = results.accesses.classes.iter().map(|class| {
        let fields: Value = class.fields.iter().map(field).collect();
        let data = json!({ "name": &*class.name, "turns": class.turns, "freed": class.freed, "fields": fields });
        with_amounts(data, class.amounts())
    });
    object.rows("classes", classes)?;
    let stacks = results.accesses.stacks.iter().map(|row| {
        let frames = row.frames.iter().rev().map(|(frame, line)| {
            let file = frame.has_source().then_some(&*frame.file);
            json!({ "name": &*frame.name, "file": file, "line": (*line != 0).then_some(line) })
        });
        let data = json!({
            "class": &*row.field.class,
            "offset": row.field.offset,
            "field": &*row.field.name,
            "seen": row.seen,
            "stack": frames.collect::<Value>(),
        });
        with_amounts(data, row.amounts)
    });
    object.rows("stacks", stacks)
}
