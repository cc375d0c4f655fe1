//! `phpbpf report`

use std::path::PathBuf;
use std::process::ExitCode;

use super::budgets::BudgetArgs;
use super::output::OutputArgs;
use crate::report::Input;

const AFTER_HELP: &str = "\
Examples:
  phpbpf report app.pbpf -o app.html        Explore a recording in a browser
  phpbpf report app.pbpf --view findings    See what to fix first
  phpbpf report app.pbpf --view requests    List its routes
  phpbpf report /var/lib/phpbpf --since 1h  See the last hour that `serve` kept";

/// Turn recordings, heap snapshots or other profilers' files into reports; needs no privileges
#[derive(Debug, clap::Args)]
#[group(id = "report")]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Recordings or a directory of them, a heap snapshot, phpspy or reli traces, folded stacks, pprof or speedscope,
    /// gzipped or not; `-` is stdin. Several merge
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    budgets: BudgetArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut plan = args.output.plan(args.budgets.outputs(&args.output, &["-".into()]))?;
    plan.limits = args.budgets.fail_if.clone();
    Input::refuse_stdin_twice(&args.files)?;
    let inputs = plan.open_inputs(&args.files)?;
    let written: Vec<_> = plan.paths().iter().map(|path| path.display().to_string()).collect();
    let reported = plan.run(inputs)?;
    let summary = &reported.summary;
    if !written.is_empty() {
        log::info!("Wrote {}: {summary}", written.join(", "));
    } else {
        let losses = (!summary.losses.is_empty()).then(|| summary.losses.to_string());
        summary.alloc.drift().into_iter().chain(losses).for_each(|warning| log::warn!("{warning}"));
    }
    if summary.is_empty() && reported.verdicts.is_empty() {
        log::warn!("the report is empty: the input has no samples, or the filters keep none");
    }
    reported.judge()
}
