//! Single requests, each with its steps and its own stacks.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use super::columns::Sums;
use super::kept::KeptRequest;
use super::sites::Numbered;
use crate::analysis::traffic::{Costs, SingleRequest, Traffic};
use crate::analysis::waterfall::{StepKind, WaterfallMeter};
use crate::model::{Dictionary, Event, Weight};
use crate::render::views::waterfall::{self, WaterfallView};
use crate::render::views::{io, slowest};

/// A waterfall gives this many steps rows of their own.
const STEPS: usize = 150;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waterfalls {
    by_id: BTreeMap<String, Waterfall>,
    /// Steps refer to these by position, since most requests have the same ones.
    #[serde(serialize_with = "in_order")]
    texts: IndexSet<String>,
    method: &'static str,
}

#[derive(Serialize)]
struct Waterfall {
    title: String,
    /// `None` unless it is listed.
    route: Option<String>,
    facts: Vec<(&'static str, String)>,
    end: u64,
    steps: Vec<PageStep>,
    metrics: Vec<Sums<u64>>,
}

/// Its start, end and length; how many parts it has; its kind, its text and its caller's; and that caller's frame and line.
type PageStep = (u64, u64, u64, u64, usize, usize, usize, Option<u32>, u32);

impl Waterfalls {
    pub fn new(traffic: &Traffic) -> Self {
        Self { method: waterfall::method(&traffic.metrics), ..Self::default() }
    }

    /// `title` and `route` are as the page is to show them.
    pub fn add(
        &mut self,
        (kept, request): (&KeptRequest, &SingleRequest),
        (title, route): (String, Option<String>),
        traffic: &Traffic,
        numbered: &Numbered<'_>,
        names: &Dictionary,
    ) {
        self.by_id.entry(request.id.to_string()).or_insert_with(|| {
            let (end, steps) = steps(kept, traffic, numbered, &mut self.texts, names);
            Waterfall { title, route, facts: facts(request, traffic), end, steps, metrics: metrics(kept, numbered) }
        });
    }
}

fn in_order<S: Serializer>(texts: &IndexSet<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(texts)
}

fn facts(request: &SingleRequest, traffic: &Traffic) -> Vec<(&'static str, String)> {
    let mut table = slowest::table(&[request], &traffic.metrics);
    table.header.pop();
    let mut facts: Vec<_> = table.header.into_iter().zip(table.rows.concat()).collect();
    facts.insert(1, ("Process", request.pid.to_string()));
    facts
}

/// And when the last of them ends.
fn steps(
    kept: &KeptRequest,
    traffic: &Traffic,
    numbered: &Numbered<'_>,
    texts: &mut IndexSet<String>,
    names: &Dictionary,
) -> (u64, Vec<PageStep>) {
    let mut meter = WaterfallMeter::default();
    kept.events.iter().for_each(|&event| meter.add(event));
    let view = WaterfallView { traffic, steps: &meter.finish(names, kept.capture_start), names };
    let mut number = |text: String| texts.insert_full(text).0;
    let steps = view.rows(STEPS).into_iter().map(|row| {
        let is_single = row.steps == 1;
        let kind = number(if is_single { row.first.kind.to_string() } else { "several".to_owned() });
        let text = number(row.describe(io::TEXT_WIDTH));
        let from = number(view.caller(&row).unwrap_or_default());
        // A gap with no sample has no stack to lead to.
        let has_stack = is_single && (row.first.samples > 0 || matches!(row.first.kind, StepKind::Call(_)));
        let caller = row.first.caller.filter(|_| has_stack);
        let frame = caller.and_then(|site| numbered.frames.number_of(&names.frames[site.frame]));
        let parts = if is_single { row.first.count } else { row.steps as u64 };
        (row.first.span.start, row.end, row.length, parts, kind, text, from, frame, caller.map_or(0, |site| site.line))
    });
    (view.end(), steps.collect())
}

fn metrics(kept: &KeptRequest, numbered: &Numbered<'_>) -> Vec<Sums<u64>> {
    let mut costs = Costs::default();
    for event in &kept.events {
        if let Event::Sample(sample) = event {
            costs.add(sample.metric, sample.stack, Weight::of(sample));
        }
    }
    let sums = |metric| Sums::new(metric, costs.of(metric).map(|(stack, weight)| (stack, weight.value)), numbered);
    costs.totals().into_keys().map(sums).collect()
}
