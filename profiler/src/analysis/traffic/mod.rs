//! Sums requests by route. Memory follows routes, threads and distinct stacks, not requests.

mod calls;
mod change;
mod lengths;
mod row;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

pub use calls::CallTotal;
use calls::RequestCalls;
pub use change::{RouteChange, route_changes, shared_routes};
pub use lengths::Lengths;
pub use row::{Costs, Row};

use super::route::{MAX_ROUTES, RouteId, Routes};
use crate::model::{
    CompletedRequest, Dictionary, Event, Loss, Method, Metric, Request, Responded, Sample, Text, Thread, Time, Weight,
};

/// A count of requests is still a fair basis for costs if it misses one in this many.
const MISSED_REQUESTS: u64 = 50;

/// How far the number of requests that were seen whole can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CountAccuracy {
    #[default]
    Exact,
    /// Some requests went uncounted.
    AtLeast,
    /// They are calls of a request function, inferred from samples and waits. So are their lengths.
    Inferred,
}

/// The request that a thread was last sampled in. Its method is known only at its end.
#[derive(Debug, Default)]
struct Open {
    request: Request,
    last: Time,
    costs: Costs,
    /// When it finished its response, and what of `costs` has come since.
    responded: Option<Time>,
    costs_after: Costs,
    /// Before the response, and after it.
    calls: RequestCalls,
    calls_after: RequestCalls,
}

/// Takes shaped events.
#[derive(Debug, Default)]
pub struct TrafficMeter {
    routes: Routes,
    open: HashMap<Thread, Open>,
    whole: HashMap<(Method, RouteId), Row>,
    partial: HashMap<RouteId, Row>,
    metrics: BTreeSet<Metric>,
    capture_start: Time,
    /// Requests that began during a capture, and those of them whose end passed unseen.
    begun: u64,
    missed: u64,
    has_lost: bool,
    has_calls: bool,
}

#[derive(Debug, Default)]
pub struct Traffic {
    /// The requests that were seen from start to end, the costliest route first.
    pub whole: Vec<Row>,
    /// Those known only by their samples: under way when a capture began or ended, or not counted.
    pub partial: Vec<Row>,
    pub counts: CountAccuracy,
    /// What the samples measure.
    pub metrics: BTreeSet<Metric>,
    /// How many requests began during the captures, if they were counted.
    pub begun: Option<u64>,
}

