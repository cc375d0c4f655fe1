//! `phpbpf diff`

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::{OutputArgs, narrowed};
use super::values::{one_of, percent};
use crate::analysis::diff::{Per, Regression};
use crate::render::View;
use crate::render::views::{diff, verdicts};
use crate::report::{Input, OVER_LIMIT};
use crate::usage::UsageError;

const NAMED_RISES: usize = 5;

const AFTER_HELP: &str = "\
Examples:
  phpbpf diff before.pbpf after.pbpf                   Prove that a change helped
  phpbpf diff before.pbpf after.pbpf --fail-above 10%  Fail a build that is slower";

/// Show what changed between two profiles or heap snapshots, as a table, a page or a flamegraph
#[derive(Debug, clap::Args)]
#[group(id = "diff")]
#[command(after_help = AFTER_HELP)]
#[command(
    mut_arg("output", narrowed("Write to FILE, which ends in .html, .svg, .txt or .json; `-` is text on stdout. Repeatable")),
    mut_arg("format", narrowed("The format of a single output, whatever its extension: html, flamegraph, text or json")),
    mut_arg("view", narrowed("What text and JSON show: functions or requests; for snapshots, retainers or classes")),
    mut_arg("limit", narrowed("Rows in a text table [default: 30]")),
    mut_arg("object", |arg| arg.hide(true)),
    mut_arg("paths", |arg| arg.hide(true)),
    mut_arg("source", |arg| arg.hide(true))
)]
pub struct Args {
    /// The baseline: anything that `report` reads
    before: PathBuf,

    /// The profile to compare with it
    after: PathBuf,

    /// Exit 3 if a route, the whole, or a function that matters to the whole is significantly costlier by more than this,
    /// or if a route or a script makes that many more queries or calls
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,

    /// What to divide costs by [default: the first that is sound for both files]
    #[arg(long, value_parser = one_of::<Per>())]
    per: Option<Per>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if ![View::Functions, View::Requests, View::Io, View::Summary, View::Retainers, View::Classes]
        .contains(&args.output.view())
    {
        return Err(UsageError(
            "diff has only the functions, requests and io views, or retainers and classes for snapshots; for call paths, use `-o diff.html`".to_owned(),
        )
        .into());
    }
    let plan = args.output.plan(&["-".into()])?;
    let written: Vec<_> = plan.paths().iter().map(|path| path.display().to_string()).collect();
    Input::refuse_stdin_twice([&args.before, &args.after])?;
    let diff = plan.compare([&args.before, &args.after].map(|path| &**path), args.per)?;
    let per = if diff.sides[1].profile.summary.is_snapshot() { String::new() } else { format!("per {}, ", diff.per) };
    if !written.is_empty() {
        log::info!("Wrote {}: {per}{}", written.join(", "), diff::describe(&diff, diff.whole));
    }
    let Some(limit) = args.fail_above else { return Ok(ExitCode::SUCCESS) };
    if !diff.compares_counts() && diff.sides.iter().any(|side| !side.counts.is_empty()) {
        log::warn!("counts weren't judged, since no route or command has them in both files");
    }
    let rises = diff.count_rises(limit);
    for rise in rises.iter().take(NAMED_RISES) {
        log::info!("A regression of over {limit}% {}", verdicts::count_rise(rise, &diff));
    }
    let Some((regression, change)) = diff.regression(limit) else {
        return Ok(ExitCode::from(if rises.is_empty() { 0 } else { OVER_LIMIT }));
    };
    let place = match regression {
        Regression::Overall => format!("overall: {per}"),
        Regression::Route(name) => format!("in {name}: per request, "),
        Regression::Function(name) => format!("in {name}: {per}"),
    };
    log::info!("A regression of over {limit}% {place}{}", diff::describe(&diff, change));
    Ok(ExitCode::from(OVER_LIMIT))
}
