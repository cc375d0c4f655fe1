//! What each view of memory is made of.

use std::io;
use std::io::Write;

use crate::analysis::allocations::behaviour::AllocResults;
use crate::model::words::count;
use crate::model::{CaptureSummary, Profile, Unit};
use crate::render::json::{JsonObject, coverage};
use crate::render::sheet::Sheet;
use crate::render::{Format, RenderOptions, View, heading};

pub struct MemoryView {
    pub view: View,
    pub title: &'static str,
    /// Takes the most rows that a table may have.
    pub sheet: fn(&CaptureSummary, &AllocResults, usize) -> Sheet,
    /// Takes the lines of the heading.
    pub chart: fn(&[String], &AllocResults) -> String,
    pub data: fn(&AllocResults, &mut JsonObject<'_>) -> io::Result<()>,
}

impl MemoryView {
    /// `format` is one that [shows](Format::shows) this view.
    pub fn write(
        &self,
        format: Format,
        (profile, results): (&Profile, &AllocResults),
        options: &RenderOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let heading = [heading::title_of(self.title, &profile.summary), profile.summary.to_string()];
        match format {
            Format::Flamegraph => out.write_all((self.chart)(&heading, results).as_bytes()),
            Format::Json => {
                let mut object = JsonObject::begin(out)?;
                object.field("view", self.view.to_string())?;
                object.field("title", &*heading[0])?;
                coverage(profile).into_iter().try_for_each(|(key, value)| object.field(key, value))?;
                (self.data)(results, &mut object)?;
                object.end()
            }
            _ => {
                if options.brief.is_none() {
                    writeln!(out, "{}\n", heading.join("\n"))?;
                }
                (self.sheet)(&profile.summary, results, options.rows()).write(out)
            }
        }
    }
}

pub fn bytes(bytes: f64) -> String {
    Unit::Bytes.human(bytes.round() as u64)
}

pub fn whole(n: f64) -> u64 {
    n.round() as u64
}

/// Which trace is shown, where there was a choice.
pub fn which_trace(summary: &CaptureSummary, results: &AllocResults) -> Option<String> {
    let span = &results.longest;
    let url = span.url.as_ref().map(|url| format!(", {url}")).unwrap_or_default();
    let traces = summary.alloc.traces;
    let allocations = count(whole(span.allocations), "allocation");
    let among = if results.leaks.lines.is_empty() { "" } else { " that leaks" };
    (traces > 1)
        .then(|| format!("Of {traces} traces, this is the longest{among}: pid {}{url}, with {allocations}.", span.pid))
}

pub fn trace_data(results: &AllocResults) -> serde_json::Value {
    let span = &results.longest;
    serde_json::json!({
        "pid": span.pid,
        "url": span.url.as_deref(),
        "allocations": whole(span.allocations),
        "seconds": span.seconds,
        "ended": span.has_ended,
        "memory_limit": (span.limit != 0).then_some(span.limit),
    })
}