impl TrafficMeter {
    pub fn add(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Start(capture) => {
                let capture = &names.captures[capture];
                self.capture_start = capture.start;
                // Either part of wall time may happen to have no sample.
                self.metrics.extend([Metric::Cpu, Metric::Wait].into_iter().filter(|_| capture.marks_waits));
                self.metrics.extend(capture.has_calls.then_some(Metric::Io));
            }
            Event::Sample(sample) if !sample.metric.needs_alloc_trace() => self.sample(names, &sample),
            Event::Responded(Responded { thread, request, time }) => {
                self.open(names, thread, request, time).responded = Some(time);
            }
            Event::Completed(completed) => self.completed(names, &completed),
            Event::Lost(Loss::Uncounted | Loss::Request, _) => self.has_lost = true,
            Event::End { .. } => {
                let mut open = Vec::from_iter(self.open.drain());
                // Which routes get a name of their own must not depend on the order of a hash map.
                open.sort_by_key(|(thread, open)| (open.request.start, thread.tid));
                open.into_iter().for_each(|(_, open)| self.close(names, &open));
            }
            _ => {}
        }
    }

    /// Ranks the routes by `metric`.
    pub fn finish(self, metric: Metric) -> Traffic {
        let ranked = |mut rows: Vec<Row>| {
            rows.sort_by_cached_key(|row| (Reverse((row.costs.total(metric).value, row.count())), row.name()));
            rows
        };
        let counts = match () {
            () if self.has_calls => CountAccuracy::Inferred,
            () if self.has_lost || self.missed > 0 => CountAccuracy::AtLeast,
            () => CountAccuracy::Exact,
        };
        let is_counted = !(self.whole.is_empty() || self.has_calls || self.has_lost);
        Traffic {
            begun: Some(self.begun).filter(|&begun| is_counted && begun > self.missed * MISSED_REQUESTS),
            whole: ranked(self.whole.into_values().collect()),
            partial: ranked(self.partial.into_values().collect()),
            counts,
            metrics: self.metrics,
        }
    }

    fn sample(&mut self, names: &Dictionary, sample: &Sample) {
        self.metrics.insert(sample.metric);
        if sample.request.url.is_none() {
            return;
        }
        let open = self.open(names, sample.thread, sample.request, sample.time);
        open.costs.add(sample.metric, sample.stack, Weight::of(sample));
        if open.responded.is_some() {
            open.costs_after.add(sample.metric, sample.stack, Weight::of(sample));
        }
        if sample.metric == Metric::Io {
            let calls = if open.responded.is_some() { &mut open.calls_after } else { &mut open.calls };
            calls.add(names, sample);
        }
    }

    /// The thread is in this request at `time`.
    fn open(&mut self, names: &Dictionary, thread: Thread, request: Request, time: Time) -> &mut Open {
        self.move_on(names, thread, request);
        let open = self.open.entry(thread).or_insert_with(|| Open { request, ..Open::default() });
        open.last = open.last.max(time);
        open
    }

    fn completed(&mut self, names: &Dictionary, completed: &CompletedRequest) {
        self.move_on(names, completed.thread, completed.request);
        let open = self.open.remove(&completed.thread);
        let Some(url) = completed.request.url else { return };
        let mut key = (completed.method, self.routes.of(names, url));
        // A client can make up methods too.
        if key.1 == RouteId::OTHER || self.whole.len() >= 2 * MAX_ROUTES && !self.whole.contains_key(&key) {
            key = (Method::default(), RouteId::OTHER);
        }
        let new = || Row { method: key.0.text(), route: Text::new(self.routes.name(key.1)), ..Row::default() };
        let row = self.whole.entry(key).or_insert_with(new);
        row.lengths.add(completed.length());
        if let Some(responded) = completed.responded {
            row.after_response.lengths.add(completed.end.since(responded));
            open.iter().for_each(|open| row.after_response.costs.merge(&open.costs_after));
        }
        row.peak = row.peak.max(completed.peak);
        if let Some(open) = &open {
            row.costs.merge(&open.costs);
            row.squares.add(&open.costs);
            row.calls.merge(&open.calls.totals());
            row.after_response.calls.merge(&open.calls_after.totals());
        }
        self.begun += u64::from(completed.request.start >= self.capture_start);
        self.has_calls |= !completed.is_exact;
    }

    /// Closes the thread's request if it is in another now.
    fn move_on(&mut self, names: &Dictionary, thread: Thread, request: Request) {
        if self.open.get(&thread).is_some_and(|open| open.request != request)
            && let Some(open) = self.open.remove(&thread)
        {
            self.missed += u64::from(open.request.start >= self.capture_start);
            self.close(names, &open);
        }
    }

    fn close(&mut self, names: &Dictionary, Open { request, last, costs, responded, calls, calls_after, .. }: &Open) {
        let Some(url) = request.url else { return };
        let route = self.routes.of(names, url);
        let new = || Row { route: Text::new(self.routes.name(route)), ..Row::default() };
        let row = self.partial.entry(route).or_insert_with(new);
        let last = responded.unwrap_or(*last);
        row.lengths.add(last.since(if request.start.0 == 0 { last } else { request.start }));
        row.costs.merge(costs);
        row.calls.merge(&calls.totals());
        row.calls.merge(&calls_after.totals());
        self.begun += u64::from(request.start >= self.capture_start);
    }
}

impl Traffic {
    pub fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.partial.is_empty()
    }
}
