//! Turns the ring buffer's records into events.

use std::io;
use std::time::Duration;

use bytemuck::Pod;
use foldhash::{HashMap, HashSet};
use profiler_common::access::Hit;
use profiler_common::extras::Extra;
use profiler_common::native::Machine;
use profiler_common::probes::{Block, Call};
use profiler_common::waits::Wait;
use profiler_common::wire::{self, Boundary, Identity, Name, Notice, Url};

use super::CaptureOptions;
use super::extras::ExtrasReader;
use super::members::Members;
use super::requests::ThreadRequests;
use super::sources::access::TurnHits;
use super::sources::alloc::{Budget, CallContext, CallDecoder};
use super::sources::wall::waits::{self, Share, WaitStack, Waits};
use super::stacks::StackBuilder;
use super::tracker::ProcessTracker;
use crate::linux::process;
use crate::model::{Dictionary, Event, Loss, Losses, Method, Metric, Pseudo, Sample, Sink, Site, StackId, Time};
use crate::php::remote::ThreadState;

pub struct Decoder {
    pub names: Dictionary,
    /// Since they were last taken.
    pub losses: Losses,
    pub calls: CallDecoder,
    pub tally: TurnHits,
    pub requests: ThreadRequests,
    pub members: Members,
    pub extras: ExtrasReader,
    /// That of another capture, whose probes would distort this one's times.
    pub beside: Option<Budget>,
    /// When the last sample or call was taken, in nanoseconds of `CLOCK_MONOTONIC`.
    pub latest: u64,
    /// How many samples have been taken on a CPU.
    pub cpu_samples: u64,
    /// `None` if the clock runs only so that new processes are noticed.
    metric: Option<Metric>,
    /// The weight of a sample, in nanoseconds.
    period: u64,
    /// Added to `CLOCK_MONOTONIC` to give the time of day, in microseconds.
    pub boot: Time,
    builder: StackBuilder,
    /// The stacks that have been defined, by the programs' id for them.
    stacks: HashMap<u64, StackId>,
    waits: Waits,
    /// The request and the number of the last run of each process's collector.
    collections: HashMap<u32, (Time, u64)>,
    /// The events of the record at hand.
    events: Vec<Event>,
}

fn split<T: Pod>(record: &[u8]) -> Option<(T, &[u8])> {
    let (head, rest) = record.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(head), rest))
}

impl Decoder {
    pub fn new(options: &CaptureOptions, boot: Time) -> Self {
        Self {
            names: Dictionary::default(),
            losses: Losses::default(),
            calls: options.tracing.as_ref().map(CallDecoder::new).unwrap_or_default(),
            tally: TurnHits::default(),
            requests: ThreadRequests::new(options.rules.clone()),
            members: Members::new(options.target.clone()),
            extras: ExtrasReader::new(options.extras.clone()),
            beside: None,
            latest: 0,
            cpu_samples: 0,
            metric: options.cpu.then_some(if options.wall { Metric::Wall } else { Metric::Cpu }),
            collections: HashMap::default(),
            period: options.period(),
            boot,
            builder: StackBuilder::new(options.native),
            stacks: HashMap::default(),
            waits: Waits::new(options.period()),
            events: Vec::new(),
        }
    }

    pub fn decode(&mut self, record: &[u8], tracker: &mut ProcessTracker, sink: &mut impl Sink) -> io::Result<()> {
        if let Some((call, _)) = split::<Call>(record).filter(|(call, _)| call.tag == Call::TAG) {
            self.latest = call.time;
            let Some(context) = self.context(&call) else { return Ok(()) };
            return self.calls.call(&call, context, &self.names, sink);
        }
        self.dispatch(record, tracker);
        self.deliver(sink)
    }

    /// Samples what has passed of a wait that was going on at `now`.
    pub fn still_waiting(&mut self, wait: &Wait, now: u64, sink: &mut impl Sink) -> io::Result<()> {
        if let Some(share) = self.waits.so_far(wait, now) {
            self.waited(wait, share);
        }
        self.deliver(sink)
    }

    /// Takes a thread that was asleep before the attach to be waiting in slot 0.
    pub fn found_waiting(&mut self, tid: u32, thread_state: ThreadState, now: u64) {
        let function = thread_state.frames.iter().find(|(frame, _)| self.requests.is_request_function(&frame.name));
        if let Some((frame, _)) = function {
            self.requests.enter_call(tid, self.time(now), frame.name.clone(), &mut self.names);
        } else if let Some(method) = thread_state.method.filter(|_| !self.requests.are_calls()) {
            let path = self.requests.route_of(&thread_state.url);
            self.requests.set_url(tid, Method::new(method.as_bytes()), path, &mut self.names);
        }
        *self.waits.stack(tid, 0) = WaitStack::Read(thread_state.frames);
    }

