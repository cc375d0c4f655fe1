//! `phpbpf record`

use std::process::ExitCode;

use anyhow::Result;

use super::capture::{CaptureArgs, Purpose};
use super::output::OutputArgs;
use crate::record;
use crate::render::View;
use crate::report::default_stem;

/// Profile CPU time, waits or allocations, into a recording, a flamegraph or other reports
///
/// With no -o, it writes phpbpf-<time>.pbpf and .svg, and prints the ten costliest functions.
#[derive(Debug, clap::Args)]
#[group(id = "record")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let stem = default_stem();
    let mut plan = args.output.plan(&[format!("{stem}.pbpf").into(), format!("{stem}.svg").into(), "-".into()])?;
    if args.output.is_default() {
        plan.only_costliest(10);
    }
    let snapshot = plan.take_snapshot();
    let purpose = Purpose::Record {
        snapshot: snapshot.is_some(),
        needs_native: args.output.view() == View::Runtime,
        needs_requests: plan.needs_requests(),
    };
    let stdout_is_taken = plan.uses_stdout() && !args.output.is_default();
    let options = args.capture.options(purpose, &args.output.shaping.url, stdout_is_taken)?;
    record::run(options, plan, snapshot)
}
