//! Holds a running thread still for as long as a read takes, with ptrace. No signal is sent, and if
//! phpbpf is killed meanwhile the kernel lets the thread go.

use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use super::task::{Registers, Task};

/// How long a thread has to get a CPU, or to come out of the kernel, and stop.
const PATIENCE: Duration = Duration::from_secs(2);

impl Task {
    /// What `read` gives, with the thread stopped. `None` if it has gone to sleep, and was left alone.
    pub fn while_paused<T: Send>(self, read: impl FnOnce(Registers) -> T + Send) -> io::Result<Option<T>> {
        self.with_tracer(false, read)
    }

    /// The same even if it is asleep. Its system call starts again afterwards.
    pub fn while_interrupted<T: Send>(self, read: impl FnOnce(Registers) -> T + Send) -> io::Result<Option<T>> {
        self.with_tracer(true, read)
    }

    /// Why it couldn't be paused, and what to do.
    pub fn explain(self, error: Option<io::Error>) -> String {
        match (error, self.tracer()) {
            (_, Some(tracer)) => format!("process {tracer} is tracing it; end that, or try again later"),
            (Some(error), _) if error.kind() == io::ErrorKind::PermissionDenied => {
                "ptrace was refused; run phpbpf as root, or give it CAP_SYS_PTRACE".to_owned()
            }
            (Some(error), _) if error.kind() != io::ErrorKind::TimedOut => format!("{error}; try again"),
            _ => "it didn't keep still for long enough; try again".to_owned(),
        }
    }

    fn with_tracer<T: Send>(self, wakes: bool, read: impl FnOnce(Registers) -> T + Send) -> io::Result<Option<T>> {
        // Only a stopped thread can be detached from, but a tracer that ends lets go of any.
        thread::scope(|scope| {
            let tracer = thread::Builder::new().spawn_scoped(scope, || self.trace(wakes, read))?;
            tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn trace<T>(self, wakes: bool, read: impl FnOnce(Registers) -> T) -> io::Result<Option<T>> {
        self.request(libc::PTRACE_SEIZE as _, 0, 0)?;
        if !wakes && !self.is_running() {
            return Ok(None);
        }
        self.request(libc::PTRACE_INTERRUPT as _, 0, 0)?;
        let signal = self.wait_for_stop()?;
        let result = self.registers().map(read);
        // One that is stepping is let go as this thread ends.
        let release = if self.is_stepping() { libc::PTRACE_SINGLESTEP } else { libc::PTRACE_DETACH };
        self.request(release as _, 0, signal)?;
        result.map(Some)
    }

    /// Gives the signal that the thread was about to take, which has to be passed on, or 0.
    fn wait_for_stop(self) -> io::Result<usize> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let mut status = 0;
            // SAFETY: it writes only to `status`.
            match unsafe { libc::waitpid(self.tid as i32, &mut status, libc::__WALL | libc::WNOHANG) } {
                -1 => return Err(io::Error::last_os_error()),
                0 => thread::sleep((start.elapsed() / 8).min(Duration::from_millis(2))),
                _ if !libc::WIFSTOPPED(status) => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
                _ => return Ok(if status >> 16 == 0 { libc::WSTOPSIG(status) as usize } else { 0 }),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Of a thread that the calling one has stopped.
    pub(in crate::capture) fn registers(self) -> io::Result<Registers> {
        let all = self.all_registers()?;
        #[cfg(target_arch = "x86_64")]
        self.undo_interruption(&all)?;
        Ok((&all).into())
    }

    /// Whether a stopped thread has to be resumed with `PTRACE_SINGLESTEP`, which then raises no signal.
    ///
    /// arm64 passes a hardware breakpoint by turning all of them off for one step. Any other request cancels that
    /// step. The breakpoints would stay off, and the next uprobe would lose its own step and end in SIGILL.
    pub(in crate::capture) fn is_stepping(self) -> bool {
        cfg_select! {
            // PSTATE.SS
            target_arch = "aarch64" => self.all_registers().is_ok_and(|all| all.pstate & 1 << 21 != 0),
            _ => false,
        }
    }

    fn all_registers(self) -> io::Result<libc::user_regs_struct> {
        // SAFETY: the structure is all integers.
        let mut all: libc::user_regs_struct = unsafe { mem::zeroed() };
        let mut buffer = libc::iovec { iov_base: ptr::from_mut(&mut all).cast(), iov_len: size_of_val(&all) };
        self.request(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS as usize, ptr::from_mut(&mut buffer) as usize)?;
        Ok(all)
    }

    /// The thread may have begun a system call just as it was interrupted. The kernel restarts most,
    /// but fails these (signal(7)). They have done nothing yet, so it is told to restart them too,
    /// which it won't if a real signal's handler runs.
    #[cfg(target_arch = "x86_64")]
    fn undo_interruption(self, registers: &libc::user_regs_struct) -> io::Result<()> {
        use libc::*;
        const ERESTARTNOHAND: isize = 514;
        #[rustfmt::skip]
        const FAILING: [c_long; 16] = [
            SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
            SYS_accept, SYS_accept4, SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg,
            SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg,
        ];
        if registers.rax as i64 != -i64::from(EINTR) || !FAILING.contains(&(registers.orig_rax as c_long)) {
            return Ok(());
        }
        self.request(PTRACE_POKEUSER as _, mem::offset_of!(user_regs_struct, rax), -ERESTARTNOHAND as usize)
    }

    fn request(self, request: i64, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: of the requests made here only PTRACE_GETREGSET writes to this process, within its buffer.
        let result = unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(self.tid), address, data) };
        if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
