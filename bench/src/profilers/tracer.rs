//! Drives `phpbpf record -e alloc` and `-e calls`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Phpbpf;
use crate::process::Process;
use crate::usage::Cpu;

pub struct Tracer {
    process: Process,
    directory: TempDir,
}

/// A finished trace, which is deleted when dropped.
pub struct Trace {
    directory: TempDir,
    pub allocations: u64,
    pub function_calls: u64,
    pub requests: u64,
    /// No call was lost, and the ledger never left the heap's own counter.
    pub exact: bool,
}

const FILE: &str = "trace.pbpf";

impl Tracer {
    /// Returns once phpbpf says that it is attached.
    pub fn attach(phpbpf: &Phpbpf, event: &str, pid: u32, flags: &[&str]) -> Result<Self> {
        let directory = TempDir::with_prefix("phpbpf-bench-")?;
        let mut command = phpbpf.command();
        command.args(["record", "-e", event, "--duration", "1h", "-p", &pid.to_string()]).args(flags);
        command.arg("-o").arg(directory.path().join(FILE)).stdin(Stdio::null()).stdout(Stdio::null());
        let mut process = Process::spawn(&mut command)?;
        process.wait_for("phpbpf's `Profiling` line", |process| {
            Ok(process.stderr()?.lines().any(|line| line.starts_with("Profiling")))
        })?;
        Ok(Self { process, directory })
    }

    pub fn cpu(&self) -> Result<Cpu> {
        Cpu::of(self.process.pid())
    }

    /// The most that has been resident so far, ring buffer included.
    pub fn peak_megabytes(&self) -> Result<f64> {
        let status = procfs::process::Process::new(self.process.pid().cast_signed())?.status()?;
        Ok(status.vmhwm.context("the kernel gives no peak")? as f64 * 1024.0 / 1e6)
    }

    pub fn finish(mut self) -> Result<Trace> {
        self.process.ensure_running()?;
        let status = self.process.stop()?;
        let stderr = self.process.stderr()?;
        ensure!(status.success(), "phpbpf failed ({status}):\n{stderr}");
        let closing = stderr.lines().rfind(|line| line.starts_with("Wrote"));
        let closing = closing.with_context(|| format!("phpbpf didn't say what it wrote:\n{stderr}"))?;
        let exact = !closing.contains("inexact") && !closing.contains("too low");
        if !exact {
            eprintln!("warning: {closing}");
        }
        let allocations = count(closing, " allocation");
        let function_calls = count(closing, " function call");
        let requests = count(closing, " request");
        Ok(Trace { directory: self.directory, allocations, function_calls, requests, exact })
    }
}

impl Trace {
    fn path(&self) -> PathBuf {
        self.directory.path().join(FILE)
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(fs::metadata(self.path())?.len())
    }

    /// A command that replays it `times` over, into a table of functions.
    pub fn replay(&self, phpbpf: &Phpbpf, times: usize) -> Command {
        let mut command = phpbpf.command();
        command.arg("report").args(vec![self.path(); times]);
        command
    }
}

/// The number before `noun` in the closing line, or 0.
fn count(closing: &str, noun: &str) -> u64 {
    closing.split_once(noun).and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
}
