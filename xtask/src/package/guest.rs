//! Tries the .deb in a virtual machine: a fresh Debian 12, with its own kernel, systemd and php-fpm.

use std::path::Path;

use anyhow::Result;
use xshell::Shell;

use crate::process::{as_root, silent_step};
use crate::{cache, cargo, debian, packages, vm};

const SUITE: &str = "bookworm";
const INSTALLED: &str = "systemd,php-fpm,curl,libfcgi-bin";

/// Becomes the guest's first process.
const SWITCH_ROOT: &str = include_str!("switch_root.sh");
const CHECKS: &str = include_str!("checks.sh");

pub fn try_package(sh: &Shell, deb: &Path) -> Result<bool> {
    let system = cache::entry(sh, "root", SUITE, INSTALLED, |staging| {
        packages::install(sh, &[packages::BOOTSTRAP, packages::DEBIAN_ARCHIVE])?;
        silent_step(
            as_root(sh, "mmdebstrap")?
                .args(["--variant=essential", "--include", INSTALLED, SUITE])
                .arg(staging.dir.join("root.tar"))
                .arg(debian::mirror(sh)?),
        )
    })?;
    vm::boot_debian_12(sh, SWITCH_ROOT, |image| {
        image.add_file(&system.join("root.tar"), "root.tar")?;
        image.add_file(deb, "trial/phpbpf.deb")?;
        image.add_tree(&cargo::workspace().join("tests/scripts"), "trial/scripts")?;
        image.add_text("trial/checks.sh", CHECKS)
    })
}
