//! `run` and `bench`: build as the caller, then run as root.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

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

pub fn bench(sh: &Shell, Args { mut args }: Args) -> Result<()> {
    packages::install(sh, &[packages::SYSTEM_PHP, packages::BENCH])?;
    let names_scenario = args.iter().any(|arg| arg.to_string_lossy().starts_with(char::is_alphabetic));
    let asks_help = args.iter().any(|arg| arg == "-h" || arg == "--help");
    if !(names_scenario || asks_help) || args.iter().any(|arg| arg == "alloc") {
        args.extend(["--empty-probes".into(), build_empty_probes(sh)?.into()]);
    }
    // Built apart, so that the benchmark's dependencies add no feature to the binary it measures.
    let profiler = release(sh, "phpbpf")?;
    let bench = release(sh, "phpbpf-bench")?;
    exec(as_root(sh, bench.program("phpbpf-bench")?)?.arg("--phpbpf").arg(profiler.program("phpbpf")?).args(args))
}

/// Under a name of its own, so that it is never taken for the profiler.
fn build_empty_probes(sh: &Shell) -> Result<PathBuf> {
    toolchain::install_bpf(sh)?;
    let built = cargo::build(cargo::command(sh).args([
        "build",
        "--release",
        "--package",
        "phpbpf",
        "--features",
        "empty-probes",
    ]))?;
    let program = built.program("phpbpf")?;
    let path = program.with_file_name("phpbpf-empty-probes");
    fs::copy(program, &path)?;
    fs::remove_file(program)?;
    Ok(path)
}

fn release(sh: &Shell, package: &str) -> Result<Built> {
    toolchain::install_bpf(sh)?;
    cargo::build(cargo::command(sh).args(["build", "--release", "--package", package]))
}
