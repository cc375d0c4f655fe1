//! What the sources share as they turn records into events: names, stacks, processes, requests and calls.
//! It needs no privileges.

mod naming;

use std::io;
use std::time::Duration;

use foldhash::HashMap;
use profiler_common::wire::{RawSite, StackHeader};

pub use self::naming::Namer;
use super::Budget;
use super::calls::{Call, OpenCalls, Role};
use super::extras::ExtrasReader;
use super::members::Members;
use super::requests::ThreadRequests;
use super::stacks::StackBuilder;
use crate::bpf::record::{RawStack, RingRecord};
use crate::linux::host;
use crate::model::{
    Dictionary, Event, Frame, Loss, Losses, Metric, Pseudo, Request, Sample, SampleExtras, Sink, Site, StackId, Thread,
    Time,
};
use crate::php::frameworks;

/// The half of a source that turns its records into events.
pub trait Decode {
    /// It is shown every record, after the [`Decoder`] has been, and passes over those of other sources.
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder);
}

pub struct Decoder {
    pub names: Dictionary,
    /// Since they were last reported.
    pub losses: Losses,
    pub requests: ThreadRequests,
    pub namer: Namer,
    pub calls: OpenCalls,
    pub members: Members,
    pub extras: ExtrasReader,
    /// That of another capture, whose probes would distort this one's times.
    pub other_trace: Option<Budget>,
    /// Added to `CLOCK_MONOTONIC` to give the time of day.
    pub boot: Time,
    builder: StackBuilder,
    /// The stacks that have been defined, by the programs' id for them.
    stacks: HashMap<u64, StackId>,
    /// Those from before the last [`Decoder::forget`], for the records that were on their way then.
    earlier_stacks: (Dictionary, HashMap<u64, StackId>),
    /// Those that have yet to be delivered.
    events: Vec<(Event, Option<Box<SampleExtras>>)>,
}

impl Decoder {
    pub fn new(
        members: Members,
        requests: ThreadRequests,
        namer: Namer,
        extras: ExtrasReader,
        builder: StackBuilder,
    ) -> Self {
        Self {
            names: Dictionary::default(),
            losses: Losses::default(),
            requests,
            namer,
            calls: OpenCalls::default(),
            members,
            extras,
            other_trace: None,
            boot: Time(host::boot_time()),
            builder,
            stacks: HashMap::default(),
            earlier_stacks: Default::default(),
            events: Vec::new(),
        }
    }

    /// Takes in the records that others refer to.
    pub fn learn(&mut self, record: &RingRecord<'_>) {
        match record {
            RingRecord::Name(name, strings) => self.builder.learn(name, strings, &mut self.names),
            RingRecord::Stack(raw) => {
                let stack = self.stack(raw);
                self.stacks.insert(raw.header.stack_id, stack);
            }
            RingRecord::NativeStack(header, copy) => {
                if let Some(native) = &mut self.builder.native {
                    native.unwind(header, copy, &mut self.names.frames);
                }
            }
            RingRecord::Extra(extra, text) => self.extras.learn(extra, text),
            RingRecord::Url(url, text) => self.requests.learn_url(url, text, &mut self.names),
            RingRecord::Fact(fact, text) => self.namer.learn(fact, text),
            RingRecord::RouteFacts { end, trace_parent, host } => {
                let facts = self.namer.take_facts(end.tid, end.time);
                if let Some(owner) = self.owner(end.pid, end.tid, true, end.request_time) {
                    self.name_route(owner, &facts, host);
                    self.note_trace_parent(owner, facts.bytes(frameworks::TRACE_PARENT).unwrap_or(trace_parent));
                }
            }
            RingRecord::Job(event) => self.on_job(event),
            _ => {}
        }
    }

    /// By the programs' id for its name.
    pub fn frame_of(&self, name: u64) -> Option<&Frame> {
        self.builder.frame_of(name, &self.names)
    }

    pub fn emit(&mut self, event: Event) {
        if let Event::Completed(completed) = &event {
            self.name_if_not_found(completed);
        }
        self.end_calls_before(event);
        self.events.push((event, None));
    }

    /// A request's events must come together, and its calls to other servers are held until they are known to be over.
    fn end_calls_before(&mut self, event: Event) {
        match event {
            Event::Sample(sample) => self.calls.end_others(sample.thread, sample.request),
            Event::Responded(responded) => self.calls.end_answered(responded.thread.tid),
            Event::Completed(completed) => {
                self.calls.end_where(completed.thread.tid, |call| call.thread.lane == completed.thread.lane)
            }
            _ => {}
        }
        self.emit_ended_calls();
    }

    pub fn emit_ended_calls(&mut self) {
        for Call { thread, request, stack, statement, role, timing, is_repeat, .. } in
            std::mem::take(&mut self.calls.ended)
        {
            let count = u64::from(role != Role::Prepare && !timing.is_counted);
            // Whole microseconds take less room in a recording.
            let value = (timing.length + 500) / 1000 * 1000;
            if count + value > 0 {
                let stack = self.with_statement(stack, statement);
                let sample =
                    Sample { time: self.time(timing.end), thread, request, stack, metric: Metric::Io, value, count };
                self.events.push((Event::Sample(sample), None));
                self.events.extend(is_repeat.then_some((Event::Repeated(sample), None)));
            }
        }
    }

