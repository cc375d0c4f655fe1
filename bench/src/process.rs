//! Child processes that never outlive the benchmark.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::wait;

/// A running child, which is stopped when dropped. Its stderr is kept for error messages.
pub struct Process {
    name: String,
    child: Child,
    stderr: NamedTempFile,
}

impl Process {
    /// Call this on the main thread: the child is told to end when the calling thread does.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let stderr = NamedTempFile::with_prefix("phpbpf-bench-")?;
        // In a group of its own, the child doesn't see Ctrl-C and is stopped in order instead.
        command.process_group(0).stderr(stderr.reopen()?);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) };
        let child = command.spawn();
        let child = child.with_context(|| format!("can't start {name}"))?;
        Ok(Self { name, child, stderr })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStdout)> {
        self.child.stdin.take().zip(self.child.stdout.take())
    }

    pub fn stderr(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.stderr.path())?).into_owned())
    }

    /// Waits for `ready`, and fails with the child's own words if it exits first.
    pub fn wait_for(&mut self, what: &str, ready: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        wait::until(what, || {
            self.ensure_running()?;
            ready(self)
        })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!("{} ended early ({status}):\n{}", self.name, self.stderr()?);
        }
        Ok(())
    }

    /// Sends SIGTERM, and SIGKILL to the child's group if that doesn't end it.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        // Once reaped, the pid may be someone else's.
        if let Some(status) = self.child.try_wait()? {
            return Ok(status);
        }
        let pid = Pid::from_raw(self.pid().cast_signed());
        kill(pid, Signal::SIGTERM)?;
        let deadline = Instant::now() + Duration::from_secs(30);
        while Instant::now() < deadline {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            thread::sleep(Duration::from_millis(2));
        }
        killpg(pid, Signal::SIGKILL)?;
        Ok(self.child.wait()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("warning: can't stop {} ({}): {error}", self.name, self.pid());
        }
    }
}

/// Runs a command to its end and returns its stdout.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("can't run {command:?}"))?;
    wait::check()?;
    ensure!(
        output.status.success(),
        "{command:?} failed ({}):\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A file that a Debian package provides.
pub fn installed(path: impl Into<PathBuf>, package: &str) -> Result<PathBuf> {
    let path = path.into();
    if path.exists() {
        return Ok(path);
    }
    Err(anyhow!("{} is missing; run `cargo xtask bench`, or `apt-get install {package}`", path.display()))
}
