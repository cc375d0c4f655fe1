//! `phpbpf ps`

use std::process::ExitCode;

use anyhow::Result;

use super::target::TargetArgs;
use crate::output::ListFormat;
use crate::ps;

const AFTER_HELP: &str = "\
Examples:
  sudo phpbpf ps                           List every PHP process
  sudo phpbpf ps --pool www --format json  List a pool's workers, for a script";

/// List the PHP processes, and say why any can't be profiled
#[derive(Debug, clap::Args)]
#[group(id = "ps")]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// How to print it
    #[arg(long, default_value = "text")]
    format: ListFormat,

    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ps::run(&args.target.target(), args.target.overrides(), args.format)
}
