//! The uprobes on an allocator. They report each call; user space pairs calls with results, and keeps the ledger.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::{uprobe, uretprobe};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use profiler_common::hash::mix;
use profiler_common::maps::Counter;
use profiler_common::probes::{
    Action, Block, Call, MAX_SMALL, MmHeapLayout, Probe, TracedProcess, bin_of, may_be_kept,
};
use profiler_common::wire::Tag;

use crate::globals::{prepare_again, prepare_walk, status};
use crate::kernel::current_ids;
use crate::maps::{Slot, count, send_now, send_one_of_many};
use crate::registers::Registers;
use crate::stack;
use crate::thread::{SECOND, Thread};
use crate::work::WORK;
use crate::{identity, routes, traced, url, user};

/// For how long PHP's globals aren't read whole again. They may come to allow more to be remembered than they did.
const BETWEEN_READINGS: u64 = SECOND / 1000;

#[uprobe]
fn on_call(ctx: ProbeContext) -> u32 {
    let (pid, tid) = current_ids();
    let registers = Registers::at(ctx.as_ptr());
    let Some(process) = traced::get(pid) else { return 0 };
    let Some(&probe) = process.probes.get(registers.ip()) else { return 0 };
    if probe.action == Action::Free as u8 {
        let address = registers.get(probe.block);
        traced::on_free(process, address);
        send_block(process, Block { tag: Tag::Freed, pid, tid, entry: probe.entry.into(), address });
        return 0;
    }
    let sent = Slot::claim().and_then(|slot| {
        let thread = describe_call(slot.index(), pid, tid, &probe, registers)?;
        report_call(slot.index(), thread, process)
    });
    if sent.is_none() {
        // It may have been the end of the heap.
        traced::end_epoch(process);
        count(Counter::AllocCall, 1);
    }
    0
}

#[uretprobe]
fn on_return(ctx: RetProbeContext) -> u32 {
    let (pid, tid) = current_ids();
    if let Some(process) = traced::get(pid) {
        let mut address = Registers::at(ctx.as_ptr()).result();
        if let Some(thread) = Thread::existing(tid).filter(|thread| thread.result_at != 0) {
            let at = core::mem::take(&mut thread.result_at);
            address = if address as u32 == 0 { user::word(at) } else { 0 };
        }
        send_block(process, Block { tag: Tag::Returned, pid, tid, entry: 0, address });
    }
    0
}

/// Attaching and detaching this clears the breakpoints that a forked child has inherited.
#[uprobe]
fn on_nothing(_: ProbeContext) -> u32 {
    0
}

#[inline(always)]
fn send_block(process: &mut TracedProcess, block: Block) {
    if !send_one_of_many(bytemuck::bytes_of(&block), &mut process.sent) {
        count(Counter::AllocCall, 1);
    }
}

#[inline(always)]
fn describe_call(slot: u32, pid: u32, tid: u32, probe: &Probe, registers: Registers) -> Option<&'static mut Thread> {
    // SAFETY: the helper has no preconditions.
    let now = unsafe { bpf_ktime_get_ns() };
    let thread = Thread::get(tid, now)?;
    thread.draw = mix(thread.draw, now);
    if probe.heap != Probe::NO_REGISTER {
        thread.heap = registers.get(probe.heap);
    }
    let block = registers.get(probe.block);
    thread.result_at = if probe.action == Action::AllocateInto as u8 { block } else { 0 };
    let size = if probe.size == Probe::NO_REGISTER { probe.fixed_size.into() } else { registers.get(probe.size) };

    // SAFETY: the reference isn't used once this function has returned.
    let call = &mut unsafe { WORK.get(slot) }?.call;
    call.tag = Tag::Call;
    call.pid = pid;
    call.tid = tid;
    call.time = now;
    call.draw = thread.draw as u32;
    call.action = probe.action;
    call.entry = probe.entry;
    call.size = if probe.count == Probe::NO_REGISTER { size } else { size.wrapping_mul(registers.get(probe.count)) };
    call.block = if probe.action == Action::Resize as u8 { block } else { 0 };
    Some(thread)
}

