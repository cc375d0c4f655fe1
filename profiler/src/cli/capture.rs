//! The flags that say what to capture, and the rules for which of them go together.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use profiler_common::wire::MAX_DEPTH;
use regex::Regex;

use super::requests::RequestArgs;
use super::target::TargetArgs;
use super::values::{duration, size};
use crate::capture::sources::tracing::{Allocator, TracingOptions};
use crate::capture::{CaptureOptions, Counting, ExtrasOptions, Mode, Sampling, Timing};
use crate::php::marks::JobRules;
use crate::php::objects::ObjectFilter;
use crate::target::Target;
use crate::usage::UsageError;

/// How long a running process is slowed down for, unless the user says.
const TRACING_LIMIT: Duration = Duration::from_secs(30);
/// A launched command is traced with its children, since no one else is waiting for them.
const COMMAND_PROCESSES: u16 = 32;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum EventKind {
    Cpu,
    Wall,
    Io,
    Exception,
    Gc,
    Alloc,
    Malloc,
    Access,
    Calls,
}

const TRACING: &str = "With -e alloc, malloc or calls";
const WATCHING: &str = "With -e access";

#[derive(Debug, clap::Args)]
pub struct SamplerArgs {
    /// Samples a second, on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 99, help_heading = "Capture")]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    pub rate: u32,

    /// Frames to keep of each stack; a deeper one is cut in the middle, at a frame named [truncated]
    #[arg(long, value_name = "N", default_value_t = MAX_DEPTH as u32, help_heading = "Capture")]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_DEPTH as i64))]
    pub depth: u32,
}

#[derive(Debug, clap::Args)]
pub struct CaptureArgs {
    #[command(flatten)]
    target: TargetArgs,

    /// What to capture: cpu, wall (waits and io too), io (queries, cache and HTTP calls), exception, gc (the cycle
    /// collector), alloc (PHP's allocator), malloc (libc's), calls (of each function) or access (objects' properties).
    /// The last four slow PHP down, many times over [default: cpu, or what --view or --fail-if needs]
    #[arg(hide_possible_values = true)]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', help_heading = "Capture")]
    event: Vec<EventKind>,

    #[command(flatten)]
    sampler: SamplerArgs,

    /// Stop after this long, such as 30s; otherwise at Ctrl-C, or when the --pid or the command ends. With -e alloc,
    /// malloc, calls or access, a running process is left after 30s, unless --requests is given
    #[arg(long, value_parser = duration, help_heading = "Capture")]
    duration: Option<Duration>,

    /// Add the C frames of PHP, its extensions and libraries, and the kernel's frames, to CPU samples
    #[arg(long, help_heading = "Capture")]
    native: bool,

    /// Stop after N requests
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Capture")]
    requests: Option<u64>,

    #[command(flatten)]
    naming: RequestArgs,

    /// Count requests even if they are so short that it slows them noticeably; -e wall always does
    #[arg(long, help_heading = "Capture")]
    count_requests: bool,

    /// Trace one request in N, at random; the others run with no probe attached
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = TRACING)]
    one_in: Option<u64>,

    /// Keep a block for about every SIZE allocated, such as 4KiB. It shrinks the data; the probes still cost
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = TRACING)]
    sample_bytes: Option<u64>,

    /// How many processes may be traced at once [default: 1, or for a command 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256), help_heading = TRACING)]
    max_processes: Option<u16>,

    /// Watch objects of this class and its subclasses; give its namespace too
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    #[arg(help_heading = WATCHING)]
    class: Option<String>,

    /// Watch objects of this size: 40 bytes and 16 for each declared property, rounded up as PHP's allocator does
    #[arg(long, value_name = "BYTES", value_parser = size, help_heading = WATCHING)]
    size: Option<u64>,

    /// Run this command, and profile it and its descendants. Under sudo it runs as you
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "pid", help_heading = None)]
    command: Vec<OsString>,
}

/// What a command wants of its capture, beyond the flags that all share.
pub enum Purpose {
    Record {
        /// A snapshot is among the outputs.
        snapshot: bool,
        /// The view is of C frames.
        needs_native: bool,
        /// The view is of calls to other servers.
        needs_calls: bool,
        needs_requests: bool,
        needs_script_ends: bool,
        /// What to capture unless `-e` says.
        usual_events: Vec<EventKind>,
    },
    Top,
    Trace {
        extras: ExtrasOptions,
        /// In place of `--rate`.
        rate: Option<u32>,
    },
}

