//! Which request each thread is in.

use foldhash::HashMap;
use profiler_common::wire::{self, Boundary, RawSite, Tag};
use regex::Regex;

use crate::bpf::record::RawStack;
use crate::linux::process;
use crate::model::{
    CompletedRequest, Dictionary, Event, Method, Pseudo, Request, Responded, Sample, StackId, Text, Thread, Time, UrlId,
};
use crate::php::request::route_of;

/// Which requests are wanted, and what makes one.
#[derive(Clone, Debug, Default)]
pub struct RequestRules {
    /// Unless it is empty, only requests whose path matches are captured.
    pub urls: Vec<Regex>,
    /// A call of one of these functions is a request, named after it, and time outside is idle.
    pub functions: Vec<String>,
    /// These keys of the query are part of a request's URL.
    pub query_keys: Vec<String>,
    /// Stop after this many.
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The last that the programs sent.
    url: Option<UrlId>,
    method: Method,
    is_wanted: bool,
    /// Of a request that was seen to start, and hasn't ended.
    start: Option<Time>,
    /// When that request finished its response, if it has.
    responded: Option<Time>,
    /// Of a request that wasn't seen to start: that start, and its last sample, or `None` once it has responded.
    sampled: (Time, Option<Time>),
    /// Under [`RequestRules::functions`], the last time that it was seen inside one.
    last_inside: Time,
}

#[derive(Default)]
pub struct ThreadRequests {
    rules: RequestRules,
    threads: HashMap<u32, State>,
    /// The programs' ids for [`RequestRules::functions`].
    functions: HashMap<u64, Text>,
    /// How many wanted requests have ended.
    completed: u64,
    /// How many requests of any kind have been seen to end.
    pub counted: u64,
}

impl ThreadRequests {
    pub fn new(rules: RequestRules) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn are_calls(&self) -> bool {
        !self.rules.functions.is_empty()
    }

    pub fn is_request_function(&self, name: &str) -> bool {
        self.rules.functions.iter().any(|wanted| wanted.trim_start_matches('\\').eq_ignore_ascii_case(name))
    }

    pub fn learn_name(&mut self, id: u64, name: &Text) {
        if self.is_request_function(name) {
            self.functions.insert(id, name.clone());
        }
    }

    pub fn learn_url(&mut self, url: &wire::Url, text: &[u8], names: &mut Dictionary) {
        if !self.are_calls() {
            self.set_url(url.tid, Method::new(&url.method), self.route_of(text), names);
        }
    }

    pub fn route_of(&self, url: &[u8]) -> Text {
        route_of(url, &self.rules.query_keys)
    }

    pub fn set_url(&mut self, tid: u32, method: Method, path: Text, names: &mut Dictionary) {
        let state = self.threads.entry(tid).or_default();
        state.is_wanted = self.rules.urls.iter().any(|pattern| pattern.is_match(&path));
        state.url = Some(names.urls.intern(path));
        state.method = method;
    }

    /// The thread's request. `started` is its start as the programs give it, for one that wasn't seen to start.
    pub fn known(&self, tid: u32, has_url: bool, started: Time) -> Request {
        let state = self.threads.get(&tid).copied().unwrap_or_default();
        let url = state.url.filter(|_| state.start.is_some() || has_url && !self.are_calls());
        let own_start = if self.are_calls() { Time(0) } else { started };
        Request { url, start: state.start.unwrap_or(own_start) }
    }

    /// The same, unless it is one that isn't wanted.
    pub fn current(&self, tid: u32, has_url: bool, started: Time) -> Option<Request> {
        let request = self.known(tid, has_url, started);
        let is_wanted = || request.url.is_some() && self.threads.get(&tid).is_some_and(|state| state.is_wanted);
        (!self.is_done() && (self.rules.urls.is_empty() || is_wanted())).then_some(request)
    }

    /// As many requests as were asked for have ended.
    pub fn is_done(&self) -> bool {
        self.rules.limit.is_some_and(|limit| self.completed >= limit)
    }

    /// Gives the end of a response or of a request, if that request is wanted and was seen to start.
    pub fn on_boundary(&mut self, boundary: &Boundary, thread: Thread, time: Time) -> Option<Event> {
        let state = self.threads.entry(thread.tid).or_default();
        match boundary.tag {
            Tag::RequestStart => {
                state.start = boundary.has_url.then_some(time);
                state.responded = None;
                None
            }
            Tag::ResponseEnd if state.start.is_some() && state.responded.is_none() => {
                state.responded = Some(time);
                Some(Event::Responded(Responded { thread, request: self.current(thread.tid, true, Time(0))?, time }))
            }
            Tag::RequestEnd => self.end(thread, time, boundary.peak, true).map(Event::Completed),
            _ => None,
        }
    }

