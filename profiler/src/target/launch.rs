//! Starts the command that is to be profiled.

use std::env;
use std::ffi::{CString, OsString};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use nix::unistd::{self, Gid, Uid, User};
use rustix::process::{PTracer, Pid, Signal, kill_process, set_ptracer};

use super::stop::{EndConditions, EndReason};
use crate::linux::ptrace::PtraceHandle;
use crate::linux::{process, user};

/// Catches a mistyped command before an earlier recording is replaced.
pub fn check(words: &[OsString]) -> Result<()> {
    let Some(program) = words.first() else { return Ok(()) };
    let can_run = |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    let name = program.display();
    if program.as_encoded_bytes().contains(&b'/') {
        ensure!(can_run(program.as_ref()), "can't run {name}: it is no executable file; check its path and mode");
    } else if let Some(path) = env::var_os("PATH") {
        let found = env::split_paths(&path).any(|directory| can_run(&directory.join(program)));
        let whose = if user::invoking().is_some() { "sudo's PATH" } else { "PATH" };
        ensure!(found, "can't run {name}: it is not on {whose}; give its full path");
    }
    Ok(())
}

pub struct Launched(Child);

impl Launched {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_child(&self.0), signal);
    }

    /// After it has been let go. What can't be seized is found by the next search, if it is PHP.
    pub fn seize_again(&self, ptrace: &PtraceHandle) {
        for pid in process::with_descendants(&[self.pid()]).unwrap_or_default() {
            let _ = ptrace.seize(pid);
        }
    }

    /// Waits for it, passing on the signals that phpbpf gets, and gives its status as a shell would.
    pub async fn see_out(
        mut self,
        end_conditions: &mut EndConditions,
        mut stopped_by: Option<EndReason>,
    ) -> io::Result<ExitCode> {
        while stopped_by != Some(EndReason::TargetEnded) {
            // A terminal sends Ctrl-C to the command too, and a second could cut its clean-up short.
            if let Some(EndReason::Signal(signal)) = stopped_by
                && !(signal == Signal::INT && is_in_foreground())
            {
                self.signal(signal);
            }
            stopped_by = Some(end_conditions.wait().await);
        }
        let status = self.0.wait()?;
        Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }
}

fn is_in_foreground() -> bool {
    process::stat(std::process::id()).is_some_and(|stat| stat.tpgid == stat.pgrp)
}

/// Under sudo, the command runs as the user who ran that. With `ptrace`, it is seized from before its exec.
pub fn launch(words: &[OsString], stdout_is_taken: bool, ptrace: Option<PtraceHandle>) -> Result<Launched> {
    let (program, arguments) = words.split_first().context("no command follows --")?;
    let mut command = Command::new(program);
    command.args(arguments);
    // SAFETY: the closure only makes system calls, which is safe between fork and exec.
    unsafe { command.pre_exec(crate::linux::limits::restorer()) };
    // An exec would give the default action to a signal that phpbpf was told to ignore, and catches.
    for signal in [Signal::INT, Signal::TERM].into_iter().filter(|&signal| super::stop::is_ignored(signal)) {
        // SAFETY: as above.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal.as_raw(), libc::SIG_IGN);
                Ok(())
            })
        };
    }
    if stdout_is_taken {
        command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
    }
    if let Some((uid, gid)) = user::invoking() {
        become_user(&mut command, Uid::from_raw(uid), Gid::from_raw(gid));
    }
    let who = user::invoking().map(|(uid, _)| format!(" as uid {uid}, who ran sudo")).unwrap_or_default();
    let seizing = ptrace.map(|ptrace| seize_before_exec(&mut command, ptrace)).transpose()?;
    let child = command.spawn();
    // This closes its end of the socket, in case there was no child to do so.
    drop(command);
    if let Some(Ok(Err(error))) = seizing.map(JoinHandle::join) {
        log::warn!("ptrace refuses the command ({error}), so it can't be followed from its start");
    }
    Ok(Launched(
        child.with_context(|| format!("can't run {}{who}; check its path and permissions", program.display()))?,
    ))
}

/// The child sends its pid, and waits for an answer, which a thread gives once it has been seized.
fn seize_before_exec(command: &mut Command, ptrace: PtraceHandle) -> io::Result<JoinHandle<io::Result<()>>> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let helper = Pid::from_raw(ptrace.pid() as i32).map_or(PTracer::None, PTracer::ProcessID);
    let wait = move || {
        // Under Yama, only an ancestor may trace a process unless it says otherwise.
        let _ = set_ptracer(helper);
        theirs.write_all(&std::process::id().to_ne_bytes())?;
        theirs.read_exact(&mut [0])
    };
    // SAFETY: the closure only makes system calls, which is safe between fork and exec.
    unsafe { command.pre_exec(wait) };
    thread::Builder::new().spawn(move || {
        let mut pid = [0; 4];
        let Ok(()) = ours.read_exact(&mut pid) else { return Ok(()) };
        let seized = ptrace.seize(u32::from_ne_bytes(pid));
        ours.write_all(&[0]).and(seized)
    })
}

fn become_user(command: &mut Command, uid: Uid, gid: Gid) {
    let mut groups = vec![gid];
    if let Ok(Some(user)) = User::from_uid(uid) {
        command.env("HOME", &user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
        groups = CString::new(user.name).ok().and_then(|name| unistd::getgrouplist(&name, gid).ok()).unwrap_or(groups);
    }
    // `Command::uid` would drop the user's other groups.
    let switch =
        move || Ok(unistd::setgroups(&groups).and_then(|()| unistd::setgid(gid)).and_then(|()| unistd::setuid(uid))?);
    // SAFETY: the closure only makes system calls, which is safe between fork and exec.
    unsafe { command.pre_exec(switch) };
}
