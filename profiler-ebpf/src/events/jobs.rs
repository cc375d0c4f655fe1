//! Counts and times jobs, from watchpoints on what the VM reads as it enters and leaves a function.
//!
//! `php::watch_points` in the profiler says which those are. A watchpoint also fires for other reasons, so each program
//! goes by the state that it finds the thread in.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::heap::FRAME_CALL;
use profiler_common::jobs::{CallKey, HIT_WINDOW, JobChange, MAX_HITS, OpenCall};
use profiler_common::marks::Role;
use profiler_common::response;
use profiler_common::values::at;
use profiler_common::wire::{StackHeader, Tag};

use super::wall::end_unseen_wait;
use crate::globals::status;
use crate::jobs::{self, OPEN_CALLS};
use crate::kernel::current_ids;
use crate::lookup::send_facts;
use crate::maps::{ENGINES, SAMPLE_SLOT, VALUE_LAYOUTS};
use crate::php_thread::PhpThread;
use crate::thread::Thread;
use crate::user::word;
use crate::work::{MarkedFrame, WORK, Work};
use crate::{marks, routes, stack};

/// The running function has just been entered.
#[perf_event]
fn on_entry(_: PerfEventContext) -> u32 {
    let frame = begin_hit();
    if frame == 0 || frame == NO_FRAME {
        return 0;
    }
    stack::walk(SAMPLE_SLOT);
    match work() {
        Some(work) if work.job.frame == frame => open_call(),
        Some(work) if work.innermost.frame == frame => note_response(),
        _ => 0,
    };
    0
}

/// The running function is about to make the call that it has prepared.
#[perf_event]
fn on_call_site(_: PerfEventContext) -> u32 {
    let caller = begin_hit();
    if caller != 0 && caller != NO_FRAME && is_new_job(caller) {
        open_call();
    }
    0
}

/// The running function's call may have returned or thrown.
#[perf_event]
fn on_exit_from_call(_: PerfEventContext) -> u32 {
    let caller = begin_hit();
    if caller != 0 {
        close_call(if caller == NO_FRAME { 0 } else { caller });
    }
    0
}

/// Perf programs never interrupt one another, so they use the sampler's slot.
#[inline(always)]
fn work() -> Option<&'static mut Work> {
    // SAFETY: no caller uses the reference after it has called another user of the map.
    unsafe { WORK.get(SAMPLE_SLOT) }
}

/// PHP is running no function.
const NO_FRAME: u64 = 1;

/// Prepares for a walk, and returns the running frame. 0 if the thread isn't one of PHP's in the target.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn begin_hit() -> u64 {
    let (pid, tid) = current_ids();
    // A child that has exec'd another program can still have the watchpoints.
    // SAFETY: the helper has no preconditions, and the value is only read.
    let (now, engine) = unsafe { (bpf_ktime_get_ns(), ENGINES.get(pid)) };
    if engine.is_none_or(|engine| engine.job_watches == 0) {
        return 0;
    }
    end_unseen_wait(tid);
    let Some(PhpThread { thread, status }) = PhpThread::current(SAMPLE_SLOT, Tag::Stack, pid, tid, now) else {
        return 0;
    };
    if now.wrapping_sub(thread.hits_since) > HIT_WINDOW {
        thread.hits_since = now;
        thread.hits = 0;
    }
    thread.hits += 1;
    if thread.hits == MAX_HITS {
        jobs::report(SAMPLE_SLOT, JobChange::TooBusy, 0);
    }
    work().filter(|_| status & status::CAN_WALK != 0).map_or(0, |work| work.walk.start.frame.max(NO_FRAME))
}

/// Whether the call that `caller` has prepared is of a job's function, and not within another job. If so, it becomes
/// the slot's job.
#[inline(always)]
fn is_new_job(caller: u64) -> bool {
    let frame = word(at(caller, FRAME_CALL));
    begin_at(frame);
    stack::walk_one(SAMPLE_SLOT);
    let Some(name) = work().filter(|work| work.job.frame != 0).map(|work| work.job.name) else { return false };
    begin_at(caller);
    stack::walk(SAMPLE_SLOT);
    work().filter(|work| work.job.frame == 0).map(|work| work.job = MarkedFrame { name, frame, caller }).is_some()
}

#[inline(always)]
fn begin_at(frame: u64) {
    if let Some(work) = work() {
        work.begin_at(frame);
    }
}

