//! The system calls of a tracer. All but [`shares_memory`] work only on the thread that has done the seizing.

use std::{io, mem, ptr};

use crate::linux::task::{SystemCall, Task};

/// The signal of a stop on the way into or out of a system call. It is no real one, so if the tracer dies during
/// such a stop, nothing is delivered.
pub const SYSTEM_CALL_STOP: i32 = libc::SIGTRAP | 0x80;

/// How a thread has changed.
pub enum WaitStatus {
    Ended,
    /// With a `PTRACE_EVENT_*`, or 0 if the signal is about to be delivered.
    Stopped {
        signal: i32,
        event: i32,
    },
}

/// Where a thread is at a [`SYSTEM_CALL_STOP`].
pub enum CallEdge {
    Entry { number: i64 },
    Exit { result: i64 },
}

/// Takes hold of a thread without stopping it; with `follow`, of its future descendants too.
pub fn seize(tid: u32, follow: bool) -> io::Result<()> {
    let following = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    let options = libc::PTRACE_O_TRACESYSGOOD | if follow { following } else { 0 };
    request(libc::PTRACE_SEIZE as _, tid, 0, options as usize)
}

pub fn is_ours(tid: u32) -> bool {
    Task::of(tid).tracer() == Some(std::process::id())
}

pub fn interrupt(tid: u32) -> io::Result<()> {
    request(libc::PTRACE_INTERRUPT as _, tid, 0, 0)
}

/// With `until_call`, it stops again at the next edge of a system call. It fails only for a thread that was killed.
pub fn resume(tid: u32, signal: i32, until_call: bool) {
    let how = if is_stepping(tid) {
        libc::PTRACE_SINGLESTEP
    } else if until_call {
        libc::PTRACE_SYSCALL
    } else {
        libc::PTRACE_CONT
    };
    let _ = request(how as _, tid, 0, signal as usize);
}

/// Says whether the thread is no longer traced. One that is stepping is only resumed.
pub fn detach(tid: u32) -> bool {
    if is_stepping(tid) {
        resume(tid, 0, false);
        return false;
    }
    request(libc::PTRACE_DETACH as _, tid, 0, 0).is_ok()
}

/// Leaves a thread stopped, as it would be without a tracer, until it gets SIGCONT.
pub fn listen(tid: u32) {
    let _ = request(libc::PTRACE_LISTEN as _, tid, 0, 0);
}

/// Whether a stopped thread has to be resumed with `PTRACE_SINGLESTEP`, which then raises no signal.
///
/// arm64 passes a hardware breakpoint by turning all of them off for one step. Any other request cancels that
/// step. The breakpoints would stay off, and the next uprobe would lose its own step and end in SIGILL.
#[cfg_attr(target_arch = "x86_64", expect(unused_variables, reason = "only arm64 steps"))]
fn is_stepping(tid: u32) -> bool {
    cfg_select! {
        // PSTATE.SS
        target_arch = "aarch64" => registers(tid).is_ok_and(|all| all.pstate & 1 << 21 != 0),
        _ => false,
    }
}

pub fn signal_info(tid: u32) -> Option<libc::siginfo_t> {
    // SAFETY: `siginfo_t` is plain data.
    let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
    request(libc::PTRACE_GETSIGINFO as _, tid, 0, (&raw mut info).expose_provenance()).ok().map(|()| info)
}

pub fn call_edge(tid: u32) -> Option<CallEdge> {
    const PTRACE_GET_SYSCALL_INFO: i64 = 0x420e;
    // The start of a `ptrace_syscall_info`: which edge it is, two addresses, and then the number or the result.
    let mut info = [0i64; 4];
    request(PTRACE_GET_SYSCALL_INFO, tid, size_of_val(&info), info.as_mut_ptr().expose_provenance()).ok()?;
    match info[0] as u8 {
        1 => Some(CallEdge::Entry { number: info[3] }),
        2 => Some(CallEdge::Exit { result: info[3] }),
        _ => None,
    }
}

pub fn registers(tid: u32) -> io::Result<libc::user_regs_struct> {
    // SAFETY: the structure is all integers.
    let mut all: libc::user_regs_struct = unsafe { mem::zeroed() };
    register_set(libc::PTRACE_GETREGSET as _, tid, libc::NT_PRSTATUS, &mut all)?;
    Ok(all)
}

/// Makes the system call that a thread is on its way out of return `result`.
pub fn set_result(tid: u32, result: i64) -> io::Result<()> {
    let mut all = registers(tid)?;
    *arch::result(&mut all) = result as u64;
    register_set(libc::PTRACE_SETREGSET as _, tid, libc::NT_PRSTATUS, &mut all)
}

pub use arch::{failed_call, restart, thread_pointer};

#[cfg(target_arch = "x86_64")]
mod arch {
    use super::*;

