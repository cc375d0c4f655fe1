//! What changed between two snapshots, by path and by class.

use std::cmp::Reverse;
use std::io::{self, Write};

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::cells::{bytes, table};
use super::{common_fields, overview, warnings};
use crate::analysis::diff::Diff;
use crate::analysis::noise::Difference;
use crate::model::Unit;
use crate::render::json::JsonObject;
use crate::render::sheet::Sheet;
use crate::render::views::change::{change_data, signed};
use crate::render::views::diff::{describe, title};
use crate::render::{DEFAULT_ROWS, Format, RenderOptions, View};
use crate::snapshot::retention::{Digest, Retainer};

/// Each field is before, then after.
#[derive(Clone, Copy, Default)]
struct Change<'a> {
    name: &'a str,
    parent: Option<&'a str>,
    /// A path's total, or what a class retains.
    total: [u64; 2],
    own: [u64; 2],
    count: [u64; 2],
}

/// `format` is text or JSON.
pub fn write(
    diff: &Diff,
    digests: &[Digest; 2],
    format: Format,
    options: &RenderOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let [paths, classes] = paths_and_classes(digests);
    if format == Format::Json {
        let mut object = JsonObject::begin(out)?;
        object.field("metric", "retained")?;
        object.field("unit", "bytes")?;
        for ((key, side), digest) in ["before", "after"].into_iter().zip(&diff.sides).zip(digests) {
            object
                .field(key, [("file", json!(side.name))].into_iter().chain(common_fields(digest)).collect::<Value>())?;
        }
        object.field("overall", change_data(Unit::Bytes, diff.whole))?;
        object.rows("retainers", paths.iter().map(|change| data(change, "path", "total")))?;
        object.rows("classes", classes.iter().map(|change| data(change, "name", "retained")))?;
        return object.end();
    }

    writeln!(out, "{}", title(diff))?;
    for (label, digest) in ["Before", "After "].iter().zip(digests) {
        writeln!(out, "{label}  {}", overview(digest))?;
        warnings(digest).iter().try_for_each(|warning| writeln!(out, "        Warning: {warning}."))?;
    }
    writeln!(out, "\nOverall: {}", describe(diff, diff.whole))?;
    sheet_of(&paths, &classes, options.view, options.limit.unwrap_or(DEFAULT_ROWS / 2)).write(out)
}

/// Of both the paths and the classes.
pub fn sheet(digests: &[Digest; 2], limit: usize) -> Sheet {
    let [paths, classes] = paths_and_classes(digests);
    sheet_of(&paths, &classes, View::Summary, limit)
}

fn paths_and_classes(digests: &[Digest; 2]) -> [Vec<Change<'_>>; 2] {
    let paths = changes(digests, |digest| {
        let list = &digest.retainers;
        let parent = |path: &Retainer| path.parent.map(|parent| &*list[parent].path);
        list.iter().map(|path| (&*path.path, parent(path), [path.total, path.own.value, path.count])).collect()
    });
    let classes = changes(digests, |digest| {
        digest.classes.iter().map(|class| (&*class.name, None, [class.retained, class.own, class.count])).collect()
    });
    [paths, classes]
}

fn sheet_of(paths: &[Change<'_>], classes: &[Change<'_>], shown: View, limit: usize) -> Sheet {
    let mut sheet = Sheet::default();
    if paths.is_empty() && classes.is_empty() {
        sheet.notes.push("No change.".to_owned());
    }
    for (view, changes, counted, subject) in [
        (View::Retainers, &telling(paths)[..], "Values", "Path"),
        (View::Classes, classes, "Objects", "Class, with all it retains"),
    ] {
        if [View::Summary, view].contains(&shown) {
            let header = ["Before", "After", "Change", counted, subject];
            sheet.tables.push(table(&header, changes, limit, row));
        }
    }
    sheet
}

/// Without the paths that only lead to a change further down.
fn telling<'a>(changes: &[Change<'a>]) -> Vec<Change<'a>> {
    let growth = |change: &Change<'_>| change.total[1] as f64 - change.total[0] as f64;
    // The greatest is the last to be put in.
    let greatest_below: HashMap<_, _> = changes.iter().rev().map(|change| (change.parent, growth(change))).collect();
    let leads_on = |change: &Change<'_>| {
        let is_same = |below: &f64| (below / growth(change) - 1.0).abs() < 0.1;
        change.count[0].abs_diff(change.count[1]) <= 1 && greatest_below.get(&Some(change.name)).is_some_and(is_same)
    };
    changes.iter().copied().filter(|change| !leads_on(change)).collect()
}

/// A name and its parent's; then a total, own bytes and a count.
type Row<'a> = (&'a str, Option<&'a str>, [u64; 3]);

/// Matched by name, the greatest change first.
fn changes<'a>(digests: &'a [Digest; 2], rows: fn(&'a Digest) -> Vec<Row<'a>>) -> Vec<Change<'a>> {
    let mut changes = IndexMap::<_, Change<'_>>::new();
    for (side, digest) in digests.iter().enumerate() {
        for (name, parent, [total, own, count]) in rows(digest) {
            let change = changes.entry(name).or_insert_with(|| Change { name, parent, ..Change::default() });
            change.total[side] += total;
            change.own[side] += own;
            change.count[side] += count;
        }
    }
    let mut changes: Vec<_> =
        changes.into_values().filter(|c| c.total[0] != c.total[1] || c.count[0] != c.count[1]).collect();
    changes.sort_by_key(|change| Reverse(change.total[0].abs_diff(change.total[1])));
    changes
}

fn row(&Change { name, total: [before, after], count, .. }: &Change<'_>) -> Vec<String> {
    let change = signed(Unit::Bytes, Difference { before: before as f64, after: after as f64, significant: true });
    let more = if count[0] == count[1] { String::new() } else { format!("{:+}", count[1] as i64 - count[0] as i64) };
    vec![bytes(before), bytes(after), change, more, name.to_owned()]
}

fn data(change: &Change<'_>, name: &str, total: &str) -> Value {
    let pair = |[before, after]: [u64; 2]| json!({ "before": before, "after": after });
    json!({ name: change.name, total: pair(change.total), "own": pair(change.own), "count": pair(change.count) })
}
