//! Packages from conda-forge.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::process;

/// A command that installs `spec` into the new directory `prefix`.
pub fn create<'a>(sh: &'a Shell, prefix: &Path, spec: &str) -> Result<Cmd<'a>> {
    let micromamba = process::find("micromamba").with_context(|| {
        format!(
            "{spec} comes from conda-forge, and micromamba is not on PATH. It is a single binary: \
             see \"Micromamba Installation\" in the Mamba documentation, or run \
             `conda install -c conda-forge micromamba`"
        )
    })?;
    // Copies, not hard links: tests identify binaries by inode, and the package cache is not ours.
    Ok(cmd!(
        sh,
        "{micromamba} create --yes --quiet --always-copy --override-channels --channel conda-forge
         --prefix {prefix} {spec}"
    ))
}
