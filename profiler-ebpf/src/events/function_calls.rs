//! Reports each call of a function, from a watchpoint on `EG(current_execute_data)`.
//!
//! User space keeps the stacks of the frames that it has seen called, so most calls need only a name and a line.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::PerfEventContext;
use bytemuck::Zeroable;
use profiler_common::function_calls::{CountedThread, FunctionCall, NEAREST_SITES};
use profiler_common::layout::FRAME_INFO;
use profiler_common::maps::Counter;
use profiler_common::values::{CALL_MAY_HAVE_GAPS, FRAME_ARGUMENT_COUNT, TYPE_UNDEFINED, ZVAL_TYPE, at, half};
use profiler_common::wire::{HeapDrop, Tag};
use profiler_common::words::{Words, up_to};

use crate::globals::status;
use crate::kernel::current_ids;
use crate::maps::{LAYOUTS, SAMPLE_SLOT, Scratch, VALUE_LAYOUTS, count, send, send_now};
use crate::php_thread::PhpThread;
use crate::user::{self, word};
use crate::work::{WORK, Work};
use crate::{routes, stack, url};

/// A gap that named arguments have left is looked for among this many.
const ARGUMENTS: u32 = 64;
/// While the caller is known, PHP's globals are read again once in this many calls. They may allow more to be remembered
/// than they did. Under a watchpoint, every byte that is read is slow.
const CALLS_PER_READING: u64 = 128;

/// By tid. User space sets its size.
#[map]
static COUNTED: HashMap<u32, CountedThread> = HashMap::with_max_entries(1, 0);

#[map]
static FUNCTION_CALL: Scratch<FunctionCall> = Scratch::new();

#[perf_event]
fn on_frame_change(_: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
    let info = follow_frame(tid);
    if info == NO_CALL {
        return 0;
    }
    let is_ready = begin_call(pid, tid) != 0 || read_globals(pid, tid) != 0;
    let is_sent = is_ready && describe_call(info as u32) != 0 && send_function_call(tid) != 0;
    if !is_sent {
        count(Counter::FunctionCall, 1);
    }
    if let Some(counted) = counted(tid) {
        // A whole stack makes the caller known too.
        counted.known = if is_sent { counted.known.max(1) + 1 } else { 0 };
    }
    0
}

/// At a breakpoint on `sapi_send_headers`.
#[perf_event]
fn on_counted_headers(_: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
    // SAFETY: the helper has no preconditions.
    let now = unsafe { bpf_ktime_get_ns() };
    if let Some(PhpThread { thread, status }) = PhpThread::current(SAMPLE_SLOT, Tag::Stack, pid, tid, now)
        && status & status::IN_REQUEST != 0
        && thread.url != 0
    {
        routes::send_route(SAMPLE_SLOT);
    }
    0
}

/// At a breakpoint on `zend_mm_shutdown`. User space may want to detach before the next request.
#[perf_event]
fn on_counted_end(_: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
    // SAFETY: the helper has no preconditions.
    let time = unsafe { bpf_ktime_get_ns() };
    if !send_now(bytemuck::bytes_of(&HeapDrop { tag: Tag::CountEnd, pid, tid, time, ..HeapDrop::zeroed() })) {
        count(Counter::Request, 1);
    }
    0
}

#[inline(always)]
fn counted(tid: u32) -> Option<&'static mut CountedThread> {
    // SAFETY: while the entry is there, only the thread itself writes to it.
    COUNTED.get_ptr_mut(tid).map(|counted| unsafe { &mut *counted })
}

/// Perf programs never interrupt one another, so they use the sampler's slot.
#[inline(always)]
fn scratch() -> Option<(&'static mut Work, &'static mut FunctionCall)> {
    // SAFETY: no caller uses a reference after it has called another user of its map.
    unsafe { WORK.get(SAMPLE_SLOT).zip(FUNCTION_CALL.get(SAMPLE_SLOT)) }
}

const NO_CALL: u64 = u64::MAX;

/// Returns the `This.u1.type_info` of a frame that has just been called.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn follow_frame(tid: u32) -> u64 {
    let Some(counted) = counted(tid) else { return NO_CALL };
    counted.hits += 1;
    let frame = word(counted.watched);
    let mut head = Words::<8>::ZERO;
    if frame != 0 {
        user::read(frame, bytemuck::bytes_of_mut(&mut head.0));
    }
    let info = head.u32(FRAME_INFO);
    if counted.follow(frame, head.u64(counted.frame_caller), info) { info.into() } else { NO_CALL }
}

