//! `--view waterfall`: one request in time order.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::costs::time_of_day;
use super::io::place_of;
use super::slowest;
use crate::analysis::origin::is_hook_runner;
use crate::analysis::traffic::Traffic;
use crate::analysis::waterfall::{Step, StepKind};
use crate::model::words::count;
use crate::model::words::shortened;
use crate::model::{CallKind, Dictionary, Metric, Profile, Unit};
use crate::render::json::JsonObject;
use crate::render::sheet::{Sheet, Table};
use crate::render::{Format, RenderOptions, View, heading};

const TITLE: &str = "One request";
const DEFAULT_STEPS: usize = 60;
const BAR_WIDTH: u64 = 24;
const TEXT_WIDTH: usize = 120;
/// Text leaves out a gap between calls that has no sample and is under one part in this many of the request.
const SHORT_GAP: u64 = 100;

pub struct WaterfallView<'a> {
    /// It has the one request.
    pub traffic: &'a Traffic,
    pub steps: &'a [Step],
    pub names: &'a Dictionary,
}

/// A step, or several short ones in a row. Times are in microseconds.
pub struct StepRow<'a> {
    pub first: &'a Step,
    pub steps: usize,
    pub end: u64,
    pub length: u64,
}

impl StepRow<'_> {
    /// A statement is cut to `width` characters.
    pub fn describe(&self, width: usize) -> String {
        if self.steps > 1 {
            format!("[{}]", count(self.steps as u64, "short step"))
        } else {
            describe(self.first, width)
        }
    }
}

impl WaterfallView<'_> {
    /// `format` is text or JSON.
    pub fn write(
        &self,
        format: Format,
        profile: &Profile,
        options: &RenderOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let title = heading::title_of(TITLE, &profile.summary);
        if format != Format::Json {
            return self.sheet(options.limit.unwrap_or(DEFAULT_STEPS)).write_titled(
                &title,
                profile,
                options.brief.is_some(),
                out,
            );
        }
        let mut object = JsonObject::of_view(View::Waterfall, &title, profile, out)?;
        object.field("request", self.traffic.slowest.first().map(|request| slowest::data(request, self.traffic)))?;
        object.field("notes", self.notes())?;
        object.rows("steps", self.steps.iter().map(|step| self.step_data(step)))?;
        object.end()
    }

    /// The `limit` longest steps have rows of their own.
    fn sheet(&self, limit: usize) -> Sheet {
        let end = self.end();
        let mut rows = Vec::new();
        for row in self.rows(limit) {
            let bar = bar(&row, end);
            let text = row.describe(TEXT_WIDTH);
            rows.push(vec![human(row.first.span.start), human(row.length), bar, text]);
            let caller = self.caller(&row).map(|caller| format!("  from {caller}"));
            rows.extend(caller.map(|caller| vec![String::new(), String::new(), String::new(), caller]));
        }
        Sheet { notes: self.notes(), tables: vec![Table { header: vec!["Start", "Length", "When", "Step"], rows }] }
    }

    /// Of the last step.
    pub fn end(&self) -> u64 {
        self.steps.iter().map(|step| step.span.end).max().unwrap_or(0).max(1)
    }

    /// The `limit` longest steps have rows of their own.
    pub fn rows(&self, limit: usize) -> Vec<StepRow<'_>> {
        let end = self.end();
        let is_slight = |step: &&Step| step.kind == StepKind::Php && step.samples == 0 && step.length < end / SHORT_GAP;
        let steps: Vec<_> = self.steps.iter().filter(|step| !is_slight(step)).collect();
        let mut lengths: Vec<_> = steps.iter().map(|step| step.length).collect();
        lengths.sort_unstable();
        let is_short = |step: &Step| {
            step.kind != StepKind::Response
                && lengths.iter().rev().nth(limit).is_some_and(|&longest| step.length <= longest)
        };
        let runs = steps.chunk_by(|a, b| is_short(a) && is_short(b));
        let rows = runs.filter_map(|run| {
            let end = run.iter().map(|step| step.span.end).max()?;
            Some(StepRow {
                first: run.first()?,
                steps: run.len(),
                end,
                length: run.iter().map(|step| step.length).sum(),
            })
        });
        rows.collect()
    }

    fn notes(&self) -> Vec<String> {
        let subject = self.traffic.slowest.first().map(|request| {
            let status =
                Some(request.outcome.to_string()).filter(|status| status != "-").map(|status| format!(", {status}"));
            let length = slowest::length(request);
            format!(
                "{}: {length} from {} UTC{}",
                slowest::route_and_path(request),
                time_of_day(request.start),
                status.unwrap_or_default()
            )
        });
        subject.into_iter().chain([method(&self.traffic.metrics).to_owned()]).collect()
    }

    /// Unless the step's own text says as much.
    pub fn caller(&self, row: &StepRow<'_>) -> Option<String> {
        let site = row.first.caller.filter(|_| row.steps == 1)?;
        let frame = &self.names.frames[site.frame];
        (frame.name != row.first.text && !is_hook_runner(frame)).then(|| place_of(&frame.name, &frame.file, site.line))
    }

    fn step_data(&self, step: &Step) -> Value {
        let caller = step.caller.map(|site| {
            let frame = &self.names.frames[site.frame];
            let file = Some(&*frame.file).filter(|file| !file.is_empty());
            json!({ "function": &*frame.name, "file": file, "line": Some(site.line).filter(|&line| line != 0) })
        });
        let is_call = matches!(step.kind, StepKind::Call(_));
        json!({
            "start": step.span.start,
            "end": step.span.end,
            "length": step.length,
            "kind": step.kind.to_string(),
            "count": step.count,
            "text": Some(&*step.text).filter(|text| !text.is_empty()),
            "peer": is_call.then_some(&*step.peer),
            "caller": caller,
            "samples": (!is_call).then_some(step.samples),
        })
    }
}