/// Of the slot's job.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn open_call() -> u32 {
    let Some(work) = work() else { return 0 };
    let MarkedFrame { name, frame, .. } = work.job;
    let now = work.record.header.time;
    let is_in_fiber = jobs::is_in_fiber(work.layout, work.executor);
    let (Some(mark), Some(thread)) = (marks::of(name), Thread::existing(work.record.header.tid)) else { return 0 };
    let follows_loss = enter_call() != 0;
    if mark.is(Role::Accept) {
        thread.is_job_accepted = 0;
        let start = core::mem::take(&mut thread.job_start);
        return (start != 0 && jobs::report(SAMPLE_SLOT, JobChange::Ended, start)).into();
    }
    send_facts(SAMPLE_SLOT, mark.on_entry.into(), frame);
    jobs::report_after(SAMPLE_SLOT, JobChange::Started, now, follows_loss);
    thread.has_jobs = 1;
    if !is_in_fiber {
        thread.job_start = now;
    }
    1
}

/// Adds the slot's job to the open calls. Returns non-zero if it replaces one of the same script or request.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn enter_call() -> u32 {
    let Some(work) = work() else { return 0 };
    let MarkedFrame { name, frame, caller } = work.job;
    let key = CallKey { caller, tid: work.record.header.tid.into() };
    let epoch = work.walk.start.trust.request;
    // SAFETY: only the thread itself changes its entries.
    let replaces = unsafe { OPEN_CALLS.get(key) }.is_some_and(|call| call.epoch == epoch);
    let _ = OPEN_CALLS.insert(key, OpenCall { frame, name, start: work.record.header.time, epoch }, 0);
    replaces.into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn close_call(caller: u64) -> u32 {
    let start = leave_call(caller);
    let Some(work) = work().filter(|_| start != 0) else { return 0 };
    let now = work.record.header.time;
    let (Some(mark), Some(thread)) = (marks::of(work.job.name), Thread::existing(work.record.header.tid)) else {
        return 0;
    };
    let exception = VALUE_LAYOUTS.get(work.layout).map_or(0, |layout| word(at(work.executor, layout.eg_exception)));
    if exception == 0 {
        send_facts(SAMPLE_SLOT, mark.on_exit.into(), work.job.frame);
    }
    if mark.is(Role::Accept) {
        jobs::report(SAMPLE_SLOT, JobChange::Started, now);
        thread.has_jobs = 1;
        thread.job_start = now;
        thread.is_job_accepted = 1;
        return 1;
    }
    if thread.job_start == start {
        thread.job_start = 0;
    }
    if exception == 0 {
        jobs::report(SAMPLE_SLOT, JobChange::Ended, start).into()
    } else {
        report_unwound(exception, start)
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn report_unwound(exception: u64, start: u64) -> u32 {
    let Some((work, layout)) = work().and_then(|work| Some((&*work, VALUE_LAYOUTS.get(work.layout)?))) else {
        return 0;
    };
    let change = if response::is_thrown(exception, word) {
        JobChange::Threw
    } else if response::has_failed(layout, work.executor, word) {
        JobChange::Died
    } else {
        JobChange::Ended
    };
    jobs::report(SAMPLE_SLOT, change, start).into()
}

/// Takes the call that `caller` has made out of the open ones, and makes it the slot's job. Returns its start, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn leave_call(caller: u64) -> u64 {
    let Some(work) = work() else { return 0 };
    let key = CallKey { caller, tid: work.record.header.tid.into() };
    // SAFETY: only the thread itself changes its entries.
    let Some(call) = (unsafe { OPEN_CALLS.get(key) }) else { return 0 };
    work.job = MarkedFrame { name: call.name, frame: call.frame, caller };
    // User space doesn't know the epoch of a call that it has found under way.
    let start = if call.epoch == work.walk.start.trust.request || call.epoch == 0 { call.start } else { 0 };
    let _ = OPEN_CALLS.remove(key);
    start
}

/// At the start of a function that a job may be giving its response to.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_response() -> u32 {
    let Some(work) = work() else { return 0 };
    let MarkedFrame { name, frame, .. } = work.innermost;
    let Some(mark) = marks::of(name).filter(|mark| mark.is(Role::Respond)) else { return 0 };
    let Some(start) = Thread::existing(work.record.header.tid).map(|thread| thread.job_start) else { return 0 };
    if start == 0 {
        return 0;
    }
    work.job = work.innermost;
    work.record.header.request_time = StackHeader::FIRST_SEEN | start;
    send_facts(SAMPLE_SLOT, mark.on_entry.into(), frame);
    jobs::report(SAMPLE_SLOT, JobChange::Responded, start);
    routes::send_route(SAMPLE_SLOT)
}
