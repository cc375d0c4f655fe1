//! Which request each thread is in: a server's, or a job.

use foldhash::{HashMap, HashSet};
use profiler_common::response::Death;
use profiler_common::wire::{self, Boundary, Tag};
use regex::Regex;

use crate::linux::process;
use crate::model::{
    CompletedRequest, Dictionary, Event, Failure, Method, Outcome, Request, Responded, Sample, Text, Thread, Time,
    UrlId,
};
use crate::php::request::path_and_keys;

/// A thread that seems to have more jobs than this under way has lost their ends.
const MAX_JOBS: usize = 4096;

/// Which requests are wanted, and what makes one.
#[derive(Clone, Debug, Default)]
pub struct RequestRules {
    /// Unless it is empty, only requests whose path matches are captured.
    pub urls: Vec<Regex>,
    /// Every process is a worker, and a server's requests are not followed.
    pub jobs_only: bool,
    /// These keys of the query are part of a request's URL.
    pub query_keys: Vec<String>,
    /// Stop after this many.
    pub limit: Option<u64>,
}

/// What a request is for.
#[derive(Clone, Copy)]
pub struct Subject {
    url: UrlId,
    method: Method,
    is_wanted: bool,
}

#[derive(Clone, Copy)]
struct Job {
    subject: Subject,
    lane: u32,
    status: Option<u16>,
}

#[derive(Default)]
struct State {
    /// The last that the programs sent: a server's request, or a job that wasn't seen to start.
    subject: Option<Subject>,
    is_of_job: bool,
    /// Of a request that was seen to start, and hasn't ended.
    start: Option<Time>,
    /// When the trace of a request began, if PHP had yet to note the request's time.
    traced: Option<Time>,
    /// When the request that was seen to start finished its response, if it has.
    responded: Option<Time>,
    /// Of a request that wasn't seen to start: that start, and its last sample, or `None` once it has responded.
    sampled: (Time, Option<Time>),
    /// Those that were seen to start and haven't ended, by their starts.
    jobs: HashMap<Time, Job>,
    /// The lanes that ended jobs have left, and how many have been used.
    free_lanes: Vec<u32>,
    lanes: u32,
}

#[derive(Default)]
pub struct ThreadRequests {
    rules: RequestRules,
    threads: HashMap<u32, State>,
    /// The pids of the processes that run jobs.
    workers: HashSet<u32>,
    /// How many wanted requests have ended.
    completed: u64,
    /// How many of a server's requests have been seen to end.
    pub counted: u64,
    has_stopped_counting: bool,
}

impl ThreadRequests {
    pub fn new(rules: RequestRules) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn are_jobs_only(&self) -> bool {
        self.rules.jobs_only
    }

    /// From a URL or a request line.
    pub fn subject(&self, method: Method, url: &[u8], names: &mut Dictionary) -> Subject {
        self.named(method, path_and_keys(url, &self.rules.query_keys), names)
    }

    pub fn named(&self, method: Method, name: Text, names: &mut Dictionary) -> Subject {
        let is_wanted = self.rules.urls.is_empty() || self.rules.urls.iter().any(|pattern| pattern.is_match(&name));
        Subject { url: names.urls.intern(name), method, is_wanted }
    }

    pub fn learn_url(&mut self, url: &wire::Url, text: &[u8], names: &mut Dictionary) {
        if !self.rules.jobs_only {
            self.set_subject(url.tid, self.subject(Method::new(&url.method), text, names), false);
        }
    }

    /// Of the thread's samples from here on. `is_of_job` is for one that wasn't seen to start.
    pub fn set_subject(&mut self, tid: u32, subject: Subject, is_of_job: bool) {
        let state = self.threads.entry(tid).or_default();
        state.subject = Some(subject);
        state.is_of_job = is_of_job;
    }

    /// Gives the thread's request a start for as long as it is traced, or takes that away.
    pub fn set_traced(&mut self, tid: u32, start: Option<Time>) {
        self.threads.entry(tid).or_default().traced = start;
    }

