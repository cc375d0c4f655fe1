//! The requests of one recording, without their samples and their calls.

use std::ops::Range;
use std::time::Duration;

use crate::analysis::route::{Folding, RawRoute, RouteSurvey};
use crate::model::{CompletedRequest, Dictionary, Event, Loss, Method, Outcome, TableOf, Time};

#[derive(Debug, Default, PartialEq)]
pub struct RequestLog {
    /// When requests were being watched.
    pub spans: Vec<Range<Time>>,
    pub routes: Vec<(Method, RawRoute)>,
    pub requests: Vec<LoggedRequest>,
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

#[derive(Default)]
pub struct RequestLogger {
    survey: RouteSurvey,
    completed: Vec<CompletedRequest>,
    log: RequestLog,
}

impl RequestLogger {
    #[inline]
    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        self.survey.add_event(names, event);
        match event {
            Event::Start(capture) => self.log.spans.push(names.captures[capture].start..names.captures[capture].start),
            Event::End { time, .. } => self.log.spans.last_mut().into_iter().for_each(|span| span.end = time),
            Event::Completed(completed) => self.completed.push(completed),
            Event::Lost(Loss::Uncounted | Loss::Request | Loss::DamagedFile | Loss::Traced, _) => {
                self.log.is_incomplete = true;
            }
            _ => {}
        }
    }

    pub fn finish(self, names: &Dictionary) -> RequestLog {
        let unfolded = self.survey.finish(names, &[]);
        let folding = Folding::learn([unfolded.routes()]);
        let mut distinct = TableOf::default();
        let folded: Vec<_> = unfolded.routes().map(|(route, _)| distinct.intern(folding.fold(route))).collect();
        let mut routes = TableOf::default();
        let requests = self.completed.iter().filter_map(|done| {
            let route = folded[unfolded.position_of(done.thread, done.request)?];
            Some(LoggedRequest {
                tid: done.thread.tid,
                start: done.request.start,
                length: done.length(),
                end: done.end,
                route: routes.intern((done.method, route)).index(),
                outcome: done.outcome,
            })
        });
        let requests = requests.collect();
        let routes = routes.iter().map(|(_, &(method, route))| (method, distinct[route].clone())).collect();
        RequestLog { routes, requests, ..self.log }
    }
}
