//! The parts of the Rust toolchain that rustup doesn't install by default.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::process::{self, silent_step, step};
use crate::{cargo, conda};

/// This version borrows rustc's own LLVM, so it needs no system package.
const BPF_LINKER: &str = "0.10.4";

/// Installs what compiling Rust to BPF needs.
pub fn install_bpf(sh: &Shell) -> Result<()> {
    // No `core` is shipped for the BPF target, so it is compiled from source.
    install_library(sh, "rust-src", "src")?;
    if process::find("bpf-linker").is_some() {
        return Ok(());
    }
    eprintln!("Installing bpf-linker {BPF_LINKER}, which takes about 2 minutes of one core");
    let install = ["install", "bpf-linker", "--locked", "--version", BPF_LINKER];
    step(cargo::command(sh).args(install))?;
    ensure!(
        process::find("bpf-linker").is_some(),
        "bpf-linker is installed but not on PATH: add cargo's bin directory, usually ~/.cargo/bin"
    );
    Ok(())
}

/// Installs the standard library of another target.
pub fn install_target(sh: &Shell, triple: &str) -> Result<()> {
    install_library(sh, &format!("rust-std-{triple}"), triple)
}

/// Installs rustfmt and clippy, which rustup's minimal profile leaves out.
pub fn install_linters(sh: &Shell) -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if silent_step(cargo::command(sh).args([subcommand, "--version"])).is_err() {
            add_component(sh, component)?;
        }
    }
    Ok(())
}

/// Installs a component that is the one directory `lib/rustlib/<directory>` of the toolchain.
fn install_library(sh: &Shell, component: &str, directory: &str) -> Result<()> {
    let relative = Path::new("lib/rustlib").join(directory);
    let installed = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?).join(&relative);
    if installed.exists() {
        return Ok(());
    }
    let Err(error) = add_component(sh, component) else {
        return Ok(());
    };
    if process::find("micromamba").is_none() {
        return Err(error);
    }

    // conda-forge repackages the official components under the same names.
    eprintln!("warning: {error:#}\nInstalling {component} from conda-forge instead");
    let version = cmd!(sh, "rustc --version").read()?;
    let version = version.split(' ').nth(1).unwrap_or_default();
    let temp = sh.create_temp_dir()?;
    let prefix = temp.path().join("env");
    silent_step(conda::create(sh, &prefix, &format!("{component}=={version}"))?.arg("--no-deps"))?;
    let fetched = prefix.join(relative);
    silent_step(cmd!(sh, "mv {fetched} {installed}"))
}

fn add_component(sh: &Shell, component: &str) -> Result<()> {
    eprintln!("Installing {component} with rustup");
    step(cmd!(sh, "rustup component add {component}"))
        .with_context(|| format!("the Rust toolchain needs its {component} component"))
}
