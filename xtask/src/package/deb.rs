//! Assembles the .deb from the binary and from packaging/.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cargo;
use crate::process::silent_step;

/// A file of the checkout, its place in the package, and its mode.
const FILES: [(&str, &str, &str); 11] = [
    ("packaging/phpbpf.service", "usr/lib/systemd/system/phpbpf.service", "644"),
    ("packaging/allow-alloc.conf", "usr/share/phpbpf/allow-alloc.conf", "644"),
    ("packaging/perf-paranoid.conf", "usr/share/phpbpf/perf-paranoid.conf", "644"),
    ("packaging/alerts.yml", "usr/share/phpbpf/alerts.yml", "644"),
    ("packaging/debian/default", SETTINGS, "600"),
    ("packaging/debian/postinst", "DEBIAN/postinst", "755"),
    ("packaging/debian/prerm", "DEBIAN/prerm", "755"),
    ("packaging/debian/postrm", "DEBIAN/postrm", "755"),
    ("packaging/debian/copyright", "usr/share/doc/phpbpf/copyright", "644"),
    ("LICENSE-MIT", "usr/share/doc/phpbpf/LICENSE-MIT", "644"),
    ("README.md", "usr/share/doc/phpbpf/README.md", "644"),
];
const SETTINGS: &str = "etc/default/phpbpf";

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/phpbpf"),
    ("zsh", "usr/share/zsh/vendor-completions/_phpbpf"),
    ("fish", "usr/share/fish/vendor_completions.d/phpbpf.fish"),
];

/// Writes it in `dist`, and returns its path.
pub fn build(sh: &Shell, binary: &Path, dist: &Path) -> Result<PathBuf> {
    let temp = sh.create_temp_dir()?;
    let checkout = cargo::workspace();
    let _cwd = sh.push_dir(temp.path());
    for (shell, path) in COMPLETIONS {
        sh.write_file(path, cmd!(sh, "{binary} completions {shell}").output()?.stdout)?;
    }
    silent_step(cmd!(sh, "{binary} man-pages usr/share/man/man1"))?;
    silent_step(cmd!(sh, "gzip -9 --no-name --recursive usr/share/man"))?;
    silent_step(cmd!(sh, "install -D {binary} usr/bin/phpbpf"))?;
    sh.create_dir("usr/share/doc/phpbpf")?;
    silent_step(cmd!(sh, "cp --recursive {checkout}/docs usr/share/doc/phpbpf"))?;
    // Whatever our umask.
    silent_step(cmd!(sh, "chmod -R u=rwX,go=rX ."))?;
    for (from, to, mode) in FILES {
        silent_step(cmd!(sh, "install -D --mode {mode} {checkout}/{from} {to}"))?;
    }

    let version = env!("CARGO_PKG_VERSION");
    let architecture = cmd!(sh, "dpkg --print-architecture").read()?;
    let size = cmd!(sh, "du --summarize --apparent-size --block-size=1K .").read()?;
    let name = env::var("DEBFULLNAME").unwrap_or_else(|_| "phpbpf".into());
    let address = env::var("DEBEMAIL").unwrap_or_else(|_| "root@localhost".into());
    let control = (sh.read_file(checkout.join("packaging/debian/control"))?)
        .replace("@VERSION@", version)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@MAINTAINER@", &format!("{name} <{address}>"))
        .replace("@SIZE@", size.split('\t').next().unwrap_or_default());
    sh.write_file("DEBIAN/control", control)?;
    sh.write_file("DEBIAN/conffiles", format!("/{SETTINGS}\n"))?;
    sh.write_file("DEBIAN/md5sums", cmd!(sh, "find usr -type f -exec md5sum '{}' +").output()?.stdout)?;

    let deb = dist.join(format!("phpbpf_{version}_{architecture}.deb"));
    // Debian 11's dpkg can't read zstd, which is Ubuntu's default.
    silent_step(cmd!(sh, "dpkg-deb --root-owner-group -Zxz -z3 --build . {deb}"))?;
    Ok(deb)
}
