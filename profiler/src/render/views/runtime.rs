//! `--view runtime`: CPU time by part of PHP's runtime.

use std::io::{self, Write};

use serde_json::json;

use crate::analysis::runtime::{RuntimePart, part_costs};
use crate::model::{Profile, Weight};
use crate::render::heading;
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::render::table::{Column, fitted};

const INLINED: &str = "Most reference counting, and some allocation, is inlined into other code and can't be seen:\n\
                       it counts toward the part that holds it, so those two figures are lower bounds.";
const INFERRED: &str = "Inferred is the share that ran in code with no symbol, and is attributed through its caller.\n\
                        Install PHP's debug symbols to name it.";

/// The key in JSON, the words in text, and the name that goes with either.
fn describe(part: RuntimePart<'_>) -> (&'static str, &'static str, Option<&str>) {
    match part {
        RuntimePart::Vm => ("vm", "VM", None),
        RuntimePart::Allocator => ("allocator", "allocator", None),
        RuntimePart::Counting => ("refcounting", "reference counting and destruction", None),
        RuntimePart::Collector => ("collector", "cycle collector", None),
        RuntimePart::Compiler => ("compiler", "compiler", None),
        RuntimePart::Lifecycle => ("lifecycle", "start-up, shutdown and the SAPI", None),
        RuntimePart::Extension(name) => ("extension", "extension", Some(name)),
        RuntimePart::Library(name) => ("library", "library", Some(name)),
        RuntimePart::Kernel => ("kernel", "kernel", None),
        RuntimePart::Unattributed(reason) => ("unattributed", "not attributed:", Some(reason)),
    }
}

pub fn text(profile: &Profile, is_brief: bool, out: &mut dyn Write) -> io::Result<()> {
    let costs = part_costs(profile);
    let total = profile.total().value.max(1);
    let share = |weight: Weight| format!("{:.1}%", 100.0 * weight.value as f64 / total as f64);
    let words = |part| match describe(part) {
        (_, words, Some(name)) => format!("{words} {name}"),
        (_, words, None) => words.to_owned(),
    };
    let parts: Vec<_> =
        costs.iter().map(|cost| [words(cost.part), profile.frames[cost.costliest].name.to_string()]).collect();
    let parts = fitted(vec![Column::left(0, 0), Column::left(2, 0)], &parts);
    let rows = costs.iter().zip(parts).map(|(cost, part)| {
        let inferred = if cost.inferred.is_zero() { String::new() } else { share(cost.inferred) };
        vec![profile.metric.unit().human(cost.own.value), share(cost.own), inferred, part]
    });
    let table =
        Table { header: vec!["Time", "Share", "Inferred", "Part, and its costliest function"], rows: rows.collect() };

    let notes = if is_brief { Vec::new() } else { vec![heading::title(profile), heading::summary(profile)] };
    Sheet { notes, tables: vec![table] }.write(out)?;
    writeln!(out, "\n{INLINED}")?;
    if costs.iter().any(|cost| !cost.inferred.is_zero()) {
        writeln!(out, "{INFERRED}")?;
    }
    Ok(())
}

pub fn data(profile: &Profile, object: &mut JsonObject<'_>) -> io::Result<()> {
    let printed = |weight: Weight| profile.metric.unit().printed(weight.value);
    object.field("note", INLINED.replace('\n', " "))?;
    let parts = part_costs(profile).into_iter().map(|cost| {
        let (part, _, name) = describe(cost.part);
        json!({
            "part": part,
            "name": name,
            "self": printed(cost.own),
            "self_samples": cost.own.count,
            "inferred": printed(cost.inferred),
            "costliest": &*profile.frames[cost.costliest].name,
        })
    });
    object.rows("parts", parts)
}
