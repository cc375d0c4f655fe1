//! Gives each call its stack, from that of its caller, and sums the calls of each request by stack.

use foldhash::HashMap;
use indexmap::IndexMap;
use profiler_common::function_calls::{FunctionCall, NEAREST_SITES};
use profiler_common::probes::Action;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::model::{CountedRun, Event, Loss, Metric, Pseudo, Request, Sample, Site, StackId, Thread, Time};

/// How a process's calls are being counted.
#[derive(Clone, Copy)]
pub struct CountScope {
    /// Only those of the request that it is at the start of.
    pub one_request: bool,
    /// Its main thread is at the start of a request.
    pub at_request_start: bool,
    /// Each of its scripts serves one request at most.
    pub has_requests: bool,
}

pub struct FunctionCallDecoder {
    /// How many frames are kept from the outer end of a stack that is too deep.
    outer_frames: usize,
    processes: HashMap<u32, CountScope>,
    threads: HashMap<u32, Counter>,
    /// For the tracer: the processes that have finished the one request that they were traced for.
    pub finished: Vec<u32>,
}

#[derive(Default)]
struct Counter {
    pid: u32,
    /// From its first call.
    owner: Option<(Thread, Request)>,
    is_from_start: bool,
    /// For each frame that is known, the outermost first.
    callers: Vec<Callers>,
    /// Since the last flush, with the time of the latest.
    counts: IndexMap<StackId, u64, foldhash::fast::RandomState>,
    time: Time,
}

/// The stack beneath a frame.
#[derive(Clone, Copy)]
struct Callers {
    stack: StackId,
    depth: usize,
    is_cut: bool,
}

impl FunctionCallDecoder {
    pub fn new(depth: u32) -> Self {
        let outer_frames = (depth as usize).saturating_sub(NEAREST_SITES);
        Self { outer_frames, processes: HashMap::default(), threads: HashMap::default(), finished: Vec::new() }
    }

    pub fn add(&mut self, pid: u32, scope: CountScope) {
        self.processes.insert(pid, scope);
        self.threads.insert(pid, Counter { pid, is_from_start: scope.at_request_start, ..Counter::default() });
    }

    pub fn remove(&mut self, pid: u32, decoder: &mut Decoder) {
        self.processes.remove(&pid);
        for (_, mut counter) in self.threads.extract_if(|_, counter| counter.pid == pid) {
            counter.is_from_start = false;
            counter.end(decoder);
        }
    }

    /// Emits the counts so far.
    pub fn flush(&mut self, decoder: &mut Decoder) {
        self.threads.values_mut().for_each(|counter| counter.flush(decoder));
    }

    fn on_call(&mut self, call: &FunctionCall, decoder: &mut Decoder) -> Option<()> {
        let scope = self.processes.get(&call.pid)?;
        let counter = self.threads.entry(call.tid).or_insert_with(|| Counter { pid: call.pid, ..Counter::default() });
        counter.time = decoder.time(call.time);
        if counter.owner.is_none() {
            counter.owner = Some(begin(call, scope.has_requests, decoder)?);
        }
        let sites = call.sites.get(..call.site_count.into())?;
        if call.stack != 0 {
            let whole = decoder.defined_stack(call.stack);
            let stacks = &decoder.names.stacks;
            let stack = sites.iter().fold(whole, |stack, _| stacks.pop(stack).map_or(stack, |(callers, _)| callers));
            counter.callers.clear();
            counter.callers.push(Callers { stack, depth: stacks.leaf_first(stack).count(), is_cut: false });
        }
        counter.callers.truncate(call.level as usize + 1);
        let Some(&outer) = counter.callers.get(call.level as usize) else {
            decoder.losses.add(Loss::FunctionCall, 1);
            return None;
        };

        let (callee, between) = sites.split_at(usize::from(call.is_shown).min(sites.len()));
        let mut callers = Callers { depth: outer.depth + between.len(), ..outer };
        for &site in between.iter().rev() {
            let site = decoder.site(site);
            callers.stack = decoder.names.stacks.push(callers.stack, site);
        }
        if let Some(&callee) = callee.first().filter(|_| call.is_counted) {
            let frame = decoder.site(callee).frame;
            let site = Site { frame, line: decoder.names.frames[frame].line };
            *counter.counts.entry(decoder.names.stacks.push(callers.stack, site)).or_default() += 1;
            decoder.losses.add(Loss::Truncated, outer.is_cut.into());
        }
        if outer.is_cut {
            callers = outer;
        } else if callers.depth > self.outer_frames {
            let cut = decoder.names.frames.intern(Pseudo::Truncated.into());
            callers = Callers { stack: decoder.names.stacks.push(outer.stack, cut.into()), is_cut: true, ..outer };
        }
        counter.callers.push(callers);
        Some(())
    }

    fn on_end(&mut self, pid: u32, tid: u32, decoder: &mut Decoder) {
        let Some(scope) = self.processes.get(&pid).copied() else { return };
        let next = Counter { pid, is_from_start: true, ..Counter::default() };
        if let Some(mut counter) = self.threads.insert(tid, next) {
            counter.end(decoder);
        }
        if scope.one_request {
            self.processes.remove(&pid);
            self.finished.push(pid);
        }
    }
}

/// The thread and the request of a first call.
fn begin(call: &FunctionCall, has_requests: bool, decoder: &mut Decoder) -> Option<(Thread, Request)> {
    let thread = decoder.members.thread(call.pid, call.tid)?;
    // The tracer has picked the requests already.
    let mut request = decoder.requests.known(thread, call.has_url, decoder.request_start(call.request_time));
    if request.url.is_none() || !has_requests {
        return Some((thread, Request::default()));
    }
    if request.start.0 == 0 {
        request.start = decoder.time(call.time);
    }
    decoder.requests.set_traced(call.tid, Some(request.start));
    Some((thread, request))
}

impl Counter {
    fn flush(&mut self, decoder: &mut Decoder) {
        let Some((thread, request)) = self.owner else { return };
        for (stack, count) in self.counts.drain(..) {
            let sample = Sample { time: self.time, thread, request, stack, metric: Metric::Calls, value: count, count };
            decoder.emit(Event::Sample(sample));
        }
    }

    fn end(&mut self, decoder: &mut Decoder) {
        self.flush(decoder);
        let Some((thread, request)) = self.owner else { return };
        decoder.requests.set_traced(thread.tid, None);
        if self.is_from_start {
            let method = request.url.and(decoder.requests.method_of(thread.tid)).unwrap_or_default();
            decoder.emit(Event::Counted(CountedRun { thread, request, method }));
        }
    }
}

impl Decode for FunctionCallDecoder {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        match record {
            RingRecord::FunctionCall(call) => drop(self.on_call(call, decoder)),
            RingRecord::CountEnd(end) => self.on_end(end.pid, end.tid, decoder),
            RingRecord::Call(call) if call.action == Action::HeapDropped as u8 => {
                self.on_end(call.pid, call.tid, decoder);
            }
            _ => {}
        }
    }
}
