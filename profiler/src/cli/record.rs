//! `phpbpf record`

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::capture::{CaptureArgs, Purpose};
use super::output::{OutputArgs, narrowed};
use super::shaping::hide_snapshot_flags;
use crate::analysis::select::RequestChoice;
use crate::capture::CaptureOptions;
use crate::record;
use crate::render::View;
use crate::report::default_stem;
use crate::usage::UsageError;

const AFTER_HELP: &str = "\
With no -o, it writes phpbpf-<time>.pbpf and .svg, and prints the ten costliest functions.

Examples:
  sudo phpbpf record -o flame.svg -- php script.php           Draw a script's flamegraph
  sudo phpbpf record -e wall --pool www --view requests -o -  Find the slow URL
  sudo phpbpf record -e io --pool www --view io -o -          Find the slow query
  sudo phpbpf record -e alloc --pid 1234 --view leaks -o -    Find a leak";

/// Profile CPU time, waits or allocations, into a recording, a flamegraph or other reports
#[derive(Debug, clap::Args)]
#[group(id = "record")]
#[command(
    after_help = AFTER_HELP,
    mut_args = hide_snapshot_flags,
    mut_arg("view", narrowed("What text and JSON show: functions, tree, requests, slowest, waterfall, io, owners, runtime, leaks, lifetimes, timeline or access. The last four are SVG charts too [default: functions]"))
)]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(RequestChoice::Id(_)) = args.output.shaping.request {
        bail!(UsageError(
            "a new capture has new ids; use `--request slowest`, or give the id to `phpbpf report`".to_owned()
        ));
    }
    let stem = default_stem();
    let mut plan = args.output.plan(&[format!("{stem}.pbpf").into(), format!("{stem}.svg").into(), "-".into()])?;
    if args.output.is_default() {
        plan.only_costliest(10);
    }
    let snapshot = plan.take_snapshot();
    let purpose = Purpose::Record {
        snapshot: snapshot.is_some(),
        needs_native: args.output.view() == View::Runtime,
        needs_calls: matches!(args.output.view(), View::Io | View::Waterfall),
        needs_requests: plan.needs_requests(),
    };
    let stdout_is_taken = plan.uses_stdout() && !args.output.is_default();
    let options = args.capture.options(purpose, &args.output.shaping.url, stdout_is_taken)?;
    record::run(CaptureOptions { routes: args.output.shaping.routes.texts(), ..options }, plan, snapshot)
}
