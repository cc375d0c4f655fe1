//! The lines that say what was recorded.

use jiff::Timestamp;

use crate::analysis::waiting::BUSY_SHARE;
use crate::model::words::count;
use crate::model::{Capture, CaptureSummary, Metric, Profile, Text, Unit};

/// "CPU time of processes matching php-fpm on web1"
pub fn title(profile: &Profile) -> String {
    title_of(profile.metric.title(), &profile.summary)
}

pub fn title_of(what: &str, summary: &CaptureSummary) -> String {
    let list = |preposition: &str, noun: &str, field: fn(&Capture) -> &Text| {
        let mut values: Vec<&str> = summary.captures.iter().map(|capture| &**field(capture)).collect();
        values.retain(|value| !value.is_empty());
        values.sort_unstable();
        values.dedup();
        match values.len() {
            0 => String::new(),
            1 | 2 => format!(" {preposition} {}", values.join(" and ")),
            n => format!(" {preposition} {}", count(n as u64, noun)),
        }
    };
    let subjects = list("of", "source", |c| &c.subject);
    let hosts = list("on", "host", |c| &c.host);
    format!("{what}{subjects}{hosts}")
}

/// "2026-03-01 12:00:00 UTC, 12.46 s in all: 1234 samples from 3 processes in 10.0s"
pub fn summary(profile: &Profile) -> String {
    let start = start(profile).map(|start| start.strftime("%F %T UTC").to_string());
    let unit = profile.metric.unit();
    let total = profile.total();
    let is_sample_count = unit == Unit::Count && total.value == total.count && !profile.metric.needs_alloc_trace();
    let total = (!is_sample_count).then(|| match profile.metric {
        Metric::Allocations => count(total.value, "block"),
        // The summary has the number of calls.
        metric if metric.shows_count() && metric != Metric::Io => {
            format!("{} in {}", unit.human(total.value), count(total.count, metric.counted()))
        }
        // Bare, it would pass for the length of the capture.
        _ if unit == Unit::Nanoseconds => format!("{} in all", unit.human(total.value)),
        _ => unit.human(total.value),
    });
    let facts: Vec<_> = start.into_iter().chain(total).chain(basis(&profile.summary, profile.metric)).collect();
    if facts.is_empty() { profile.summary.to_string() } else { format!("{}: {}", facts.join(", "), profile.summary) }
}

/// A warning, if the times depend much on what else the host was running.
pub fn busy_host(profile: &Profile) -> Option<String> {
    let queued = profile.run_queue_share();
    let percent = queued * 100.0;
    (queued >= BUSY_SHARE).then(|| {
        format!(
            "The host was short of CPU: {percent:.0}% of all this time, counted as waiting, was spent waiting for one."
        )
    })
}

/// How a memory metric was arrived at, unless it is the exact figure of one trace.
pub fn basis(summary: &CaptureSummary, metric: Metric) -> Vec<String> {
    let heap = &summary.alloc;
    let traces = match heap.held_in {
        _ if !metric.is_level() || heap.traces < 2 => None,
        1 if heap.whole_requests => Some("the one whole request".to_owned()),
        n if heap.whole_requests => Some(format!("the mean of {n} whole requests")),
        n if heap.is_mean => Some(format!("the mean of {n} partly traced requests")),
        _ => None,
    };
    let error = heap.errors.get(&metric).filter(|_| heap.sample_bytes > 0).map(|error| {
        let error = metric.unit().human(error.round() as u64);
        let interval = Unit::Bytes.human(heap.sample_bytes);
        format!("sampled every {interval} with a standard error of {error}")
    });
    traces.into_iter().chain(error).collect()
}

/// When the earliest capture began, if that is known.
pub fn start(profile: &Profile) -> Option<Timestamp> {
    let start = profile.summary.captures.iter().map(|capture| capture.start.0).filter(|&start| start != 0).min()?;
    Timestamp::from_microsecond(start.try_into().ok()?).ok()
}
