//! A write watchpoint that runs no program, and only counts: the floor for the cost of `-e calls`.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::{HW_BREAKPOINT_W, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_BREAKPOINT, perf_event_attr};

/// Set until dropped.
pub struct BareWatchpoint(File);

impl BareWatchpoint {
    pub fn set(pid: u32, address: u64) -> Result<Self> {
        let size = size_of::<perf_event_attr>() as u32;
        let mut attr =
            perf_event_attr { type_: PERF_TYPE_BREAKPOINT, size, bp_type: HW_BREAKPOINT_W, ..Default::default() };
        attr.__bindgen_anon_3.bp_addr = address;
        attr.__bindgen_anon_4.bp_len = 8;
        attr.set_exclude_kernel(1);
        // SAFETY: `attr` is valid for its stated size, and a result that isn't an error is a new descriptor.
        unsafe {
            match perf_event_open_sys::perf_event_open(
                &mut attr,
                pid.cast_signed(),
                -1,
                -1,
                PERF_FLAG_FD_CLOEXEC.into(),
            ) {
                ..0 => Err(io::Error::last_os_error()).context("can't set a watchpoint; `phpbpf doctor` may say why"),
                descriptor => Ok(Self(File::from_raw_fd(descriptor))),
            }
        }
    }

    pub fn hits(mut self) -> Result<u64> {
        let mut count = [0; 8];
        self.0.read_exact(&mut count)?;
        Ok(u64::from_ne_bytes(count))
    }
}
