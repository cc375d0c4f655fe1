//! The chosen view as data. docs/reports.md lists the fields.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::memprof;
use crate::analysis::breakdown::{hot_lines, origin_costs};
use crate::analysis::functions::function_costs;
use crate::analysis::origin::CodeOrigin;
use crate::analysis::tree::CallTree;
use crate::model::{Metric, Profile, Weight};
use crate::render::json::{JsonObject, coverage};
use crate::render::{RenderOptions, View, heading};

pub fn write(profile: &Profile, options: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let mut object = JsonObject::begin(out)?;
    object.field("view", options.view.to_string())?;
    object.field("metric", profile.metric.to_string())?;
    object.field("unit", profile.metric.unit().printed_name())?;
    for (key, value) in summary(profile) {
        object.field(key, value)?;
    }
    match options.view {
        View::Tree => tree(profile, options, &mut object)?,
        View::Runtime => crate::render::views::runtime::data(profile, &mut object)?,
        _ => functions(profile, &mut object)?,
    }
    object.end()
}

pub fn summary(profile: &Profile) -> Vec<(&'static str, Value)> {
    let metric = profile.metric;
    let total = profile.total();
    let alloc = &profile.summary.alloc;
    let mut fields =
        vec![("title", json!(heading::title(profile))), ("total", json!(metric.unit().printed(total.value)))];
    if metric.needs_alloc_trace() {
        fields.extend([
            ("blocks", json!(total.count)),
            ("mean_of", json!((metric.is_level() && alloc.is_mean).then_some(alloc.held_in))),
            ("standard_error", json!(alloc.errors.get(&metric).map(|error| error.round() as u64))),
        ]);
    } else {
        fields.push(("samples", json!(profile.summary.samples)));
    }
    fields.extend(profile.counted().map(|counted| ("counted_requests", json!(counted.summary.counted))));
    [fields, coverage(profile)].concat()
}

/// A row of any table: `row` with the costs added.
fn costed(profile: &Profile, mut row: Value, own: Weight, total: Weight) -> Value {
    let counted = format!("{}s", profile.metric.counted());
    for (key, weight) in [("self", own), ("total", total)] {
        row[key] = json!(profile.metric.unit().printed(weight.value));
        row[format!("{key}_{counted}")] = json!(weight.count);
    }
    row
}

fn origin(origin: CodeOrigin<'_>) -> Value {
    let (kind, package) = match origin {
        CodeOrigin::Application => ("application", None),
        CodeOrigin::Package(name) => ("package", Some(name)),
        CodeOrigin::BuiltIn => ("built-in", None),
        CodeOrigin::Native => ("native", None),
        CodeOrigin::Waiting => ("waiting", None),
        CodeOrigin::Label => ("label", None),
    };
    json!({ "origin": kind, "package": package })
}

fn functions(profile: &Profile, object: &mut JsonObject<'_>) -> io::Result<()> {
    let counts = profile.function_counts();
    let profile = &*profile.with_named_waits();
    let frames = &profile.frames;
    let lines = hot_lines(profile);
    let known = |line: u32| (line != 0).then_some(line);
    let functions = function_costs(profile).into_iter().map(|cost| {
        let frame = &frames[cost.frame];
        let lines = lines.get(&cost.frame).into_iter().flatten().map(|(site, weight)| {
            let own = profile.metric.unit().printed(weight.value);
            let mut row = json!({ "file": &*frames[site.frame].file, "line": known(site.line), "self": own });
            if profile.metric.needs_alloc_trace() {
                row["self_blocks"] = json!(weight.count);
            }
            row
        });
        let mut row = origin(frame.origin());
        row["name"] = json!(&*frame.name);
        row["file"] = json!(Some(&*frame.file).filter(|file| !file.is_empty()));
        row["line"] = json!(known(frame.line));
        row["lines"] = lines.collect();
        if let Some(counts) = &counts {
            let count = counts.get(frame);
            let per_call =
                |part: usize| json!(count.and_then(|count| count.per_call).map(|times| times[part].0 / 1000.0));
            row["calls"] = json!(count.map(|count| count.calls));
            row["self_per_call"] = per_call(0);
            row["total_per_call"] = per_call(1);
        }
        costed(profile, row, cost.own, cost.total)
    });
    object.rows("functions", functions)?;
    let packages = origin_costs(profile).into_iter();
    object.rows("packages", packages.map(|cost| costed(profile, origin(cost.origin), cost.own, cost.total)))
}

/// A flat list, because most JSON readers refuse to nest as deeply as PHP recurses.
fn tree(profile: &Profile, options: &RenderOptions, object: &mut JsonObject<'_>) -> io::Result<()> {
    let counted = profile.counted();
    let no_calls = Profile::new(Metric::Calls);
    let tree = CallTree::new([profile, counted.unwrap_or(&no_calls)]);
    let mut callers = Vec::new();
    let nodes = tree.walk(|_| true, |node| (Reverse(node.total[0].value), node.name())).skip(1);
    let rows = nodes.enumerate().map(|(id, node)| {
        callers.truncate(node.depth - 1);
        let mut row = json!({ "id": id, "parent": callers.last(), "depth": callers.len(), "name": node.name() });
        callers.push(id);
        if counted.is_some() && options.reversed.is_none() {
            row["calls"] = json!(node.own[1].value);
        }
        costed(profile, row, node.own[0], node.total[0])
    });
    object.field("reversed", options.reversed.is_some())?;
    object.rows("tree", rows)?;
    if profile.metric.counts_blocks() && options.reversed.is_none() {
        memprof::write(&tree, counted.is_some(), object)
    } else {
        Ok(())
    }
}
