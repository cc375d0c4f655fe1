//! The views of a heap snapshot, as sheets of text and as data. docs/heap.md lists the fields.

mod cells;
mod classes;
mod cycles;
pub mod diff;
mod figures;
mod findings;
mod graph;
mod object;
pub mod retainers;
mod summary;

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::{Value, json};

pub use classes::sheet as classes;
pub use cycles::sheet as cycles;
pub use figures::sheets as figures;
pub use findings::sentences as findings;
pub use summary::{cause, stack};

use self::cells::bytes;
use crate::model::words::percent;
use crate::render::json::JsonObject;
use crate::render::sheet::Sheet;
use crate::render::{DEFAULT_ROWS, Format, RenderOptions, View};
use crate::snapshot::retention::{Analysis, Digest, Inspected};

/// `format` is text or JSON. `inspected` narrows the retainers to what refers to one object.
pub fn write(
    analysis: &Analysis<'_>,
    inspected: Option<&Inspected>,
    format: Format,
    options: &RenderOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let digest = &analysis.digest;
    let view = options.view;
    if format == Format::Json || view == View::Graph {
        let mut object = JsonObject::begin(out)?;
        object.field("view", view.to_string())?;
        common_fields(digest).into_iter().try_for_each(|(key, value)| object.field(key, value))?;
        match (view, inspected) {
            (_, Some(inspected)) => object::data(inspected, &mut object),
            (View::Classes, _) => object.rows("classes", digest.classes.iter().map(classes::data)),
            (View::Cycles, _) => object.rows("cycles", digest.cycles.iter().map(cycles::data)),
            (View::Retainers, _) => object.rows("retainers", digest.retainers.iter().enumerate().map(retainers::data)),
            (View::Graph, _) => graph::data(analysis, &mut object),
            _ => summary::data(digest, &mut object),
        }?;
        return object.end();
    }

    writeln!(out, "{}\n{}", title(digest), overview(digest))?;
    warnings(digest).iter().try_for_each(|warning| writeln!(out, "Warning: {warning}."))?;
    let rows = options.limit.unwrap_or(DEFAULT_ROWS);
    let sheets = match (view, inspected) {
        (_, Some(inspected)) => vec![object::sheet(inspected, rows)],
        (View::Classes, _) => vec![classes(digest, rows)],
        (View::Cycles, _) => vec![cycles(digest, rows)],
        (View::Retainers, _) => vec![retainers::sheet(digest, options.limit)],
        _ => summary::sheets(digest, options.limit),
    };
    sheets.iter().try_for_each(|sheet| write_spaced(sheet, out))
}

fn write_spaced(sheet: &Sheet, out: &mut dyn Write) -> io::Result<()> {
    if !sheet.notes.is_empty() {
        writeln!(out)?;
    }
    sheet.write(out)
}

fn title(digest: &Digest) -> String {
    let host = &digest.taken.host;
    format!("Heap of {}{}{host}", digest.subject(), if host.is_empty() { "" } else { " on " })
}

fn time(digest: &Digest) -> Option<Timestamp> {
    Timestamp::from_microsecond(digest.taken.time.0.try_into().ok().filter(|&time| time != 0)?).ok()
}

/// "2026-03-01 12:00:00 UTC, PHP 8.4.1: 48.2 MiB in use, 99.9% of it explained"
fn overview(digest: &Digest) -> String {
    let time = time(digest).map(|time| time.strftime("%F %T UTC, ").to_string()).unwrap_or_default();
    let version = &digest.taken.process.php_version;
    let used = bytes(digest.whole());
    let explained = explained(digest);
    format!("{time}PHP {version}: {used} in use, {explained} of it explained")
}

/// Rounded down, so that 100% means all.
pub fn explained(digest: &Digest) -> String {
    format!("{:.1}%", (percent(digest.totals.reached, digest.whole()) * 10.0).floor() / 10.0)
}

/// Reasons to doubt the figures.
pub fn warnings(digest: &Digest) -> Vec<String> {
    let totals = &digest.totals;
    let flaws = digest.taken.flaws.iter().map(|flaw| flaw.warning().to_owned());
    let damage = [
        (totals.bad_pointers, "pointers led to nothing sound, so what they held shows as unreached"),
        (totals.damaged_lists, "of the allocator's lists were damaged, so some free memory may count as used"),
    ];
    flaws.chain(damage.into_iter().filter(|&(n, _)| n > 0).map(|(n, what)| format!("{n} {what}"))).collect()
}

fn common_fields(digest: &Digest) -> Vec<(&'static str, Value)> {
    let taken = &digest.taken;
    vec![
        ("title", json!(title(digest))),
        ("time", json!(time(digest).map(|time| time.to_string()))),
        ("pid", json!(taken.process.pid)),
        ("tid", json!(taken.tid)),
        ("url", json!(Some(&*taken.url).filter(|url| !url.is_empty()))),
        ("cause", json!(taken.cause)),
        ("pause_seconds", json!(taken.pause.as_secs_f64())),
        ("warnings", json!(warnings(digest))),
        ("summary", figures::data(digest)),
    ]
}
