//! Keeps samples by their time and their request.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use regex::Regex;

use super::mark::{Bound, Mark, Marks};
use super::route::Routes;
use crate::model::{
    AccessEvent, AllocChange, AllocEvent, CompletedRequest, Dictionary, Event, Method, Metric, Observation, Request,
    RequestId, Responded, Route, Sample, Thread, Time, UrlId,
};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Any one may match.
    pub url: Vec<Regex>,
    /// Likewise. Each is a route as a table has it, with or without its method and its host; or only a host.
    pub routes: Vec<String>,
    pub request: Option<RequestChoice>,
    pub slower_than: Option<Duration>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub from: Option<Bound>,
    pub to: Option<Bound>,
    /// Where some requests had all their function calls counted, leave out the calls of the others.
    pub only_whole_counts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestChoice {
    Id(RequestId),
    /// Of those that the rest of the selection keeps.
    Slowest,
}

impl Selection {
    pub fn keeps_url(&self, url: &str) -> bool {
        self.url.is_empty() || self.url.iter().any(|pattern| pattern.is_match(url))
    }

    /// A request that wasn't seen to end has no method.
    pub fn keeps_route(&self, method: Option<Method>, route: &Route, host: &str) -> bool {
        let is_named = |wanted: &str| [&route.to_string(), &*route.name, &*route.host, host].contains(&wanted);
        let with_method = |wanted: &String| Some(is_named(wanted.strip_prefix(&*method?.text())?.strip_prefix(' ')?));
        self.routes.is_empty() || self.routes.iter().any(|wanted| is_named(wanted) || with_method(wanted) == Some(true))
    }

    pub fn needs_times(&self) -> bool {
        self.slower_than.is_some() || self.request.is_some() || self.cuts_time()
    }

    /// Whether it keeps only a stretch of the recording.
    pub fn cuts_time(&self) -> bool {
        self.since.or(self.until).is_some() || self.from.is_some() || self.to.is_some()
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.from.iter().chain(&self.to).filter_map(Bound::mark)
    }
}

/// What has to be known about the whole stream before its first sample can be judged.
#[derive(Default)]
pub struct StreamIndex {
    pub metrics: BTreeSet<Metric>,
    pub marks: Marks,
    start: Option<Time>,
    slower_than: Option<Duration>,
    /// The start of each slow request.
    slow: HashMap<Thread, BTreeSet<Time>>,
    /// The start of each thread's latest request whose length is known.
    measured: HashMap<Thread, Time>,
    /// The threads and the starts of the requests that had all their function calls counted.
    counted: HashSet<(Thread, Time)>,
}

impl StreamIndex {
    pub fn new(selection: &Selection) -> Self {
        Self { slower_than: selection.slower_than, ..Self::default() }
    }

    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        if let Event::Start(capture) = event {
            let start = Some(names.captures[capture].start).filter(|start| start.0 != 0);
            self.metrics.extend(names.captures[capture].known_metrics());
            self.start = self.start.into_iter().chain(start).min();
        } else if let Event::Sample(Sample { time, thread, request, metric, .. }) = event {
            self.metrics.insert(metric);
            self.note_sighting(time, thread, request);
        } else if let Event::Counted(run) = event {
            self.counted.extend(run.request.url.map(|_| (run.thread, run.request.start)));
        } else if let Event::Access(access) = event {
            self.metrics.insert(Metric::Accesses);
            self.note_sighting(access.time, access.thread, access.request);
        } else if let Event::Responded(Responded { thread, request, time }) = event {
            self.note_length(thread, request, time.since(request.start));
        } else if let Event::Completed(completed) = event {
            self.note_length(completed.thread, completed.request, completed.length());
        } else if let Event::Alloc(event @ AllocEvent { time, thread, request, change }) = event {
            if matches!(change, AllocChange::Begin(_)) {
                self.metrics.extend(Metric::OF_ALLOC_TRACE);
            }
            self.marks.add_event(names, &event);
            self.note_sighting(time, thread, request);
        }
    }

    /// A request that isn't measured lasts until its last sample.
    fn note_sighting(&mut self, time: Time, thread: Thread, request: Request) {
        let is_slow = request.start.0 != 0 && self.slower_than.is_some_and(|limit| time.since(request.start) > limit);
        if is_slow && self.measured.get(&thread) != Some(&request.start) {
            self.slow.entry(thread).or_default().insert(request.start);
        }
    }

    fn note_length(&mut self, thread: Thread, request: Request, length: Duration) {
        let Some(limit) = self.slower_than else { return };
        self.measured.insert(thread, request.start);
        let slow = self.slow.entry(thread).or_default();
        if length > limit {
            slow.insert(request.start);
        } else {
            slow.remove(&request.start);
        }
    }
}

