//! A thread's latest context switches, which say when it fell asleep. Nothing in /proc does.

use std::ptr::{self, NonNull};
use std::time::Duration;

use perf_event_open_sys::bindings::{
    PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT, PERF_SAMPLE_TIME, perf_event_mmap_page,
};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::param::page_size;

use crate::linux::perf;

/// A thread that has run for longer than this between waking and stopping has been back in its own code.
const LONGEST_WAKING: u64 = 1_000_000;

/// A `PERF_RECORD_SWITCH`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Switch {
    kind: u32,
    flags: u16,
    size: u16,
    time: u64,
}

/// A page that describes the ring, then a page of records. Being read-only, it is overwritten as it fills.
pub struct SwitchLog(NonNull<u8>);

impl SwitchLog {
    pub fn open(tid: u32) -> Option<Self> {
        let mut attr = perf::dummy();
        attr.sample_type = PERF_SAMPLE_TIME.into();
        attr.clockid = libc::CLOCK_MONOTONIC;
        attr.set_use_clockid(1);
        attr.set_sample_id_all(1);
        attr.set_context_switch(1);
        let event = perf::open(&mut attr, tid).ok()?;
        // SAFETY: it makes a new mapping, which keeps the event alive.
        let pages =
            unsafe { rustix::mm::mmap(ptr::null_mut(), 2 * page_size(), ProtFlags::READ, MapFlags::SHARED, event, 0) };
        NonNull::new(pages.ok()?.cast()).map(Self)
    }

    /// When the sleep began from which a stopped thread has just been woken, by `CLOCK_MONOTONIC`. For one that is
    /// older than the log, that is zero. `None` if the thread wasn't asleep.
    pub fn asleep_since(&self) -> Option<Duration> {
        let mut switches = self.latest_first();
        // The stop itself.
        let mut ran_until = switches.next()?.time;
        let mut ran = 0;
        for Switch { flags, time, .. } in switches {
            let has = |flag: u32| u32::from(flags) & flag != 0;
            if !has(PERF_RECORD_MISC_SWITCH_OUT) {
                ran += ran_until.saturating_sub(time);
            } else if has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) {
                ran_until = time;
            } else {
                return (ran <= LONGEST_WAKING).then(|| Duration::from_nanos(time));
            }
        }
        (ran <= LONGEST_WAKING).then_some(Duration::ZERO)
    }

    fn latest_first(&self) -> impl Iterator<Item = Switch> {
        let capacity = page_size() / size_of::<Switch>();
        // SAFETY: the first page is a `perf_event_mmap_page`.
        let head = unsafe { (&raw const (*self.0.cast::<perf_event_mmap_page>().as_ptr()).data_head).read_volatile() };
        let written = head as usize / size_of::<Switch>();
        (written.saturating_sub(capacity)..written).rev().map(move |index| {
            // SAFETY: it is within the second page, which doesn't change while the thread is stopped.
            unsafe { self.0.add(page_size()).cast::<Switch>().add(index % capacity).read_volatile() }
        })
    }
}

impl Drop for SwitchLog {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        let _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), 2 * page_size()) };
    }
}
