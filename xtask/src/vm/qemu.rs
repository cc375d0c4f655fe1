//! Boots a kernel under software emulation, with no network and no disk.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use xshell::{Cmd, Shell, cmd};

use crate::cache;
use crate::debian::{Arch, Archive};

/// The Debian release that QEMU comes from.
const SUITE: &str = "trixie";

/// init.sh prints this, then the job's exit status.
const STATUS: &[u8] = b"phpbpf-vm-status ";

/// The exit status of timeout(1) when the time is up.
const TIMED_OUT: i32 = 124;

/// Copies the guest's console to stdout, and says whether its job succeeded.
pub fn boot(sh: &Shell, arch: Arch, kernel: &Path, initramfs: &Path, seconds: u32) -> Result<bool> {
    let (board, console) = match arch {
        Arch::Amd64 => (["-machine", "pc", "-cpu", "max"], "ttyS0"),
        // `max` has pointer authentication, which is slow to emulate.
        Arch::Arm64 => (["-machine", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
    };
    let qemu = emulator(sh, arch, seconds)?
        .args(board)
        .args(["-accel", "tcg", "-smp", "2", "-m", "2G"])
        .args(["-nodefaults", "-no-user-config", "-no-reboot"])
        .args(["-nic", "none", "-display", "none", "-serial", "stdio"])
        .args([Path::new("-kernel"), kernel])
        .args([Path::new("-initrd"), initramfs])
        .arg("-append")
        .arg(format!("console={console} quiet panic=-1"));
    let mut child =
        Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("can't start QEMU")?;
    let console = child.stdout.take().context("QEMU has no stdout")?;
    let passed = relay(BufReader::new(console), io::stdout());
    let status = child.wait()?;
    match passed? {
        Some(passed) => Ok(passed),
        None if status.code() == Some(TIMED_OUT) => {
            bail!("the machine was stopped after {seconds} s; --timeout allows more")
        }
        None => bail!("the machine stopped before its job ended (QEMU's {status})"),
    }
}

/// QEMU, unpacked into the cache with its libraries. Installing it instead can conflict with a
/// machine's own QEMU packages, and would give each machine another version.
fn emulator(sh: &Shell, arch: Arch, seconds: u32) -> Result<Cmd<'_>> {
    let (package, program) = match arch {
        Arch::Amd64 => ("qemu-system-x86", "qemu-system-x86_64"),
        Arch::Arm64 => ("qemu-system-arm", "qemu-system-aarch64"),
    };
    let root = cache::entry(sh, "qemu", arch.name(), SUITE, |staging| {
        Archive::binaries(sh, SUITE, Arch::Amd64)?.unpack_with_dependencies(&[package.into()], &staging.dir)
    })?;
    let libraries = root.join("usr/lib/x86_64-linux-gnu");
    let seconds = seconds.to_string();
    // --foreground leaves QEMU in our process group, where Ctrl-C reaches it.
    Ok(cmd!(
        sh,
        "timeout --foreground --kill-after=10 {seconds}
         {libraries}/ld-linux-x86-64.so.2 --library-path {libraries} {root}/usr/bin/{program}
         -L {root}/usr/share/qemu -L {root}/usr/share/seabios"
    )
    .env("QEMU_MODULE_DIR", libraries.join("qemu")))
}

/// Copies the console up to the status line, and returns whether that told of success.
fn relay(console: impl BufRead, mut out: impl Write) -> io::Result<Option<bool>> {
    let mut passed = None;
    for line in console.split(b'\n') {
        let line = line?;
        let line = line.trim_ascii_end();
        if let Some(status) = line.strip_prefix(STATUS) {
            passed = Some(status == b"0");
        } else if passed.is_none() {
            out.write_all(line)?;
            out.write_all(b"\n")?;
        }
    }
    Ok(passed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reported_zero_is_success() -> Result<()> {
        for (console, expected) in [
            ("ok\r\nphpbpf-vm-status 0\r\nreboot\r\n", Some(true)),
            ("ok\r\nphpbpf-vm-status 101\r\n", Some(false)),
            ("ok\r\n", None),
        ] {
            let mut out = Vec::new();
            assert_eq!(relay(console.as_bytes(), &mut out)?, expected);
            assert_eq!(out, b"ok\n");
        }
        Ok(())
    }
}
