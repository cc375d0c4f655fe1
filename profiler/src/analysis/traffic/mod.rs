//! Sums requests by route. Memory follows routes, threads and distinct stacks, not requests.

mod calls;
mod change;
mod hottest;
mod lengths;
mod pools;
mod row;
mod slowest;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

pub use calls::CallTotals;
use calls::RequestCalls;
pub use change::{RouteChange, route_changes, shared_routes};
pub use hottest::HottestPath;
pub use lengths::Lengths;
pub use pools::{FullPool, FullPools};
pub use row::{Costs, Row};
pub use slowest::SingleRequest;
use slowest::Slowest;

use super::route::{MAX_ROUTES, OTHER_ROUTES};
use crate::model::{
    CompletedRequest, Dictionary, Event, Loss, Method, Metric, Request, Responded, Route, RouteId, Sample, Text,
    Thread, Time, Weight,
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
    /// An early release inferred them, and their lengths, from samples and waits.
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
    open: HashMap<Thread, Open>,
    /// `None` stands for the other routes.
    whole: HashMap<Option<(Method, RouteId)>, Row>,
    partial: HashMap<RouteId, Row>,
    metrics: BTreeSet<Metric>,
    capture_start: Time,
    /// Requests that began during a capture, and those of them whose end passed unseen.
    begun: u64,
    missed: u64,
    has_lost: bool,
    is_inferred: bool,
    slowest: Slowest,
    pools: FullPools,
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
    /// The longest first.
    pub slowest: Vec<SingleRequest>,
    pub full_pools: Vec<FullPool>,
}

impl TrafficMeter {
    /// It lists up to this many single requests too.
    pub fn with_slowest(limit: usize) -> Self {
        Self { slowest: Slowest::new(limit), ..Self::default() }
    }

    pub fn add(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Start(capture) => {
                let capture = &names.captures[capture];
                self.capture_start = capture.start;
                // Either part of wall time may happen to have no sample.
                self.metrics.extend([Metric::Cpu, Metric::Wait].into_iter().filter(|_| capture.marks_waits));
                self.metrics.extend(capture.has_calls.then_some(Metric::Io));
            }
            Event::Sample(sample) if !sample.metric.distorts_time() => self.sample(names, &sample),
            Event::Responded(Responded { thread, request, time }) => {
                let open = self.open(names, thread, request, time);
                open.responded = Some(time);
                open.costs_after = Costs::default();
            }
            Event::Completed(completed) => self.completed(names, &completed),
            Event::Saturated(saturation) => self.pools.add(names, saturation),
            Event::Lost(Loss::Uncounted | Loss::Request, _) => self.has_lost = true,
            Event::End { .. } => {
                for (thread, open) in std::mem::take(&mut self.open) {
                    self.close(names, thread, &open);
                }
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
            () if self.is_inferred => CountAccuracy::Inferred,
            () if self.has_lost || self.missed > 0 => CountAccuracy::AtLeast,
            () => CountAccuracy::Exact,
        };
        let is_counted = !(self.whole.is_empty() || self.is_inferred || self.has_lost);
        Traffic {
            begun: Some(self.begun).filter(|&begun| is_counted && begun > self.missed * MISSED_REQUESTS),
            whole: ranked(self.whole.into_values().collect()),
            partial: ranked(self.partial.into_values().collect()),
            counts,
            metrics: self.metrics,
            slowest: self.slowest.finish(),
            full_pools: self.pools.finish(),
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
        let Some(route) = completed.request.route else { return };
        let key = Some((completed.method, route)).filter(|_| &*names.routes[route].name != OTHER_ROUTES);
        // A client can make up methods too.
        let key = key.filter(|&key| self.whole.len() < 2 * MAX_ROUTES || self.whole.contains_key(&Some(key)));
        let row = self.whole.entry(key).or_insert_with(|| match key {
            Some((method, route)) => {
                Row { method: method.text(), route: names.routes[route].clone(), ..Row::default() }
            }
            None => Row { route: Route { name: Text::new(OTHER_ROUTES), ..Route::default() }, ..Row::default() },
        });
        *row.outcomes.entry(completed.outcome).or_default() += 1;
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
        let open = open.unwrap_or_default();
        self.slowest.add(completed.length(), || SingleRequest {
            method: completed.method.text(),
            outcome: completed.outcome,
            peak: completed.peak,
            is_whole: true,
            ..open.single(names, completed.thread, completed.request, completed.length())
        });
        self.begun += u64::from(completed.request.start >= self.capture_start);
        self.is_inferred |= !completed.is_exact;
    }

    /// Closes the thread's request if it is in another now.
    fn move_on(&mut self, names: &Dictionary, thread: Thread, request: Request) {
        if self.open.get(&thread).is_some_and(|open| open.request != request)
            && let Some(open) = self.open.remove(&thread)
        {
            self.missed += u64::from(open.request.start >= self.capture_start);
            self.close(names, thread, &open);
        }
    }

    fn close(&mut self, names: &Dictionary, thread: Thread, open: &Open) {
        let Open { request, last, costs, responded, calls, calls_after, .. } = open;
        let Some(route) = request.route else { return };
        let row =
            self.partial.entry(route).or_insert_with(|| Row { route: names.routes[route].clone(), ..Row::default() });
        if request.start.0 == 0 {
            row.is_uncounted = true;
        } else {
            let length = responded.unwrap_or(*last).since(request.start);
            row.lengths.add(length);
            self.slowest.add(length, || open.single(names, thread, *request, length));
        }
        row.costs.merge(costs);
        row.calls.merge(&calls.totals());
        row.calls.merge(&calls_after.totals());
        self.begun += u64::from(request.start >= self.capture_start);
    }
}

impl Open {
    /// With its costs up to its response.
    fn single(&self, names: &Dictionary, thread: Thread, request: Request, length: Duration) -> SingleRequest {
        let mut costs = self.costs.totals();
        for (metric, after) in self.costs_after.totals() {
            costs.entry(metric).and_modify(|all| *all = all.without(after));
        }
        SingleRequest { costs, calls: self.calls.totals(), ..SingleRequest::new(names, thread, request, length) }
    }
}

impl Traffic {
    pub fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.partial.is_empty()
    }
}