    /// Emits a sample with a statement as its leaf.
    pub fn emit_statement(&mut self, sample: Sample, statement: Frame) {
        let stack = self.with_statement(sample.stack, statement);
        self.emit(Event::Sample(Sample { stack, ..sample }));
    }

    fn with_statement(&mut self, stack: StackId, statement: Frame) -> StackId {
        self.names.stacks.push(stack, self.names.frames.intern(statement).into())
    }

    /// With the extras that were read at `time`, in nanoseconds of `CLOCK_MONOTONIC`.
    pub fn emit_sample(&mut self, sample: Sample, time: u64) {
        self.end_calls_before(Event::Sample(sample));
        self.events.push((Event::Sample(sample), self.extras.at(sample.thread.tid, time).map(Box::new)));
    }

    pub fn deliver(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.events.drain(..).try_for_each(|event| match event {
            (Event::Sample(sample), Some(extras)) => sink.accept_with_extras(&self.names, sample, &extras),
            (event, _) => sink.accept(&self.names, event),
        })
    }

    /// Whose stack it is; `None` if it isn't to be sampled.
    pub fn owner_of(&mut self, raw: &RawStack<'_>) -> Option<(Thread, Request)> {
        let header = &raw.header;
        if self.was_slowed(header.pid, header.time) && self.members.thread(header.pid, header.tid).is_some() {
            self.losses.add(Loss::Traced, 1);
            return None;
        }
        self.owner(header.pid, header.tid, header.has_url, header.request_time)
    }

    /// Of a stack that has an [owner](Self::owner_of).
    pub fn sample(
        &mut self,
        raw: &RawStack<'_>,
        (thread, request): (Thread, Request),
        metric: Metric,
        value: u64,
    ) -> Sample {
        Sample { time: self.time(raw.header.time), thread, request, stack: self.stack(raw), metric, value, count: 1 }
    }

    /// Whether another capture's probes were in the process at that time.
    pub fn was_slowed(&self, pid: u32, time: u64) -> bool {
        self.other_trace.as_ref().is_some_and(|budget| budget.account().slowed(pid, Duration::from_nanos(time)))
    }

    /// A thread and its request, unless either isn't wanted. The arguments are as in a [`StackHeader`].
    pub fn owner(&self, pid: u32, tid: u32, has_url: bool, request_time: u64) -> Option<(Thread, Request)> {
        self.requests.current(self.members.thread(pid, tid)?, has_url, self.request_start(request_time))
    }

    pub fn stack(&mut self, raw: &RawStack<'_>) -> StackId {
        self.builder.build(raw, self.members.version(raw.header.pid), &mut self.names, &mut self.losses)
    }

    pub fn site(&mut self, site: RawSite) -> Site {
        self.builder.names.site(site, &mut self.names.frames, &mut self.losses)
    }

    /// One that a [`RingRecord::Stack`] has defined.
    pub fn defined_stack(&mut self, id: u64) -> StackId {
        let (old, earlier) = &self.earlier_stacks;
        let known = self.stacks.get(&id).copied().or_else(|| Some(self.names.copy_stack(old, *earlier.get(&id)?)));
        known.unwrap_or_else(|| self.pseudo_stack(Pseudo::Unknown))
    }

    pub fn pseudo_stack(&mut self, pseudo: Pseudo) -> StackId {
        self.names.stacks.intern([self.names.frames.intern(pseudo.into()).into()])
    }

    /// From a [`StackHeader::request_time`].
    pub fn request_start(&self, request_time: u64) -> Time {
        if request_time & StackHeader::FIRST_SEEN != 0 {
            return self.time(request_time & !StackHeader::FIRST_SEEN);
        }
        Time((f64::from_bits(request_time) * 1e6).round() as u64)
    }

    /// From nanoseconds of `CLOCK_MONOTONIC`.
    pub fn time(&self, monotonic: u64) -> Time {
        Time(self.boot.0.wrapping_add(monotonic / 1000))
    }

    pub fn now(&self) -> Time {
        self.time(host::monotonic())
    }

    /// How many names are known, which can be far more than the frames that they stand for.
    pub fn name_count(&self) -> usize {
        self.builder.name_count().max(self.names.frames.len())
    }

    /// Starts the tables that grow with time afresh. The programs must have forgotten which names they have sent.
    pub fn forget(&mut self) -> Dictionary {
        let mut old = std::mem::take(&mut self.names);
        self.names.captures = std::mem::take(&mut old.captures);
        self.builder.forget(&old);
        self.members.carry_over(&old, &mut self.names);
        self.requests.carry_over(&old, &mut self.names);
        self.calls.carry_over(&old, &mut self.names);
        let mut earlier = Dictionary::default();
        let stacks = self.stacks.drain().map(|(id, stack)| (id, earlier.copy_stack(&old, stack))).collect();
        self.earlier_stacks = (earlier, stacks);
        self.extras.forget_ended();
        self.namer.forget_ended();
        old
    }
}
