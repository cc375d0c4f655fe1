//! What a stream of events covers: for titles and the closing line.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use foldhash::HashMap;

use super::words::count;
use super::{
    AccessEvent, AllocChange, AllocTrace, Capture, Dictionary, Event, Loss, Losses, Metric, Observation, Request, Time,
    Weight,
};

#[derive(Clone, Debug, Default)]
pub struct CaptureSummary {
    pub captures: Vec<Capture>,
    /// The lengths of the captures, added up.
    pub duration: Duration,
    pub end: Time,
    /// One of the captures did not end by itself.
    pub cut: bool,
    pub samples: u64,
    /// The requests that were seen from start to end.
    pub completed: u64,
    /// Those whose function calls were counted from start to end.
    pub counted: u64,
    /// How many of the samples are exceptions, runs of the collector, accesses, and nodes of a heap. It also has the
    /// calls to other servers, which aren't among the samples.
    events: BTreeMap<Metric, u64>,
    pub losses: Losses,
    pub alloc: AllocSummary,
    pids: Pids,
}

/// A bit for each pid, so that all that a host can have take a megabyte.
#[derive(Clone, Debug, Default)]
struct Pids(HashMap<u32, u64>);

impl Pids {
    fn insert(&mut self, pid: u32) {
        *self.0.entry(pid / 64).or_default() |= 1 << (pid % 64);
    }

    /// Another profiler's file may have no pids, which gives 0 for each.
    fn has_real(&self) -> bool {
        self.0.iter().any(|(&word, &bits)| word != 0 || bits > 1)
    }
}

/// What was traced of an allocator.
#[derive(Clone, Debug, Default)]
pub struct AllocSummary {
    pub traces: u64,
    /// The traces that have a URL.
    pub requests: u64,
    /// Under sampling, those that were picked.
    pub allocations: u64,
    /// The bytes by which the heap's counter moved unseen, up or down.
    pub drift: u64,
    /// The coarsest sampling of any trace, or 0.
    pub sample_bytes: u64,
    /// How many traces `live` and `peak` are drawn from. Only a ledger knows this and what follows.
    pub held_in: u64,
    /// They are a mean of those traces, and not a sum.
    pub is_mean: bool,
    /// Each of those traces ran from the start of a request to its end.
    pub whole_requests: bool,
    /// The standard error of each metric's total.
    pub errors: BTreeMap<Metric, f64>,
}

impl AllocSummary {
    pub fn drift(&self) -> Option<String> {
        let bytes = count(self.drift, "byte");
        (self.drift > 0).then(|| format!("{bytes} of drift from the heap's counter, so the result is inexact"))
    }

    pub fn begin(&mut self, trace: &AllocTrace, request: Request) {
        self.traces += 1;
        self.requests += u64::from(request.url.is_some());
        self.sample_bytes = self.sample_bytes.max(trace.sample_bytes);
    }
}

