//! PHP from another Debian release or architecture, unpacked with its libraries into a root.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{api_directory, link, set_rpath};
use crate::cache::Staging;
use crate::debian::{Arch, Archive};
use crate::packages;
use crate::process::silent_step;

pub fn make(sh: &Shell, staging: &Staging, suite: &str, version: &str, arch: Arch, extensions: &[&str]) -> Result<()> {
    let root = staging.dir.join("root");
    let archive = Archive::binaries(sh, suite, arch)?;
    let parts = ["cli", "fpm", "cgi"].iter().chain(extensions);
    let packages: Vec<_> = parts.map(|part| format!("php{version}-{part}")).collect();
    archive.unpack_with_dependencies(&packages, &root)?;
    // Only for the headers: its dependencies are a whole compiler.
    archive.unpack(&[format!("php{version}-dev")], &root)?;
    complete_root(sh, &root, version)?;

    for (name, parent) in [("ext", "usr/lib/php"), ("include", "usr/include/php")] {
        let dir = api_directory(sh, &root.join(parent)).with_context(|| format!("{parent} has no API directory"))?;
        link(staging, name, dir)?;
    }
    for (name, dir) in [("php", "bin"), ("php-cgi", "bin"), ("php-fpm", "sbin")] {
        let original = root.join(format!("usr/{dir}/{name}{version}"));
        match arch {
            Arch::Amd64 => copy_for_host(sh, staging, name, &original)?,
            Arch::Arm64 => link(staging, name, original)?,
        }
    }
    Ok(())
}

/// Adds what base-files and the maintainer scripts would have, for use as a chroot.
fn complete_root(sh: &Shell, root: &Path, version: &str) -> Result<()> {
    for name in ["bin", "sbin", "lib", "lib64"] {
        let merged = Path::new("usr").join(name);
        if root.join(&merged).exists() && !root.join(name).exists() {
            symlink(merged, root.join(name))?;
        }
    }
    for name in ["dev", "proc", "tmp"] {
        sh.create_dir(root.join(name))?;
    }
    Ok(symlink(format!("php{version}"), root.join("usr/bin/php"))?)
}

/// Copies a binary and points it at the root's loader and libraries, so that it runs unwrapped.
fn copy_for_host(sh: &Shell, staging: &Staging, name: &str, original: &Path) -> Result<()> {
    packages::install(sh, &[packages::PATCHELF])?;
    let copy = staging.dir.join(name);
    sh.copy_file(original, &copy)?;
    let root = staging.destination.join("root");
    let root = root.display();
    // The loader's usual name, in lib64, can be an absolute symlink that leads to the host's.
    let loader = format!("{root}/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2");
    silent_step(cmd!(sh, "patchelf --set-interpreter {loader} {copy}"))?;
    set_rpath(sh, &copy, &format!("{root}/lib/x86_64-linux-gnu:{root}/usr/lib/x86_64-linux-gnu"))
}
