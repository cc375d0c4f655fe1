//! Turns the facts that the programs read into the names of routes and of jobs.

use foldhash::HashMap;
use profiler_common::extras::Extra;
use profiler_common::jobs::{JobChange, JobEvent};
use profiler_common::marks::Role;

use super::Decoder;
use crate::analysis::route::mask_secrets;
use crate::capture::requests::Subject;
use crate::linux::process;
use crate::model::{
    CompletedRequest, Event, Failure, Loss, Method, Request, RouteName, Routed, Text, Thread, Time, TraceParent, Traced,
};
use crate::php::frameworks;
use crate::php::lookups::{Facts, KeyTables};
use crate::php::marks::{Marked, Marks};
use crate::php::request::host_of;
use crate::php::workers::Meaning;

/// In characters.
const MAX_JOB_NAME: usize = 160;

pub struct Namer {
    pub marks: Marks,
    pub has_seen_job: bool,
    wants_trace_parents: bool,
    tables: KeyTables,
    /// Each thread's latest, with their time.
    facts: HashMap<u32, (u64, Facts)>,
    /// What is known of each thread's latest request.
    routes: HashMap<u32, Reading>,
}

#[derive(Default)]
struct Reading {
    start: Time,
    name: RouteName,
    has_framework: bool,
}

/// The facts of a job, by their meaning.
struct JobFacts<'a> {
    facts: &'a Facts,
    marked: &'a Marked,
}

impl Namer {
    pub fn new(marks: Marks, wants_trace_parents: bool) -> Self {
        Self {
            marks,
            has_seen_job: false,
            wants_trace_parents,
            tables: KeyTables::default(),
            facts: HashMap::default(),
            routes: HashMap::default(),
        }
    }

    pub fn learn(&mut self, fact: &Extra, text: &[u8]) {
        let (time, facts) = self.facts.entry(fact.tid).or_default();
        if std::mem::replace(time, fact.time) != fact.time {
            *facts = Facts::default();
        }
        facts.add(fact, text, &self.marks.trees, &mut self.tables);
    }

    /// Those that were read at exactly that time.
    pub fn take_facts(&mut self, tid: u32, time: u64) -> Facts {
        self.facts.remove(&tid).filter(|(read, _)| *read == time).map(|(_, facts)| facts).unwrap_or_default()
    }

    pub fn forget_ended(&mut self) {
        self.facts.retain(|&tid, _| process::exists(tid));
        self.routes.retain(|&tid, _| process::exists(tid));
    }

    fn reading_of(&mut self, thread: Thread, request: Request) -> &mut Reading {
        let reading = self.routes.entry(thread.tid).or_default();
        if reading.start != request.start || request.start.0 == 0 {
            *reading = Reading { start: request.start, ..Reading::default() };
        }
        reading
    }
}

impl Decoder {
    /// `host` is the SAPI's, or empty. A reading that finds no route leaves an earlier one's.
    pub fn name_route(&mut self, (thread, request): (Thread, Request), facts: &Facts, host: &[u8]) {
        let Some(url) = request.url else { return };
        let path = self.names.urls[url].split('?').next().unwrap_or_default();
        let reading = self.namer.reading_of(thread, request);
        reading.has_framework |= frameworks::is_present(facts);
        let host = if host.is_empty() { facts.bytes(frameworks::HOST).unwrap_or_default() } else { host };
        let host = if reading.name.host.is_empty() { host_of(host) } else { reading.name.host.clone() };
        let name = RouteName { host, ..frameworks::route(facts, path).unwrap_or_else(|| reading.name.clone()) };
        if name != reading.name {
            reading.name = name.clone();
            self.emit_route(thread, request, name);
        }
    }

    /// `header` may be empty.
    pub fn note_trace_parent(&mut self, (thread, request): (Thread, Request), header: &[u8]) {
        if let Some(parent) = TraceParent::parse(header).filter(|_| self.namer.wants_trace_parents) {
            self.emit(Event::Traced(Traced { thread, request, parent }));
        }
    }

    /// Scanners ask for paths without end, so the requests that a framework has refused share a route.
    pub fn name_if_not_found(&mut self, &CompletedRequest { thread, request, outcome, .. }: &CompletedRequest) {
        let Some(reading) = self.namer.routes.get(&thread.tid).filter(|reading| reading.start == request.start) else {
            return;
        };
        if outcome.status == Some(404) && reading.has_framework && reading.name.route.is_empty() {
            let name = RouteName { route: Text::new(frameworks::NOT_FOUND), ..reading.name.clone() };
            self.emit_route(thread, request, name);
        }
    }

    fn emit_route(&mut self, thread: Thread, request: Request, name: RouteName) {
        let name = self.names.route_names.intern(name);
        self.emit(Event::Routed(Routed { thread, request, name }));
    }

