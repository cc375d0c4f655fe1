//! A scratch directory in which to run the binary.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::recordings;

pub struct Scratch(TempDir);

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// Holds [`recordings::shop`] as `shop.pbpf`.
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        scratch.write("shop.pbpf", recordings::shop());
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_phpbpf"));
        command.args(line.split_whitespace()).current_dir(&self.0).env_remove("SUDO_UID");
        command
    }

    pub fn run(&self, line: &str) -> Run {
        self.pipe(b"", line)
    }

    pub fn pipe(&self, stdin: &[u8], line: &str) -> Run {
        let mut command = self.command(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A refusal can come before the input has been read.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The stdout of a run that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let run = self.run(line);
        assert_eq!(run.status, Some(0), "{line}: {run:?}");
        run.stdout
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, status: i32, message: &str) {
        let run = self.run(line);
        assert_eq!(run.status, Some(status), "{line}: {run:?}");
        assert_has(&run.stderr, message);
    }

    #[track_caller]
    pub fn folded(&self, arguments: &str) -> String {
        self.ok(&format!("report --format folded {arguments}"))
    }
}

/// The sum of a folded file's values.
pub fn total(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// Runs of white space count as one space.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(squeezed.contains(part), "no {part:?} in:\n{text}");
}
