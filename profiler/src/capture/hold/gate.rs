//! Stops a held process at a chosen moment, without changing a byte of it.
//!
//! A perf event sends SIGURG, at which a process that is being ptraced stops. One that
//! isn't, because phpbpf has died, ignores that signal.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use perf_event_open_sys::bindings::perf_event_attr;

use crate::capture::perf;

/// From `fcntl.h`.
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// It is on one thread, and goes when this is dropped.
pub struct Gate(#[expect(dead_code, reason = "it is kept only to be closed")] OwnedFd);

impl Gate {
    /// Before each run of the instruction at `address`.
    pub fn new(tid: u32, address: u64) -> io::Result<Self> {
        Self::on(perf::breakpoint(address), tid)
    }

    /// At each write to the byte at `address`.
    pub fn on_write(tid: u32, address: u64) -> io::Result<Self> {
        Self::on(perf::watchpoint(address), tid)
    }

    /// Each time that the thread has run for `period`, and never within a system call.
    pub fn every(tid: u32, period: Duration) -> io::Result<Self> {
        Self::on(perf::user_clock(period), tid)
    }

    fn on(mut attr: perf_event_attr, tid: u32) -> io::Result<Self> {
        if !may_signal(tid) {
            let cause = "only root may stop another user's process at one; use sudo, or run phpbpf as PHP's user";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        }
        let event = perf::open(&mut attr, tid)?;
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
        Ok(Self(event))
    }
}

/// The kernel's `sigio_perm` goes by uid alone, and silently drops a signal that fails it.
fn may_signal(tid: u32) -> bool {
    let ours = [rustix::process::getuid(), rustix::process::geteuid()].map(|uid| uid.as_raw());
    let status = || procfs::process::Process::new(tid as i32).and_then(|process| process.status());
    ours[1] == 0 || status().ok().is_none_or(|theirs| ours.contains(&theirs.ruid) || ours.contains(&theirs.suid))
}

/// A gate's SIGURG has a `POLL_*` code. A socket's comes from the kernel, and Go's from `tgkill`.
pub fn is_its_signal(info: &libc::siginfo_t) -> bool {
    info.si_signo == libc::SIGURG && (1..=6).contains(&info.si_code)
}