    /// Starts the tables that grow with time afresh. The programs must have forgotten which names they have sent.
    pub fn forget(&mut self) -> Dictionary {
        let mut old = std::mem::take(&mut self.names);
        self.names.captures = std::mem::take(&mut old.captures);
        self.builder.forget(&old);
        self.members.carry_over(&old, &mut self.names);
        let tids: HashSet<_> = self.requests.tids().chain(self.waits.tids()).chain(self.extras.tids()).collect();
        let alive = tids.into_iter().filter(|&tid| process::stat(tid).is_some()).collect();
        self.requests.carry_over(&old, &mut self.names, &alive);
        self.waits.retain(&alive);
        self.extras.retain(&alive);
        self.collections.retain(|&pid, _| process::stat(pid).is_some());
        old
    }

    fn deliver(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        self.events.drain(..).try_for_each(|event| sink.accept(&self.names, event))
    }

    /// `None` for a record that is malformed, or outside the target.
    fn dispatch(&mut self, record: &[u8], tracker: &mut ProcessTracker) -> Option<()> {
        match split::<u32>(record)?.0 {
            Machine::TAG => {
                let (machine, stack) = split(record)?;
                self.builder.native.as_mut()?.unwind(&machine, stack, &mut self.names.frames);
            }
            Block::FREED => self.calls.freed(&split(record)?.0),
            Block::RETURNED => self.calls.returned(&split(record)?.0),
            wire::Sample::TAG | wire::Sample::THROW_TAG | wire::Sample::COLLECTION_TAG => {
                split(record).and_then(|(sample, sites)| self.sample(&sample, sites))?;
            }
            wire::Sample::STACK_TAG => {
                let (sample, sites) = split::<wire::Sample>(record)?;
                let stack = self.stack(&sample, sites);
                self.stacks.insert(sample.stack, stack);
            }
            wire::Sample::WAIT_TAG => {
                let (sample, sites) = split::<wire::Sample>(record)?;
                self.latest = sample.time;
                self.follow_calls(&sample, sites);
                *self.waits.stack(sample.tid, sample.stack as u8) = WaitStack::Sent(record.to_vec());
            }
            Hit::USE..=Hit::FREED => {
                let (hit, _) = split::<Hit>(record)?;
                let stack = self.stacks.get(&hit.stack).copied().unwrap_or_else(|| self.unknown_stack());
                let request =
                    self.requests.current(self.tally.tid, hit.has_url != 0, self.request_start(hit.request_time));
                self.tally.add(hit.tag, request, stack);
            }
            Wait::TAG => {
                let (wait, _) = split(record)?;
                for share in self.waits.ended(&wait) {
                    self.waited(&wait, share);
                }
            }
            Boundary::START | Boundary::RESPONSE_END | Boundary::END => {
                let (boundary, _) = split::<Boundary>(record)?;
                if boundary.has_url == Boundary::TOO_EARLY {
                    self.losses.add(Loss::Uncounted, 1);
                    return None;
                }
                let thread = self.members.thread(boundary.pid, boundary.tid)?;
                let event = self.requests.on_boundary(&boundary, thread, self.time(boundary.time))?;
                if !self.was_slowed(boundary.pid, boundary.time) {
                    self.events.push(event);
                }
            }
            Name::TAG => {
                let (name, strings) = split::<Name>(record)?;
                let frame = self.builder.learn(&name, strings, &mut self.names)?;
                self.requests.learn_name(name.id, &self.names.frames[frame].name);
            }
            Extra::TAG => split(record).map(|(extra, text)| self.extras.learn(&extra, text))?,
            Url::TAG => split(record).map(|(url, text)| self.requests.learn_url(&url, text, &mut self.names))?,
            Identity::TAG => {
                let (identity, title) = split(record)?;
                if self.members.identify(&identity, title, tracker, &mut self.names) {
                    self.losses.add(Loss::BeforeAttach, identity.missed);
                }
            }
            Notice::TAG => {
                let (Notice { pid, thread_pointer, .. }, _) = split(record)?;
                tracker.look_at(pid, Some(thread_pointer).filter(|&pointer| pointer != 0));
                if thread_pointer == 0 {
                    tracker.hook_workers(pid);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn sample(&mut self, sample: &wire::Sample, sites: &[u8]) -> Option<()> {
        self.latest = sample.time;
        let thread = self.members.thread(sample.pid, sample.tid)?;
        if self.was_slowed(sample.pid, sample.time) {
            self.losses.add(Loss::Traced, 1);
            return None;
        }
        self.cpu_samples += u64::from(sample.tag == wire::Sample::TAG);
        self.follow_calls(sample, sites);
        let request =
            self.requests.current(sample.tid, sample.has_url != 0, self.request_start(sample.request_time))?;
        let (metric, value) = match sample.tag {
            wire::Sample::THROW_TAG => (Metric::Exceptions, 1),
            wire::Sample::COLLECTION_TAG => {
                // The collector is also marked as active for a moment after a run, or instead of one.
                let run = (request.start, sample.stack >> wire::Sample::RUNS_SHIFT);
                if self.collections.insert(sample.pid, run) == Some(run) || run.1 == 0 {
                    return None;
                }
                (Metric::Gc, sample.stack % (1 << wire::Sample::RUNS_SHIFT))
            }
            _ => (self.metric?, self.period),
        };
        self.names.notes = self.extras.at(sample.tid, sample.time);
        // The running opcode would go above an exception's class.
        let opcode = if metric == Metric::Exceptions { wire::Sample::NO_OPCODE } else { sample.opcode };
        let time = self.time(sample.time);
        let stack = self.stack(&wire::Sample { opcode, ..*sample }, sites);
        let taken = Sample { time, thread, request, stack, metric, value, count: 1 };
        if sample.tag == wire::Sample::TAG {
            self.events.extend(self.requests.on_sample(&taken, sample.has_url & wire::Sample::HAS_RESPONDED != 0));
        }
        self.events.push(Event::Sample(taken));
        Some(())
    }

    fn was_slowed(&self, pid: u32, time: u64) -> bool {
        self.beside.as_ref().is_some_and(|budget| budget.account().slowed(pid, Duration::from_nanos(time)))
    }

    fn follow_calls(&mut self, sample: &wire::Sample, sites: &[u8]) {
        // A stack that was cut may be inside the function without showing it.
        if self.requests.are_calls()
            && sample.ending == wire::Ending::Root as u8
            && let Some(thread) = self.members.thread(sample.pid, sample.tid)
        {
            let time = self.time(sample.time);
            self.events.extend(self.requests.on_stack(thread, time, sites, &mut self.names).map(Event::Completed));
        }
    }

    fn waited(&mut self, wait: &Wait, Share { kind, time, samples }: Share) -> Option<()> {
        let thread = self.members.thread(wait.pid, wait.tid).filter(|_| samples > 0)?;
        let request = self.requests.current(wait.tid, wait.has_url != 0, self.request_start(wait.request_time))?;
        // Outside a request function, a worker that sleeps is idle.
        if self.requests.are_calls() && request.url.is_none() {
            return None;
        }
        let time = self.time(time);
        self.requests.extend(wait.tid, time);
        self.names.notes = self.extras.at(wait.tid, wait.since);
        let metric = self.metric.filter(|&metric| metric == Metric::Wall)?;
        let place = std::mem::take(self.waits.stack(wait.tid, wait.slot));
        let stack = match &place {
            WaitStack::Sent(record) => split(record)
                .map(|(sample, sites)| self.stack(&wire::Sample { opcode: wire::Sample::NO_OPCODE, ..sample }, sites)),
            WaitStack::Read(frames) => {
                let sites = frames
                    .iter()
                    .map(|(frame, line)| Site { frame: self.names.frames.intern(frame.clone()), line: *line });
                Some(self.names.stacks.intern(sites))
            }
            WaitStack::Unknown => None,
        };
        *self.waits.stack(wait.tid, wait.slot) = place;
        let stack = stack.unwrap_or_else(|| self.unknown_stack());
        let stack = self.names.stacks.push(stack, self.names.frames.intern(waits::leaf(kind)).into());

        let value = samples * self.period;
        self.events.push(Event::Sample(Sample { time, thread, request, stack, metric, value, count: samples }));
        Some(())
    }

    fn context(&mut self, call: &Call) -> Option<CallContext> {
        let stack = self.stacks.get(&call.stack).copied().unwrap_or_else(|| self.unknown_stack());
        // The tracer has picked the requests already.
        let request =
            self.requests.known(call.tid, call.flags & Call::HAS_URL != 0, self.request_start(call.request_time));
        Some(CallContext {
            time: self.time(call.time),
            thread: self.members.thread(call.pid, call.tid)?,
            request,
            stack,
        })
    }

    fn stack(&mut self, sample: &wire::Sample, sites: &[u8]) -> StackId {
        self.builder.build(sample, sites, self.members.version(sample.pid), &mut self.names, &mut self.losses)
    }

    fn unknown_stack(&mut self) -> StackId {
        self.names.stacks.intern([self.names.frames.intern(Pseudo::Unknown.into()).into()])
    }

    /// From a [`wire::Sample::request_time`].
    fn request_start(&self, request_time: u64) -> Time {
        if request_time & wire::Sample::FIRST_SEEN != 0 {
            return self.time(request_time & !wire::Sample::FIRST_SEEN);
        }
        Time((f64::from_bits(request_time) * 1e6).round() as u64)
    }

    fn time(&self, monotonic: u64) -> Time {
        Time(self.boot.0.wrapping_add(monotonic / 1000))
    }
}