impl CaptureArgs {
    /// Only requests that match one of `urls` are captured, unless there are none.
    pub fn options(
        &self,
        purpose: Purpose,
        urls: &[Regex],
        stdout_is_taken: bool,
    ) -> Result<CaptureOptions, UsageError> {
        let target = Target { command: self.command.clone(), ..self.target.target() };
        let rate = if let Purpose::Trace { rate: Some(rate), .. } = purpose { rate } else { self.sampler.rate };
        let mode = self.mode(purpose, &target, urls).map_err(|objection| UsageError(objection.to_owned()))?;
        let is_open_ended = !matches!(mode, Mode::Sample(_)) && self.requests.is_none() && self.command.is_empty();
        Ok(CaptureOptions {
            target,
            overrides: self.target.overrides(),
            rate,
            depth: self.sampler.depth,
            duration: self.duration.or(is_open_ended.then_some(TRACING_LIMIT)),
            urls: urls.to_vec(),
            query_keys: self.naming.query_key.clone(),
            routes: Vec::new(),
            stdout_is_taken,
            mode,
        })
    }

    fn mode(&self, purpose: Purpose, target: &Target, urls: &[Regex]) -> Result<Mode, &'static str> {
        let jobs = self.naming.jobs()?;
        let events = match &purpose {
            _ if !self.event.is_empty() => self.event.clone(),
            Purpose::Record { usual_events, .. } => usual_events.clone(),
            Purpose::Top | Purpose::Trace { .. } => vec![EventKind::Cpu],
        };
        let tracing = self.tracing(&events, target, urls)?;
        let watching = self.watching(&events, target)?;
        // Estimates of accesses need the whole capture, so no command can show them as they come.
        match (purpose, tracing, watching) {
            (Purpose::Record { snapshot: true, .. }, Some(tracing), _) if tracing.allocator == Some(Allocator::Php) => {
                Ok(Mode::Trace(TracingOptions { snapshot: true, ..tracing }))
            }
            (Purpose::Record { snapshot: true, .. }, ..) => {
                Err("a snapshot needs -e alloc; `phpbpf heap` takes one without tracing")
            }
            (Purpose::Trace { .. } | Purpose::Top, Some(TracingOptions { counts_calls: true, .. }), _) => {
                Err("only record counts calls; use `phpbpf record -e calls`")
            }
            (Purpose::Trace { .. }, Some(_), _) => {
                Err("trace shows samples, not allocations; use `phpbpf record` for those")
            }
            (Purpose::Trace { .. }, _, Some(_)) => {
                Err("trace can't show accesses; use `phpbpf record -e access --view access`")
            }
            (Purpose::Top, _, Some(_)) => Err("top can't show accesses; use `phpbpf record -e access --view access`"),
            (Purpose::Top, None, None)
                if !events.iter().any(|event| [EventKind::Cpu, EventKind::Wall, EventKind::Io].contains(event)) =>
            {
                Err("top shows time and memory; for exceptions or the collector, use `phpbpf record`")
            }
            (_, Some(tracing), _) => Ok(Mode::Trace(tracing)),
            (_, _, Some(filter)) => Ok(Mode::Access(filter)),
            (purpose, None, None) => Ok(Mode::Sample(self.sampling(&events, purpose, jobs))),
        }
    }

    fn sampling(&self, events: &[EventKind], purpose: Purpose, jobs: JobRules) -> Sampling {
        let has = |event| events.contains(&event);
        let io = match purpose {
            Purpose::Record { needs_calls: true, .. } => true,
            // Each call would be printed among the samples.
            Purpose::Trace { .. } => has(EventKind::Io),
            Purpose::Record { .. } | Purpose::Top => has(EventKind::Io) || has(EventKind::Wall),
        };
        let is_wall = has(EventKind::Wall) || io && matches!(purpose, Purpose::Top);
        let needs_counts = io
            || events.iter().any(|&event| event != EventKind::Cpu)
            || self.requests.is_some()
            || self.count_requests
            || self.naming.has_functions()
            || matches!(purpose, Purpose::Record { needs_requests: true, .. });
        // Under `-e io` alone, a script that makes no call leaves no other sign that it has run.
        let needs_script_ends = match purpose {
            Purpose::Record { needs_script_ends, .. } => needs_script_ends || events == [EventKind::Io],
            Purpose::Top | Purpose::Trace { .. } => false,
        };
        Sampling {
            timing: if is_wall { Some(Timing::Wall) } else { has(EventKind::Cpu).then_some(Timing::Cpu) },
            native: self.native || matches!(purpose, Purpose::Record { needs_native: true, .. }),
            io,
            exceptions: has(EventKind::Exception),
            collections: has(EventKind::Gc),
            script_ends: !self.command.is_empty() && needs_script_ends,
            counting: if needs_counts { Counting::Always } else { Counting::IfCheap },
            jobs,
            trace_parents: false,
            requests: self.requests,
            extras: if let Purpose::Trace { extras, .. } = purpose { Some(extras) } else { None },
        }
    }

    fn watching(&self, events: &[EventKind], target: &Target) -> Result<Option<ObjectFilter>, &'static str> {
        let is_asked = events.contains(&EventKind::Access);
        let has_objects = self.class.is_some() || self.size.is_some();
        let counts_requests = self.requests.is_some() || self.count_requests || self.naming.has_functions();
        let objection = match () {
            () if !is_asked && !has_objects => return Ok(None),
            () if !is_asked => "--class and --size need -e access",
            () if !has_objects => "-e access needs to know which objects to watch; add --class NAME or --size BYTES",
            () if events.iter().any(|&other| other != EventKind::Access) => {
                "-e access needs a run of its own: its watchpoints would distort any other event"
            }
            () if counts_requests => "-e access leaves too few debug registers to count requests; use --duration",
            () if self.native => "--native adds to CPU samples, and -e access takes none; drop one or the other",
            () if target.is_everything() => {
                "watching objects slows PHP down, so it needs a target: add --pid, --pool or another, or a command"
            }
            () => return Ok(Some(ObjectFilter { class: self.class.clone(), size: self.size })),
        };
        Err(objection)
    }

    fn tracing(
        &self,
        events: &[EventKind],
        target: &Target,
        urls: &[Regex],
    ) -> Result<Option<TracingOptions>, &'static str> {
        let event = events.iter().copied().find(|event| [EventKind::Alloc, EventKind::Malloc].contains(event));
        let counts_calls = events.contains(&EventKind::Calls);
        if event.is_none() && self.sample_bytes.is_some() {
            return Err("--sample-bytes needs -e alloc or -e malloc");
        }
        if event.is_none() && !counts_calls {
            if self.one_in.is_some() || self.max_processes.is_some() {
                return Err("--one-in and --max-processes need -e alloc, -e malloc or -e calls");
            }
            return Ok(None);
        }
        if events.iter().any(|&other| Some(other) != event && other != EventKind::Calls) {
            return Err(match event {
                Some(_) => {
                    "-e alloc and -e malloc each need a run of their own: their probes would distort any other event but calls"
                }
                None => {
                    "-e calls distorts time, so it needs a run of its own; record twice, and give `report` both files"
                }
            });
        }
        if counts_calls && event == Some(EventKind::Malloc) {
            return Err("-e calls goes with -e alloc, and not with -e malloc; record twice");
        }
        if self.naming.has_functions() {
            return Err("--request-function needs -e cpu or -e wall; trace a queue worker for a while with --duration");
        }
        if self.native {
            return Err("--native adds to CPU samples, and tracing takes none; drop one or the other");
        }
        if target.is_everything() {
            return Err(match event {
                Some(_) => {
                    "tracing allocations slows PHP down, so it needs a target: add --pid, --pool or another, or a command"
                }
                None => {
                    "counting calls slows PHP down, so it needs a target: add --pid, --pool or another, or a command"
                }
            });
        }
        Ok(Some(TracingOptions {
            allocator: event.map(|event| if event == EventKind::Malloc { Allocator::Libc } else { Allocator::Php }),
            counts_calls,
            sample_bytes: self.sample_bytes.unwrap_or(0),
            max_processes: self
                .max_processes
                .unwrap_or(if self.command.is_empty() { 1 } else { COMMAND_PROCESSES })
                .into(),
            urls: urls.to_vec(),
            requests: self.requests,
            one_in: self.one_in,
            snapshot: false,
            budget: None,
        }))
    }
}

/// For `top`, which refuses `-e access`.
pub fn hide_access_flags(arg: clap::Arg) -> clap::Arg {
    if arg.get_help_heading() == Some(WATCHING) { arg.hide(true) } else { arg }
}

/// For `trace`, which refuses `-e alloc` too.
pub fn hide_memory_flags(arg: clap::Arg) -> clap::Arg {
    if arg.get_help_heading() == Some(TRACING) { arg.hide(true) } else { hide_access_flags(arg) }
}