    /// Of the thread's latest request, if it has served any.
    pub fn method_of(&self, tid: u32) -> Option<Method> {
        Some(self.threads.get(&tid)?.subject?.method)
    }

    pub fn add_worker(&mut self, pid: u32) {
        self.workers.insert(pid);
    }

    /// A worker that sleeps outside its jobs is idle, not waiting.
    pub fn is_idle(&self, pid: u32, request: Request) -> bool {
        request.url.is_none() && (self.rules.jobs_only || self.workers.contains(&pid))
    }

    /// A thread's request, and whether it is wanted. `started` is its start as the programs give it.
    fn place(&self, thread: Thread, has_url: bool, started: Time) -> (Thread, Request, bool) {
        let state = self.threads.get(&thread.tid);
        if let Some(job) = state.filter(|_| has_url).and_then(|state| state.jobs.get(&started)) {
            let thread = Thread { lane: job.lane, ..thread };
            return (thread, Request::new(Some(job.subject.url), started), job.subject.is_wanted);
        }
        let start = state.and_then(|state| state.start);
        // A job with a start that isn't known here has been given up, or had no name.
        let is_current = |state: &&State| start.is_some() || has_url && !(state.is_of_job && started.0 != 0);
        let subject = state.filter(is_current).and_then(|state| state.subject);
        let start = start.or(state.and_then(|state| state.traced)).unwrap_or(started);
        let request = Request::new(subject.map(|subject| subject.url), start);
        (thread, request, subject.map_or(self.rules.urls.is_empty(), |subject| subject.is_wanted))
    }

    pub fn known(&self, thread: Thread, has_url: bool, started: Time) -> Request {
        self.place(thread, has_url, started).1
    }

    /// The same, with its lane, unless it is one that isn't wanted.
    pub fn current(&self, thread: Thread, has_url: bool, started: Time) -> Option<(Thread, Request)> {
        let (thread, request, is_wanted) = self.place(thread, has_url, started);
        (is_wanted && !self.is_done()).then_some((thread, request))
    }

    /// As many requests as were asked for have ended.
    pub fn is_done(&self) -> bool {
        self.rules.limit.is_some_and(|limit| self.completed >= limit)
    }