/// Adds the stack to the slot's call, and sends it.
#[inline(always)]
fn report_call(slot: u32, thread: &mut Thread, process: &mut TracedProcess) -> Option<()> {
    // SAFETY: the reference isn't used after the calls below.
    let work = unsafe { WORK.get(slot) }?;
    let Call { tid, time, action, draw, size, .. } = work.call;
    let is_allocation = action <= Action::Resize as u8;
    let needs_stack = !is_allocation || may_be_kept(draw, size, process.sample_bytes);
    let is_its_slot = work.record.header.tid == tid && work.prepared_until == thread.prepared_until;
    let is_prepared = is_allocation && is_its_slot && time < thread.prepared_until;
    let status =
        if is_prepared && (!needs_stack || prepare_again(slot) != 0) { status::CAN_WALK } else { prepare(slot) };
    if status == FAILED {
        return None;
    }
    if action == Action::Headers as u8 {
        if status & status::IN_REQUEST != 0 && thread.url != 0 {
            routes::send_route(slot);
        }
        return Some(());
    }
    if action == Action::HeapDropped as u8 {
        traced::end_epoch(process);
    }
    let mut stack = 0;
    if status & status::CAN_WALK != 0 && needs_stack {
        // SAFETY: the reference isn't used after the calls below.
        unsafe { WORK.get(slot) }?.walk.start.trust.watched = process.epoch;
        stack::walk(slot);
        stack = stack::send_once(slot);
    }
    let has_url = status & status::CAN_WALK != 0 && thread.url != 0;
    complete_call(slot, stack, has_url.into(), thread.heap, bytemuck::must_cast(process.heap));
    // SAFETY: no other user of the map is called from here on.
    let record = bytemuck::bytes_of(&unsafe { WORK.get(slot) }?.call);
    // At the end of a request, user space may want to detach before the next.
    let is_last = action == Action::HeapDropped as u8;
    if is_last { send_now(record) } else { send_one_of_many(record, &mut process.sent) }.then_some(())
}

const FAILED: u32 = u32::MAX;

/// Reads all that is needed of the thread that makes the slot's call. Returns what `prepare_walk` does, or `FAILED`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn prepare(slot: u32) -> u32 {
    // SAFETY: the reference isn't used after the calls below.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return FAILED };
    let Call { pid, tid, time: now, action, .. } = work.call;
    let header = &mut work.record.header;
    header.tag = Tag::Stack;
    header.pid = pid;
    header.tid = tid;
    header.time = now;
    work.prepared_until = 0;
    let Some(thread) = Thread::existing(tid) else { return FAILED };
    thread.prepared_until = 0;
    let binary = thread.engine(pid, now).map_or(u32::MAX, |engine| engine.binary);
    if !identity::refresh(slot, thread, pid, binary, now) {
        return FAILED;
    }
    let status = prepare_walk(slot, mix(thread.first_seen, tid.into()));
    if status & status::NEEDS_INSPECTION != 0 {
        thread.ask(pid, now);
    }
    // The URL is needed once a trace: when a request starts, or at the first call if it is under way.
    let needs_url = action == Action::RequestStart as u8 || thread.url == 0 && action != Action::Headers as u8;
    if status & status::CAN_WALK != 0 && needs_url {
        url::refresh(slot, thread);
    }
    // SAFETY: no other user of the map is called from here on.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return FAILED };
    if work.walk.start.frame != 0 && status & status::NEEDS_INSPECTION == 0 {
        thread.prepared_until = now + BETWEEN_READINGS;
        work.prepared_until = thread.prepared_until;
    }
    status
}

/// Adds the state of the heap, if there is one, to the slot's call.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn complete_call(slot: u32, stack: u64, has_url: u32, heap: u64, layout: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let call = &mut work.call;
    call.stack = stack;
    call.flags = if has_url == 0 { 0 } else { Call::HAS_URL };
    call.phase = work.record.header.phase;
    call.request_time = work.record.header.request_time;
    let copy = &mut work.globals;
    let layout: MmHeapLayout = bytemuck::must_cast(layout);
    if layout.reserved != 0 && heap != 0 && user::read(heap, copy.bytes_mut(layout.limit() as usize + 8)) {
        call.flags |= if copy.u32(MmHeapLayout::CUSTOM) == 0 { Call::HEAP_READ } else { Call::CUSTOM_HEAP };
        call.in_use = copy.u64(MmHeapLayout::IN_USE);
        call.reserved = copy.u64(layout.reserved);
        call.limit = copy.u64(layout.limit());
        // A small block is the head of its bin's free list, so nearly every allocation needs no return probe.
        if call.action == Action::Allocate as u8 && call.size <= MAX_SMALL {
            call.block = copy.u64(layout.free_slot(bin_of(call.size.max(layout.smallest.into()))));
        }
    }
    1
}
