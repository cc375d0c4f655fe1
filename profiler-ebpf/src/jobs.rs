//! Finds the job that a stack is in, and tells user space of jobs.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::jobs::{CallKey, JobChange, JobEvent, OpenCall};
use profiler_common::layout::*;
use profiler_common::lookup::NO_STEPS;
use profiler_common::maps::Counter;
use profiler_common::marks::Role;
use profiler_common::values::at;
use profiler_common::wire::{Ending, StackHeader, Tag};

use crate::lookup::send_facts;
use crate::maps::{ENGINES, Scratch, VALUE_LAYOUTS, count, send, send_now, setting};
use crate::marks;
use crate::thread::Thread;
use crate::user::word;
use crate::work::{MarkedFrame, WORK};

/// User space sets its size.
#[map]
pub static OPEN_CALLS: LruHashMap<CallKey, OpenCall> = LruHashMap::with_max_entries(1, 0);

#[map]
static JOB: Scratch<JobEvent> = Scratch::new();

/// Gives the walked stack its job's start, if that is known. Returns 0 if it is in no job.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn place_in_job(slot: u32) -> u32 {
    let start = counted_start(slot);
    // SAFETY: the reference isn't used after the calls below.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    if start != 0 {
        work.record.header.request_time = StackHeader::FIRST_SEEN | start;
        return 1;
    }
    let Some(thread) = Thread::existing(work.record.header.tid) else { return 0 };
    let name = work.job.name;
    let frame = work.job.frame;
    let job = marks::of(name).filter(|mark| frame != 0 && mark.is(Role::Job));
    if job.is_some() {
        work.record.header.request_time = 0;
    }
    report_sighting(slot, job.is_some().into());
    let Some(mark) = job else { return 0 };
    // With nothing to read, a job is known by its function alone.
    if u32::from(mark.on_entry) == NO_STEPS && thread.url == name {
        return 1;
    }
    let is_sent = send_facts(slot, mark.on_entry.into(), frame) != 0 && report(slot, JobChange::Inside, 0);
    thread.url = if is_sent { name } else { 0 };
    is_sent.into()
}

/// Of the job that the walked stack is in, or 0 if none was seen to start.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn counted_start(slot: u32) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let tid = work.record.header.tid;
    let Some(thread) = Thread::existing(tid) else { return 0 };
    // SAFETY: the value is only read.
    if unsafe { ENGINES.get(work.record.header.pid) }.is_none_or(|engine| engine.job_watches == 0) {
        return 0;
    }
    let may_lack_frames = work.walk.ending != Ending::Root || work.depth >= setting!(depth) as usize;
    if thread.is_job_accepted != 0 || work.job.frame == 0 && may_lack_frames {
        return thread.job_start;
    }
    let key = CallKey { caller: work.job.caller, tid: tid.into() };
    // SAFETY: only the thread itself changes its entries.
    let call = unsafe { OPEN_CALLS.get(key) }.filter(|call| call.frame == work.job.frame && call.name == work.job.name);
    call.filter(|call| call.epoch == work.walk.start.trust.request).map_or(0, |call| call.start)
}

/// Now and then, says that the thread is a worker that has no watchpoints, or is in a job that they have missed.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn report_sighting(slot: u32, is_in_job: u32) -> u32 {
    // SAFETY: the reference isn't used after the call below.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let StackHeader { pid, tid, time, .. } = work.record.header;
    // SAFETY: the value is only read.
    let is_watched = unsafe { ENGINES.get(pid) }.is_some_and(|engine| engine.job_watches != 0);
    let Some(thread) = Thread::existing(tid).filter(|thread| time >= thread.next_sighting) else { return 0 };
    if is_watched && is_in_job == 0 {
        return 0;
    }
    thread.next_sighting = thread.backed_off(time);
    if work.job.frame == 0 {
        work.job = work.innermost;
    }
    report(slot, JobChange::Sighted, 0).into()
}

/// Of the slot's [job](crate::work::Work::job).
#[inline(always)]
pub fn report(slot: u32, change: JobChange, start: u64) -> bool {
    report_after(slot, change, start, false)
}

#[inline(always)]
pub fn report_after(slot: u32, change: JobChange, start: u64, follows_loss: bool) -> bool {
    // SAFETY: the reference isn't used after the call below.
    let Some(event) = (unsafe { JOB.get(slot) }) else { return false };
    event.change = change;
    event.start = start;
    event.follows_loss = follows_loss;
    send_job_event(slot) != 0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_job_event(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(event)) = (unsafe { (WORK.get(slot), JOB.get(slot)) }) else { return 0 };
    let MarkedFrame { name, frame, caller } = work.job;
    let is_called_by_c = word(at(word(at(caller, FRAME_FUNCTION)), FUNCTION_TYPE)) as u32 & 0xff == INTERNAL_FUNCTION;
    event.tag = Tag::Job;
    event.pid = work.record.header.pid;
    event.tid = work.record.header.tid;
    event.time = work.record.header.time;
    event.is_in_fiber = is_in_fiber(work.layout, work.executor);
    event.name = name;
    event.function = word(at(frame, FRAME_FUNCTION));
    event.call_site = if is_called_by_c { 0 } else { word(at(caller, FRAME_OPLINE)) };
    event.caller = caller;

    // User space may have watchpoints to move, and is racing the next job.
    let is_first = event.change == JobChange::Started && Thread::existing(event.tid).is_some_and(|t| t.has_jobs == 0);
    let is_urgent = is_first || event.follows_loss || matches!(event.change, JobChange::Sighted | JobChange::TooBusy);
    let record = bytemuck::bytes_of(event);
    let is_sent = if is_urgent && setting!(counts_jobs) != 0 { send_now(record) } else { send(record) };
    if !is_sent {
        count(Counter::Request, 1);
    }
    is_sent.into()
}

#[inline(always)]
pub fn is_in_fiber(layout: u32, executor: u64) -> bool {
    VALUE_LAYOUTS.get(layout).is_some_and(|layout| layout.eg_fiber != 0 && word(at(executor, layout.eg_fiber)) != 0)
}
