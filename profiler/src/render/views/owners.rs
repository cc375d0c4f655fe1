//! `--view owners`: what each plugin, theme, module and package costs.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::costs::{CostColumns, FEW_SAMPLES, add_call_counts, costs_data};
use crate::analysis::owners::{OwnerCosts, OwnerRow};
use crate::model::words::{count, percent};
use crate::model::{CallClass, CallTotal, Metric, Profile, Weight};
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::render::{Format, RenderOptions, View, heading};

pub const TITLE: &str = "Owners";

/// `format` is text or JSON.
pub fn write(
    owners: &OwnerCosts,
    format: Format,
    profile: &Profile,
    options: &RenderOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let title = heading::title_of(&format!("{TITLE} of the {}", profile.metric.phrase()), &profile.summary);
    if format != Format::Json {
        let sheet = sheet(owners, options.rows());
        return sheet.write_titled(&title, profile, options.brief.is_some(), out);
    }
    let mut object = JsonObject::of_view(View::Owners, &title, profile, out)?;
    object.field("unit", owners.ranking.unit().printed_name())?;
    object.field("total", owners.ranking.unit().printed(total(&owners.rows, owners.ranking).value))?;
    object.field("notes", notes(owners))?;
    object.rows("owners", owners.rows.iter().map(|row| data(row, owners)))?;
    object.end()
}

pub fn sheet(owners: &OwnerCosts, limit: usize) -> Sheet {
    let OwnerCosts { rows, ranking, metrics } = owners;
    let whole = total(rows, *ranking).value;
    let columns = CostColumns::new(metrics, |class| calls(rows, class));
    let cells = |rows: &[OwnerRow], name: String| {
        let share = format!("{:.1}%", percent(total(rows, *ranking).value, whole));
        [vec![share], columns.cells(|metric| total(rows, metric), |class| calls(rows, class), 1), vec![name]].concat()
    };
    let (shown, others) = rows.split_at(limit.min(rows.len()));
    let named = |row: &OwnerRow| match &row.hottest {
        Some(function) => format!("{}: {}", row.owner, function.name),
        None => row.owner.to_string(),
    };
    let mut table: Vec<_> = shown.iter().map(|row| cells(std::slice::from_ref(row), named(row))).collect();
    table.extend(
        (!others.is_empty()).then(|| cells(others, format!("[{}]", count(others.len() as u64, "other owner")))),
    );
    let header = [&["Share"][..], &columns.header(), &["Owner, and its costliest function"]].concat();
    Sheet { notes: notes(owners), tables: vec![Table { header, rows: table }] }
}

fn notes(owners: &OwnerCosts) -> Vec<String> {
    let rule = "An owner pays for the framework's functions that it calls, and not for another owner that it sets off.";
    let sampled =
        format!("Costs are in all. Times are estimates from samples; ? marks a cost with under {FEW_SAMPLES} samples.");
    [rule.to_owned()].into_iter().chain(owners.ranking.is_sampled().then_some(sampled)).collect()
}

fn total(rows: &[OwnerRow], metric: Metric) -> Weight {
    rows.iter().map(|row| row.cost(metric)).sum()
}

fn calls(rows: &[OwnerRow], class: CallClass) -> CallTotal {
    rows.iter().filter_map(|row| row.calls.get(&class).copied()).sum()
}

fn data(row: &OwnerRow, owners: &OwnerCosts) -> Value {
    let mut data = json!({
        "name": &*row.owner.name,
        "kind": row.owner.kind.to_string(),
        "total": owners.ranking.unit().printed(row.cost(owners.ranking).value),
        "costs": costs_data(&owners.metrics, |metric| row.cost(metric), |_, _| {}),
        "function": row.hottest.as_ref().map(|function| &*function.name),
    });
    add_call_counts(&mut data, &owners.metrics, |class| calls(std::slice::from_ref(row), class));
    data
}