    pub fn result(all: &mut libc::user_regs_struct) -> &mut u64 {
        &mut all.rax
    }

    pub fn thread_pointer(tid: u32) -> Option<u64> {
        registers(tid).ok().map(|all| all.fs_base)
    }

    /// The system call that a stopped thread is about to return `EINTR` from.
    pub fn failed_call(tid: u32) -> Option<SystemCall> {
        let all = registers(tid).ok()?;
        let number = all.orig_rax as i64;
        let arguments = [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9];
        (number >= 0 && all.rax as i64 == -i64::from(libc::EINTR)).then_some(SystemCall { number, arguments })
    }

    /// Has a [failed call](failed_call) made again.
    pub fn restart(tid: u32, _: &SystemCall) -> io::Result<()> {
        const ERESTARTNOHAND: i64 = 514;
        set_result(tid, -ERESTARTNOHAND)
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use super::*;
    use crate::linux::memory::Memory;

    const NT_ARM_TLS: i32 = 0x401;
    const NT_ARM_SYSTEM_CALL: i32 = 0x404;
    /// `svc #0`
    const SYSTEM_CALL: u32 = 0xd400_0001;

    pub fn result(all: &mut libc::user_regs_struct) -> &mut u64 {
        &mut all.regs[0]
    }

    pub fn thread_pointer(tid: u32) -> Option<u64> {
        let mut pointer = 0u64;
        register_set(libc::PTRACE_GETREGSET as _, tid, NT_ARM_TLS, &mut pointer).ok().map(|()| pointer)
    }

    /// The system call that a stopped thread is about to return `EINTR` from.
    pub fn failed_call(tid: u32) -> Option<SystemCall> {
        let all = registers(tid).ok().filter(|all| all.regs[0] as i64 == -i64::from(libc::EINTR))?;
        if Memory::open(tid).ok()?.get::<u32>(all.pc.wrapping_sub(4), 0u32)? != SYSTEM_CALL {
            return None;
        }
        // The result has replaced the first argument. /proc has it still, but only for a thread that is in a call.
        let set_call =
            |mut number: i32| register_set(libc::PTRACE_SETREGSET as _, tid, NT_ARM_SYSTEM_CALL, &mut number);
        set_call(all.regs[8] as i32).ok()?;
        let call = Task::of(tid).while_asleep(|blocked| blocked.call);
        set_call(-1).ok()?;
        call?
    }

    /// Has a [failed call](failed_call) made again.
    pub fn restart(tid: u32, call: &SystemCall) -> io::Result<()> {
        let mut all = registers(tid)?;
        all.regs[0] = call.arguments[0];
        all.pc = all.pc.wrapping_sub(4);
        register_set(libc::PTRACE_SETREGSET as _, tid, libc::NT_PRSTATUS, &mut all)
    }
}

/// `T` must be all integers.
fn register_set<T>(how: i64, tid: u32, set: i32, value: &mut T) -> io::Result<()> {
    let mut buffer = libc::iovec { iov_base: ptr::from_mut(value).cast(), iov_len: size_of::<T>() };
    request(how, tid, set as usize, (&raw mut buffer).expose_provenance())
}

fn request(request: i64, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the requests that write to this process are given a buffer of the right size.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(tid), address, data) };
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A thread that has stopped or ended. It is reported again until it is resumed or [`collect`]ed.
///
/// Collecting a stop makes the kernel forget its signal, which would be lost if the tracer were killed just then.
pub fn peek() -> Option<(u32, WaitStatus)> {
    wait(libc::P_ALL, 0, libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT)
}

pub fn collect(tid: u32, report: &WaitStatus) {
    wait(libc::P_PID, tid, if matches!(report, WaitStatus::Ended) { libc::WEXITED } else { libc::WSTOPPED });
}

fn wait(kind: libc::idtype_t, tid: u32, what: i32) -> Option<(u32, WaitStatus)> {
    // SAFETY: `siginfo_t` is plain data, and `waitid` fills in the fields that are read, or leaves them zero.
    let (tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(kind, tid, &raw mut info, what | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD);
        (info.si_pid() as u32, info.si_code, info.si_status())
    };
    let has_ended = matches!(code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED);
    let report =
        if has_ended { WaitStatus::Ended } else { WaitStatus::Stopped { signal: status & 0xff, event: status >> 8 } };
    (tid != 0).then_some((tid, report))
}

/// As the child of a `vfork` does with its parent. False if the kernel won't say.
pub fn shares_memory(one: u32, other: u32) -> bool {
    const KCMP_VM: libc::c_long = 1;
    // SAFETY: the call takes no memory.
    unsafe { libc::syscall(libc::SYS_kcmp, libc::c_long::from(one), libc::c_long::from(other), KCMP_VM, 0, 0) == 0 }
}
