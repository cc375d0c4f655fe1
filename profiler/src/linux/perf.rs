//! The kinds of perf event that aya doesn't open in the way that is needed.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_DUMMY, PERF_COUNT_SW_TASK_CLOCK, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_SOFTWARE,
    perf_event_attr,
};

fn software(event: u32) -> perf_event_attr {
    perf_event_attr { type_: PERF_TYPE_SOFTWARE, config: event.into(), ..Default::default() }
}

/// Counts nothing, and never fires.
pub fn dummy() -> perf_event_attr {
    let mut attr = software(PERF_COUNT_SW_DUMMY);
    attr.set_exclude_kernel(1);
    attr
}

/// Fires each time a thread has run for `period`, unless it is in the kernel just then.
pub fn user_clock(period: std::time::Duration) -> perf_event_attr {
    let mut attr = software(PERF_COUNT_SW_TASK_CLOCK);
    attr.__bindgen_anon_1.sample_period = period.as_nanos() as u64;
    attr.set_exclude_kernel(1);
    attr
}

/// Fires once in `period` nanoseconds.
pub fn cpu_clock(period: u64) -> perf_event_attr {
    let mut attr = software(PERF_COUNT_SW_CPU_CLOCK);
    attr.__bindgen_anon_1.sample_period = period;
    attr
}

pub fn count(event: &OwnedFd) -> Option<u64> {
    let mut count = [0; 8];
    rustix::io::read(event, &mut count).ok().map(|_| u64::from_ne_bytes(count))
}

/// For whichever thread runs there.
pub fn open_on_cpu(attr: &mut perf_event_attr, cpu: u32) -> io::Result<OwnedFd> {
    open_at(attr, -1, cpu as i32, -1)
}

pub fn open(attr: &mut perf_event_attr, tid: u32) -> io::Result<OwnedFd> {
    open_in_group(attr, tid, None)
}

/// The events of a group count only while their leader is [enabled](set_enabled).
pub fn open_in_group(attr: &mut perf_event_attr, tid: u32, leader: Option<&OwnedFd>) -> io::Result<OwnedFd> {
    open_at(attr, tid as i32, -1, leader.map_or(-1, AsRawFd::as_raw_fd))
}

fn open_at(attr: &mut perf_event_attr, tid: i32, cpu: i32, leader: RawFd) -> io::Result<OwnedFd> {
    attr.size = size_of::<perf_event_attr>() as u32;
    // SAFETY: `attr` is valid for its stated size, and a result that isn't an error is a new descriptor.
    unsafe {
        match perf_event_open_sys::perf_event_open(attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC.into()) {
            ..0 => Err(io::Error::last_os_error()),
            fd => Ok(OwnedFd::from_raw_fd(fd)),
        }
    }
}

/// It waits for a program that the event is running to return.
pub fn set_enabled(event: &OwnedFd, is_enabled: bool) -> io::Result<()> {
    use perf_event_open_sys::ioctls::{DISABLE, ENABLE};
    // SAFETY: the requests take no memory.
    match unsafe { (if is_enabled { ENABLE } else { DISABLE })(event.as_raw_fd(), 0) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Has the event run a BPF program each time it fires.
pub fn run_program(event: OwnedFd, program: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the request takes a descriptor, and no memory.
    match unsafe { perf_event_open_sys::ioctls::SET_BPF(event.as_raw_fd(), program as u32) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(event),
    }
}
