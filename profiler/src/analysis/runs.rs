//! Cuts a stream into *runs*: single requests, and the scripts that serve none. Findings, budgets and comparisons of
//! counts all judge those. Memory follows the runs that are under way.

use std::fmt;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::traffic::Costs;
use crate::model::{
    CallClass, CallKind, CallTotal, Capture, CompletedRequest, Dictionary, Event, FrameKind, Method, Metric, ProcessId,
    Request, RequestId, SQLITE, Sample, StackId, Text, Thread, Time, Weight,
};

/// What like runs have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    /// With its method, where that is known.
    Route(Text),
    Script(Text),
}

#[derive(Debug)]
pub struct Run {
    pub work: Work,
    pub process: ProcessId,
    pub id: Option<RequestId>,
    /// It was seen from its start to its end. If not, its figures are lower bounds.
    pub is_whole: bool,
    pub is_thinned: bool,
    pub recorded: Recorded,
    /// Until its response, and until its end. Neither is known of a run that was traced.
    pub length: Option<Duration>,
    pub full_length: Option<Duration>,
    /// As in a [`CompletedRequest`].
    pub peak: u64,
    pub limit: u64,
    pub costs: Costs,
    /// The part of its calls to other servers that it had made before.
    pub repeats: Costs,
    /// Its HTTP calls, and its connecting. Several of those can be under way at once.
    pub http_calls: Vec<Sample>,
    pub connecting: Vec<Sample>,
}

/// What a run's capture followed, so that none of it means that there was none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recorded {
    pub cpu: bool,
    pub waits: bool,
    pub io: bool,
    pub function_calls: bool,
}

#[derive(Default)]
pub struct RunMeter {
    capture: Capture,
    requests: HashMap<Thread, (Request, Open)>,
    /// What each process has done outside any request, and the processes that have served one.
    scripts: HashMap<ProcessId, Open>,
    servers: HashSet<ProcessId>,
}

#[derive(Default)]
struct Open {
    costs: Costs,
    repeats: Costs,
    http_calls: Vec<Sample>,
    connecting: Vec<Sample>,
    last: Time,
    /// Of a script, once it has ended.
    is_whole: bool,
    length: Option<Duration>,
    peak: u64,
}

impl RunMeter {
    /// `take` is given each run that has ended. Requests must have their routes.
    pub fn add(&mut self, names: &Dictionary, event: Event, take: &mut impl FnMut(Run)) {
        match event {
            Event::Start(capture) => self.capture = names.captures[capture].clone(),
            Event::Sample(sample) if !sample.metric.needs_alloc_trace() && sample.metric != Metric::Accesses => {
                self.open(names, sample.thread, sample.request, take).add(names, sample);
            }
            Event::Repeated(sample) => {
                let open = self.open(names, sample.thread, sample.request, take);
                open.repeats.add(sample.metric, sample.stack, Weight::of(&sample));
            }
            Event::Completed(done) => {
                let open = std::mem::take(self.open(names, done.thread, done.request, take));
                self.requests.remove(&done.thread);
                let run = self.of_request(names, (done.thread, done.request), done.method, open);
                let full_length = Some(done.end.since(done.request.start));
                let length = Some(done.length());
                let CompletedRequest { peak, limit, is_thinned, .. } = done;
                take(Run { is_whole: true, is_thinned, length, full_length, peak, limit, ..run });
            }
            Event::Counted(done) if done.request.url.is_some() => {
                let open = std::mem::take(self.open(names, done.thread, done.request, take));
                self.requests.remove(&done.thread);
                take(Run { is_whole: true, ..self.of_request(names, (done.thread, done.request), done.method, open) });
            }
            Event::Counted(done) => self.open(names, done.thread, done.request, take).is_whole = true,
            Event::ScriptEnded(script) => {
                let open = self.open(names, script.thread, script.request, take);
                open.is_whole = true;
                open.length = Some(script.end.since(script.request.start));
                open.peak = script.peak;
            }
            Event::End { cut, .. } => self.end(names, cut, take),
            _ => {}
        }
    }

    fn open(&mut self, names: &Dictionary, thread: Thread, request: Request, take: &mut impl FnMut(Run)) -> &mut Open {
        if request.url.is_none() {
            return self.scripts.entry(thread.process).or_default();
        }
        if self.requests.get(&thread).is_none_or(|(known, _)| *known != request) {
            self.servers.insert(thread.process);
            if let Some((left, open)) = self.requests.remove(&thread) {
                take(self.of_request(names, (thread, left), Method::default(), open));
            }
        }
        &mut self.requests.entry(thread).or_insert_with(|| (request, Open::default())).1
    }

