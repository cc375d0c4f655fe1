//! Running other programs, as the caller or as root.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use xshell::{Cmd, Shell};

/// Variables that tests and the profiler read, and that sudo would otherwise drop.
const KEPT_UNDER_SUDO: &[&str] = &[
    "CARGO_MANIFEST_DIR",
    "CI",
    "INSTA_UPDATE",
    "NO_COLOR",
    "PHPBPF_TEST_BINARY",
    "PHPBPF_TEST_BROWSERS",
    "PHPBPF_TEST_BUILDS",
    "PHPBPF_TEST_FEATURES",
    "PHPBPF_TEST_PHP",
    "RUST_BACKTRACE",
];

/// Runs a set-up step. Its output goes to stderr, because stdout carries phpbpf's data.
pub fn step(cmd: Cmd<'_>) -> Result<()> {
    let shown = cmd.to_string();
    let status = Command::from(cmd).stdout(io::stderr()).status().with_context(|| format!("can't start `{shown}`"))?;
    ensure!(status.success(), "`{shown}` failed ({status})");
    Ok(())
}

/// Runs a command on our own streams, and says whether it succeeded.
pub fn succeeds(cmd: Cmd<'_>) -> Result<bool> {
    let shown = cmd.to_string();
    let status = Command::from(cmd).status().with_context(|| format!("can't start `{shown}`"))?;
    Ok(status.success())
}

/// Runs a talkative step, and shows the end of its output only if it fails.
pub fn silent_step(cmd: Cmd<'_>) -> Result<()> {
    let shown = cmd.to_string();
    let output = cmd.ignore_status().output()?;
    ensure!(
        output.status.success(),
        "`{shown}` failed ({}):\n{}\n{}",
        output.status,
        last_lines(&output.stdout),
        last_lines(&output.stderr),
    );
    Ok(())
}

fn last_lines(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

/// Replaces xtask with the command, so that signals and the exit status need no relaying.
pub fn exec(cmd: Cmd<'_>) -> Result<()> {
    let shown = cmd.to_string();
    let error = Command::from(cmd).exec();
    Err(anyhow!(error).context(format!("can't start `{shown}`")))
}

/// Looks a program up on PATH.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| fs::metadata(path).is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0))
}

/// The words that go before a command to run it as root: none if we are root already.
fn root_prefix() -> Result<Vec<OsString>> {
    // A process's /proc directory belongs to its effective user.
    if fs::metadata("/proc/self").context("/proc is not mounted")?.uid() == 0 {
        return Ok(Vec::new());
    }
    ensure!(
        find("sudo").is_some(),
        "this step needs root and sudo is not installed: install sudo, or run the command as root"
    );
    // sudo's secure_path replaces PATH even when asked to preserve it, so env sets it again.
    let mut path = OsString::from("PATH=");
    path.push(env::var_os("PATH").unwrap_or_default());
    let preserve = format!("--preserve-env={}", KEPT_UNDER_SUDO.join(","));
    Ok(vec!["sudo".into(), preserve.into(), "env".into(), path])
}

/// A command that runs `program` as root.
pub fn as_root(sh: &Shell, program: impl Into<OsString>) -> Result<Cmd<'_>> {
    let mut words = root_prefix()?;
    words.push(program.into());
    Ok(sh.cmd(&words[0]).args(&words[1..]))
}