    pub fn on_job(&mut self, event: &JobEvent) {
        let facts = self.namer.take_facts(event.tid, event.time);
        let Some(thread) = self.members.thread(event.pid, event.tid) else { return };
        let Some(marked) = self.namer.marks.of(event.name) else { return };
        let Some(function) = self.frame_of(event.name).map(|frame| frame.name.clone()).or_else(|| exact_name(marked))
        else {
            return;
        };
        if !marked.pattern.matches(&function) {
            return;
        }
        let job = JobFacts { facts: &facts, marked };
        let start = self.time(event.start);
        let failure = match event.change {
            JobChange::Died => Some(Failure::FatalError),
            change => (change == JobChange::Threw || job.has(Meaning::Failure)).then_some(Failure::Exception),
        };
        let status = job.number(Meaning::Status).and_then(|status| status.try_into().ok());
        let host = job.host();
        let trace_parent = job.bytes(Meaning::TraceParent).unwrap_or_default().to_vec();
        self.namer.has_seen_job = true;
        self.requests.add_worker(event.pid);
        self.losses.add(Loss::Uncounted, event.follows_loss.into());
        match event.change {
            JobChange::Started => {
                let Some(subject) = self.job_subject(event.name, &facts, function) else { return };
                self.requests.start_job(event.tid, start, subject, event.is_in_fiber);
                if let Some(owner) = self.requests.current(thread, true, start) {
                    self.name_route(owner, &Facts::default(), &host);
                    self.note_trace_parent(owner, &trace_parent);
                }
            }
            JobChange::Inside => {
                if let Some(subject) = self.job_subject(event.name, &facts, function) {
                    self.requests.set_subject(event.tid, subject, true);
                }
            }
            JobChange::Responded => self.requests.set_job_status(event.tid, start, status),
            JobChange::Ended | JobChange::Threw | JobChange::Died => {
                if let Some(completed) = self.requests.end_job(thread, start, self.time(event.time), failure) {
                    self.emit(Event::Completed(completed));
                }
            }
            JobChange::Sighted | JobChange::TooBusy => {}
        }
    }

    /// `name` is the id of the function's name. `None` where a function that accepts jobs has been given none.
    pub fn job_subject(&mut self, name: u64, facts: &Facts, function: Text) -> Option<Subject> {
        let job = JobFacts { facts, marked: self.namer.marks.of(name)? };
        let method = Method::new(job.bytes(Meaning::Method).unwrap_or_default());
        Some(match job.name() {
            Some(name) if is_url(&name) => self.requests.subject(method, &name, &mut self.names),
            Some(name) if job.marked.worker.is_some() => self.requests.named(method, Text::new(name), &mut self.names),
            Some(name) => self.requests.named(method, masked(&name), &mut self.names),
            None if job.marked.role == Role::Accept => return None,
            None => self.requests.named(method, function, &mut self.names),
        })
    }
}

/// For a call that was under way before its function's name had been sent.
fn exact_name(marked: &Marked) -> Option<Text> {
    (!marked.pattern.has_wildcard()).then(|| Text::new(&marked.pattern.text))
}

/// An argument can be anything, and so can be long or hold a secret.
fn masked(name: &[u8]) -> Text {
    let masked = mask_secrets(&String::from_utf8_lossy(name));
    match masked.char_indices().nth(MAX_JOB_NAME) {
        Some((end, _)) => Text::new(format!("{}…", &masked[..end])),
        None => Text::new(masked),
    }
}

fn is_url(name: &[u8]) -> bool {
    [&b"/"[..], b"http://", b"https://"].iter().any(|start| name.starts_with(start))
}

impl JobFacts<'_> {
    fn paths(&self, meaning: Meaning) -> impl Iterator<Item = &str> {
        self.marked.paths.iter().filter(move |(own, _)| *own == meaning).map(|(_, path)| path.as_str())
    }

    fn has(&self, meaning: Meaning) -> bool {
        self.paths(meaning).any(|path| self.facts.has(path))
    }

    fn bytes(&self, meaning: Meaning) -> Option<&[u8]> {
        self.paths(meaning).find_map(|path| self.facts.bytes(path))
    }

    fn number(&self, meaning: Meaning) -> Option<i64> {
        self.paths(meaning).find_map(|path| self.facts.number(path))
    }

    fn name(&self) -> Option<Vec<u8>> {
        // An anonymous class's name goes on after a NUL.
        let plain = self.bytes(Meaning::Name).and_then(|name| name.split(|&byte| byte == 0).next()).map(<[u8]>::to_vec);
        let in_json = || serde_json::Deserializer::from_slice(self.bytes(Meaning::JsonName)?).into_iter().next()?.ok();
        let other = || in_json().or_else(|| self.number(Meaning::Name).map(|number| number.to_string()));
        plain.or_else(|| other().map(String::into_bytes))
    }

    /// The Host header, or else the host in a URL.
    fn host(&self) -> Vec<u8> {
        let url = self.bytes(Meaning::Name).filter(|name| is_url(name) && !name.starts_with(b"/"));
        let in_url = url.and_then(|url| url.split(|byte| b"/?".contains(byte)).nth(2));
        self.bytes(Meaning::Host).or(in_url).unwrap_or_default().to_vec()
    }
}