/// What is exact, and what is not.
pub fn method(metrics: &BTreeSet<Metric>) -> &'static str {
    match metrics.contains(&Metric::Io) {
        true => "Calls and the time between them are measured. What PHP did in that time is an estimate from samples.",
        false => "What PHP did is an estimate from samples. Record with `-e wall` to see its queries and its waits.",
    }
}

fn human(microseconds: u64) -> String {
    Unit::Nanoseconds.human(microseconds.saturating_mul(1000))
}

fn describe(step: &Step, width: usize) -> String {
    let text = shortened(&step.text, width);
    let times = if step.count > 1 { format!("×{} ", step.count) } else { String::new() };
    match step.kind {
        StepKind::Call(_) if step.count == 0 => format!("more of {text}"),
        StepKind::Call(CallKind::Other) if step.text != step.peer => format!("{times}{text} at {}", step.peer),
        StepKind::Call(kind @ (CallKind::Redis | CallKind::Memcached)) => format!("{times}{} {text}", kind.title()),
        StepKind::Call(_) => format!("{times}{text}"),
        StepKind::Php | StepKind::Wait => {
            let what = if step.count > 1 { "PHP between those calls" } else { "PHP" };
            match step.samples {
                _ if text.is_empty() => what.to_owned(),
                1 => format!("{what}, seen once in {text}"),
                _ => format!("{what}, in {text}"),
            }
        }
        StepKind::Response => "[the client has its response]".to_owned(),
        StepKind::Unseen => "[before the capture]".to_owned(),
        StepKind::Thinned => "[its steps were thinned out, to stay within --max-disk]".to_owned(),
    }
}

/// On a scale that ends at `end`. It is shaded where other steps share that time.
fn bar(row: &StepRow<'_>, end: u64) -> String {
    let column = |time: u64| (u128::from(time) * u128::from(BAR_WIDTH) / u128::from(end)) as u64;
    let from = column(row.first.span.start).min(BAR_WIDTH - 1);
    let filled = from..column(row.end).max(from + 1);
    let mark = if row.steps > 1 || row.first.count > 1 { '░' } else { '█' };
    (0..BAR_WIDTH).map(|at| if filled.contains(&at) { mark } else { '·' }).collect()
}
