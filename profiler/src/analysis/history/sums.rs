//! Sums logged requests by time and by route. Memory follows bars and routes, not requests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::log::{LoggedRequest, RequestLog};
use crate::analysis::route::{Folding, OTHER_ROUTES, RawName, RawRoute};
use crate::analysis::traffic::Lengths;
use crate::model::{Method, Outcome, RequestId, Text, Time};

const MOST_BARS: u64 = 180;
/// In seconds. Past the last, a bar is whole days wide.
const BAR_WIDTHS: [u64; 15] = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21_600];
/// How many of the slowest requests are listed, and of the failed ones.
const LISTED: usize = 100;
/// Before they are folded. Scanners make routes without end.
const MAX_RAW_ROUTES: usize = 20_000;

type RouteKey = (Method, RawRoute);

#[derive(Clone, Debug, Default)]
pub struct RequestSums {
    pub errors: u64,
    pub slow: u64,
    pub time: Duration,
    lengths: Lengths,
}

#[derive(Debug)]
pub struct ListedRequest {
    pub id: RequestId,
    pub span: Range<Time>,
    pub length: Duration,
    /// With its method.
    pub route: String,
    /// `None` if it wasn't seen to end, and so may have taken longer.
    pub outcome: Option<Outcome>,
}

#[derive(Debug)]
pub struct History {
    pub range: Range<Time>,
    pub slower_than: Duration,
    /// Where the first bar begins, which may be before the range does.
    pub origin: Time,
    pub bar_width: Duration,
    /// Each with the part of its time in which requests were watched.
    pub bars: Vec<(RequestSums, Duration)>,
    pub total: RequestSums,
    /// By their names, with the one that took most time first.
    pub routes: Vec<(String, RequestSums)>,
    /// The longest first, in all three.
    pub slowest: Vec<ListedRequest>,
    pub failed: Vec<ListedRequest>,
    /// The slow requests of the range that weren't seen to end in it, and so are in no sum.
    pub under_way: Vec<ListedRequest>,
    pub is_incomplete: bool,
    /// The name that each route was given.
    names: Vec<(RouteKey, String)>,
}

/// A request belongs to the moment at which it ended.
pub struct HistoryMeter {
    history: History,
    routes: IndexMap<RouteKey, RequestSums, foldhash::fast::RandomState>,
    /// With the name of the one route that is kept.
    only: Option<(HashSet<RouteKey>, String)>,
    slowest: Longest,
    failed: Longest,
    /// By id, each with its route and whether it was seen to end.
    under_way: HashMap<RequestId, (LoggedRequest, RouteKey, bool)>,
}

#[derive(Default)]
struct Longest(BinaryHeap<Reverse<LoggedRequest>>);

impl HistoryMeter {
    pub fn new(range: Range<Time>, slower_than: Duration) -> Self {
        const DAY: u64 = 86_400;
        let least = range.end.since(range.start).as_secs().div_ceil(MOST_BARS);
        let seconds = BAR_WIDTHS.into_iter().find(|&width| width >= least).unwrap_or(least.div_ceil(DAY) * DAY);
        let width = seconds * 1_000_000;
        let origin = Time(range.start.0 / width * width);
        let bars = vec![Default::default(); range.end.0.saturating_sub(origin.0).div_ceil(width) as usize];
        let history = History {
            range,
            slower_than,
            origin,
            bar_width: Duration::from_micros(width),
            bars,
            total: RequestSums::default(),
            routes: Vec::new(),
            slowest: Vec::new(),
            failed: Vec::new(),
            under_way: Vec::new(),
            is_incomplete: false,
            names: Vec::new(),
        };
        Self {
            history,
            routes: IndexMap::default(),
            only: None,
            slowest: Longest::default(),
            failed: Longest::default(),
            under_way: HashMap::default(),
        }
    }

    /// For one route of `all`, by its name there.
    pub fn of_route(all: History, route: &str) -> Self {
        let keys = all.names.into_iter().filter(|(_, name)| name == route).map(|(key, _)| key).collect();
        Self { only: Some((keys, route.to_owned())), ..Self::new(all.range, all.slower_than) }
    }

    pub fn add(&mut self, log: &RequestLog) {
        let History { origin, slower_than, .. } = self.history;
        let range = self.history.range.clone();
        let width = self.history.bar_width.as_micros() as u64;
        for span in &log.spans {
            self.history.add_watched(span);
            self.history.is_incomplete |= log.is_incomplete && span.start < range.end && span.end >= range.start;
        }
        let mut positions = vec![None; log.routes.len()];
        for request in log.requests.iter().filter(|request| range.contains(&request.end)) {
            let position = positions[request.route].get_or_insert_with(|| self.position_of(&log.routes[request.route]));
            let Some(route) = *position else { continue };
            self.routes[route].add(request, slower_than);
            self.history.bars[((request.end.0 - origin.0) / width) as usize].0.add(request, slower_than);
            self.slowest.offer(request, route);
            if request.outcome.is_error() {
                self.failed.offer(request, route);
            }
        }
        self.add_under_way(log);
    }

