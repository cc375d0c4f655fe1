//! `--view findings`: what is worth fixing, the costliest first.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::findings::{Accuracy, Cost, Finding, Findings, Place};
use crate::model::words::count;
use crate::model::{Profile, Unit};
use crate::render::json::JsonObject;
use crate::render::{Format, RenderOptions, View, heading};

const TITLE: &str = "Findings";
/// Text names this many of a finding's routes, and JSON all.
const ROUTES: usize = 4;
/// How many `record` prints as it ends.
const FIRST: usize = 3;

/// A finding in words, for a terminal and for the HTML report.
#[derive(Serialize)]
pub struct FindingText {
    pub title: String,
    /// Each has a label.
    pub rows: Vec<(&'static str, String)>,
}

/// `format` is text or JSON.
pub fn write(
    findings: &Findings,
    format: Format,
    profile: &Profile,
    options: &RenderOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let title = heading::title_of(TITLE, &profile.summary).replacen(" of ", " in ", 1);
    if format == Format::Json {
        let mut object = JsonObject::of_view(View::Findings, &title, profile, out)?;
        let is_known = findings.is_conclusive || !findings.found.is_empty();
        object.field("healthy", is_known.then_some(findings.found.is_empty()))?;
        object.field("notes", notes(findings))?;
        object.rows("findings", findings.found.iter().map(data))?;
        return object.end();
    }
    if options.brief.is_none() {
        writeln!(out, "{title}\n{}\n", heading::summary(profile))?;
    }
    let lines = listing(findings, options.rows(), "--limit shows more");
    lines.into_iter().chain(notes(findings)).try_for_each(|line| writeln!(out, "{line}"))
}

/// For the end of a capture. Of a script that has no finding, there is nothing to say.
pub fn first_few(findings: &Findings) -> Vec<String> {
    match findings.found.is_empty() {
        true if findings.is_conclusive && findings.requests > 0 => notes(findings),
        true => Vec::new(),
        false => {
            [String::new()].into_iter().chain(listing(findings, FIRST, "`--view findings` has them all")).collect()
        }
    }
}

fn listing(findings: &Findings, limit: usize, way_to_more: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, FindingText { title, rows }) in (1..).zip(findings.found.iter().take(limit).map(text)) {
        lines.push(format!("{number}. {title}"));
        lines.extend(rows.into_iter().map(|(label, text)| format!("   {label:7} {text}")));
        lines.push(String::new());
    }
    let rest = findings.found.len().saturating_sub(limit) as u64;
    lines.extend((rest > 0).then(|| format!("And {}; {way_to_more}.", count(rest, "other finding"))));
    lines
}

/// The verdict, if nothing was found, and what couldn't be checked.
pub fn notes(findings: &Findings) -> Vec<String> {
    let seen = [(findings.requests, "request"), (findings.scripts, "script")];
    let seen: Vec<_> = seen.into_iter().filter(|&(n, _)| n > 0).map(|(n, noun)| count(n, noun)).collect();
    let verdict = findings.found.is_empty().then(|| match findings.is_conclusive {
        true => format!("No findings: what was recorded of {} looks healthy.", seen.join(" and ")),
        false => "No findings, but too little time was sampled to call it healthy; record more requests.".to_owned(),
    });
    let unchecked = match (findings.lacks_waits, findings.lacks_io) {
        (true, true) => Some("Queries and waits weren't recorded, so they weren't checked; `-e wall` records them."),
        (true, false) => Some("Waits weren't recorded, so they weren't checked; `-e wall` records them."),
        (false, true) => Some("Queries weren't recorded, so they weren't checked; `-e wall` records them."),
        (false, false) => None,
    };
    verdict.into_iter().chain(unchecked.filter(|_| !seen.is_empty()).map(str::to_owned)).collect()
}

pub fn text(finding: &Finding) -> FindingText {
    let mut routes: Vec<_> = finding.routes.iter().take(ROUTES).map(ToString::to_string).collect();
    let rest = finding.routes.len().saturating_sub(ROUTES);
    routes.extend((rest > 0).then(|| format!("and {rest} more")));
    let label = match &finding.routes[..] {
        [first, ..] if first.is_script() => "Script",
        [_] => "Route",
        _ => "Routes",
    };
    let cost = finding.cost.map(|cost| ("Cost", cost_text(cost)));
    let rest = [
        (label, routes.join(", ")),
        ("Where", finding.place.to_string()),
        ("Seen", finding.evidence.clone()),
        ("Fix", finding.fix.clone()),
    ];
    FindingText { title: finding.title.clone(), rows: cost.into_iter().chain(rest).collect() }
}

/// "about 12.0 ms a request, 31% of the time"
fn cost_text(cost: Cost) -> String {
    let qualifier = match cost.accuracy {
        Accuracy::Measured => "",
        Accuracy::Sampled => "about ",
        Accuracy::AtMost => "at most ",
    };
    let time = Unit::Nanoseconds.human(cost.each());
    format!("{qualifier}{time} {}, {:.0}% of the time", cost.basis.phrase(), cost.percent())
}

fn data(finding: &Finding) -> Value {
    let line = if let Place::Line(line) = &finding.place { Some(line) } else { None };
    let micros = |time| Unit::Nanoseconds.printed(time);
    json!({
        "id": finding.id,
        "title": finding.title,
        "cost": finding.cost.map(|cost| micros(cost.each())),
        "per": finding.cost.map(|cost| cost.basis.to_string()),
        "accuracy": finding.cost.map(|cost| cost.accuracy.to_string()),
        "total": finding.cost.map(|cost| micros(cost.total)),
        "percent": finding.cost.map(Cost::percent),
        "routes": finding.routes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "place": line.map_or_else(|| finding.place.to_string(), |line| line.location()),
        "function": line.map(|line| &*line.function),
        "file": line.map(|line| &*line.file).filter(|file| !file.is_empty()),
        "line": line.map(|line| line.line).filter(|&line| line != 0),
        "evidence": finding.evidence,
        "fix": finding.fix,
    })
}
