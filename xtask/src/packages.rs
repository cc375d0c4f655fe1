//! The system packages that each command needs, and how they get installed.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::process::{self, as_root, step};
use Need::{Package, Program};

pub enum Need {
    /// A Debian package, or one that provides it.
    Package(&'static str),
    /// A program from anywhere on PATH, and the Debian package to install if it isn't there.
    Program(&'static str, &'static str),
}

pub const RUN: &[Need] = &[Program("php", "php-cli"), Package("php-sqlite3")];

/// The `system` PHP build.
pub const SYSTEM_PHP: &[Need] = &[
    Package("php-cli"),
    Package("php-fpm"),
    Package("php-cgi"),
    Package("php-dev"),
    Package("php-opcache"),
    Package("libphp-embed"),
    Package("libapache2-mod-php"),
];

/// What end-to-end tests need besides `SYSTEM_PHP`.
pub const TEST: &[Need] = &[
    Package("apache2-bin"),
    Package("mariadb-server-core"),
    Package("php-mysql"),
    Package("postgresql"),
    Package("php-pgsql"),
    Package("php-sqlite3"),
    Package("redis-server"),
    Package("php-redis"),
    Package("php-nrk-predis"),
    Package("memcached"),
    Package("php-memcached"),
    Package("php-curl"),
    Package("php-guzzlehttp-guzzle"),
    Package("php-laravel-framework"),
    Package("php-symfony-framework-bundle"),
    Package("php-symfony-messenger"),
    Package("php-slim"),
    Package("mediawiki"),
    // WordPress would otherwise bring all of Apache.
    Package("nginx"),
    Package("wordpress"),
    Package("wordpress-theme-twentytwentythree"),
    Package("php-parser"),
    Package("php-xdebug"),
    Package("composer"),
    Program("clang", "clang"),
    Program("gcc", "gcc"),
    Program("gcore", "gdb"),
    Program("go", "golang-go"),
    Program("openssl", "openssl"),
    Program("tmux", "tmux"),
    Program("podman", "podman"),
    Program("runc", "runc"),
    Program("prometheus", "prometheus"),
    Program("promtool", "prometheus"),
    Program("curl", "curl"),
];

/// The programs that read phpbpf's output in the tests.
pub const READERS: &[Need] = &[
    Program("go", "golang-go"),
    Program("callgrind_annotate", "valgrind"),
    Program("jeprof", "libjemalloc-dev"),
    Program("dot", "graphviz"),
    Program("ps2pdf", "ghostscript"),
    Program("google-pprof", "google-perftools"),
    Program("chromium", "chromium"),
    Program("firefox-esr", "firefox-esr"),
    Program("node", "nodejs"),
    Program("npm", "npm"),
];

/// What the benchmark needs besides `SYSTEM_PHP`.
pub const BENCH: &[Need] = &[
    Package("nginx"),
    Package("php-mysql"),
    Package("wordpress"),
    Package("wordpress-theme-twentytwentythree"),
    Package("mariadb-server-core"),
    Package("mariadb-client-core"),
    Package("redis-server"),
    Package("php-redis"),
    Package("php-excimer"),
    Package("php-xdebug"),
    Package("php-parser"),
    Package("composer"),
    Program("clang", "clang"),
    Program("curl", "curl"),
];

pub const LINT: &[Need] = &[Program("git", "git"), Program("shellcheck", "shellcheck")];

pub const CROSS_ARM64: &[Need] =
    &[Program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"), Package("libc6-dev-arm64-cross")];

pub const PACKAGE: &[Need] = &[Program("dpkg-deb", "dpkg"), Program("strip", "binutils")];
pub const BOOTSTRAP: &[Need] = &[Program("mmdebstrap", "mmdebstrap")];
pub const CPIO: &[Need] = &[Program("cpio", "cpio")];
pub const DEBIAN_ARCHIVE: &[Need] = &[Package("debian-archive-keyring")];
pub const PATCHELF: &[Need] = &[Program("patchelf", "patchelf")];
pub const NPM: &[Need] = &[Program("npm", "npm")];
pub const PIP: &[Need] = &[Program("pip3", "python3-pip"), Program("unzip", "unzip")];

pub const PHP_FROM_SOURCE: &[Need] =
    &[Program("gcc", "gcc"), Program("make", "make"), Program("pkg-config", "pkg-config"), Program("xz", "xz-utils")];

/// Installs whatever is missing of these lists.
pub fn install(sh: &Shell, lists: &[&[Need]]) -> Result<()> {
    let needs = lists.iter().copied().flatten();
    if process::find("apt-get").is_none() {
        return check_without_apt(needs);
    }
    let format = "${db:Status-Status} ${Package}, ${Provides}\n";
    let listing = cmd!(sh, "dpkg-query --show --showformat {format}").read()?;
    let installed = installed_names(&listing);
    let missing: Vec<_> = needs
        .filter_map(|need| match *need {
            Package(name) => (!installed.contains(name)).then_some(name),
            Program(program, package) => process::find(program).is_none().then_some(package),
        })
        .collect();
    if missing.is_empty() {
        return Ok(());
    }

    let names = missing.join(" ");
    eprintln!("Installing with apt-get: {names}");
    let apt_install = || {
        update_index(sh)?;
        // With SYSTEMD_OFFLINE, systemctl ignores the packages' requests to start their servers.
        // Unlike a temporary policy-rc.d, it leaves nothing behind when interrupted.
        step(
            as_root(sh, "env")?
                .args(["DEBIAN_FRONTEND=noninteractive", "SYSTEMD_OFFLINE=1"])
                .args(["apt-get", "install", "-qq", "--no-install-recommends", "--no-remove"])
                .args(["-o", "DPkg::Lock::Timeout=300", "-o", "DPkg::Use-Pty=0"])
                .args(&missing),
        )
    };
    apt_install().with_context(|| format!("can't install packages; as root, run: apt-get install {names}"))?;
    for extension in ["excimer", "xdebug"] {
        if missing.contains(&&*format!("php-{extension}")) {
            eprintln!("Disabling {extension}, which its package turned on for every PHP on this machine");
            step(as_root(sh, "/usr/sbin/phpdismod")?.arg(extension))?;
        }
    }
    Ok(())
}

/// Refreshes the system's package index.
pub fn update_index(sh: &Shell) -> Result<()> {
    // One unreachable third-party source fails the update, though the rest of the index is good.
    if let Err(error) = step(as_root(sh, "apt-get")?.args(["update", "-qq"])) {
        eprintln!("warning: {error}; going on with the index as it is");
    }
    Ok(())
}

fn check_without_apt<'a>(needs: impl Iterator<Item = &'a Need>) -> Result<()> {
    let mut missing = Vec::new();
    let mut unchecked = Vec::new();
    for need in needs {
        match *need {
            Package(name) => unchecked.push(name),
            Program(program, _) if process::find(program).is_none() => missing.push(program),
            Program(..) => {}
        }
    }
    if !unchecked.is_empty() {
        let names = unchecked.join(" ");
        eprintln!("note: this needs your distribution's equivalents of Debian's {names}");
    }
    ensure!(
        missing.is_empty(),
        "not on PATH: {}. Only apt-get is driven automatically; use your package manager",
        missing.join(", ")
    );
    Ok(())
}

/// The real and virtual names of installed packages: php8.2-opcache answers for php-opcache.
fn installed_names(listing: &str) -> HashSet<&str> {
    listing
        .lines()
        .filter_map(|line| line.strip_prefix("installed "))
        .flat_map(|names| names.split(','))
        .filter_map(|name| name.split_whitespace().next())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn virtual_packages_count_and_removed_ones_do_not() {
        let listing = "installed php8.2-opcache, php-opcache, phpapi (= 1)\n\
                       config-files nginx, httpd\n\
                       installed tmux, \n";
        let expected = HashSet::from(["php8.2-opcache", "php-opcache", "phpapi", "tmux"]);
        assert_eq!(installed_names(listing), expected);
    }
}
