//! What a capture is asked to do.

use std::time::Duration;

use regex::Regex;

use super::ExtrasOptions;
use super::sources::tracing::TracingOptions;
use crate::model::words::count;
use crate::model::{Metric, Text};
use crate::php::Overrides;
use crate::php::marks::JobRules;
use crate::php::objects::ObjectFilter;
use crate::target::Target;

#[derive(Clone, Debug)]
pub struct CaptureOptions {
    pub target: Target,
    pub overrides: Overrides,
    /// Ticks a second of each CPU's clock.
    pub rate: u32,
    pub depth: u32,
    pub duration: Option<Duration>,
    /// Unless it is empty, only requests whose path matches are captured.
    pub urls: Vec<Regex>,
    /// These keys of the query are part of a request's URL.
    pub query_keys: Vec<String>,
    /// The patterns of `--route`, for a recording to keep.
    pub routes: Vec<Text>,
    /// A launched command's stdout goes to stderr instead.
    pub stdout_is_taken: bool,
    pub mode: Mode,
}

/// Probes and watchpoints would distort any other event, so each has a capture to itself.
#[derive(Clone, Debug)]
pub enum Mode {
    Sample(Sampling),
    /// Trace an allocator, or count the calls of functions.
    Trace(TracingOptions),
    /// Watch the accesses to these objects.
    Access(ObjectFilter),
}

/// The events that cost PHP little, and so can be captured together.
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    /// With none, the clock runs only so that new processes are noticed.
    pub timing: Option<Timing>,
    /// Add C and kernel frames to CPU samples.
    pub native: bool,
    /// Calls to other servers.
    pub io: bool,
    pub exceptions: bool,
    pub collections: bool,
    /// The length and the peak heap of each script.
    pub script_ends: bool,
    pub counting: Counting,
    /// With any function, only its calls are requests, and time outside them is idle.
    pub jobs: JobRules,
    /// Each request that has a `traceparent` header gives an [event](crate::model::Traced).
    pub trace_parents: bool,
    /// Stop after this many requests.
    pub requests: Option<u64>,
    /// Each sample has its [`SampleExtras`](crate::model::SampleExtras).
    pub extras: Option<ExtrasOptions>,
}

/// Which time is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Cpu,
    /// Time on a CPU, and waits.
    Wall,
}

/// How requests are counted and timed. For a server's, that costs each some tens of microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counting {
    #[default]
    Never,
    /// Only their routes are read, which takes one debug register and not three.
    OnlyRoutes,
    /// A server's, unless they are so short that it would show.
    IfCheap,
    /// A server's, however short.
    Servers,
    /// Jobs too. Those need watchpoints, under which some processors copy memory ten times slower.
    Always,
}

impl CaptureOptions {
    pub fn sampling(&self) -> Option<&Sampling> {
        match &self.mode {
            Mode::Sample(sampling) => Some(sampling),
            Mode::Trace(_) | Mode::Access(_) => None,
        }
    }

    pub fn timing(&self) -> Option<Timing> {
        self.sampling()?.timing
    }

    pub fn traces_allocations(&self) -> bool {
        matches!(self.mode, Mode::Trace(TracingOptions { allocator: Some(_), .. }))
    }

    /// What the capture will hold, the default first.
    pub fn metrics(&self) -> Vec<Metric> {
        let sampling = match &self.mode {
            Mode::Sample(sampling) => sampling,
            Mode::Trace(tracing) => {
                let of_allocator = Metric::OF_ALLOC_TRACE.into_iter().filter(|_| tracing.allocator.is_some());
                return of_allocator.chain(tracing.counts_calls.then_some(Metric::Calls)).collect();
            }
            Mode::Access(_) => return vec![Metric::Accesses],
        };
        let mut metrics = match sampling.timing {
            Some(Timing::Wall) => vec![Metric::Wall, Metric::Cpu, Metric::Wait],
            Some(Timing::Cpu) => vec![Metric::Cpu],
            None => Vec::new(),
        };
        metrics.extend(sampling.collections.then_some(Metric::Gc));
        metrics.extend(sampling.exceptions.then_some(Metric::Exceptions));
        metrics.extend(sampling.io.then_some(Metric::Io));
        metrics
    }

    pub(super) fn announcement(&self, attached: usize) -> String {
        let running = match attached {
            _ if !self.target.command.is_empty() => String::new(),
            0 => " (none is running yet)".to_owned(),
            n => format!(" ({} now)", count(n as u64, "PHP process")),
        };
        let until = match self.duration {
            Some(duration) => format!(" for {}", humantime::format_duration(duration)),
            None if self.target.command.is_empty() => "; Ctrl-C stops".to_owned(),
            None => String::new(),
        };
        let what = match &self.mode {
            Mode::Trace(tracing) => Some(tracing.subject()),
            Mode::Access(_) => Some("accesses"),
            Mode::Sample(Sampling { timing: Some(Timing::Wall), .. }) => Some("wall time"),
            Mode::Sample(Sampling { timing: None, io: true, .. }) => Some("calls to other servers"),
            Mode::Sample(_) => None,
        };
        let what = what.map(|what| format!("the {what} of ")).unwrap_or_default();
        let rate = self.timing().map(|_| format!(" at {} Hz", self.rate)).unwrap_or_default();
        format!("Profiling {what}{}{running}{rate}{until}", self.target.describe())
    }
}
