//! Drives phpspy, which reads stacks from another process with system calls.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::Target;
use crate::folded::Stacks;
use crate::process::Process;
use crate::usage::{Cpu, Memory};

pub struct Phpspy {
    binary: PathBuf,
    /// As phpspy spells it: 82 for PHP 8.2.
    php_version: String,
}

/// A running phpspy.
pub struct Spy {
    process: Process,
    traces: NamedTempFile,
    targets: usize,
}

impl Phpspy {
    pub fn on_path(php_version: &str) -> Option<Self> {
        let binary = which::which("phpspy").ok()?;
        Some(Self { binary, php_version: php_version.replace('.', "") })
    }

    /// Starts phpspy, and returns once it is reading every process of the target.
    pub fn attach(&self, target: &Target, rate: u32) -> Result<Spy> {
        let mut spy = self.start(target, rate)?;
        let traces = spy.traces.path().canonicalize()?;
        let targets = spy.targets;
        // It announces nothing, but duplicates its stdout for each process that it has attached to.
        spy.process.wait_for("phpspy to attach", |process| {
            let copies = fs::read_dir(format!("/proc/{}/fd", process.pid()))?
                .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
                .filter(|path| *path == traces);
            Ok(copies.count() > targets)
        })?;
        Ok(spy)
    }

    pub fn start(&self, target: &Target, rate: u32) -> Result<Spy> {
        let traces = NamedTempFile::with_prefix("phpbpf-bench-")?;
        let mut command = Command::new(&self.binary);
        command.args(["-q", "-V", &self.php_version, "-H", &rate.to_string()]);
        // Its default buffer drops deep stacks. With -c it prints broken walks, to be counted.
        command.args(["-b", "65536", "-J", "m", "-c"]);
        match target.runners() {
            [only] => command.args(["-p", &only.to_string()]),
            workers => {
                command.args(["-P", &format!("--parent {}", target.pid)]).args(["-T", &workers.len().to_string()])
            }
        };
        let process = Process::spawn(command.stdin(Stdio::null()).stdout(traces.reopen()?))?;
        Ok(Spy { process, traces, targets: target.runners().len() })
    }
}

impl Spy {
    /// Leaves out the `pgrep` that phpspy runs every two seconds, which is in its favour.
    pub fn cpu(&self) -> Result<Cpu> {
        Cpu::of(self.process.pid())
    }

    pub fn memory(&self) -> Result<Memory> {
        Memory::of(self.process.pid())
    }

    pub fn bytes_written(&self) -> Result<u64> {
        Ok(self.traces.as_file().metadata()?.len())
    }

    pub fn wait_for_a_trace(&mut self) -> Result<()> {
        let traces = self.traces.as_file();
        self.process.wait_for("phpspy's first trace", |_| Ok(traces.metadata()?.len() > 0))
    }

    /// Counts the WordPress stacks in a range of bytes of the output.
    pub fn wordpress_stacks(&self, bytes: Range<u64>) -> Result<Stacks> {
        let traces = fs::read(self.traces.path())?;
        let window = traces.get(bytes.start as usize..bytes.end as usize);
        let stacks = count(&String::from_utf8_lossy(window.context("phpspy's output shrank")?));
        ensure!(stacks.all > 0, "phpspy read no stack; does it support this PHP version?");
        Ok(stacks)
    }
}

/// phpspy doesn't mark a broken walk, so a stack is judged by its outermost frame.
fn count(traces: &str) -> Stacks {
    let is_entry_point = |frame: &str| {
        (frame.contains(" <main> ") && frame.ends_with("/index.php:1"))
            || frame.contains(" shutdown_action_hook ")
            || frame.contains(" WP_Fatal_Error_Handler::handle ")
    };
    let mut stacks = Stacks::default();
    for outermost in traces.split("\n\n").filter_map(|trace| trace.lines().last()) {
        stacks.all += 1;
        stacks.complete += u64::from(is_entry_point(outermost));
    }
    stacks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_complete_when_it_reaches_an_entry_point() {
        let traces = "0 f /wp/a.php:3\n1 <main> /wp/index.php:1\n\n\
                      0 f /wp/a.php:3\n1 <main> /wp/wp-load.php:1\n\n\
                      0 shutdown_action_hook /wp/load.php:9\n\n";
        assert_eq!(count(traces), Stacks { all: 3, complete: 2 });
    }
}
