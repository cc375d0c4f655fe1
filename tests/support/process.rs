//! Child processes that never outlive their test.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{self as unix, Pid, Signal, WaitId, WaitIdOptions};

use super::{Scratch, wait_for};

/// It leads a process group, which is killed on drop. Its output goes to files, so it never blocks.
pub struct Process {
    child: Child,
    output: Scratch,
    name: String,
}

#[derive(Debug)]
pub struct Finished {
    /// As a shell gives it: 128 and the signal's number for a process that was killed.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Process::spawn(command).wait()
}

/// The processes whose parent is `pid`.
pub fn children(pid: u32) -> Vec<u32> {
    let all = procfs::process::all_processes().unwrap().filter_map(|process| process.ok()?.stat().ok());
    all.filter(|stat| stat.ppid as u32 == pid).map(|stat| stat.pid as u32).collect()
}

impl Process {
    /// Its stdin is a pipe, which [`Self::wait`] closes.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let output = Scratch::default();
        let file = |name| File::options().append(true).create(true).open(output.path(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr")).process_group(0);
        // Ctrl-C reaches only the tests' own group, and runs no destructors.
        let orphaned = || Ok(unix::set_parent_process_death_signal(Some(Signal::TERM))?);
        // SAFETY: the closure only makes a system call.
        unsafe { command.pre_exec(orphaned) };
        let name = format!("{command:?}");
        let child = command.spawn().unwrap_or_else(|error| panic!("can't run {name}: {error}"));
        Self { child, output, name }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.output.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.output.read("stderr")
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        unix::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The time that its main thread has spent on a CPU, by the scheduler's count.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/schedstat", self.pid())).unwrap();
        stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
    }

    /// Waits until `text` is on its stdout or stderr.
    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        self.wait_until(&format!("{text:?}"), || self.stdout().contains(text) || self.stderr().contains(text));
    }

    /// Fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let held = wait_for(what, || match (self.status(), holds()) {
            (None, false) => Err(self.describe()),
            (_, held) => Ok(held),
        });
        assert!(held, "ended with {:?} before {what}: {}", self.status(), self.describe());
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = wait_for("a process to end", || self.status().ok_or_else(|| self.describe()));
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    #[track_caller]
    pub fn stop(self, signal: Signal) -> Finished {
        self.signal(signal);
        self.wait()
    }

    /// It isn't reaped, so its id can't pass to a stranger before the drop.
    pub fn status(&self) -> Option<i32> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = unix::waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap()?;
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    }

    fn describe(&self) -> String {
        format!("{}\nstdout:\n{}\nstderr:\n{}", self.name, self.stdout(), self.stderr())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = unix::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    /// The stdout of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exited(0).stdout
    }

    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stderr:\n{}\nstdout:\n{}", self.stderr, self.stdout);
        self
    }
}
