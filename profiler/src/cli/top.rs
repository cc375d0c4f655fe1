//! `phpbpf top`

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::capture::{CaptureArgs, Purpose, hide_access_flags};
use super::output::narrowed;
use super::routes::RouteArgs;
use super::values::duration;
use crate::top;

const AFTER_HELP: &str = "\
Examples:
  sudo phpbpf top                     Watch every PHP process
  sudo phpbpf top -e wall --pool www  See what a pool waits on, too";

/// Watch the costliest functions, processes, URLs, waits and queries, live; piped, it prints plain tables
#[derive(Debug, clap::Args)]
#[group(id = "top")]
#[command(after_help = AFTER_HELP)]
#[command(
    mut_args = hide_access_flags,
    mut_arg("duration", narrowed("Stop after this long, such as 30s. With -e alloc or malloc, a running process is left after 30s, unless --requests is given")),
    mut_arg("event", narrowed("What to capture: cpu, wall (waits, queries and other calls too), alloc (PHP's allocator) or malloc (libc's). The last two slow PHP down, alloc up to about 30 times [default: cpu]"))
)]
pub struct Args {
    /// How far back the figures reach
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "10s")]
    window: Duration,

    /// How often they are refreshed
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    interval: Duration,

    /// Only requests whose path matches
    #[arg(long, value_name = "RE")]
    url: Vec<regex::Regex>,

    #[command(flatten)]
    routes: RouteArgs,

    #[command(flatten)]
    capture: CaptureArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let interactive = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let options = args.capture.options(Purpose::Top, &args.url, !interactive)?;
    top::run(options, args.window, args.interval, args.routes.patterns.clone(), interactive)
}
