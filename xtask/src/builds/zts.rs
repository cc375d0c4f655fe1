//! A thread-safe PHP, compiled here because Debian and conda-forge ship none of this version.

use std::thread;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::link;
use crate::cache::Staging;
use crate::debian::Archive;
use crate::packages;
use crate::process::silent_step;

pub const CONFIGURE: &[&str] = &[
    "--disable-all",
    "--disable-cgi",
    "--disable-phpdbg",
    "--enable-zts",
    // Zend's signal handling is process-wide, so threaded hosts such as FrankenPHP turn it off.
    "--disable-zend-signals",
    "--enable-embed=shared",
    "--enable-litespeed",
    "--enable-opcache",
    "--enable-pcntl",
    "--enable-posix",
];

pub fn make(sh: &Shell, staging: &Staging, suite: &str, package: &str) -> Result<()> {
    packages::install(sh, &[packages::PHP_FROM_SOURCE])?;
    let temp = sh.create_temp_dir()?;
    let source = temp.path().join("source");
    let installed = temp.path().join("installed");
    Archive::sources(sh, suite)?.unpack_upstream(package, &source)?;

    eprintln!("Compiling PHP with ZTS, which takes about 6 minutes of one core");
    let _cwd = sh.push_dir(&source);
    let prefix = staging.destination.join("prefix");
    silent_step(
        cmd!(sh, "nice -n 19 ./configure --prefix={prefix} {CONFIGURE...}")
            // -O1 compiles much sooner than -O2, and the VM still keeps its state in registers.
            .env("CFLAGS", "-O1")
            .env("EXTENSION_DIR", prefix.join("ext")),
    )?;
    let jobs = thread::available_parallelism()?.to_string();
    silent_step(cmd!(sh, "nice -n 19 make -j{jobs}"))?;
    silent_step(cmd!(sh, "nice -n 19 make -j1 install INSTALL_ROOT={installed}"))?;
    let from = installed.join(prefix.strip_prefix("/")?);
    let to = staging.dir.join("prefix");
    silent_step(cmd!(sh, "mv {from} {to}"))?;

    link(staging, "php", "prefix/bin/php")?;
    link(staging, "lsphp", "prefix/bin/lsphp")?;
    link(staging, "libphp.so", "prefix/lib/libphp.so")?;
    link(staging, "ext", "prefix/ext")?;
    link(staging, "include", "prefix/include/php")
}
