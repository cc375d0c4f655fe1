//! A comparison as a table and as data.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::change::{amount, change_data, relative, signed};
use super::{diff_routes, diff_statements};
use crate::analysis::diff::{Diff, FunctionChange, Per, Side};
use crate::analysis::noise::Difference;
use crate::model::Unit;
use crate::model::words::count;
use crate::render::formats::json;
use crate::render::json::JsonObject;
use crate::render::table::{self, Column};
use crate::render::{DEFAULT_ROWS, RenderOptions, View, heading};

/// How many of the changes inside the noise the table shows.
pub const NOISY_ROWS: usize = 5;
/// Before, after, the change as an amount and as a share, and the name.
const COLUMNS: [Column; 5] =
    [Column::right(0, 10), Column::right(1, 10), Column::right(1, 11), Column::right(1, 8), Column::left(2, 0)];

pub fn unit(diff: &Diff) -> Unit {
    diff.sides[1].profile.metric.unit()
}

pub fn title(diff: &Diff) -> String {
    let [before, after] = &diff.sides;
    let per = if after.profile.summary.is_snapshot() { String::new() } else { format!(" per {}", diff.per) };
    format!("{}{per}, from {} to {}", after.profile.metric.title(), before.name, after.name)
}

/// "50.0 ms to 60.0 ms, +20.0%"
pub fn describe(diff: &Diff, change: Difference) -> String {
    let noise = if change.significant || diff.is_exact() { "" } else { ", within noise" };
    let [before, after] = [change.before, change.after].map(|cost| amount(unit(diff), cost));
    format!("{before} to {after}, {}{noise}", relative(change))
}

/// What one side covers.
pub fn summary(diff: &Diff, side: &Side) -> String {
    let requests = side.requests.ok().filter(|_| diff.per == Per::Request && !side.profile.metric.distorts_time());
    // The summary has the number of those that were seen whole.
    let requests = requests.filter(|&n| n != side.profile.summary.completed);
    let requests = requests.map(|n| format!("; {} began", count(n, "request"))).unwrap_or_default();
    format!("{}{requests}", heading::summary(&side.profile))
}

/// The changes that `keep` picks and their functions' names, the largest first.
pub fn largest(
    functions: &[FunctionChange],
    keep: fn(&FunctionChange) -> Option<Difference>,
) -> Vec<(&str, Difference)> {
    let mut rows: Vec<_> = functions.iter().filter_map(|f| Some((&*f.name, keep(f)?))).collect();
    rows.retain(|(_, change)| change.delta() != 0.0);
    rows.sort_by(|(_, a), (_, b)| b.delta().abs().total_cmp(&a.delta().abs()));
    rows
}

pub fn text(diff: &Diff, options: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", title(diff))?;
    for (label, side) in ["Before", "After "].iter().zip(&diff.sides) {
        writeln!(out, "{label}  {}", summary(diff, side))?;
    }
    diff.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
    writeln!(out, "\nOverall: {}", describe(diff, diff.whole))?;
    let routes = diff.routes();
    let statements = diff.statements();
    let limit = options.limit.unwrap_or(DEFAULT_ROWS);
    let has_changed = diff.whole.significant
        || diff.functions.iter().any(|f| f.own.significant || f.total.significant)
        || !statements.is_empty()
        || routes.iter().any(|route| route.cost.significant);
    if !has_changed {
        writeln!(out, "{}", if diff.is_exact() { "No change." } else { "No significant change." })?;
    }

    if options.view == View::Io {
        diff_statements::text(&statements, limit, out)?;
        return if statements.is_empty() { writeln!(out, "No statement is new, or runs more often.") } else { Ok(()) };
    }
    diff_routes::text(&routes, unit(diff), limit, out)?;
    diff_statements::text(&statements, limit, out)?;
    if options.view == View::Requests {
        return if routes.is_empty() { writeln!(out, "No route has counted requests in both files.") } else { Ok(()) };
    }

    for (heading, rows, limit) in [
        ("Self cost", largest(&diff.functions, |f| f.own.significant.then_some(f.own)), limit),
        ("Total cost, callees included", largest(&diff.functions, |f| f.total.significant.then_some(f.total)), limit),
        (
            "Self cost, within sampling noise",
            largest(&diff.functions, |f| (!f.own.significant).then_some(f.own)),
            limit.min(NOISY_ROWS),
        ),
    ] {
        if rows.is_empty() {
            continue;
        }
        writeln!(out, "\n{}", table::line(&COLUMNS, &["Before", "After", "", "Change", heading]))?;
        for &(name, change) in rows.iter().take(limit) {
            let [before, after] = [change.before, change.after].map(|cost| amount(unit(diff), cost));
            let cells: [&str; 5] = [&before, &after, &signed(unit(diff), change), &relative(change), name];
            writeln!(out, "{}", table::line(&COLUMNS, &cells))?;
        }
        if rows.len() > limit {
            writeln!(out, "{:44}and {}", "", count((rows.len() - limit) as u64, "other function"))?;
        }
    }
    Ok(())
}

pub fn data(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let change = |change| change_data(unit(diff), change);
    let mut object = JsonObject::begin(out)?;
    object.field("metric", diff.sides[1].profile.metric.to_string())?;
    object.field("unit", unit(diff).printed_name())?;
    object.field("per", diff.per.to_string())?;
    object.field("fixed_mix", diff.is_at_fixed_mix())?;
    object.field("notes", diff.notes.clone())?;
    for (key, side) in ["before", "after"].into_iter().zip(&diff.sides) {
        let facts = [("file", json!(side.name)), ("requests", json!(side.requests.ok()))];
        object.field(key, facts.into_iter().chain(json::summary(&side.profile)).collect::<Value>())?;
    }
    object.field("overall", change(diff.whole))?;
    object.rows("routes", diff.routes().iter().map(|route| diff_routes::data(route, unit(diff))))?;
    if diff.sides.iter().all(|side| side.calls.were_recorded()) {
        object.rows("statements", diff.statements().iter().map(diff_statements::data))?;
    }
    let functions = diff.functions.iter();
    object.rows(
        "functions",
        functions.map(|f| json!({ "name": f.name, "self": change(f.own), "total": change(f.total) })),
    )?;
    object.end()
}
