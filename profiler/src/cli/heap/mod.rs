//! `phpbpf heap`

mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use self::watch::WatchArgs;
use super::output::{OutputArgs, narrowed};
use super::target::TargetArgs;
use crate::cli::shaping::hide_time_flags;
use crate::heap;
use crate::report::{Plan, default_stem, keep};
use crate::snapshot::take::read_core;
use crate::target::Target;
use crate::usage::UsageError;

const AFTER_HELP: &str = "\
It takes a running process now, or a command just before PHP tears its script down. PHP is held only while its \
memory is copied. With no -o, it writes phpbpf-<time>.phpsnap and prints a summary. A snapshot holds all of the \
process's data, secrets included.

Examples:
  sudo phpbpf heap --pid 1234                      See what a worker holds now
  sudo phpbpf heap --on-limit --pool www           See what fills memory_limit
  sudo phpbpf heap -o heap.html -- php script.php  Explore a script's heap at its end";

/// Snapshot a heap: what is in it, and who holds it
#[derive(Debug, clap::Args)]
#[group(id = "heap")]
#[command(after_help = AFTER_HELP)]
#[command(
    mut_args = hide_time_flags,
    mut_arg("paths", |arg| arg.hide(true)),
    mut_arg("source", |arg| arg.hide(true)),
    mut_arg("output", narrowed("Write to FILE, in the format of its extension, such as .phpsnap (a snapshot), .html, .svg, .txt or .json; `-` is text on stdout. Repeatable")),
    mut_arg("view", narrowed("What text and JSON show: summary, classes, retainers, cycles, graph, functions or tree [default: summary]"))
)]
pub struct Args {
    /// Take this thread's heap, where several run PHP; otherwise the largest
    #[arg(long, conflicts_with_all = ["command", "trigger"])]
    tid: Option<u32>,

    /// Read a core file, not a process; PHP's binary must be where it was
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "trigger"])]
    core: Option<PathBuf>,

    #[command(flatten)]
    watch: WatchArgs,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Run this command. Under sudo it runs as you
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "pid", help_heading = None)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let target = Target { command: args.command.clone(), ..args.target.target() };
    match (&args.core, target.is_everything()) {
        (None, true) => bail!(UsageError(
            "a snapshot pauses PHP, so it needs a target: add --pid, --pool or another, a command, or --core".into()
        )),
        (Some(_), false) => bail!(UsageError("--core reads a file, not a process; drop the target".into())),
        _ => {}
    }
    let stem = default_stem();
    if args.watch.is_asked() || !args.command.is_empty() {
        let options = args.watch.options();
        let plan = || match options.no_snapshot {
            true => args.output.plan(&["-".into()]).and_then(|plan| Ok(plan.expect_incident().map(|()| plan)?)),
            false => args.plan(&stem),
        };
        let stdout_is_taken = plan()?.uses_stdout() && !args.output.is_default();
        return heap::watch(target, args.target.overrides(), &options, stdout_is_taken, plan);
    }
    let plan = args.plan(&stem)?;
    let snapshot = match &args.core {
        Some(path) => read_core(path, args.tid, &args.target.overrides())
            .with_context(|| format!("can't read a heap from {}", path.display()))?,
        None => heap::take(&target, args.target.overrides(), args.tid)?,
    };
    keep::deliver(&snapshot, plan, u64::MAX).map(|_| ExitCode::SUCCESS)
}

impl Args {
    fn plan(&self, stem: &str) -> Result<Plan> {
        let plan = self.output.plan(&[format!("{stem}.phpsnap").into(), "-".into()])?;
        plan.expect_snapshot()?;
        Ok(plan)
    }
}
