//! Starts a helper, and carries commands to it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use rustix::net::Shutdown;

use super::HELPER_COMMAND;
use super::protocol::{self, Command, HELPER_NAME, Order, Reply};
use crate::linux::task::Task;

pub const LET_GO: &str = "it was let go, since phpbpf was stopped, blocked or short of CPU";

pub struct HelperLink {
    commands: OwnedFd,
    /// Replies come in the order of the calls.
    one_call: Mutex<()>,
    is_broken: AtomicBool,
    pub pid: u32,
    helper: Mutex<Child>,
}

impl HelperLink {
    /// Also gives the socket on which the helper's events come.
    pub fn spawn() -> io::Result<(Self, OwnedFd)> {
        let (commands, their_commands) = protocol::socket_pair()?;
        let (events, their_events) = protocol::socket_pair()?;
        let mut command = process::Command::new("/proc/self/exe");
        command.arg0(HELPER_NAME).arg(HELPER_COMMAND);
        command.stdin(their_commands).stdout(their_events).stderr(Stdio::null());
        // In a group of its own, it is out of the reach of Ctrl-Z and Ctrl-C.
        let helper = command.process_group(0).spawn().map_err(|error| {
            io::Error::other(format!("can't start phpbpf's ptrace helper ({error}); check the limit on processes"))
        })?;
        let link = Self {
            commands,
            one_call: Mutex::new(()),
            is_broken: AtomicBool::new(false),
            pid: helper.id(),
            helper: Mutex::new(helper),
        };
        Ok((link, events))
    }

    /// Whether the helper is known to have let everything go.
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }

    pub fn send(&self, command: &Command, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        protocol::send(&self.commands, command, descriptors).map_err(|_| self.broke())
    }

    /// For a command that undoes something. A helper that has gone has undone it already.
    pub fn tell(&self, command: &Command) {
        let _ = self.send(command, &[]);
    }

    pub fn call(&self, call: Order, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let _turn = self.one_call.lock().unwrap_or_else(PoisonError::into_inner);
        self.send(&Command::Call(call), descriptors)?;
        let (reply, _) = protocol::receive::<Reply>(&self.commands).map_err(|_| self.broke())?;
        Ok(reply?)
    }

    /// Has the helper let everything go, without waiting for that.
    pub fn release(&self) {
        let _ = rustix::net::shutdown(&self.commands, Shutdown::Write);
    }

    /// Returns once no probe is left, and no thread is traced. It fails if the helper has.
    pub fn close(&self) -> io::Result<()> {
        self.release();
        let status = self.helper.lock().unwrap_or_else(PoisonError::into_inner).wait()?;
        // SIGKILL is how it ends when it is stopped or starved itself.
        if status.success() || status.signal() == Some(libc::SIGKILL) {
            return Ok(());
        }
        Err(io::Error::other(format!("phpbpf's ptrace helper has failed ({status}); please report it")))
    }

    pub fn broke(&self) -> io::Error {
        self.is_broken.store(true, Ordering::Relaxed);
        io::Error::other(LET_GO)
    }
}

/// Why a thread couldn't be seized or paused, and what to do.
pub fn explain(task: Task, error: Option<io::Error>) -> String {
    match (error, tracer_of(task)) {
        (Some(error), _) if error.kind() == io::ErrorKind::TimedOut => "it didn't stop in time; try again".to_owned(),
        (_, Some(tracer)) => format!("process {tracer} is tracing it; end that, or try again later"),
        (Some(error), _) if error.kind() == io::ErrorKind::PermissionDenied => {
            "ptrace was refused; run phpbpf as root, or give it CAP_SYS_PTRACE".to_owned()
        }
        (Some(error), _) => format!("{error}; try again"),
        (None, _) => "it didn't keep still for long enough; try again".to_owned(),
    }
}

/// A helper stands for its phpbpf.
fn tracer_of(task: Task) -> Option<u32> {
    let tracer = task.tracer()?;
    let helper = crate::linux::process::stat(tracer).filter(|stat| stat.comm == HELPER_NAME);
    Some(helper.map_or(tracer, |stat| stat.ppid as u32))
}
