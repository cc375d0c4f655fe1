//! `run` and `bench`: build as the caller, then run as root.

use std::ffi::OsString;

use anyhow::Result;
use xshell::Shell;

use crate::cargo::{self, Built};
use crate::process::{as_root, exec};
use crate::{packages, toolchain};

#[derive(clap::Args)]
pub struct Args {
    /// The program's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn profiler(sh: &Shell, Args { args }: Args) -> Result<()> {
    packages::install(sh, &[packages::RUN])?;
    let built = release(sh, "phpbpf")?;
    exec(as_root(sh, built.program("phpbpf")?)?.args(args))
}

pub fn bench(sh: &Shell, Args { args }: Args) -> Result<()> {
    packages::install(sh, &[packages::SYSTEM_PHP, packages::BENCH])?;
    // Built apart, so that the benchmark's dependencies add no feature to the binary it measures.
    let profiler = release(sh, "phpbpf")?;
    let bench = release(sh, "phpbpf-bench")?;
    exec(as_root(sh, bench.program("phpbpf-bench")?)?.arg("--phpbpf").arg(profiler.program("phpbpf")?).args(args))
}

fn release(sh: &Shell, package: &str) -> Result<Built> {
    toolchain::install_bpf(sh)?;
    cargo::build(cargo::command(sh).args(["build", "--release", "--package", package]))
}