    fn end(&mut self, names: &Dictionary, is_cut: bool, take: &mut impl FnMut(Run)) {
        let mut requests = Vec::from_iter(self.requests.drain());
        requests.sort_by_key(|(thread, _)| (thread.tid, thread.lane));
        for (thread, (request, open)) in requests {
            take(self.of_request(names, (thread, request), Method::default(), open));
        }
        let mut scripts = Vec::from_iter(self.scripts.drain().filter(|(process, _)| !self.servers.contains(process)));
        scripts.sort_by_key(|&(process, _)| process);
        self.servers.clear();
        for (process, open) in scripts {
            let stacks = || open.costs.iter().map(|(_, stack, _)| stack);
            // A server's master runs no PHP code.
            if !open.is_whole && stacks().all(|stack| names.source_of(stack).is_none()) {
                continue;
            }
            let run = self.run(Work::of_script(names, process, stacks()), process, open);
            let is_whole = run.is_whole || self.capture.has_command && !is_cut && !run.recorded.function_calls;
            take(Run { is_whole, ..run });
        }
    }

    /// As if it hadn't been seen whole.
    fn of_request(&self, names: &Dictionary, (thread, request): (Thread, Request), method: Method, open: Open) -> Run {
        let length = Some(open.last.since(request.start)).filter(|_| request.start.0 != 0);
        let run = self.run(Work::of_request(names, request, method), thread.process, open);
        let length = length.filter(|_| !run.recorded.function_calls);
        Run { id: Some(RequestId::new(thread, request)), length, ..run }
    }

    fn run(&self, work: Work, process: ProcessId, open: Open) -> Run {
        let Open { costs, repeats, http_calls, connecting, is_whole, length, peak, .. } = open;
        let recorded = Recorded {
            cpu: self.capture.rate != 0 || costs.of(Metric::Cpu).next().is_some(),
            waits: self.capture.marks_waits,
            io: self.capture.has_calls,
            function_calls: costs.of(Metric::Calls).next().is_some(),
        };
        let full_length = length;
        Run {
            work,
            process,
            id: None,
            is_whole,
            is_thinned: false,
            recorded,
            length,
            full_length,
            peak,
            limit: 0,
            costs,
            repeats,
            http_calls,
            connecting,
        }
    }
}

impl Open {
    fn add(&mut self, names: &Dictionary, sample: Sample) {
        self.costs.add(sample.metric, sample.stack, Weight::of(&sample));
        self.last = self.last.max(sample.time);
        match names.leaf(sample.stack).filter(|_| sample.metric == Metric::Io && sample.count > 0) {
            Some(statement) if statement.call_kind() == Some(CallKind::Http) => self.http_calls.push(sample),
            Some(statement) if statement.is_connecting() => self.connecting.push(sample),
            _ => {}
        }
    }
}

impl Run {
    /// Its calls to other servers of one class, by stack.
    pub fn calls(&self, class: CallClass, names: &Dictionary) -> impl Iterator<Item = (StackId, CallTotal)> {
        self.costs.of(Metric::Io).filter_map(move |(stack, weight)| {
            let statement = names.leaf(stack)?;
            let total =
                CallTotal { count: weight.count, time: weight.value, has_uncounted: &*statement.file == SQLITE };
            (statement.call_kind()?.class()? == class).then_some((stack, total))
        })
    }
}

impl Work {
    pub fn of_request(names: &Dictionary, request: Request, method: Method) -> Self {
        let route = request.route.map(|route| names.routes[route].to_string()).unwrap_or_default();
        Self::Route(Text::new(format!("{} {route}", method.text()).trim_start()))
    }

    /// By the file that most of its stacks begin in, or else by its program.
    pub fn of_script(names: &Dictionary, process: ProcessId, stacks: impl Iterator<Item = StackId>) -> Self {
        let mut roots = HashMap::<&Text, u64>::default();
        for stack in stacks {
            let frames = names.stacks.leaf_first(stack).map(|site| &names.frames[site.frame]);
            if let Some(root) = frames.filter(|frame| frame.kind == FrameKind::Script).last() {
                *roots.entry(&root.file).or_default() += 1;
            }
        }
        let root = roots.into_iter().max_by_key(|&(file, stacks)| (stacks, file)).map(|(file, _)| file);
        Self::Script(root.unwrap_or(&names.processes[process].name).clone())
    }

    pub fn is_script(&self) -> bool {
        matches!(self, Self::Script(_))
    }

    /// The same for a script wherever it has been checked out.
    pub fn without_directory(&self) -> Self {
        match self {
            Self::Script(path) => Self::Script(Text::new(path.rsplit('/').next().unwrap_or_default())),
            Self::Route(_) => self.clone(),
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Route(name) | Self::Script(name)) = self;
        name.fmt(f)
    }
}
