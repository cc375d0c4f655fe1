//! Stops a seized thread at a chosen moment.
//!
//! A perf event or its program sends SIGURG, at which a thread that is being traced stops. One that isn't ignores that signal.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use crate::linux::debug_registers::{self, Condition};
use crate::linux::perf;
use crate::linux::ptrace::Trigger;

/// From `fcntl.h`.
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

pub fn open(tid: u32, trigger: Trigger, program: Option<&OwnedFd>) -> io::Result<OwnedFd> {
    if !may_signal(tid) {
        return Err(io::Error::other(
            "only root may stop another user's process; use sudo, or run phpbpf as PHP's user",
        ));
    }
    match trigger {
        Trigger::Register(condition) => signal_at_each(debug_registers::take(tid, condition)?, tid),
        Trigger::Every(period) => signal_at_each(perf::open(&mut perf::user_clock(period), tid)?, tid),
        // Before Linux 6.10, a program can't keep the event's own signal from being sent.
        Trigger::Program(address) => {
            debug_registers::run(tid, Condition::Execute(address), program.ok_or(io::ErrorKind::InvalidInput)?)
        }
    }
}

fn signal_at_each(event: OwnedFd, tid: u32) -> io::Result<OwnedFd> {
    let owner = [F_OWNER_TID, tid as i32];
    for (command, argument) in [
        (F_SETSIG, libc::SIGURG as usize),
        (F_SETOWN_EX, owner.as_ptr().expose_provenance()),
        (libc::F_SETFL, libc::O_ASYNC as usize),
    ] {
        // SAFETY: the one address is that of a `struct f_owner_ex`, which outlives the call.
        if unsafe { libc::fcntl(event.as_raw_fd(), command, argument) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(event)
}

/// The kernel's `sigio_perm` goes by uid alone, and silently drops a signal that fails it.
fn may_signal(tid: u32) -> bool {
    let ours = [rustix::process::getuid(), rustix::process::geteuid()].map(|uid| uid.as_raw());
    let status = || procfs::process::Process::new(tid as i32).and_then(|process| process.status());
    ours[1] == 0 || status().ok().is_none_or(|theirs| ours.contains(&theirs.ruid) || ours.contains(&theirs.suid))
}

/// An event's SIGURG has a `POLL_*` code, and Go's comes from `tgkill`. A program's comes from the kernel, as a
/// socket's does, and is known by where the thread is.
pub fn is_its_signal(info: &libc::siginfo_t, is_at_program: impl FnOnce() -> bool) -> bool {
    let is_of_event = (1..=6).contains(&info.si_code);
    info.si_signo == libc::SIGURG && (is_of_event || info.si_code == libc::SI_KERNEL && is_at_program())
}
