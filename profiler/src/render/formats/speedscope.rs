//! speedscope's own format: one sampled profile, with a sample for each distinct stack.

use std::io::{self, Write};

use serde_json::json;

use crate::analysis::tree::CallTree;
use crate::model::{Profile, TableOf, Unit};
use crate::render::{RenderOptions, heading};

/// speedscope recognises its files by this. Nothing fetches it.
const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

pub fn write(profile: &Profile, _: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let title = json!(heading::title(profile));
    let unit = profile.metric.unit();
    let unit_name = if unit == Unit::Count { "none" } else { unit.printed_name() };
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"phpbpf","name":{title},"profiles":[{{"#)?;
    write!(out, r#""type":"sampled","name":{title},"unit":"{unit_name}","samples":["#)?;

    // Samples are most of the file, so they are written as they are found.
    let tree = CallTree::new([profile]);
    let mut frames = TableOf::default();
    let mut stack = Vec::new();
    let mut weights = Vec::new();
    for node in tree.walk(|_| true, |node| node.name()) {
        let Some(frame) = node.frame else { continue };
        stack.truncate(node.depth - 1);
        stack.push(frames.intern(frame).index());
        if !node.own[0].is_zero() {
            out.write_all(if weights.is_empty() { b"" } else { b"," })?;
            serde_json::to_writer(&mut *out, &stack)?;
            weights.push(unit.printed(node.own[0].value));
        }
    }

    let end = weights.iter().fold(0u64, |sum, &weight| sum.saturating_add(weight));
    let frames = frames.iter().map(|(_, frame)| match (&*frame.name, &*frame.file, frame.line) {
        (name, "", _) => json!({ "name": name }),
        (name, file, 0) => json!({ "name": name, "file": file }),
        (name, file, line) => json!({ "name": name, "file": file, "line": line }),
    });
    let shared = json!({ "frames": frames.collect::<Vec<_>>() });
    writeln!(out, r#"],"weights":{},"startValue":0,"endValue":{end}}}],"shared":{shared}}}"#, json!(weights))
}
