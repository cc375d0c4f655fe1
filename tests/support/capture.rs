//! Runs `phpbpf record`, and reads what it wrote.

use std::ffi::OsStr;

use super::{Finished, Folded, Process, Scratch, Signal, assert_share, phpbpf, run};

/// A capture that has attached.
pub struct Capture {
    pub process: Process,
    files: Scratch,
}

pub struct Profile {
    pub folded: Folded,
    /// The last line on stderr, which gives the files, the samples and the losses.
    pub closing: String,
    pub samples: u64,
    /// phpbpf's output, and the launched command's.
    pub run: Finished,
    /// Holds `out.pbpf` and `out.folded`.
    pub files: Scratch,
}

impl Capture {
    /// `flags` is split at spaces, and must name a target.
    #[track_caller]
    pub fn start(flags: &str) -> Self {
        Self::launch(flags, [""; 0])
    }

    #[track_caller]
    pub fn launch(flags: &str, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let files = Scratch::default();
        let mut record = phpbpf(&format!("record -o out.pbpf -o out.folded {flags} --"));
        let process = Process::spawn(record.args(command).current_dir(files.dir()));
        process.wait_until("the Profiling line", || process.stderr().lines().any(|line| line.starts_with("Profiling")));
        Self { process, files }
    }

    /// It can be read while it grows.
    pub fn recording(&self) -> std::path::PathBuf {
        self.files.path("out.pbpf")
    }

    /// Ends a capture that launched nothing, as Ctrl-C would.
    #[track_caller]
    pub fn stop(self) -> Profile {
        self.process.signal(Signal::INT);
        self.wait()
    }

    /// Waits for it to end by itself, successfully.
    #[track_caller]
    pub fn wait(self) -> Profile {
        self.wait_for_status(0)
    }

    #[track_caller]
    pub fn wait_for_status(self, status: i32) -> Profile {
        let run = self.process.wait().exited(status);
        let closing = run.stderr.lines().rfind(|line| line.starts_with("Wrote ")).map(str::to_owned);
        let closing = closing.unwrap_or_else(|| panic!("no closing line in:\n{}", run.stderr));
        let samples = closing.split_once(": ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let samples = samples.unwrap_or_else(|| panic!("no count of samples in {closing:?}"));
        Profile { folded: Folded::parse(&self.files.read("out.folded")), closing, samples, run, files: self.files }
    }
}

impl Profile {
    /// Profiles a command from start to end.
    #[track_caller]
    pub fn of(flags: &str, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Capture::launch(flags, command).wait()
    }

    /// The recording, shaped by `flags` such as `--lines`.
    #[track_caller]
    pub fn report(&self, flags: &str) -> Folded {
        let mut report = phpbpf(&format!("report out.pbpf --format folded {flags}"));
        Folded::parse(&run(report.current_dir(self.files.dir())).ok())
    }

    /// The recording as JSON, with `flags` such as `--view requests`.
    #[track_caller]
    pub fn json(&self, flags: &str) -> serde_json::Value {
        let mut report = phpbpf(&format!("report out.pbpf --format json {flags}"));
        serde_json::from_str(&run(report.current_dir(self.files.dir())).ok()).unwrap()
    }

    /// How many samples some of its stacks stand for.
    pub fn count(&self, part: &Folded) -> u64 {
        (part.total() as f64 / self.folded.total().max(1) as f64 * self.samples as f64).round() as u64
    }

    /// Asserts that `part` is the share `expected` of `whole`, within sampling error.
    #[track_caller]
    pub fn assert_share(&self, part: &Folded, whole: &Folded, expected: f64) {
        let what = format!("{}\nthe share of\n{part}in\n{whole}", self.closing);
        assert_share(&what, self.count(part), self.count(whole), expected);
    }
}
