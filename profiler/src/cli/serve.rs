//! `phpbpf serve`

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::capture::SamplerArgs;
use super::push::PushArgs;
use super::routes::RouteArgs;
use super::target::TargetArgs;
use super::values::{duration, percent, size};
use crate::capture::{CaptureOptions, Counting, Mode, Sampling, Timing, with_session};
use crate::serve::{self, Address, Archive, HeapProfiler, Listener, Retention, Token, TracingLimits};
use crate::usage::UsageError;

const TOKEN: &str = "PHPBPF_TOKEN";
const RECORDINGS: &str = "Recordings";
const ALLOCATIONS: &str = "Heap profiles";

const AFTER_HELP: &str = "\
It serves the report of the last five minutes at /, Go's /debug/pprof/, HHProf's /hhprof/ and /pprof/, /metrics \
and /healthz. Any user on this host can read the last two; for the rest, all but root and you need a token.

Examples:
  sudo phpbpf serve                                    Serve the report on port 8088
  sudo phpbpf serve --dir /var/lib/phpbpf              Keep a week of recordings too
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

    #[command(flatten)]
    sampler: SamplerArgs,

    /// Count and time each request, with up to three of each worker's four hardware breakpoints
    #[arg(long, help_heading = "Capture")]
    count_requests: bool,

    #[command(flatten, next_help_heading = "Capture")]
    routes: RouteArgs,

    /// Keep recordings in this directory, for `phpbpf report DIR --since 1h`
    #[arg(long, help_heading = RECORDINGS)]
    dir: Option<PathBuf>,

    /// Delete those that are older
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = duration, requires = "dir")]
    #[arg(help_heading = RECORDINGS)]
    keep: Duration,

    /// Delete the oldest to stay within this size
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
    let options = args.options();
    let pusher = args.push.start()?;
    let listener = Listener::bind(&args.listen, args.token()?)?;
    let retention = Retention { keep: args.keep, max_disk: args.max_disk };
    let archive = args.dir.as_deref().map(|directory| Archive::open(directory, retention)).transpose()?;
    let permissions =
        TracingLimits { budget: args.alloc_budget, active: args.alloc_active, accumulates: args.alloc_accumulate };
    let heap = args.allow_alloc.then(|| HeapProfiler::new(permissions, &options)).transpose()?;
    with_session(options, async |session| serve::run(session, listener, archive, heap, pusher).await)
}

impl Args {
    fn options(&self) -> CaptureOptions {
        CaptureOptions {
            target: self.target.target(),
            overrides: self.target.overrides(),
            rate: self.sampler.rate,
            depth: self.sampler.depth,
            duration: None,
            urls: Vec::new(),
            query_keys: Vec::new(),
            routes: self.routes.texts(),
            stdout_is_taken: false,
            mode: Mode::Sample(Sampling {
                timing: Some(Timing::Cpu),
                // Unless asked, it leaves three of the four breakpoints to other commands.
                counting: if self.count_requests { Counting::Always } else { Counting::OnlyRoutes },
                ..Sampling::default()
            }),
        }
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
