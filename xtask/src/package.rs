//! `package`: a static binary and a .deb, and the tests that need them.

mod deb;
mod guest;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::process::step;
use crate::scoreboard::Scoreboard;
use crate::{cargo, packages, test, toolchain};

/// The end-to-end tests of what linking statically could break: name look-ups and TLS.
const STATIC_TESTS: &str = "push::tls::";

#[derive(clap::Args)]
pub struct Args {
    /// Also test the binary, and the .deb under systemd in a virtual machine
    #[arg(long)]
    test: bool,
    /// Pack this phpbpf instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn main(sh: &Shell, args: Args) -> Result<()> {
    packages::install(sh, &[packages::PACKAGE])?;
    let built = args.binary.map_or_else(|| build_static(sh), Ok)?;
    ensure!(built.is_file(), "{} is not a file", built.display());
    let dist = cargo::target_directory(sh)?.join("dist");
    sh.create_dir(&dist)?;
    let binary = dist.join("phpbpf");
    // The symbols stay, for backtraces.
    step(cmd!(sh, "strip --strip-debug -o {binary} {built}"))?;
    let deb = deb::build(sh, &binary, &dist)?;
    println!("{}\n{}", binary.display(), deb.display());
    if !args.test {
        return Ok(());
    }
    let mut board = Scoreboard::default();
    board.check("is static", || is_static(sh, &binary));
    board.check("names and TLS", || test::with_binary(sh, &binary, STATIC_TESTS));
    board.check(".deb", || guest::try_package(sh, &deb));
    board.finish()
}

fn build_static(sh: &Shell) -> Result<PathBuf> {
    toolchain::install_bpf(sh)?;
    // With a target named, the flags don't reach proc macros, which can't be static.
    let target = format!("{ARCH}-unknown-linux-gnu");
    let build = cargo::command(sh)
        .args(["build", "--release", "--locked", "--package", "phpbpf", "--target", &target])
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    Ok(cargo::build(build)?.program("phpbpf")?.into())
}

fn is_static(sh: &Shell, binary: &Path) -> Result<bool> {
    let headers = cmd!(sh, "readelf --program-headers --dynamic {binary}").read()?;
    Ok(!headers.contains("INTERP") && !headers.contains("(NEEDED)"))
}