/// Prepares for the walk, or returns 0 if PHP's globals have to be read for that.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn begin_call(pid: u32, tid: u32) -> u32 {
    // SAFETY: the helper has no preconditions.
    let now = unsafe { bpf_ktime_get_ns() };
    let Some((counted, (work, call))) = counted(tid).zip(scratch()) else { return 0 };
    call.tag = Tag::FunctionCall;
    call.pid = pid;
    call.tid = tid;
    call.level = counted.known.saturating_sub(1);
    call.time = now;
    call.has_url = false;
    counted.calls += 1;
    if counted.known == 0 || counted.calls.is_multiple_of(CALLS_PER_READING) {
        return 0;
    }
    let Some(layout) = LAYOUTS.get(counted.layout) else { return 0 };
    call.request_time = counted.request_time;
    work.record.header.pid = pid;
    work.layout = counted.layout;
    work.walk.layout = *layout;
    work.walk.start = counted.start;
    let executor = counted.watched.wrapping_sub(layout.eg_frame.into());
    work.walk.start.opline_before_exception = word(at(executor, layout.eg_opline_before_exception));
    work.begin_at(counted.frame);
    1
}

/// Returns 0 on failure, as [`describe_call`] and [`send_function_call`] do.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_globals(pid: u32, tid: u32) -> u32 {
    let Some(now) = scratch().map(|(_, call)| call.time) else { return 0 };
    let Some(PhpThread { thread, status }) = PhpThread::current(SAMPLE_SLOT, Tag::Stack, pid, tid, now) else {
        return 0;
    };
    let is_known = counted(tid).is_some_and(|counted| counted.known != 0);
    let has_url = !is_known && status & status::IN_REQUEST != 0 && url::refresh(SAMPLE_SLOT, thread);
    let Some((counted, (work, call))) = counted(tid).zip(scratch()) else { return 0 };
    // The function has yet to run a line.
    work.walk.start.is_opline_hidden = 1;
    call.request_time = work.record.header.request_time;
    call.has_url = has_url;
    counted.layout = work.layout;
    counted.request_time = call.request_time;
    counted.start = work.walk.start;
    (status & status::CAN_WALK != 0 && work.walk.start.frame != 0).into()
}

/// Visits the new frame and its caller.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn describe_call(info: u32) -> u32 {
    stack::load_next_only(SAMPLE_SLOT);
    if !stack::walk_one(SAMPLE_SLOT) {
        return 0;
    }
    let Some((work, call)) = scratch() else { return 0 };
    call.is_shown = work.depth != 0;
    call.is_counted = call.is_shown && !work.walk.is_in_trampoline();
    if info & CALL_MAY_HAVE_GAPS != 0 && has_gap(work.layout, work.walk.last_frame()) != 0 {
        call.is_counted = false;
    }
    if work.walk.start.frame == 0 {
        return 1;
    }
    stack::load_next_only(SAMPLE_SLOT);
    stack::walk_one(SAMPLE_SLOT).into()
}

/// PHP makes a frame current while it works out the default of an argument that named ones have passed over.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn has_gap(layout: u32, frame: u64) -> u32 {
    let Some(layout) = VALUE_LAYOUTS.get(layout).filter(|layout| layout.version >= 800) else { return 0 };
    let mut arguments = up_to::<ARGUMENTS>(half(at(frame, FRAME_ARGUMENT_COUNT), word));
    arguments.any(|index| word(at(layout.slot(frame, index), ZVAL_TYPE)) as u32 == TYPE_UNDEFINED).into()
}

#[inline(always)]
fn send_function_call(tid: u32) -> u32 {
    let Some((work, call)) = scratch() else { return 0 };
    call.sites.copy_from_slice(&work.record.sites[..NEAREST_SITES]);
    call.site_count = work.depth as u8;
    let is_known = counted(tid).is_some_and(|counted| counted.known != 0);
    let mut stack = 0;
    if !is_known {
        stack::walk(SAMPLE_SLOT);
        stack = stack::send_once(SAMPLE_SLOT);
    }
    let Some((_, call)) = scratch() else { return 0 };
    call.stack = stack;
    ((is_known || stack != 0) && send(bytemuck::bytes_of(call))).into()
}
