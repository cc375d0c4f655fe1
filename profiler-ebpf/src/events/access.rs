//! The watchpoints on a sampled object. x86 can't watch for reads alone, so a field has two, and a
//! write fires both. A third is on the class pointer: it paces the turn, and sees the object go.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::access::{Hit, HitKind, MAX_ACCESSES, MAX_USES, Watch};
use profiler_common::maps::Counter;
use profiler_common::wire::Tag;

use crate::globals::status;
use crate::kernel::current_ids;
use crate::maps::{SAMPLE_SLOT, count, send, send_now};
use crate::php_thread::PhpThread;
use crate::stack;
use crate::work::WORK;
use crate::{request, user};

/// There is one turn at a time, and user space writes it while there is no watchpoint.
#[map]
static WATCHED: Array<Watch> = Array::with_max_entries(1, 0);

#[perf_event]
fn on_use(_: PerfEventContext) -> u32 {
    if let Some(watch) = current() {
        // Not at the last use itself, which an access is about to follow.
        if watch.uses >= MAX_USES {
            end(watch, HitKind::Full);
        } else {
            watch.uses += 1;
            report(Hit::new(HitKind::Use));
        }
    }
    0
}

#[perf_event]
fn on_access(_: PerfEventContext) -> u32 {
    report_with_stack(HitKind::Access);
    0
}

#[perf_event]
fn on_write(_: PerfEventContext) -> u32 {
    report_with_stack(HitKind::Write);
    0
}

/// The turn, unless it is over.
#[inline(always)]
fn current() -> Option<&'static mut Watch> {
    // SAFETY: only the watched thread gets here.
    let watch = unsafe { &mut *WATCHED.get_ptr_mut(0)? };
    if watch.is_over == 0 && !watch.instance.is_alive(user::word) {
        end(watch, HitKind::Freed);
    }
    (watch.is_over == 0).then_some(watch)
}

/// The thread goes on trapping until user space takes the watchpoints away, so this wakes it.
#[inline(always)]
fn end(watch: &mut Watch, kind: HitKind) {
    watch.is_over = 1;
    send_now(bytemuck::bytes_of(&Hit::new(kind)));
}

#[inline(always)]
fn report(hit: Hit) {
    if !send(bytemuck::bytes_of(&hit)) {
        count(Counter::RingFull, 1);
    }
}

#[inline(always)]
fn report_with_stack(kind: HitKind) -> Option<()> {
    let (pid, tid) = current_ids();
    let watch = current()?;
    if kind == HitKind::Access {
        if watch.accesses >= MAX_ACCESSES {
            end(watch, HitKind::Full);
            return None;
        }
        watch.accesses += 1;
    }
    // SAFETY: the helper has no preconditions.
    let now = unsafe { bpf_ktime_get_ns() };
    let PhpThread { thread, status } = PhpThread::current(SAMPLE_SLOT, Tag::Stack, pid, tid, now)?;
    if status & status::CAN_WALK == 0 {
        return None;
    }
    stack::walk(SAMPLE_SLOT);
    let stack = stack::send_once(SAMPLE_SLOT);
    let has_url = request::refresh(SAMPLE_SLOT, thread, status);
    // SAFETY: no other user of the map is called from here on.
    let request_time = unsafe { WORK.get(SAMPLE_SLOT) }?.record.header.request_time;
    report(Hit { has_url, request_time, stack, ..Hit::new(kind) });
    Some(())
}
