//! Hands out a thread's four debug registers, as hardware breakpoints and watchpoints. They change no code.
//!
//! A register is taken until its descriptor is closed. That holds across an exec too, after which its address means
//! nothing, so whoever takes one must close it when the thread execs.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::LazyLock;

use perf_event_open_sys::bindings::{
    HW_BREAKPOINT_RW, HW_BREAKPOINT_W, HW_BREAKPOINT_X, PERF_TYPE_BREAKPOINT, perf_event_attr,
};
use serde::{Deserialize, Serialize};

use super::{host, limits, perf};

/// What user code does to make a register fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Execute(u64),
    Write { address: u64, length: u8 },
    ReadOrWrite { address: u64, length: u8 },
}

/// On one thread.
pub fn take(tid: u32, condition: Condition) -> io::Result<OwnedFd> {
    open(describe(condition), tid, None)
}

/// Has a BPF program run as it fires, on one thread.
pub fn run(tid: u32, condition: Condition, program: &OwnedFd) -> io::Result<OwnedFd> {
    open_with_program(describe(condition), tid, program)
}

/// The same, and on the threads and processes that it goes on to start.
pub fn run_inherited(tid: u32, condition: Condition, program: &OwnedFd) -> io::Result<OwnedFd> {
    let mut attr = describe(condition);
    attr.set_inherit(1);
    attr.set_remove_on_exec(exec_frees_inherited().into());
    open_with_program(attr, tid, program)
}

fn open_with_program(attr: perf_event_attr, tid: u32, program: &OwnedFd) -> io::Result<OwnedFd> {
    if !host::breakpoints_can_run_programs() {
        return Err(io::Error::other("on arm64 that needs Linux 6.6"));
    }
    let event = perf::run_program(open(attr, tid, None)?, program.as_raw_fd())?;
    if !limits::can_keep(&event) {
        return Err(io::Error::other(format!("too many files are open; {}", limits::RAISE_DESCRIPTORS)));
    }
    Ok(event)
}

/// With no `leader`, it leads a new group, which fires only while it is [enabled](perf::set_enabled).
pub fn take_in_group(tid: u32, condition: Condition, leader: Option<&OwnedFd>) -> io::Result<OwnedFd> {
    let mut attr = describe(condition);
    attr.set_disabled(leader.is_none().into());
    open(attr, tid, leader)
}

/// Whether a process that execs gets back the registers that it has inherited, as it does from Linux 5.13 on.
pub fn exec_frees_inherited() -> bool {
    static IS_SUPPORTED: LazyLock<bool> = LazyLock::new(|| {
        let mut attr = perf::dummy();
        attr.set_remove_on_exec(1);
        perf::open(&mut attr, 0).is_ok()
    });
    *IS_SUPPORTED
}

/// Whether taking a register failed because the thread has none left.
pub fn are_exhausted(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ResourceBusy
}

fn describe(condition: Condition) -> perf_event_attr {
    let instruction = if cfg!(target_arch = "x86_64") { 8 } else { 4 };
    let (kind, address, length) = match condition {
        Condition::Execute(address) => (HW_BREAKPOINT_X, address, instruction),
        Condition::Write { address, length } => (HW_BREAKPOINT_W, address, length),
        Condition::ReadOrWrite { address, length } => (HW_BREAKPOINT_RW, address, length),
    };
    let mut attr = perf_event_attr { type_: PERF_TYPE_BREAKPOINT, bp_type: kind, ..Default::default() };
    attr.__bindgen_anon_1.sample_period = 1;
    attr.__bindgen_anon_3.bp_addr = address;
    attr.__bindgen_anon_4.bp_len = length.into();
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    attr
}

fn open(mut attr: perf_event_attr, tid: u32, leader: Option<&OwnedFd>) -> io::Result<OwnedFd> {
    perf::open_in_group(&mut attr, tid, leader).map_err(|error| match error.raw_os_error() {
        Some(libc::ENOSPC) => io::Error::new(
            io::ErrorKind::ResourceBusy,
            "its debug registers are all in use; end any other phpbpf or debugger that is on it",
        ),
        _ => io::Error::other(format!("no debug register is to be had ({error})")),
    })
}