    /// Logs come in order, so what a later one has of a request replaces what an earlier one had.
    fn add_under_way(&mut self, log: &RequestLog) {
        let History { range, slower_than, .. } = &self.history;
        let is_kept = |(_, route): &RouteKey| {
            self.only.as_ref().is_none_or(|(keys, _)| keys.iter().any(|(_, kept)| kept == route))
        };
        let all =
            log.requests.iter().map(|request| (request, true)).chain(log.unfinished.iter().map(|one| (one, false)));
        for (request, has_ended) in all.filter(|(request, _)| request.length > *slower_than) {
            let route = &log.routes[request.route];
            if has_ended && request.end < range.end {
                self.under_way.remove(&request.id());
            } else if request.start < range.end && request.end >= range.start && is_kept(route) {
                self.under_way.insert(request.id(), (*request, route.clone(), has_ended));
            }
        }
    }

    /// `None` if the route isn't kept.
    fn position_of(&mut self, key: &RouteKey) -> Option<usize> {
        if self.only.as_ref().is_some_and(|(keys, _)| !keys.contains(key)) {
            return None;
        }
        let key = match self.routes.len() < MAX_RAW_ROUTES || self.routes.contains_key(key) {
            true => key.clone(),
            false => {
                let name = RawName::Fixed(Text::new(OTHER_ROUTES));
                (Method::default(), RawRoute { host: Text::default(), name, query: String::new() })
            }
        };
        let entry = self.routes.entry(key);
        let position = entry.index();
        entry.or_default();
        Some(position)
    }

    pub fn finish(self) -> History {
        let Self { mut history, routes, only, slowest, failed, under_way } = self;
        let folding = Folding::learn([routes.iter().map(|((_, route), sums)| (route, sums.count()))]);
        let name_of = |(method, route): &RouteKey| match &only {
            Some((_, name)) => name.clone(),
            None => format!("{} {}", method.text(), folding.route(route)).trim_start().to_owned(),
        };
        let mut by_name = BTreeMap::<String, RequestSums>::new();
        for (key, sums) in routes {
            let name = name_of(&key);
            history.total.merge(&sums);
            by_name.entry(name.clone()).or_default().merge(&sums);
            history.names.push((key, name));
        }
        let listed = |(request, route, has_ended): (LoggedRequest, RouteKey, bool)| {
            let listed = ListedRequest::new(&request, name_of(&route));
            ListedRequest { outcome: listed.outcome.filter(|_| has_ended), ..listed }
        };
        history.under_way = under_way.into_values().map(listed).collect();
        history.under_way.sort_by_key(|request| (Reverse(request.length), request.span.start));
        history.under_way.truncate(LISTED);
        history.routes = by_name.into_iter().collect();
        history.routes.sort_by_key(|(_, sums)| Reverse(sums.time));
        history.slowest = slowest.finish(&history.names);
        history.failed = failed.finish(&history.names);
        history
    }
}

impl History {
    fn add_watched(&mut self, span: &Range<Time>) {
        let mut start = self.origin;
        for (_, watched) in &mut self.bars {
            let end = start.plus(self.bar_width);
            *watched += end.min(span.end).min(self.range.end).since(start.max(span.start).max(self.range.start));
            start = end;
        }
    }
}

impl ListedRequest {
    fn new(request: &LoggedRequest, route: String) -> Self {
        let LoggedRequest { length, start, end, outcome, .. } = *request;
        Self { id: request.id(), span: start..end, length, route, outcome: Some(outcome) }
    }
}

impl RequestSums {
    pub fn count(&self) -> u64 {
        self.lengths.count()
    }

    pub fn longest(&self) -> Duration {
        self.lengths.longest()
    }

    /// Zero if there is no request.
    pub fn percentile(&self, percent: u64) -> Duration {
        Duration::from_nanos(self.lengths.percentile(percent))
    }

    fn add(&mut self, request: &LoggedRequest, slower_than: Duration) {
        self.errors += u64::from(request.outcome.is_error());
        self.slow += u64::from(request.length > slower_than);
        self.time = self.time.saturating_add(request.length);
        self.lengths.add(request.length);
    }

    fn merge(&mut self, other: &Self) {
        self.errors += other.errors;
        self.slow += other.slow;
        self.time = self.time.saturating_add(other.time);
        self.lengths.merge(&other.lengths);
    }
}

impl Longest {
    /// `route` is its position among all the routes.
    fn offer(&mut self, request: &LoggedRequest, route: usize) {
        if self.0.len() == LISTED {
            if self.0.peek().is_some_and(|Reverse(shortest)| shortest.length >= request.length) {
                return;
            }
            self.0.pop();
        }
        self.0.push(Reverse(LoggedRequest { route, ..*request }));
    }

    fn finish(self, names: &[(RouteKey, String)]) -> Vec<ListedRequest> {
        let listed =
            |Reverse(request): Reverse<LoggedRequest>| ListedRequest::new(&request, names[request.route].1.clone());
        self.0.into_sorted_vec().into_iter().map(listed).collect()
    }
}
