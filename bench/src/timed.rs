//! The time and peak memory of a command that runs to its end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use inferno::flamegraph;
use nix::sys::resource::{UsageWho, getrusage};

use crate::process;

#[derive(Clone, Copy)]
pub struct Timed {
    pub seconds: f64,
    pub peak_megabytes: f64,
}

/// Runs `command` under a fresh copy of this program. A child's peak memory starts at its
/// parent's, and the benchmark itself may have held more than the command ever does.
pub fn run(command: &Command) -> Result<Timed> {
    let mut helper = Command::new(std::env::current_exe()?);
    helper.args(["time", "--"]).arg(command.get_program()).args(command.get_args());
    let figures = process::output(&mut helper)?;
    let (seconds, bytes) = figures.trim().split_once(' ').context("no timing was printed")?;
    Ok(Timed { seconds: seconds.parse()?, peak_megabytes: bytes.parse::<f64>()? / 1e6 })
}

/// A command that draws a flamegraph as `inferno-flamegraph` does with its defaults.
pub fn inferno(folded: &Path, svg: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("inferno").args([folded, svg]);
    Ok(command)
}

/// The jobs for which the benchmark starts itself as a child.
#[derive(clap::Subcommand)]
pub enum Helper {
    #[command(hide = true)]
    Time { program: OsString, args: Vec<OsString> },
    #[command(hide = true)]
    Inferno { folded: PathBuf, svg: PathBuf },
}

impl Helper {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Time { program, args } => {
                let start = Instant::now();
                process::output(Command::new(program).args(args))?;
                let seconds = start.elapsed().as_secs_f64();
                let kibibytes = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss();
                println!("{seconds} {}", kibibytes * 1024);
            }
            Self::Inferno { folded, svg } => {
                let mut out = BufWriter::new(File::create(svg)?);
                flamegraph::from_files(&mut flamegraph::Options::default(), &[folded], &mut out)?;
                out.flush()?;
            }
        }
        Ok(())
    }
}
