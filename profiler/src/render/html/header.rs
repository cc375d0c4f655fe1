//! What the page says about the recording.

use serde::Serialize;

use super::explorer::Explorer;
use crate::analysis::diff::Diff;
use crate::model::words::count;
use crate::model::{Capture, CaptureSummary, Time};
use crate::render::views::diff;
use crate::render::{Results, heading};

#[derive(Default, Serialize)]
pub struct PageHeader {
    subject: String,
    facts: Vec<(&'static str, String)>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl PageHeader {
    /// `route` is given if all the requests are to one. `paths` are those of traced requests.
    pub fn new(
        summary: &CaptureSummary,
        results: &Results<'_>,
        (route, paths): (Option<&str>, Vec<String>),
        explorer: Option<&Explorer>,
    ) -> Self {
        let start = (summary.captures.iter().map(|capture| capture.start.0).filter(|&start| start != 0).min())
            .and_then(|start| Time(start).timestamp());
        let rate = |capture: &Capture| if capture.rate == 0 { String::new() } else { format!("{} Hz", capture.rate) };
        let samples = summary.samples.saturating_sub(summary.function_calls().unwrap_or(0));
        let has_samples = samples > 0 || summary.function_calls().is_none();
        let traced = summary.alloc.requests.max(if summary.completed == 0 { summary.counted } else { 0 });
        let facts = [
            ("Route", route.map(str::to_owned)),
            ("Path", listing(paths, "path")),
            ("Host", distinct(summary, "host", |capture| capture.host.to_string())),
            (
                if summary.is_snapshot() { "Taken" } else { "Started" },
                start.map(|start| start.strftime("%F %T UTC").to_string()),
            ),
            ("Duration", (!summary.duration.is_zero()).then(|| format!("{:.1} s", summary.duration.as_secs_f64()))),
            match summary.alloc.traces {
                0 => ("Samples", (!summary.is_snapshot() && has_samples).then(|| samples.to_string())),
                _ => ("Allocations", Some(summary.alloc.allocations.to_string())),
            },
            ("Calls", summary.calls().filter(|&calls| calls > 0).map(|calls| calls.to_string())),
            ("Function calls", summary.function_calls().map(|calls| calls.to_string())),
            ("Requests", Some(traced + summary.completed).filter(|&n| n > 0).map(|n| n.to_string())),
            ("Rate", distinct(summary, "rate", rate)),
            ("Processes", (summary.processes() > 1).then(|| summary.processes().to_string())),
        ];
        let warnings = [
            summary.cut.then(|| "The recording was cut short; this is what survived.".to_owned()),
            summary.alloc.drift().map(|drift| drift + "."),
            (!summary.losses.is_empty()).then(|| format!("{}.", summary.losses)),
            heading::busy_host(results.profile),
        ];
        let mut header = Self {
            subject: distinct(summary, "source", |capture| capture.subject.to_string()).unwrap_or("Profile".to_owned()),
            facts: facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            warnings: warnings.into_iter().flatten().collect(),
            notes: Vec::new(),
        };
        if let Some(explorer) = explorer {
            header.facts.extend_from_slice(&explorer.facts);
            header.warnings.extend_from_slice(&explorer.warnings);
        }
        header
    }

    pub fn of_capture(capture: &Capture) -> Self {
        Self {
            subject: capture.subject.to_string(),
            facts: vec![("Host", capture.host.to_string())],
            ..Self::default()
        }
    }

    pub fn of_comparison(diff: &Diff) -> Self {
        let sides = ["Before", "After"].into_iter().zip(&diff.sides);
        Self {
            subject: diff::title(diff),
            facts: sides.map(|(label, side)| (label, diff::summary(diff, side))).collect(),
            warnings: Vec::new(),
            notes: diff.notes.clone(),
        }
    }
}

/// The values that the captures have for a field, or their number where they are many.
fn distinct(summary: &CaptureSummary, noun: &str, field: impl Fn(&Capture) -> String) -> Option<String> {
    listing(summary.captures.iter().map(field).filter(|value| !value.is_empty()).collect(), noun)
}

fn listing(mut values: Vec<String>, noun: &str) -> Option<String> {
    values.sort_unstable();
    values.dedup();
    match values.len() {
        0 => None,
        1..=3 => Some(values.join(", ")),
        n => Some(count(n as u64, noun)),
    }
}
