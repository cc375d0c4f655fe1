//! The distribution's own PHP, as symlinks to the installed files.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{link, link_if_present};
use crate::cache::Staging;
use crate::packages;

/// Not looked up on PATH, where a version manager's PHP may come first.
const PHP_CONFIG: &str = "/usr/bin/php-config";

/// Installs the packages, and returns a recipe that changes when they are upgraded.
pub fn install(sh: &Shell) -> Result<String> {
    packages::install(sh, &[packages::SYSTEM_PHP])?;
    Ok(format!("System {}", config(sh, "--version")?))
}

pub fn make(sh: &Shell, staging: &Staging) -> Result<()> {
    let php = config(sh, "--php-binary")?;
    link(staging, "php", &php)?;
    link(staging, "ext", config(sh, "--extension-dir")?)?;
    link(staging, "include", config(sh, "--include-dir")?)?;

    // Debian ends each name with the version, as in php8.2. Most other distributions add nothing.
    let name = Path::new(&php).file_name().unwrap_or_default().to_string_lossy();
    let version = name.trim_start_matches("php");
    for (name, target) in [
        ("php-fpm", format!("/usr/sbin/php-fpm{version}")),
        ("php-cgi", format!("/usr/bin/php-cgi{version}")),
        ("libphp.so", format!("/usr/lib/libphp{version}.so")),
        ("mod_php.so", format!("/usr/lib/apache2/modules/libphp{version}.so")),
    ] {
        link_if_present(staging, name, target)?;
    }
    Ok(())
}

fn config(sh: &Shell, option: &str) -> Result<String> {
    cmd!(sh, "{PHP_CONFIG} {option}").read().context("can't locate the system's PHP: install its development package")
}
