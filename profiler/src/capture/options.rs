//! What a capture is asked to do.

use std::time::Duration;

use super::sources::alloc;
use super::{ExtrasOptions, RequestRules};
use crate::bpf::programs::Needs;
use crate::model::words::count;
use crate::php::Overrides;
use crate::php::objects::ObjectFilter;
use crate::target::Target;

/// Whether to count and time a server's requests, which costs each about 20 µs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    Never,
    /// Unless they are so short that it would show.
    IfCheap,
    Always,
}

#[derive(Clone, Debug)]
pub struct CaptureOptions {
    pub target: Target,
    pub overrides: Overrides,
    pub rate: u32,
    pub depth: u32,
    /// Add C and kernel frames to CPU samples.
    pub native: bool,
    pub duration: Option<Duration>,
    /// Time on a CPU is sampled.
    pub cpu: bool,
    /// Waits are sampled too.
    pub wall: bool,
    pub exceptions: bool,
    pub collections: bool,
    pub rules: RequestRules,
    pub counting: Counting,
    /// Each sample has its [`Notes`](crate::model::SampleExtras).
    pub extras: Option<ExtrasOptions>,
    /// Trace an allocator instead of sampling.
    pub tracing: Option<alloc::AllocOptions>,
    /// Watch the accesses to these objects instead of sampling.
    pub watching: Option<ObjectFilter>,
    /// A launched command's stdout goes to stderr instead.
    pub stdout_is_taken: bool,
}

impl CaptureOptions {
    pub(super) fn has_events(&self) -> bool {
        self.exceptions || self.collections
    }

    /// In nanoseconds.
    pub(super) fn period(&self) -> u64 {
        crate::bpf::programs::period(self.rate)
    }

    pub(super) fn needs(&self) -> Needs {
        let traced = self.tracing.as_ref().map_or(0, |tracing| tracing.max_processes as u32);
        Needs {
            rate: self.rate,
            // A worker that sleeps between calls of a request function has no sample to show that one has ended.
            wall: self.wall || self.cpu && !self.rules.functions.is_empty(),
            every_wait: !self.rules.functions.is_empty(),
            counts: self.counting != Counting::Never,
            hooks_everywhere: self.has_events(),
            depth: self.depth,
            selected_only: self.target.is_process_tree(),
            traced,
            extras: self.extras.clone(),
            whole_urls: !self.rules.query_keys.is_empty(),
            native: self.native,
        }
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
        let subject = self.target.describe();
        match self.tracing {
            Some(_) => format!("Profiling the allocations of {subject}{running}{until}"),
            None if self.watching.is_some() => format!("Profiling the accesses of {subject}{running}{until}"),
            None if !self.cpu => format!("Profiling {subject}{running}{until}"),
            None if self.wall => format!("Profiling the wall time of {subject}{running} at {} Hz{until}", self.rate),
            None => format!("Profiling {subject}{running} at {} Hz{until}", self.rate),
        }
    }
}