    /// Gives the end of an uncounted request's response at the first sample after it, as the earliest that it can be.
    pub fn on_sample(&mut self, sample: &Sample, has_responded: bool) -> Option<Responded> {
        let Sample { thread, request, time, .. } = *sample;
        let state = self.threads.get_mut(&thread.tid).filter(|state| state.start.is_none() && request.url.is_some())?;
        let (start, last) = std::mem::replace(&mut state.sampled, (request.start, (!has_responded).then_some(time)));
        let time = if start == request.start { last? } else { request.start };
        (has_responded && request.start.0 != 0).then_some(Responded { thread, request, time })
    }

    /// Notes whether a thread is inside a request function, and gives the call that it has left.
    pub fn on_stack(
        &mut self,
        thread: Thread,
        time: Time,
        raw: &RawStack<'_>,
        names: &mut Dictionary,
    ) -> Option<CompletedRequest> {
        let mut ids = raw.sites().map(|site| site.name);
        let outermost = ids.clone().rev().find_map(|id| self.functions.get(&id)).cloned();
        if outermost.is_none() && ids.any(|id| id == RawSite::CUT.name) {
            return None;
        }
        self.on_function(thread, time, outermost, names)
    }

    /// The same from a stack that has been built.
    pub fn on_built_stack(
        &mut self,
        thread: Thread,
        time: Time,
        stack: StackId,
        names: &mut Dictionary,
    ) -> Option<CompletedRequest> {
        let mut functions = names.stacks.leaf_first(stack).map(|site| &names.frames[site.frame].name);
        let outermost = functions.clone().filter(|name| self.is_request_function(name)).last().cloned();
        let is_gap = |name: &Text| [Pseudo::Truncated, Pseudo::Incomplete].iter().any(|gap| gap.name() == &**name);
        if outermost.is_none() && functions.any(is_gap) {
            return None;
        }
        drop(functions);
        self.on_function(thread, time, outermost, names)
    }

    /// `outermost` is the request function that the thread is inside.
    fn on_function(
        &mut self,
        thread: Thread,
        time: Time,
        outermost: Option<Text>,
        names: &mut Dictionary,
    ) -> Option<CompletedRequest> {
        let state = self.threads.get(&thread.tid).copied().unwrap_or_default();
        let has_left = state.url.map(|url| &names.urls[url]) != outermost.as_ref();
        // It ended at some time between the last two looks.
        let completed =
            has_left.then(|| self.end(thread, Time(state.last_inside.0.midpoint(time.0)), 0, false)).flatten();
        if let Some(name) = outermost {
            self.enter_call(thread.tid, time, name, names);
        }
        completed
    }

    /// The thread is known to have been inside the request function `name` until `time`.
    pub fn enter_call(&mut self, tid: u32, time: Time, name: Text, names: &mut Dictionary) {
        if self.threads.get(&tid).is_none_or(|state| state.start.is_none()) {
            self.set_url(tid, Method::default(), name, names);
        }
        let state = self.threads.entry(tid).or_default();
        state.start = state.start.or(Some(time));
        state.last_inside = time;
    }

    /// A wait shows that the thread stayed where it was until `time`.
    pub fn extend(&mut self, tid: u32, time: Time) {
        self.threads.entry(tid).and_modify(|state| state.last_inside = state.last_inside.max(time));
    }

    /// No request will be seen to end from here on.
    pub fn stop_counting(&mut self) {
        self.threads.values_mut().for_each(|state| state.start = None);
    }

    /// Gives the URLs ids in a new dictionary, and forgets the threads that have ended.
    pub fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        self.threads.retain(|&tid, _| process::exists(tid));
        for url in self.threads.values_mut().filter_map(|state| state.url.as_mut()) {
            *url = names.urls.intern(old.urls[*url].clone());
        }
    }

    fn end(&mut self, thread: Thread, end: Time, peak: u64, is_exact: bool) -> Option<CompletedRequest> {
        let request = self.current(thread.tid, true, Time(0));
        let state = self.threads.get_mut(&thread.tid)?;
        state.start.take()?;
        self.counted += 1;
        let responded = state.responded.take();
        let completed =
            CompletedRequest { thread, request: request?, end, responded, method: state.method, peak, is_exact };
        self.completed += 1;
        Some(completed)
    }
}
