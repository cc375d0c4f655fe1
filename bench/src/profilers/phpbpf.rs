//! Drives phpbpf through its command line, as a user would.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Target;
use crate::folded::Folded;
use crate::process::{self, Process};
use crate::usage::{Cpu, Memory};

pub struct Phpbpf {
    binary: PathBuf,
}

/// A running `phpbpf record`.
pub struct Recorder {
    process: Process,
    recording: Recording,
    /// From starting the process to its `Profiling` line.
    pub startup: Duration,
}

/// A recording, which is deleted when dropped.
pub struct Recording {
    directory: TempDir,
    rate: u32,
    pub samples: u64,
    /// What phpbpf said of it at the end: the samples, and each loss.
    pub closing: String,
}

impl Phpbpf {
    pub fn new(binary: &Path) -> Result<Self> {
        let binary = binary
            .canonicalize()
            .with_context(|| format!("can't find {}; build it with `cargo build --release`", binary.display()))?;
        Ok(Self { binary })
    }

    pub fn command(&self) -> Command {
        Command::new(&self.binary)
    }

    /// Starts recording, and returns once phpbpf says that it is attached.
    pub fn record(&self, target: &Target, rate: u32) -> Result<Recorder> {
        self.record_with(target, rate, &[])
    }

    /// As [`Self::record`], with more flags.
    pub fn record_with(&self, target: &Target, rate: u32, flags: &[&str]) -> Result<Recorder> {
        let recording = Recording::new(rate)?;
        let start = Instant::now();
        let mut process = Process::spawn(
            Command::new(&self.binary)
                .args(["record", "-p", &target.pid.to_string(), "-F", &rate.to_string(), "-o"])
                .arg(recording.path())
                .args(flags)
                .stdin(Stdio::null())
                .stdout(Stdio::null()),
        )?;
        process.wait_for("phpbpf's `Profiling` line", |process| {
            Ok(process.stderr()?.lines().any(|line| line.starts_with("Profiling")))
        })?;
        Ok(Recorder { process, recording, startup: start.elapsed() })
    }

    /// How long a dump takes, from start to exit. It has to account for all the workers.
    pub fn dump(&self, target: &Target, workers: usize) -> Result<Duration> {
        let start = Instant::now();
        let text = process::output(Command::new(&self.binary).args(["dump", "-p", &target.pid.to_string()]))?;
        let elapsed = start.elapsed();
        let summary = text.lines().last().unwrap_or_default();
        let counted: usize = summary.split(' ').filter_map(|word| word.parse::<usize>().ok()).sum();
        ensure!(counted == workers, "a dump of {workers} workers ended with {summary:?}");
        Ok(elapsed)
    }

    pub fn report(&self, inputs: &[&Recording], output: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("report").args(inputs.iter().map(|input| input.path()));
        command.arg("-o").arg(output);
        command
    }

    /// The stacks of a recording, or of a range of seconds in it.
    pub fn folded(&self, recording: &Recording, seconds: Option<Range<u64>>) -> Result<Folded> {
        let output = recording.directory.path().join("stacks.folded");
        let mut command = self.report(&[recording], &output);
        if let Some(Range { start, end }) = seconds {
            command.args(["--from", &format!("{start}s"), "--to", &format!("{end}s")]);
        }
        process::output(&mut command)?;
        let text = fs::read(output)?;
        let folded = Folded::parse(&String::from_utf8_lossy(&text), recording.rate)?;
        ensure!(folded.samples() > 0, "phpbpf kept no sample of busy PHP; try `phpbpf doctor`");
        Ok(folded)
    }

    /// Joins recordings of one rate into a new one.
    pub fn merge(&self, parts: &[&Recording]) -> Result<Recording> {
        let mut merged = Recording::new(parts.first().context("nothing to merge")?.rate)?;
        process::output(&mut self.report(parts, &merged.path()))?;
        merged.samples = parts.iter().map(|part| part.samples).sum();
        Ok(merged)
    }
}

impl Recorder {
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn cpu(&self) -> Result<Cpu> {
        Cpu::of(self.process.pid())
    }

    pub fn memory(&self) -> Result<Memory> {
        Memory::of(self.process.pid())
    }

    pub fn bytes_written(&self) -> Result<u64> {
        Ok(fs::metadata(self.recording.path())?.len())
    }

    pub fn finish(mut self) -> Result<Recording> {
        self.process.ensure_running()?;
        let status = self.process.stop()?;
        let stderr = self.process.stderr()?;
        ensure!(status.success(), "phpbpf failed ({status}):\n{stderr}");
        let closing = stderr.lines().rfind(|line| line.starts_with("Wrote"));
        // Lost samples cost little, and would flatter the figures if they went unremarked.
        if let Some(line) = closing.filter(|line| line.contains(" lost")) {
            eprintln!("warning: {line}");
        }
        self.recording.samples = closing
            .and_then(samples_kept)
            .with_context(|| format!("phpbpf didn't say how many samples it kept:\n{stderr}"))?;
        self.recording.closing = closing.and_then(|line| line.split_once(": ")).unwrap_or_default().1.to_owned();
        Ok(self.recording)
    }
}

impl Recording {
    fn new(rate: u32) -> Result<Self> {
        Ok(Self { directory: TempDir::with_prefix("phpbpf-bench-")?, rate, samples: 0, closing: String::new() })
    }

    /// How many calls to other servers it holds.
    pub fn calls(&self) -> u64 {
        let before = self.closing.split_once(" call").and_then(|(before, _)| before.rsplit(' ').next());
        before.and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    pub fn size(&self) -> Result<u64> {
        Ok(fs::metadata(self.path())?.len())
    }

    fn path(&self) -> PathBuf {
        self.directory.path().join("samples.pbpf")
    }
}

fn samples_kept(closing_line: &str) -> Option<u64> {
    let (_, counts) = closing_line.split_once(".pbpf: ")?;
    counts.split_once(" sample")?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_samples_are_not_confused_with_lost_ones() {
        let line = "Wrote x.pbpf: 1234 samples from 3 processes in 10.0s; 1 sample lost.";
        assert_eq!(samples_kept(line), Some(1234));
    }
}
