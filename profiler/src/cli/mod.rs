//! The command line: one file a command, flags in and calls out.

mod budgets;
mod capture;
mod completions;
mod diff;

mod dump;
mod heap;
mod man_pages;
mod output;
mod private;
mod ps;
mod push;
mod record;
mod report;
mod requests;
mod routes;
mod serve;
mod shaping;
mod target;
mod top;
mod trace;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::linux::ptrace;
use crate::output::{messages, stderr};

const EXAMPLES: &str = "\
Examples:
  sudo phpbpf top                                             Watch every PHP process
  sudo phpbpf record -o flame.svg -- php script.php           Draw a script's flamegraph
  sudo phpbpf record --pool www --view findings -o -          See what to fix first
  sudo phpbpf record -e wall --pool www --view requests -o -  Find the slow URL
  sudo phpbpf dump                                            See what a stuck worker waits on
  sudo phpbpf record -e alloc --pid 1234 --view leaks -o -    Find a leak
  sudo phpbpf heap --on-limit --pool www                      See what fills memory_limit
  phpbpf diff before.pbpf after.pbpf                          Prove that a change helped";

/// Where CPU, waiting time and memory go in running PHP, with no extension, restart or code change.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print diagnostics, those of the BPF programs included
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Top(top::Args),
    Trace(trace::Args),
    Dump(dump::Args),
    Heap(heap::Args),
    Serve(serve::Args),
    Report(report::Args),
    Diff(diff::Args),
    Ps(ps::Args),
    /// Check what this kernel and user can do, and say how to get the rest
    Doctor,
    Completions(completions::Args),
    #[command(hide = true)]
    ManPages(man_pages::Args),
    #[command(hide = true, name = ptrace::HELPER_COMMAND)]
    PtraceHelper,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if cfg!(target_feature = "crt-static") {
        #[cfg(target_env = "gnu")]
        crate::linux::nss::use_built_in_services();
    }
    let cli = Cli::parse();
    messages::init(cli.verbose);
    let status = run(cli.command).unwrap_or_else(|error| messages::fail(&error));
    stderr::finish();
    status
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => record::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Dump(args) => dump::run(&args),
        Command::Heap(args) => heap::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Ps(args) => ps::run(&args),
        Command::Doctor => crate::doctor::run(),
        Command::Report(args) => report::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Completions(args) => completions::run(&args, Cli::command()),
        Command::ManPages(args) => man_pages::run(&args, Cli::command()),
        Command::PtraceHelper => Ok(ptrace::run_helper().map(|()| ExitCode::SUCCESS)?),
    }
}

#[cfg(any(fuzzing, test))]
pub fn run_line(line: &str) -> anyhow::Result<()> {
    run(Cli::parse_from(["phpbpf"].into_iter().chain(line.split(' '))).command).map(drop)
}

/// What `report` with these flags does once it has read a snapshot.
#[cfg(any(fuzzing, test))]
pub fn explain(snapshot: &crate::snapshot::file::Snapshot, flags: &str) -> anyhow::Result<()> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        output: output::OutputArgs,
    }
    Flags::parse_from(["phpbpf"].into_iter().chain(flags.split(' '))).output.plan(&[])?.explain(snapshot).map(drop)
}
