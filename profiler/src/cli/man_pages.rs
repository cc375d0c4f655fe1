//! `phpbpf man-pages`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Write a man page for each command
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where they go, such as /usr/local/share/man/man1
    directory: PathBuf,
}

pub fn run(Args { directory }: &Args, cli: clap::Command) -> Result<ExitCode> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(cli, directory))
        .with_context(|| format!("can't write man pages in {}", directory.display()))?;
    Ok(ExitCode::SUCCESS)
}
