//! The samples of the last few seconds, or the blocks that are live.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use foldhash::HashMap;

use crate::analysis::allocations::ledger::{Ledger, UnknownStacks};
use crate::analysis::route::{Folding, RoutePattern, RouteSurvey, Routes};
use crate::linux::process;
use crate::model::{
    AllocChange, AllocEvent, Capture, CaptureSummary, CompletedRequest, Dictionary, Event, Metric, Request, Route,
    RouteNameId, Sample, Sink, TableOf, Thread, Time,
};

#[derive(Default)]
pub struct Window {
    length: Duration,
    samples: VecDeque<Sample>,
    completed: VecDeque<CompletedRequest>,
    /// What has been read of the routes of those requests, and of the one that each thread is in.
    routed: HashMap<(Thread, Request), RouteNameId>,
    patterns: Vec<RoutePattern>,
    heaps: Option<Heaps>,
    /// Of the whole capture.
    pub summary: CaptureSummary,
}

struct Heaps {
    ledger: Ledger,
    labels: UnknownStacks,
    /// What the last trace held at its end. A worker has nothing else to show between requests.
    last: Vec<Sample>,
}

/// The window as it was at one time.
pub struct WindowCosts {
    pub metric: Metric,
    pub capture: Capture,
    pub samples: Vec<Sample>,
    /// The requests that ended in it.
    pub completed: Vec<CompletedRequest>,
    /// So did these calls to other servers.
    pub calls: Vec<Sample>,
    pub routes: TableOf<Route>,
    pub length: Duration,
    /// Since the capture began.
    pub losses: String,
}

impl Window {
    pub fn new(length: Duration, patterns: Vec<RoutePattern>) -> Self {
        Self { length, patterns, ..Self::default() }
    }

    /// Shows live memory instead of time.
    pub fn follow_heaps(&mut self, names: &mut Dictionary) {
        self.heaps = Some(Heaps { ledger: Ledger::default(), labels: UnknownStacks::new(names), last: Vec::new() });
    }

    pub(super) fn costs(&mut self, now: Time, names: &Dictionary) -> WindowCosts {
        self.expire(now);
        let capture = self.summary.captures.last().cloned().unwrap_or_default();
        let length = now.since(capture.start).min(self.length);
        let (metric, samples) = match &self.heaps {
            Some(Heaps { ledger, labels, last }) => {
                let live = ledger.live(*labels);
                (Metric::Live, if live.is_empty() { last.clone() } else { live })
            }
            None => {
                let metric = if capture.marks_waits { Metric::Wall } else { Metric::Cpu };
                (metric, self.samples.iter().copied().filter(|sample| sample.metric == metric).collect())
            }
        };
        let completed = self.completed.iter().copied().collect();
        // A call comes a while after its end, so it can be behind later samples.
        let is_recent_call = |sample: &Sample| sample.metric == Metric::Io && now.since(sample.time) <= self.length;
        let calls = self.samples.iter().copied().filter(is_recent_call).collect();
        let losses = self.summary.losses.to_string();
        let mut costs =
            WindowCosts { metric, capture, samples, completed, calls, routes: TableOf::default(), length, losses };
        self.add_routes(&mut costs, names);
        costs
    }

    fn add_routes(
        &mut self,
        WindowCosts { samples, calls, completed, routes: table, .. }: &mut WindowCosts,
        names: &Dictionary,
    ) {
        let sampled = samples.iter().chain(&*calls).map(|sample| ((sample.thread, sample.request), None));
        let requests: HashMap<_, _> =
            sampled.chain(completed.iter().map(|one| ((one.thread, one.request), Some(one.method)))).collect();
        let mut survey = RouteSurvey::default();
        for (&key @ (thread, request), &method) in &requests {
            survey.add_request(thread, request, self.routed.get(&key).copied(), method);
        }
        let unfolded = survey.finish(names, &self.patterns);
        let folding = Folding::learn([unfolded.routes()]);
        let routes = Routes::new(unfolded, &folding, |_, _, _, _| true);
        let sampled = samples.iter_mut().chain(calls).map(|sample| (sample.thread, &mut sample.request));
        for (thread, request) in sampled.chain(completed.iter_mut().map(|one| (one.thread, &mut one.request))) {
            request.route = routes.of(thread, *request);
        }
        *table = routes.table;

        let mut latest = HashMap::<Thread, Time>::default();
        for (thread, request) in self.routed.keys() {
            latest.entry(*thread).and_modify(|start| *start = request.start.max(*start)).or_insert(request.start);
        }
        let may_go_on =
            |&(thread, request): &(Thread, Request)| latest[&thread] == request.start && process::exists(thread.tid);
        self.routed.retain(|key, _| requests.contains_key(key) || may_go_on(key));
    }

    /// Gives the samples, whose ids are those of `old`, ids in the dictionary that has replaced it.
    pub(super) fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        let mut copies = HashMap::default();
        for sample in &mut self.samples {
            sample.stack = *copies.entry(sample.stack).or_insert_with(|| names.copy_stack(old, sample.stack));
            names.copy_owner(old, &mut sample.thread, &mut sample.request);
        }
        for completed in &mut self.completed {
            names.copy_owner(old, &mut completed.thread, &mut completed.request);
        }
        for ((mut thread, mut request), name) in std::mem::take(&mut self.routed) {
            names.copy_owner(old, &mut thread, &mut request);
            self.routed.insert((thread, request), names.route_names.intern(old.route_names[name].clone()));
        }
    }

    fn expire(&mut self, now: Time) {
        while self.samples.pop_front_if(|sample| now.since(sample.time) > self.length).is_some() {}
        while self.completed.pop_front_if(|completed| now.since(completed.end) > self.length).is_some() {}
    }
}

impl Sink for Window {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        self.summary.add_event(names, event);
        if let Event::Sample(sample) = event {
            self.expire(sample.time);
            self.samples.push_back(sample);
        } else if let Event::Completed(completed) = event {
            self.expire(completed.end);
            self.completed.push_back(completed);
        } else if let Event::Routed(routed) = event {
            self.routed.insert((routed.thread, routed.request), routed.name);
        }
        if let Some(Heaps { ledger, labels, last }) = &mut self.heaps {
            if let Event::Alloc(AllocEvent { change: AllocChange::End, .. }) = event {
                *last = ledger.live(*labels);
            }
            ledger.add(names, &event, &mut ());
        }
        Ok(())
    }
}
