//! The system calls of a tracer. All but [`shares_memory`] work only on the thread that has seized the process.

use std::io;

use crate::capture::outside::Task;

/// How a process has changed.
pub enum Report {
    Ended,
    /// With a `PTRACE_EVENT_*`, or 0 if the signal is about to be delivered.
    Stopped {
        signal: i32,
        event: i32,
    },
}

/// Takes hold of a process and its future descendants, without stopping it.
pub fn seize(pid: u32) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    ptrace(libc::PTRACE_SEIZE, pid, options as usize).or_else(|error| {
        // A child is held from its fork, a little before that is reported.
        let status = procfs::process::Process::new(pid as i32).and_then(|process| process.status());
        let is_ours = status.is_ok_and(|status| status.tracerpid == rustix::thread::gettid().as_raw_nonzero().get());
        if is_ours { Ok(()) } else { Err(error) }
    })
}

/// It fails only if the process has been killed meanwhile.
pub fn resume(pid: u32, signal: i32) {
    let request = if Task::of(pid).is_stepping() { libc::PTRACE_SINGLESTEP } else { libc::PTRACE_CONT };
    let _ = ptrace(request, pid, signal as usize);
}

/// Leaves a process stopped, as it would be without a tracer, until it gets SIGCONT.
pub fn listen(pid: u32) {
    let _ = ptrace(libc::PTRACE_LISTEN, pid, 0);
}

fn ptrace(request: libc::c_uint, pid: u32, data: usize) -> io::Result<()> {
    // SAFETY: only `signal_info` passes an address, and that is of a `siginfo_t`.
    if unsafe { libc::ptrace(request, pid, 0usize, data) } == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn signal_info(pid: u32) -> Option<libc::siginfo_t> {
    // SAFETY: `siginfo_t` is plain data.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    ptrace(libc::PTRACE_GETSIGINFO, pid, (&raw mut info).expose_provenance()).ok().map(|()| info)
}

pub fn thread_pointer(pid: u32) -> Option<u64> {
    // `fs_base` in `NT_PRSTATUS`, or the first word of `NT_ARM_TLS`.
    let (set, index): (usize, usize) = if cfg!(target_arch = "x86_64") { (1, 21) } else { (0x401, 0) };
    let mut words = [0u64; 27];
    let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: 8 * (index + 1) };
    // SAFETY: the kernel writes no more than the buffer's length.
    (unsafe { libc::ptrace(libc::PTRACE_GETREGSET, pid, set, &raw mut buffer) } == 0).then_some(words[index])
}

/// A process that has stopped or, if `ends`, ended. It is reported again until it is resumed or [`collect`]ed.
///
/// Collecting a stop makes the kernel forget its signal, which would be lost if phpbpf were killed just then.
pub fn peek(ends: bool) -> Option<(u32, Report)> {
    wait(libc::P_ALL, 0, libc::WSTOPPED | libc::WNOWAIT | if ends { libc::WEXITED } else { 0 })
}

pub fn collect(pid: u32, report: &Report) {
    wait(libc::P_PID, pid, if matches!(report, Report::Ended) { libc::WEXITED } else { libc::WSTOPPED });
}

fn wait(kind: libc::idtype_t, pid: u32, what: i32) -> Option<(u32, Report)> {
    // SAFETY: `siginfo_t` is plain data, and `waitid` fills in the fields that are read, or leaves them zero.
    let (pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, pid, &raw mut info, what | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD);
        (info.si_pid() as u32, info.si_code, info.si_status())
    };
    let has_ended = matches!(code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED);
    let report = if has_ended { Report::Ended } else { Report::Stopped { signal: status & 0xff, event: status >> 8 } };
    (pid != 0).then_some((pid, report))
}

/// As the child of a `vfork` does with its parent. False if the kernel won't say.
pub fn shares_memory(one: u32, other: u32) -> bool {
    const KCMP_VM: libc::c_long = 1;
    // SAFETY: the call takes no memory.
    unsafe { libc::syscall(libc::SYS_kcmp, libc::c_long::from(one), libc::c_long::from(other), KCMP_VM, 0, 0) == 0 }
}