/// The stretch of time that is kept.
#[derive(Clone, Copy, Debug)]
pub struct TimeRange {
    first: Time,
    /// The first moment that is left out.
    last: Time,
}

impl Default for TimeRange {
    fn default() -> Self {
        Self { first: Time(0), last: Time(u64::MAX) }
    }
}

impl TimeRange {
    pub fn is_ahead(self, now: Time) -> bool {
        now < self.first
    }

    pub fn is_over(self, now: Time) -> bool {
        now >= self.last
    }

    /// The part of a long wait that lies inside. Any other sample, and a wait that is all outside, stay whole.
    pub fn clip(self, sample: Sample) -> Sample {
        let periods = sample.periods();
        let now = sample.time.0;
        let period = sample.value / periods / 1000;
        if periods == 1 || period == 0 {
            return sample;
        }
        let from =
            |time: Time| now.checked_sub(time.0).map_or(0, |since| (since / period).saturating_add(1).min(periods));
        let inside = from(self.last)..from(self.first);
        if inside.is_empty() { sample } else { sample.part(inside) }
    }

    /// The nearest moment inside, so that a capture's length becomes that of the part kept.
    pub fn clamp(self, time: Time) -> Time {
        time.clamp(self.first, self.last)
    }
}

pub struct Selector {
    selection: Selection,
    /// If the requests' routes are needed.
    pub routes: Option<Routes>,
    /// The one request that is kept.
    pub request: Option<RequestId>,
    urls: HashMap<UrlId, bool>,
    survey: StreamIndex,
    pub window: TimeRange,
}

impl Selector {
    /// The survey may be empty unless the selection [needs times](Selection::needs_times).
    pub fn new(selection: &Selection, survey: StreamIndex) -> Self {
        let start = survey.start.unwrap_or_default();
        let at = |bound: &Option<Bound>| {
            let offset = bound.as_ref()?.offset()?;
            Some(Time(start.0.saturating_add(offset.as_micros().try_into().unwrap_or(u64::MAX))))
        };
        let first = selection.since.max(at(&selection.from)).unwrap_or_default();
        let last = selection.until.into_iter().chain(at(&selection.to)).min().unwrap_or(Time(u64::MAX));
        Self {
            selection: selection.clone(),
            routes: None,
            request: if let Some(RequestChoice::Id(id)) = selection.request { Some(id) } else { None },
            urls: HashMap::default(),
            survey,
            window: TimeRange { first, last: last.max(first) },
        }
    }

    pub fn marks(&self) -> &Marks {
        &self.survey.marks
    }

    pub fn keeps(&mut self, names: &Dictionary, sample: &Sample) -> bool {
        let counted = &self.survey.counted;
        let is_unwanted_part = sample.metric == Metric::Calls
            && self.selection.only_whole_counts
            && !(counted.is_empty() || counted.contains(&(sample.thread, sample.request.start)));
        (self.window.first..self.window.last).contains(&sample.time)
            && !is_unwanted_part
            && self.keeps_request(names, sample.thread, sample.request)
    }

    /// A turn is part of no request, and its time counts whichever are kept.
    pub fn keeps_access(&mut self, names: &Dictionary, access: &AccessEvent) -> bool {
        (self.window.first..self.window.last).contains(&access.time)
            && (matches!(access.seen, Observation::Turn { .. })
                || self.keeps_request(names, access.thread, access.request))
    }

    /// One that the window cuts has only part of its costs there, and so counts as not seen whole.
    pub fn keeps_completed(&mut self, names: &Dictionary, completed: &CompletedRequest) -> bool {
        (self.window.first <= completed.request.start && completed.end < self.window.last)
            && self.keeps_request(names, completed.thread, completed.request)
    }

    #[inline]
    pub fn keeps_request(&mut self, names: &Dictionary, thread: Thread, request: Request) -> bool {
        let url_matches = |url| *self.urls.entry(url).or_insert_with(|| self.selection.keeps_url(&names.urls[url]));
        let is_on_route = |routes: &Routes| routes.of_wanted(thread, request).is_some();
        let is_slow = |starts: &BTreeSet<Time>| starts.contains(&request.start);
        (self.selection.url.is_empty() || request.url.is_some_and(url_matches))
            && (self.selection.routes.is_empty() || self.routes.as_ref().is_some_and(is_on_route))
            && self.request.is_none_or(|id| request.url.is_some() && id == RequestId::new(thread, request))
            && (self.survey.slower_than.is_none() || self.survey.slow.get(&thread).is_some_and(is_slow))
    }
}
