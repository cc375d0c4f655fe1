//! The requests of one recording, without their samples and their calls.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use foldhash::HashMap;

use crate::analysis::route::{Folding, RawRoute, RouteSurvey};
use crate::model::{
    CompletedRequest, Dictionary, Event, Loss, Method, Outcome, Request, RequestId, TableOf, Thread, Time,
};

const MAX_UNFINISHED: usize = 200;

#[derive(Debug, Default, PartialEq)]
pub struct RequestLog {
    /// When requests were being counted.
    pub spans: Vec<Range<Time>>,
    pub routes: Vec<(Method, RawRoute)>,
    pub requests: Vec<LoggedRequest>,
    /// The longest of those that weren't seen to end here, each up to its last sample.
    pub unfinished: Vec<LoggedRequest>,
    /// Some of that time's are missing.
    pub is_incomplete: bool,
    /// Its recording has no more to thin.
    pub is_thinned: bool,
}

/// They are ordered by their lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoggedRequest {
    /// Until its response.
    pub length: Duration,
    pub tid: u32,
    pub start: Time,
    pub end: Time,
    /// A position in [`RequestLog::routes`].
    pub route: usize,
    pub outcome: Outcome,
}

impl LoggedRequest {
    pub fn id(&self) -> RequestId {
        RequestId::of(self.tid, self.start)
    }
}

#[derive(Default)]
pub struct RequestLogger {
    survey: RouteSurvey,
    completed: Vec<CompletedRequest>,
    /// For the others: the time of the last sample, and that of the response if there has been one.
    sampled: HashMap<(Thread, Request), (Time, Option<Time>)>,
    /// A capture that follows calls always counts requests.
    has_calls: bool,
    log: RequestLog,
}

impl RequestLogger {
    #[inline]
    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        self.survey.add_event(names, event);
        match event {
            Event::Start(capture) => {
                let capture = &names.captures[capture];
                self.has_calls |= capture.has_calls;
                self.log.spans.push(capture.start..capture.start);
            }
            Event::End { time, .. } => self.log.spans.last_mut().into_iter().for_each(|span| span.end = time),
            Event::Sample(sample) if sample.request.url.is_some() && sample.request.start.0 != 0 => {
                let (last, _) = self.sampled.entry((sample.thread, sample.request)).or_default();
                *last = sample.time.max(*last);
            }
            Event::Responded(sent) => {
                self.sampled.entry((sent.thread, sent.request)).or_insert((sent.time, None)).1 = Some(sent.time)
            }
            Event::Completed(completed) => {
                self.sampled.remove(&(completed.thread, completed.request));
                self.completed.push(completed);
            }
            Event::Lost(Loss::Uncounted | Loss::Request | Loss::DamagedFile | Loss::Traced, _) => {
                self.log.is_incomplete = true;
            }
            _ => {}
        }
    }

    pub fn finish(self, names: &Dictionary) -> RequestLog {
        let Self { survey, completed, sampled, has_calls, mut log } = self;
        let unfolded = survey.finish(names, &[]);
        let folding = Folding::learn([unfolded.routes()]);
        let mut distinct = TableOf::default();
        let folded: Vec<_> = unfolded.routes().map(|(route, _)| distinct.intern(folding.fold(route))).collect();
        let mut routes = TableOf::default();
        let mut logged = |(thread, request): (Thread, Request), method, length, end, outcome| {
            let route = routes.intern((method, folded[unfolded.position_of(thread, request)?])).index();
            Some(LoggedRequest { length, tid: thread.tid, start: request.start, end, route, outcome })
        };
        for done in &completed {
            log.requests.extend(logged(
                (done.thread, done.request),
                done.method,
                done.length(),
                done.end,
                done.outcome,
            ));
        }
        let with_length = |(key @ (_, request), (last, responded)): ((_, Request), (Time, Option<Time>))| {
            (key, responded.unwrap_or(last).since(request.start), last.max(responded.unwrap_or(last)))
        };
        let mut unfinished: Vec<_> = sampled.into_iter().map(with_length).collect();
        unfinished.sort_by_key(|&(_, length, _)| Reverse(length));
        for (key, length, last) in unfinished.into_iter().take(MAX_UNFINISHED) {
            log.unfinished.extend(logged(key, Method::default(), length, last, Outcome::default()));
        }
        log.routes = routes.iter().map(|(_, &(method, route))| (method, distinct[route].clone())).collect();
        log.spans.retain(|_| has_calls || !completed.is_empty());
        log
    }
}