    /// Gives the end of a response or of a request, for one that is wanted and was seen to start.
    pub fn on_boundary(&mut self, boundary: &Boundary, thread: Thread, time: Time) -> Option<Event> {
        let state = self.threads.entry(thread.tid).or_default();
        match boundary.tag {
            Tag::RequestStart => {
                let is_counted = boundary.has_url && !self.rules.jobs_only && !self.has_stopped_counting;
                state.start = is_counted.then_some(time);
                state.responded = None;
                None
            }
            // It comes twice if the headers were still to be sent, and the second is nearer the end.
            Tag::ResponseEnd if state.start.is_some() => {
                state.responded = Some(time);
                let owner = self.current(thread, true, Time(0));
                owner.map(|(thread, request)| Event::Responded(Responded { thread, request, time }))
            }
            Tag::RequestEnd => self.end(thread, time, boundary).map(Event::Completed),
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

    pub fn start_job(&mut self, tid: u32, start: Time, subject: Subject, is_in_fiber: bool) {
        let state = self.threads.entry(tid).or_default();
        if state.jobs.len() == MAX_JOBS {
            return;
        }
        let lane = if is_in_fiber { state.take_lane() } else { 0 };
        if !is_in_fiber {
            state.jobs.retain(|_, job| job.lane != 0);
        }
        state.jobs.insert(start, Job { subject, lane, status: None });
    }

    pub fn set_job_status(&mut self, tid: u32, start: Time, status: Option<u16>) {
        if let Some(job) = self.threads.get_mut(&tid).and_then(|state| state.jobs.get_mut(&start)) {
            job.status = status;
        }
    }

    pub fn end_job(
        &mut self,
        thread: Thread,
        start: Time,
        end: Time,
        failure: Option<Failure>,
    ) -> Option<CompletedRequest> {
        let owner = self.current(thread, true, start);
        let Job { subject, status, .. } = self.drop_job(thread.tid, start)?;
        let (thread, request) = owner?;
        let outcome = Outcome { status, failure };
        self.completed += 1;
        Some(CompletedRequest {
            thread,
            request,
            end,
            responded: None,
            method: subject.method,
            peak: 0,
            limit: 0,
            outcome,
            is_exact: true,
            is_thinned: false,
        })
    }

    /// Ends the jobs that were under way as their request died or their process ended.
    pub fn end_jobs(&mut self, boundary: &Boundary, thread: Thread, end: Time) -> Vec<CompletedRequest> {
        if boundary.death == Death::None {
            return Vec::new();
        }
        // A job may call `exit`, which in PHP 7 leaves no function.
        let failure = outcome_of(boundary).failure.filter(|_| boundary.death != Death::Exited);
        let starts = self.job_starts(thread.tid).into_iter();
        starts.filter_map(|start| self.end_job(thread, start, end, failure)).collect()
    }

    /// Their ends won't be seen.
    pub fn drop_jobs(&mut self, tid: u32) {
        for start in self.job_starts(tid) {
            self.drop_job(tid, start);
        }
    }

    /// No request of a server's will be seen to end from here on, not even one whose start is still in the ring.
    pub fn stop_counting(&mut self) {
        self.has_stopped_counting = true;
        self.forget_starts();
    }

    /// A server's requests that are under way won't be counted.
    pub fn forget_starts(&mut self) {
        self.threads.values_mut().for_each(|state| state.start = None);
    }

    /// Gives the URLs ids in a new dictionary, and forgets the threads that have ended.
    pub fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        self.threads.retain(|&tid, _| process::exists(tid));
        self.workers.retain(|&pid| process::exists(pid));
        for state in self.threads.values_mut() {
            for subject in state.subject.iter_mut().chain(state.jobs.values_mut().map(|job| &mut job.subject)) {
                subject.url = names.urls.intern(old.urls[subject.url].clone());
            }
        }
    }

    fn job_starts(&self, tid: u32) -> Vec<Time> {
        let mut starts = Vec::from_iter(self.threads.get(&tid).iter().flat_map(|state| state.jobs.keys().copied()));
        starts.sort_unstable();
        starts
    }

    fn drop_job(&mut self, tid: u32, start: Time) -> Option<Job> {
        let state = self.threads.get_mut(&tid)?;
        let job = state.jobs.remove(&start)?;
        state.free_lanes.extend((job.lane != 0).then_some(job.lane));
        Some(job)
    }

    fn end(&mut self, thread: Thread, end: Time, boundary: &Boundary) -> Option<CompletedRequest> {
        let owner = self.current(thread, true, Time(0));
        let state = self.threads.get_mut(&thread.tid)?;
        state.start.take()?;
        self.counted += 1;
        let responded = state.responded.take();
        let (thread, request) = owner?;
        let method = state.subject?.method;
        self.completed += 1;
        let outcome = outcome_of(boundary);
        let Boundary { peak, limit, .. } = *boundary;
        Some(CompletedRequest {
            thread,
            request,
            end,
            responded,
            method,
            peak,
            limit,
            outcome,
            is_exact: true,
            is_thinned: false,
        })
    }
}

impl State {
    fn take_lane(&mut self) -> u32 {
        self.free_lanes.pop().unwrap_or_else(|| {
            self.lanes += 1;
            self.lanes
        })
    }
}

fn outcome_of(boundary: &Boundary) -> Outcome {
    let failure = match boundary.death {
        Death::None => None,
        Death::FatalError => Some(Failure::FatalError),
        Death::Timeout => Some(Failure::Timeout),
        Death::Killed | Death::Exited => Some(Failure::Killed),
    };
    Outcome { status: Some(boundary.status).filter(|status| (100..1000).contains(status)), failure }
}
