//! The CPU sampler: it runs on each tick of a per-CPU clock, in whichever thread was running.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profiler_common::maps::Counter;
use profiler_common::request::has_responded;
use profiler_common::wire::{Ending, Tag};

use super::wall::end_unseen_wait;
use crate::calls::sqlite;
use crate::globals::status;
use crate::kernel::current_ids;
use crate::maps::{SAMPLE_SLOT, count, is_selected, send, setting};
use crate::php_thread::PhpThread;
use crate::thread::Thread;
use crate::work::WORK;
use crate::{extras, native, request, routes, user};

#[perf_event]
fn on_sample(ctx: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
    // A thread that has been seen is selected, and its entry is about to be needed anyway.
    if Thread::existing(tid).is_some() || is_selected(pid) {
        take_sample(&ctx, pid, tid);
    }
    0
}

#[inline(always)]
fn take_sample(ctx: &PerfEventContext, pid: u32, tid: u32) -> Option<()> {
    // SAFETY: the helper has no preconditions.
    let now = unsafe { bpf_ktime_get_ns() };
    let PhpThread { thread, status } = PhpThread::current(SAMPLE_SLOT, Tag::CpuSample, pid, tid, now)?;
    end_unseen_wait(tid);
    if status & status::CAN_WALK != 0 {
        extras::take();
        sqlite::walk_and_note();
        if setting!(native) != 0 {
            native::send_native_stack(ctx, pid, tid, now);
        }
        let has_url = request::refresh(SAMPLE_SLOT, thread, status);
        send_sample(has_url.into(), thread.is_counted);
        if has_url && setting!(jobs_only) == 0 {
            routes::refresh(thread, now);
        }
    }
    Some(())
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_sample(has_url: u32, is_counted: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(SAMPLE_SLOT) }) else { return 0 };
    let has_responded =
        has_url != 0 && is_counted == 0 && has_responded(work.sapi.engine_flags, work.sapi.context, user::word);
    work.record.header.has_url = has_url != 0;
    work.record.header.has_responded = has_responded;
    if !send(work.finished()) {
        count(Counter::RingFull, 1);
    }
    if setting!(verbose) != 0 && work.walk.ending == Ending::Incomplete {
        debug!(&(), "the stack of thread {} broke off after {} frames", work.record.header.tid, work.depth);
    }
    0
}
