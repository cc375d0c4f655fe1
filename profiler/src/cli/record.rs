//! `phpbpf record`

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::budgets::BudgetArgs;
use super::capture::{CaptureArgs, EventKind, Purpose};
use super::output::{OutputArgs, narrowed};
use super::shaping::hide_snapshot_flags;
use crate::analysis::budgets::{Limit, Measure};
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
  sudo phpbpf record --pool www --view findings -o -          See what to fix first
  sudo phpbpf record -e wall --pool www --view requests -o -  Find the slow URL
  sudo phpbpf record -e io --pool www --view io -o -          Find the slow query
  sudo phpbpf record -e alloc --pid 1234 --view leaks -o -    Find a leak
  sudo phpbpf record -e calls -o - -- php script.php          Count every function's calls
  sudo phpbpf record --fail-if 'queries > 500' -- phpunit     Fail a build that queries more";

/// Profile CPU time, waits or allocations, into a recording, a flamegraph or other reports
#[derive(Debug, clap::Args)]
#[group(id = "record")]
#[command(
    after_help = AFTER_HELP,
    mut_args = hide_snapshot_flags,
    mut_arg("view", narrowed("What text and JSON show: functions, tree, requests, slowest, waterfall, io, owners, findings, runtime, leaks, lifetimes, timeline or access. The last four are SVG charts too [default: functions]"))
)]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    budgets: BudgetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(RequestChoice::Id(_)) = args.output.shaping.request {
        bail!(UsageError(
            "a new capture has new ids; use `--request slowest`, or give the id to `phpbpf report`".to_owned()
        ));
    }
    let stem = default_stem();
    let usual = [format!("{stem}.pbpf").into(), format!("{stem}.svg").into(), "-".into()];
    let mut plan = args.output.plan(args.budgets.outputs(&args.output, &usual))?;
    plan.limits = args.budgets.fail_if.clone();
    if args.output.is_default() {
        plan.only_costliest(10);
    }
    let snapshot = plan.take_snapshot();
    let purpose = Purpose::Record {
        snapshot: snapshot.is_some(),
        needs_native: args.output.view() == View::Runtime,
        needs_calls: matches!(args.output.view(), View::Io | View::Waterfall),
        needs_requests: plan.needs_requests(),
        needs_script_ends: !plan.limits.is_empty(),
        usual_events: usual_events(args.output.view(), &plan.limits),
    };
    let stdout_is_taken = plan.uses_stdout() && !args.output.is_default();
    let options = args.capture.options(purpose, &args.output.shaping.url, stdout_is_taken)?;
    record::run(CaptureOptions { routes: args.output.shaping.routes.texts(), ..options }, plan, snapshot)
}

/// What to capture if `-e` doesn't say.
fn usual_events(view: View, limits: &[Limit]) -> Vec<EventKind> {
    let has = |is_one: fn(&Measure) -> bool| limits.iter().any(|limit| is_one(&limit.measure));
    match () {
        () if has(|measure| matches!(measure, Measure::Calls(_))) => vec![EventKind::Calls],
        () if view == View::Findings || has(|measure| matches!(measure, Measure::Length(_))) => vec![EventKind::Wall],
        () if has(|measure| matches!(measure, Measure::Io(_))) => vec![EventKind::Cpu, EventKind::Io],
        () => vec![EventKind::Cpu],
    }
}
