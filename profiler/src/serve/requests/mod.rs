//! Follows each request to its end, for `/metrics` and for traces.

mod labels;
mod totals;

use std::time::Duration;

use foldhash::HashMap;

use self::labels::RouteLabels;
pub use self::totals::{BUCKETS, RequestTotals, RouteTotals};
use super::push::RequestTrace;
use crate::analysis::route::RoutePattern;
use crate::linux::process;
use crate::model::{
    Dictionary, Event, Metric, Request, RouteNameId, Routed, SQLITE, Sample, Thread, Time, TraceParent,
};

/// Of a request that makes more calls, a trace has the longest.
const MAX_CALLS: usize = 1000;

pub struct RequestTracker {
    pub totals: RequestTotals,
    labels: RouteLabels,
    /// If traces are wanted, of the requests that take longer or fail.
    traces_from: Option<Duration>,
    /// By thread id and lane.
    open: HashMap<(u32, u32), OpenRequest>,
}

#[derive(Default)]
struct OpenRequest {
    start: Time,
    route: Option<RouteNameId>,
    /// The start of the last recording for which its route was repeated.
    repeated_for: Time,
    parent: Option<TraceParent>,
    calls: Vec<Sample>,
    dropped_calls: u64,
}

impl RequestTracker {
    pub fn new(patterns: Vec<RoutePattern>, traces_from: Option<Duration>) -> Self {
        let labels = RouteLabels::new(patterns);
        Self { totals: RequestTotals::default(), labels, traces_from, open: HashMap::default() }
    }

    /// Gives the trace of a request that has ended, if it is to have one.
    pub fn add_event(&mut self, names: &Dictionary, event: Event) -> Option<RequestTrace> {
        match event {
            Event::Sample(call) if call.metric == Metric::Io => self.add_call(names, call),
            Event::Routed(routed) => {
                self.open(routed.thread, routed.request).route = Some(routed.name);
            }
            Event::Traced(traced) => self.open(traced.thread, traced.request).parent = Some(traced.parent),
            Event::Saturated(full) => {
                self.totals.add_full_pool(&names.processes[full.process], full.end.since(full.start))
            }
            Event::Completed(completed) => {
                let open = self.open.remove(&(completed.thread.tid, completed.thread.lane));
                let mut open = open.filter(|open| open.start == completed.request.start).unwrap_or_default();
                let raw = self.labels.raw_route(names, completed.request.url?, open.route).clone();
                let label = self.labels.label(&raw, completed.outcome);
                self.totals.add_request(&names.processes[completed.thread.process], &completed, label.clone());
                if !completed.is_slow_or_failed(self.traces_from?) {
                    return None;
                }
                open.keep_longest_calls();
                let OpenRequest { parent, calls, dropped_calls, .. } = open;
                return Some(RequestTrace { completed, route: label, host: raw.host, parent, calls, dropped_calls });
            }
            _ => {}
        }
        None
    }

    /// A recording can be read alone, so it needs the route of a request that began before it did. This gives that once,
    /// to go ahead of the request's first event there.
    pub fn route_to_repeat(&mut self, event: Event, recording_start: Time) -> Option<Event> {
        let (thread, request) = event.owner().filter(|(_, request)| request.start < recording_start)?;
        let open = self.open.get_mut(&(thread.tid, thread.lane)).filter(|open| open.start == request.start)?;
        let is_new = std::mem::replace(&mut open.repeated_for, recording_start) != recording_start;
        open.route
            .filter(|_| is_new && request.url.is_some())
            .map(|name| Event::Routed(Routed { thread, request, name }))
    }

    /// Gives the routes and the calls' stacks ids in a new dictionary, and forgets the threads that have ended.
    pub fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        self.labels.forget_urls();
        self.open.retain(|&(tid, _), _| process::exists(tid));
        for open in self.open.values_mut() {
            open.route = open.route.map(|route| names.route_names.intern(old.route_names[route].clone()));
            open.calls.iter_mut().for_each(|call| call.stack = names.copy_stack(old, call.stack));
        }
    }

    fn add_call(&mut self, names: &Dictionary, call: Sample) {
        let Some(statement) = names.leaf(call.stack) else { return };
        self.totals.add_call(statement, &call);
        // SQLite's times are estimates, and have no start.
        if self.traces_from.is_some() && call.request.url.is_some() && &*statement.file != SQLITE {
            let open = self.open(call.thread, call.request);
            open.calls.push(call);
            if open.calls.len() == 2 * MAX_CALLS {
                open.keep_longest_calls();
            }
        }
    }

    fn open(&mut self, thread: Thread, request: Request) -> &mut OpenRequest {
        let open = self.open.entry((thread.tid, thread.lane)).or_default();
        if open.start != request.start {
            *open = OpenRequest { start: request.start, ..OpenRequest::default() };
        }
        open
    }
}

impl OpenRequest {
    fn keep_longest_calls(&mut self) {
        if self.calls.len() > MAX_CALLS {
            self.calls.sort_unstable_by_key(|call| std::cmp::Reverse(call.value));
            self.dropped_calls += self.calls.drain(MAX_CALLS..).count() as u64;
        }
    }
}
