//! The slowest requests, each with its waterfall and its own stacks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;

use super::choices::ChoiceSlot;
use super::columns::Sums;
use super::routes::RouteMenu;
use super::sites::Numbered;
use super::tables::{Link, PageRow, PageSection, PageTable};
use crate::analysis::traffic::{Costs, SingleRequest, Traffic, TrafficMeter};
use crate::analysis::waterfall::{StepKind, WaterfallMeter};
use crate::model::words::count;
use crate::model::{Dictionary, Event, Metric, Time, Weight};
use crate::render::views::waterfall::{self, WaterfallView};
use crate::render::views::{io, slowest};

/// How many requests are kept of all, and of each route.
const SLOWEST: usize = 100;
const SLOWEST_OF_ROUTE: usize = 5;
/// A waterfall gives this many steps rows of their own.
const STEPS: usize = 150;

struct Kept {
    length: Duration,
    route: ChoiceSlot,
    capture_start: Time,
    events: Vec<Event>,
}

/// The longest first, in each list.
#[derive(Default)]
pub struct LongestRequests {
    of_all: Vec<Rc<Kept>>,
    by_route: BTreeMap<ChoiceSlot, Vec<Rc<Kept>>>,
    /// By route, those that are kept and those that aren't.
    counts: BTreeMap<ChoiceSlot, u64>,
}

impl LongestRequests {
    /// Takes all the events of one request.
    pub fn add(&mut self, route: ChoiceSlot, events: Vec<Event>, capture_start: Time) {
        let Some(length) = length_of(&events) else { return };
        *self.counts.entry(route).or_default() += 1;
        let kept = Rc::new(Kept { length, route, capture_start, events });
        for (list, limit) in [(&mut self.of_all, SLOWEST), (self.by_route.entry(route).or_default(), SLOWEST_OF_ROUTE)]
        {
            list.insert(list.partition_point(|other| other.length >= length), Rc::clone(&kept));
            list.truncate(limit);
        }
    }
}

/// As a [`SingleRequest`] has it. One whose calls were counted has none.
fn length_of(events: &[Event]) -> Option<Duration> {
    let mut last = None;
    let mut responded = None;
    for event in events {
        match event {
            Event::Completed(completed) => return Some(completed.length()),
            Event::Responded(sent) => responded = Some(sent.time.since(sent.request.start)),
            Event::Sample(sample) if !sample.metric.distorts_time() => {
                last = last.max(Some(sample.time.since(sample.request.start)));
            }
            _ => {}
        }
    }
    responded.or(last)
}

pub struct PageRequests<'a> {
    traffic: &'a Traffic,
    /// The longest first.
    requests: Vec<(ChoiceSlot, SingleRequest)>,
    counts: BTreeMap<ChoiceSlot, u64>,
    waterfalls: Waterfalls,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waterfalls {
    by_id: BTreeMap<String, Waterfall>,
    /// Steps refer to these by position, since most requests have the same ones.
    texts: Vec<String>,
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

impl<'a> PageRequests<'a> {
    pub fn new(
        mut longest: LongestRequests,
        menu: &RouteMenu,
        traffic: &'a Traffic,
        numbered: &Numbered<'_>,
        names: &Dictionary,
    ) -> Self {
        let of_routes = menu.routes.iter().flat_map(|route| longest.by_route.remove(&route.slot).unwrap_or_default());
        let mut by_id = BTreeMap::new();
        let mut texts = IndexSet::new();
        let mut requests = Vec::new();
        for kept in longest.of_all.into_iter().chain(of_routes) {
            let Some(request) = single(&kept, names).filter(|one| !by_id.contains_key(&one.id.to_string())) else {
                continue;
            };
            let (end, steps) = steps(&kept, traffic, numbered, &mut texts, names);
            let waterfall = Waterfall {
                title: slowest::route(&request),
                route: menu.routes.iter().find(|route| route.slot == kept.route).map(|route| route.name.clone()),
                facts: facts(&request, traffic),
                end,
                steps,
                metrics: metrics(&kept, numbered),
            };
            by_id.insert(request.id.to_string(), waterfall);
            requests.push((kept.route, request));
        }
        requests.sort_by_key(|(_, request)| (Reverse(request.length), request.start, request.pid));
        let waterfalls =
            Waterfalls { by_id, texts: Vec::from_iter(texts), method: waterfall::method(&traffic.metrics) };
        Self { traffic, requests, counts: longest.counts, waterfalls }
    }

    /// Of one route, or of all.
    pub fn slowest(&self, route: Option<ChoiceSlot>) -> Vec<PageSection> {
        let is_kept = |slot: ChoiceSlot| route.is_none_or(|route| route == slot);
        let kept = self.requests.iter().filter(|(slot, _)| is_kept(*slot)).map(|(_, request)| request);
        let shown: Vec<_> = kept.take(SLOWEST).collect();
        if shown.is_empty() {
            return Vec::new();
        }
        let mut table = slowest::table(&shown, &self.traffic.metrics);
        table.header.remove(0);
        let row = |(mut cells, request): (Vec<String>, &&SingleRequest)| {
            let id = cells.remove(0);
            // The page holds no path.
            let name = Some(slowest::route(request));
            PageRow { name, link: Some(Link::Request { request: id }), ..PageRow::of(cells) }
        };
        let rows = table.rows.into_iter().zip(&shown).map(row).collect();
        table.header.rotate_right(1);
        let table = PageTable { header: table.header, rows, preview: vec!["Start, UTC", "Length"] };

        let all: u64 = self.counts.iter().filter(|(slot, _)| is_kept(**slot)).map(|(_, count)| count).sum();
        let left_out = (all > shown.len() as u64).then(|| {
            let all = count(all, "request");
            format!("These are the {} slowest of {all}; `--view slowest` lists any number.", shown.len())
        });
        let footnotes = slowest::accuracy(&shown);
        let notes = Vec::from_iter(left_out);
        vec![PageSection { title: slowest::TITLE, notes, tables: vec![table], footnotes, ..PageSection::default() }]
    }

    pub fn finish(self) -> Waterfalls {
        self.waterfalls
    }
}

fn single(kept: &Kept, names: &Dictionary) -> Option<SingleRequest> {
    let mut meter = TrafficMeter::with_slowest(1);
    let end = Event::End { time: Time::default(), cut: false };
    kept.events.iter().chain([&end]).for_each(|&event| meter.add(names, event));
    meter.finish(Metric::Cpu).slowest.pop()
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
    kept: &Kept,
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

fn metrics(kept: &Kept, numbered: &Numbered<'_>) -> Vec<Sums<u64>> {
    let mut costs = Costs::default();
    for event in &kept.events {
        if let Event::Sample(sample) = event {
            costs.add(sample.metric, sample.stack, Weight::of(sample));
        }
    }
    let sums = |metric| Sums::new(metric, costs.of(metric).map(|(stack, weight)| (stack, weight.value)), numbered);
    costs.totals().into_keys().map(sums).collect()
}
