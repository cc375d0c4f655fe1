//! What every view has in JSON.

use std::io;
use std::io::Write;

use serde::Serialize;
use serde_json::{Value, json};

use super::heading;
use crate::model::Profile;

/// What was captured, whatever the view.
pub fn coverage(profile: &Profile) -> Vec<(&'static str, Value)> {
    let summary = &profile.summary;
    let losses = summary.losses.iter().map(|(loss, n)| (loss.to_string(), json!(n)));
    let mut fields = vec![
        ("start", json!(heading::start(profile).map(|start| start.to_string()))),
        ("seconds", json!(Some(summary.duration.as_secs_f64()).filter(|&seconds| seconds > 0.0))),
        ("processes", json!(summary.processes())),
        ("losses", Value::Object(losses.collect())),
        ("cut", json!(summary.cut)),
    ];
    if profile.metric.needs_alloc_trace() {
        fields.extend([
            ("allocations", json!(summary.alloc.allocations)),
            ("traced_requests", json!(summary.alloc.requests)),
            ("sample_bytes", json!(summary.alloc.sample_bytes)),
            ("drift", json!(summary.alloc.drift)),
            ("inexact", json!(summary.is_inexact())),
        ]);
    }
    fields
}

/// The top-level object, written a field or a row to a line so that no table is held twice.
pub struct JsonObject<'a>(&'a mut dyn Write);

impl<'a> JsonObject<'a> {
    pub fn begin(out: &'a mut dyn Write) -> io::Result<Self> {
        out.write_all(b"{\n  \"version\": 1")?;
        Ok(Self(out))
    }

    /// With the fields that every view of a profile begins with.
    pub fn of_view(view: impl ToString, title: &str, profile: &Profile, out: &'a mut dyn Write) -> io::Result<Self> {
        let mut object = Self::begin(out)?;
        object.field("view", view.to_string())?;
        object.field("metric", profile.metric.to_string())?;
        object.field("title", title)?;
        coverage(profile).into_iter().try_for_each(|(key, value)| object.field(key, value))?;
        Ok(object)
    }

    pub fn field(&mut self, key: &str, value: impl Into<Value>) -> io::Result<()> {
        write!(self.0, ",\n  \"{key}\": {}", value.into())
    }

    pub fn rows(&mut self, key: &str, rows: impl Iterator<Item: Serialize>) -> io::Result<()> {
        write!(self.0, ",\n  \"{key}\": [")?;
        let mut line = Vec::new();
        for (index, row) in rows.enumerate() {
            line.clear();
            line.extend_from_slice(if index == 0 { b"\n    " } else { b",\n    " });
            serde_json::to_writer(&mut line, &row)?;
            self.0.write_all(&line)?;
        }
        self.0.write_all(b"\n  ]")
    }

    pub fn end(self) -> io::Result<()> {
        self.0.write_all(b"\n}\n")
    }
}
