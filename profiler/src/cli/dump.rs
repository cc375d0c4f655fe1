//! `phpbpf dump`

use std::process::ExitCode;

use anyhow::Result;

use super::private::PrivateArgs;
use super::target::TargetArgs;
use crate::dump;
use crate::dump::DumpOptions;
use crate::output::ListFormat;

const AFTER_HELP: &str = "\
Examples:
  sudo phpbpf dump                      See what a stuck worker waits on
  sudo phpbpf dump --pid 1234 --locals  Show each call's variables too";

/// Show what every PHP process is doing right now, and what it is blocked on
#[derive(Debug, clap::Args)]
#[group(id = "dump")]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// How to print it
    #[arg(long, default_value = "text")]
    format: ListFormat,

    /// Show the arguments and variables of each call; they can hold secrets
    #[arg(long, help_heading = "Private data")]
    locals: bool,

    #[command(flatten)]
    private: PrivateArgs,

    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let options = DumpOptions { locals: args.locals, private: args.private.private() };
    dump::run(&args.target.target(), args.target.overrides(), &options, args.format)
}
