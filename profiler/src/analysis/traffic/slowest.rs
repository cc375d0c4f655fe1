//! The longest single requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::calls::CallTotals;
use crate::model::{Dictionary, Metric, Outcome, Request, RequestId, Route, Text, Thread, Time, Weight};

#[derive(Clone, Debug)]
pub struct SingleRequest {
    pub id: RequestId,
    pub pid: u32,
    pub start: Time,
    /// Until its response, or if it wasn't seen whole, until its last sample.
    pub length: Duration,
    pub is_whole: bool,
    pub method: Text,
    pub route: Route,
    /// As it was asked for, so it is private.
    pub url: Text,
    pub outcome: Outcome,
    pub peak: u64,
    pub costs: BTreeMap<Metric, Weight>,
    pub calls: CallTotals,
}

#[derive(Debug, Default)]
pub struct Slowest {
    limit: usize,
    requests: Vec<SingleRequest>,
    /// A shorter one is known not to be among them.
    shortest: Duration,
}

impl SingleRequest {
    /// With no costs, and nothing of what only its end shows.
    pub fn new(names: &Dictionary, thread: Thread, request: Request, length: Duration) -> Self {
        Self {
            id: RequestId::new(thread, request),
            pid: names.processes[thread.process].pid,
            start: request.start,
            length,
            is_whole: false,
            method: Text::default(),
            route: request.route.map(|route| names.routes[route].clone()).unwrap_or_default(),
            url: request.url.map(|url| names.urls[url].clone()).unwrap_or_default(),
            outcome: Outcome::default(),
            peak: 0,
            costs: BTreeMap::new(),
            calls: CallTotals::default(),
        }
    }

    pub fn cost(&self, metric: Metric) -> Weight {
        self.costs.get(&metric).copied().unwrap_or_default()
    }
}

impl Slowest {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn add(&mut self, length: Duration, request: impl FnOnce() -> SingleRequest) {
        if self.limit == 0 || length < self.shortest {
            return;
        }
        self.requests.push(request());
        if self.requests.len() / 2 >= self.limit {
            self.keep_longest();
            self.shortest = self.requests.last().map_or(Duration::ZERO, |last| last.length);
        }
    }

    pub fn finish(mut self) -> Vec<SingleRequest> {
        self.keep_longest();
        self.requests
    }

    fn keep_longest(&mut self) {
        self.requests.sort_by_key(|request| (Reverse(request.length), request.start, request.pid));
        self.requests.truncate(self.limit);
    }
}
