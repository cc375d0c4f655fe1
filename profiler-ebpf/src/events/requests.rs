//! Counts and times a server's requests from debug registers, without a byte of it being changed.
//!
//! Breakpoints on `php_request_startup` and `zend_mm_shutdown` mark a request's ends. A server that can finish a
//! response early needs a third. Where there is no room for it, one watchpoint does the work of the first two:
//! `SG(request_info).current_user` is cleared as a request starts, and is checked as it ends.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::maps::{Counter, Engine};
use profiler_common::probes::MmHeapLayout;
use profiler_common::values::{ValueLayout, at};
use profiler_common::wire::{Boundary, Tag};

use super::wall::end_unseen_wait;
use crate::globals::status;
use crate::kernel::current_ids;
use crate::maps::{ENGINES, LAYOUTS, SAMPLE_SLOT, count, send};
use crate::php_thread::PhpThread;
use crate::registers::Registers;
use crate::thread::Thread;
use crate::{url, user};

/// Perf programs never interrupt one another, so it uses the sampler's slot.
#[perf_event]
fn on_breakpoint(_: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
    end_unseen_wait(tid);
    if boundary(pid, tid).is_some_and(|boundary| !send(bytemuck::bytes_of(&boundary))) {
        count(Counter::Request, 1);
    }
    0
}

#[inline(always)]
fn boundary(pid: u32, tid: u32) -> Option<Boundary> {
    // SAFETY: the helper has no preconditions, and the value is only read.
    let (time, engine) = unsafe { (bpf_ktime_get_ns(), ENGINES.get(pid)?) };
    let registers = Registers::current();
    let mut boundary = Boundary { tag: Tag::RequestEnd, pid, tid, time, ..bytemuck::Zeroable::zeroed() };
    if registers.ip() == engine.response_end {
        boundary.tag = Tag::ResponseEnd;
        return Some(boundary);
    }
    let is_watchpoint = engine.watches_requests();
    if !is_watchpoint && registers.ip() == engine.request_end {
        if let Some(thread) = Thread::existing(tid) {
            thread.is_counted = 0;
        }
        boundary.peak = peak_of(registers.first_argument());
        return Some(boundary);
    }
    // A child that has exec'd another program still has the breakpoints, at addresses that mean nothing.
    if !is_watchpoint && registers.ip() != engine.request_start {
        return None;
    }
    if engine.has(Engine::PENDING) {
        return Some(Boundary { tag: Tag::RequestStart, is_too_early: true, ..boundary });
    }

    if is_watchpoint {
        let layout = LAYOUTS.get(engine.layout)?;
        let global = |offset| user::word(at(engine.executor, offset));
        let thread = Thread::get(tid, time)?;
        if global(layout.eg_active) as u8 == 0 {
            thread.has_begun = 0;
            thread.is_counted = 0;
            boundary.peak = peak_of(thread.heap);
            return (thread.ignored == 0).then_some(boundary);
        }
        // A script that calls `get_current_user()` sets it off too.
        if global(layout.eg_frame) != 0 {
            return None;
        }
        thread.heap = ValueLayout::heap_of(global(layout.eg_vm_stack), user::word).unwrap_or(0);
        thread.has_begun = 1;
    }
    let PhpThread { thread, status } = PhpThread::current(SAMPLE_SLOT, Tag::CpuSample, pid, tid, time)?;
    boundary.tag = Tag::RequestStart;
    thread.is_counted = 0;
    boundary.has_url = status & status::CAN_WALK != 0 && url::refresh(SAMPLE_SLOT, thread);
    thread.is_counted = u32::from(boundary.has_url && engine.response_end != 0);
    Some(boundary)
}

/// 0 if there is no heap.
#[inline(always)]
fn peak_of(heap: u64) -> u64 {
    user::word(at(heap, MmHeapLayout::PEAK))
}