impl CaptureSummary {
    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Start(capture) => self.captures.push(names.captures[capture].clone()),
            Event::Sample(sample) => {
                self.add_samples(names.processes[sample.thread.process].pid, sample.metric, Weight::of(&sample).count);
            }
            Event::Access(AccessEvent { thread, seen: Observation::Hits { reads, writes, .. }, .. }) => {
                let pid = names.processes[thread.process].pid;
                self.add_samples(pid, Metric::Accesses, u64::from(reads) + u64::from(writes));
            }
            Event::Access(_) | Event::Routed(_) | Event::Responded(_) | Event::Saturated(_) => {}
            Event::ScriptEnded(_) | Event::Repeated(_) | Event::InLoop(_) => {}
            Event::Configured(..) | Event::ShortOfCpu(_) | Event::Traced(_) => {}
            Event::Counted(run) => self.counted += u64::from(run.request.url.is_some()),
            Event::Alloc(event) => match event.change {
                AllocChange::Begin(trace) => {
                    self.alloc.begin(&trace, event.request);
                    self.pids.insert(names.processes[event.thread.process].pid);
                }
                AllocChange::Alloc { .. } => self.alloc.allocations += 1,
                AllocChange::Drift(bytes) => self.alloc.drift = self.alloc.drift.saturating_add(bytes.unsigned_abs()),
                _ => {}
            },
            Event::Completed(completed) => {
                self.completed += 1;
                self.losses.add(Loss::Thinned, completed.is_thinned.into());
            }
            Event::Lost(loss, n) => self.losses.add(loss, n),
            Event::End { time, cut } => {
                let start = self.captures.last().map_or(time, |capture| capture.start);
                self.duration = self.duration.saturating_add(time.since(start));
                self.end = self.end.max(time);
                self.cut |= cut;
            }
        }
    }

    fn add_samples(&mut self, pid: u32, metric: Metric, count: u64) {
        if metric != Metric::Io {
            self.samples = self.samples.saturating_add(count);
        }
        if metric.event_noun().is_some() {
            let events = self.events.entry(metric).or_default();
            *events = events.saturating_add(count);
        }
        self.pids.insert(pid);
    }

    /// Whether any capture followed the calls to other servers.
    pub fn has_calls(&self) -> bool {
        self.captures.iter().any(|capture| capture.has_calls)
    }

    pub fn calls(&self) -> Option<u64> {
        self.events.get(&Metric::Io).copied()
    }

    pub fn function_calls(&self) -> Option<u64> {
        self.events.get(&Metric::Calls).copied()
    }

    /// Whether nothing was captured. A trace with no allocations still tells the size of the heap.
    pub fn is_empty(&self) -> bool {
        self.samples == 0 && self.alloc.traces == 0 && self.calls().is_none()
    }

    /// Whether the allocator did something that is missing from the trace.
    pub fn is_inexact(&self) -> bool {
        self.alloc.drift > 0 || self.losses.iter().any(|(loss, _)| loss == Loss::AllocCall)
    }

    pub fn is_snapshot(&self) -> bool {
        self.events.contains_key(&Metric::Retained)
    }

    pub fn processes(&self) -> usize {
        self.pids.0.values().map(|bits| bits.count_ones() as usize).sum()
    }
}

/// "1234 samples from 3 processes in 10.0s; 2 stacks incomplete"
impl fmt::Display for CaptureSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alloc = &self.alloc;
        match (alloc.traces, alloc.sample_bytes) {
            _ if self.is_snapshot() => write!(f, "a heap snapshot")?,
            (0, _) => {
                let sampled = self.events.iter().filter(|(metric, _)| **metric != Metric::Io);
                let timed = sampled.fold(self.samples, |rest, (_, &events)| rest.saturating_sub(events));
                let timed = (timed > 0 || self.events.is_empty()).then(|| count(timed, "sample"));
                // SQLite's statements are sampled, and so none of them is a counted call.
                let events = self.events.iter().filter(|&(_, &events)| events > 0 || timed.is_none());
                let events = events.filter_map(|(metric, &events)| Some(count(events, metric.event_noun()?)));
                write!(f, "{}", timed.iter().cloned().chain(events).collect::<Vec<_>>().join(", "))?;
            }
            (_, 0) => write!(f, "{}", count(alloc.allocations, "allocation"))?,
            _ => write!(f, "{}", count(alloc.allocations, "sampled allocation"))?,
        }
        if let Some(calls) = self.function_calls().filter(|_| alloc.traces > 0) {
            write!(f, " and {}", count(calls, "function call"))?;
        }
        if alloc.requests > 0 {
            write!(f, " in {}", count(alloc.requests, "request"))?;
        } else if self.counted > 0 && self.function_calls().is_some() {
            write!(f, " in {}", count(self.counted, "whole request"))?;
        }
        if self.completed > 0 {
            write!(f, " and {}", count(self.completed, "request"))?;
        }
        if self.pids.has_real() {
            write!(f, " from {}", count(self.processes() as u64, "process"))?;
        }
        if !self.duration.is_zero() {
            write!(f, " in {:.1}s", self.duration.as_secs_f64())?;
        }
        if let Some(drift) = alloc.drift() {
            write!(f, "; {drift}")?;
        }
        if !self.losses.is_empty() {
            write!(f, "; {}", self.losses)?;
        }
        Ok(())
    }
}
