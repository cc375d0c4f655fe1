//! `phpbpf serve`

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::capture::{EventKind, SamplerArgs};
use super::push::PushArgs;
use super::requests::RequestArgs;
use super::routes::RouteArgs;
use super::target::TargetArgs;
use super::values::{duration, percent, size};
use crate::capture::{CaptureOptions, Counting, Mode, Sampling, Timing, with_session};
use crate::linux::host;
use crate::serve::{self, Address, Archive, HeapProfiler, Listener, Outputs, Retention, Token, TracingLimits};
use crate::usage::UsageError;

const TOKEN: &str = "PHPBPF_TOKEN";
const RECORDINGS: &str = "Recordings";
const ALLOCATIONS: &str = "Heap profiles";

const AFTER_HELP: &str = "\
It records wall time, calls to other servers and every request. It serves a page for any range of that time at /, Go's /debug/pprof/, HHProf's /hhprof/ and /pprof/, /metrics \
and /healthz. Any user on this host can read the last two, without the names of routes; for the rest, all but root and you need a token.

Examples:
  sudo phpbpf serve                                    Serve the last five minutes on port 8088
  sudo phpbpf serve --dir /var/lib/phpbpf              Keep a week, to look into last night
  sudo phpbpf serve --pyroscope http://localhost:4040  Push to Grafana Pyroscope";

/// Profile without end: serve reports over HTTP, keep recordings, and push to a back end
#[derive(Debug, clap::Args)]
#[group(id = "serve")]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// ADDRESS:PORT or unix:PATH. An address that isn't loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8088")]
    listen: Address,

    /// Let in clients that send the token in this file, besides root and you [default: that in PHPBPF_TOKEN, if it is set]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// What to capture: wall (cpu, waits and io), cpu, io (queries, cache and HTTP calls), exception or gc. All but cpu
    /// alone count requests, with up to three of each worker's four hardware breakpoints
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', default_value = "wall", help_heading = "Capture")]
    #[arg(hide_possible_values = true)]
    event: Vec<EventKind>,

    #[command(flatten)]
    sampler: SamplerArgs,

    /// A request that takes longer is slow: it is never thinned, and can be sent as a trace
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration, help_heading = "Capture")]
    slower_than: Duration,

    #[command(flatten)]
    naming: RequestArgs,

    /// Count the jobs of queue workers and of Octane too, with watchpoints; and requests even under -e cpu
    #[arg(long, help_heading = "Capture")]
    count_requests: bool,

    #[command(flatten, next_help_heading = "Capture")]
    routes: RouteArgs,

    /// Keep recordings in this directory, for the page and for `phpbpf report DIR --since 1h`
    #[arg(long, help_heading = RECORDINGS)]
    dir: Option<PathBuf>,

    /// Delete those that are older
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = duration, requires = "dir")]
    #[arg(help_heading = RECORDINGS)]
    keep: Duration,

    /// To stay within this size, thin the oldest ordinary requests to their totals, and then delete the oldest files
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = max_disk, requires = "dir")]
    #[arg(help_heading = RECORDINGS)]
    max_disk: u64,

    /// Let /hhprof/start trace the allocations of requests, each of which then runs far slower
    #[arg(long, help_heading = ALLOCATIONS)]
    allow_alloc: bool,

    /// Trace as many requests as the budget allows, from the start
    #[arg(long, requires = "allow_alloc", help_heading = ALLOCATIONS)]
    alloc_active: bool,

    /// Allow cumulative profiles: all that was allocated, beside what is in use
    #[arg(long, requires = "allow_alloc", help_heading = ALLOCATIONS)]
    alloc_accumulate: bool,

    /// The part of any minute for which one worker may be traced; a trace that would exceed it is cut short
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = budget, requires = "allow_alloc")]
    #[arg(help_heading = ALLOCATIONS)]
    alloc_budget: f64,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    push: PushArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let options = args.options().map_err(|objection| UsageError(objection.to_owned()))?;
    host::limit_free_memory();
    let pusher = args.push.start()?;
    let listener = Listener::bind(&args.listen, args.token()?)?;
    let retention = Retention { keep: args.keep, max_disk: args.max_disk, slower_than: args.slower_than };
    let archive = args.dir.as_deref().map(|directory| Archive::open(directory, retention)).transpose()?;
    let permissions =
        TracingLimits { budget: args.alloc_budget, active: args.alloc_active, accumulates: args.alloc_accumulate };
    let heap = args.allow_alloc.then(|| HeapProfiler::new(permissions, &options)).transpose()?;
    let routes = args.routes.patterns.clone();
    let outputs =
        Outputs { listener, archive, heap, pusher, metrics: options.metrics(), routes, slower_than: args.slower_than };
    with_session(options, async |session| serve::run(session, outputs).await)
}

impl Args {
    fn options(&self) -> Result<CaptureOptions, &'static str> {
        Ok(CaptureOptions {
            target: self.target.target(),
            overrides: self.target.overrides(),
            rate: self.sampler.rate,
            depth: self.sampler.depth,
            duration: None,
            urls: Vec::new(),
            query_keys: self.naming.query_key.clone(),
            routes: self.routes.texts(),
            stdout_is_taken: false,
            mode: Mode::Sample(self.sampling()?),
        })
    }

    fn sampling(&self) -> Result<Sampling, &'static str> {
        let has = |event| self.event.contains(&event);
        if [EventKind::Alloc, EventKind::Malloc, EventKind::Access, EventKind::Calls].into_iter().any(has) {
            return Err("that event slows PHP too much to be always on; use `phpbpf record`, or --allow-alloc");
        }
        let counting = if self.count_requests || self.naming.has_functions() {
            Counting::Always
        } else if self.push.sends_traces() || self.event.iter().any(|&event| event != EventKind::Cpu) {
            Counting::Servers
        } else {
            // That leaves three of the four breakpoints to other commands.
            Counting::OnlyRoutes
        };
        Ok(Sampling {
            timing: if has(EventKind::Wall) { Some(Timing::Wall) } else { has(EventKind::Cpu).then_some(Timing::Cpu) },
            io: has(EventKind::Wall) || has(EventKind::Io),
            exceptions: has(EventKind::Exception),
            collections: has(EventKind::Gc),
            counting,
            jobs: self.naming.jobs()?,
            trace_parents: self.push.sends_traces(),
            ..Sampling::default()
        })
    }

    fn token(&self) -> Result<Option<Token>, UsageError> {
        let (source, text) = match (&self.token_file, env::var_os(TOKEN)) {
            (Some(path), _) => {
                let text = File::open(path).and_then(|file| io::read_to_string(file.take(4096)));
                let cannot = |error| UsageError(format!("cannot read the token in {}: {error}", path.display()));
                (path.display().to_string(), text.map_err(cannot)?)
            }
            (None, Some(text)) => (TOKEN.to_owned(), text.to_string_lossy().into_owned()),
            (None, None) => return Ok(None),
        };
        Token::new(&text).map(Some).map_err(|cause| UsageError(format!("the token in {source} {cause}")))
    }
}

fn budget(text: &str) -> Result<f64, &'static str> {
    percent(text).ok().filter(|percent| (1.0..=100.0).contains(percent)).ok_or("give a percentage from 1% to 100%")
}

fn max_disk(text: &str) -> Result<u64, &'static str> {
    size(text).ok().filter(|&size| size >= 16 << 10).ok_or("give a size of at least 16KiB, such as 500M")
}
