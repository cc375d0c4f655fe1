//! The system calls that fail with `EINTR` even if no handler runs (see signal(7)), and their timeouts.

use std::time::Duration;

use rustix::net::AddressFamily;
use rustix::net::sockopt::{self, Timeout as Direction};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::linux::memory::Memory;
use crate::linux::task::SystemCall;

#[derive(Clone, Copy)]
pub enum Timeout {
    Never,
    /// The call returns `result` after `length`.
    After {
        length: Duration,
        result: i64,
    },
}

/// `None` for a call that isn't one of those.
pub fn timeout_of(pid: u32, &SystemCall { number, arguments }: &SystemCall) -> Option<Timeout> {
    use libc::*;
    let again = -i64::from(EAGAIN);
    let after =
        |length: Option<Duration>, result| length.map_or(Timeout::Never, |length| Timeout::After { length, result });
    let milliseconds = |value: u64| u64::try_from(value as i32).ok().map(Duration::from_millis);
    let timespec = |address: u64| {
        let [seconds, nanoseconds]: [u64; 2] = Memory::open(pid).ok()?.get(address, 0u32)?;
        Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds))
    };
    let socket = || {
        let process = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
        pidfd_getfd(process, arguments[0] as i32, PidfdGetfdFlags::empty()).ok()
    };
    let of_socket = |direction| sockopt::socket_timeout(socket()?, direction).ok()?;
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    Some(match number {
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait => after(milliseconds(arguments[3]), 0),
        SYS_epoll_pwait => after(milliseconds(arguments[3]), 0),
        SYS_epoll_pwait2 => after(timespec(arguments[3]), 0),
        SYS_io_getevents => after(timespec(arguments[4]), 0),
        SYS_rt_sigtimedwait => after(timespec(arguments[2]), again),
        SYS_semtimedop => after(timespec(arguments[3]), again),
        SYS_semop => Timeout::Never,
        SYS_accept | SYS_accept4 | SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => {
            after(of_socket(Direction::Recv), again)
        }
        SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_sendfile => {
            after(of_socket(Direction::Send), again)
        }
        SYS_connect => {
            let is_local = socket().is_some_and(|socket| sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX));
            after(of_socket(Direction::Send), if is_local { again } else { -i64::from(EINPROGRESS) })
        }
        _ => return None,
    })
}
