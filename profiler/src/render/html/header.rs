//! What the page says about the recording.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::words::count;
use crate::model::{About, Capture};

#[derive(Serialize)]
pub struct Header {
    subject: String,
    pub facts: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
}

impl Header {
    pub fn new(about: &About) -> Self {
        let start = (about.captures.iter().map(|capture| capture.start.0).filter(|&start| start != 0).min())
            .and_then(|start| Timestamp::from_microsecond(start.try_into().ok()?).ok());
        let rate = |capture: &Capture| if capture.rate == 0 { String::new() } else { format!("{} Hz", capture.rate) };
        let facts = [
            ("Host", distinct(about, "host", |capture| capture.host.to_string())),
            (
                if about.is_snapshot() { "Taken" } else { "Started" },
                start.map(|start| start.strftime("%F %T UTC").to_string()),
            ),
            ("Duration", (!about.duration.is_zero()).then(|| format!("{:.1} s", about.duration.as_secs_f64()))),
            match about.heap.traces {
                0 => ("Samples", (!about.is_snapshot()).then(|| about.samples.to_string())),
                _ => ("Allocations", Some(about.heap.allocations.to_string())),
            },
            ("Requests", Some(about.heap.requests + about.served).filter(|&n| n > 0).map(|n| n.to_string())),
            ("Rate", distinct(about, "rate", rate)),
            ("Processes", (about.processes() > 1).then(|| about.processes().to_string())),
        ];
        let warnings = [
            about.cut.then(|| "The recording was cut short; this is what survived.".to_owned()),
            about.heap.drift().map(|drift| drift + "."),
            (!about.losses.is_empty()).then(|| format!("{}.", about.losses)),
        ];
        Self {
            subject: distinct(about, "source", |capture| capture.subject.to_string()).unwrap_or("Profile".to_owned()),
            facts: facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            warnings: warnings.into_iter().flatten().collect(),
        }
    }
}

/// The values that the captures have for a field, or their number where they are many.
fn distinct(about: &About, noun: &str, field: impl Fn(&Capture) -> String) -> Option<String> {
    let mut values: Vec<_> = about.captures.iter().map(field).filter(|value| !value.is_empty()).collect();
    values.sort_unstable();
    values.dedup();
    match values.len() {
        0 => None,
        1..=3 => Some(values.join(", ")),
        n => Some(count(n as u64, noun)),
    }
}
