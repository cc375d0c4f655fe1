//! `phpbpf ps`

use std::process::ExitCode;

use anyhow::Result;

use super::target::TargetArgs;
use crate::output::ListFormat;
use crate::ps;

/// List the PHP processes, and say why any can't be profiled
#[derive(Debug, clap::Args)]
#[group(id = "ps")]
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
