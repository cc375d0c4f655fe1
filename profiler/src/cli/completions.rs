//! `phpbpf completions`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut cli: clap::Command) -> Result<ExitCode> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "phpbpf", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
