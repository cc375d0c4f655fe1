//! The uprobes on an allocator. They report each call; user space pairs calls with results, and keeps the ledger.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::{map, uprobe, uretprobe};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use profiler_common::hash::mix;
use profiler_common::maps::Counter;
use profiler_common::probes::{Action, Block, Call, MAX_SMALL, MmHeapLayout, Place, Probe, bin_of};
use profiler_common::wire::Tag;

use crate::globals::{prepare_walk, status};
use crate::kernel::current_ids;
use crate::maps::{Slot, count, send, send_now};
use crate::registers::Registers;
use crate::stack;
use crate::thread::Thread;
use crate::work::WORK;
use crate::{identity, routes, url, user};

/// The processes being traced, by pid. Probes are attached one by one, and an entry here turns on all at once.
/// User space sets its size.
#[map]
static TRACED: HashMap<u32, MmHeapLayout> = HashMap::with_max_entries(1, 0);

/// User space sets its size.
#[map]
static PROBES: HashMap<Place, Probe> = HashMap::with_max_entries(1, 0);

#[uprobe]
fn on_call(ctx: ProbeContext) -> u32 {
    let (pid, tid) = current_ids();
    let registers = Registers::at(ctx.as_ptr());
    // SAFETY: user space changes a process's probes only while it isn't in `TRACED`.
    let probe = unsafe { PROBES.get(Place { address: registers.ip(), pid: pid.into() }) };
    let (Some(probe), Some(_)) = (probe, TRACED.get_ptr(pid)) else { return 0 };
    if probe.action == Action::Free as u8 {
        send_block(Block { tag: Tag::Freed, pid, tid, entry: probe.entry.into(), address: registers.get(probe.block) });
        return 0;
    }
    let sent = Slot::claim().and_then(|slot| report_call(slot.index(), pid, tid, probe, registers));
    if sent.is_none() {
        count(Counter::AllocCall, 1);
    }
    0
}

#[uretprobe]
fn on_return(ctx: RetProbeContext) -> u32 {
    let (pid, tid) = current_ids();
    if TRACED.get_ptr(pid).is_some() {
        let mut address = Registers::at(ctx.as_ptr()).result();
        if let Some(thread) = Thread::existing(tid).filter(|thread| thread.result_at != 0) {
            let at = core::mem::take(&mut thread.result_at);
            address = if address as u32 == 0 { user::word(at) } else { 0 };
        }
        send_block(Block { tag: Tag::Returned, pid, tid, entry: 0, address });
    }
    0
}

/// Attaching and detaching this clears the breakpoints that a forked child has inherited.
#[uprobe]
fn on_nothing(_: ProbeContext) -> u32 {
    0
}

#[inline(always)]
fn send_block(block: Block) {
    if !send(bytemuck::bytes_of(&block)) {
        count(Counter::AllocCall, 1);
    }
}

#[inline(always)]
fn report_call(slot: u32, pid: u32, tid: u32, probe: &Probe, registers: Registers) -> Option<()> {
    // SAFETY: the helper has no preconditions.
    let now = unsafe { bpf_ktime_get_ns() };
    let thread = Thread::get(tid, now)?;
    let binary = thread.engine(pid, now).map_or(u32::MAX, |engine| engine.binary);
    if !identity::refresh(slot, thread, pid, binary, now) {
        return None;
    }

    // SAFETY: the reference isn't used after the call below.
    let header = &mut unsafe { WORK.get(slot) }?.record.header;
    header.tag = Tag::Stack;
    header.pid = pid;
    header.tid = tid;
    header.time = now;
    let status = prepare_walk(slot, mix(thread.first_seen, tid.into()));
    if status & status::NEEDS_INSPECTION != 0 {
        thread.ask(pid, now);
    }
    if probe.action == Action::Headers as u8 {
        if status & status::IN_REQUEST != 0 && thread.url != 0 {
            routes::send_route(slot);
        }
        return Some(());
    }
    let mut stack = 0;
    let mut flags = 0;
    if status & status::CAN_WALK != 0 {
        stack::walk(slot);
        stack = stack::send_once(slot);
        // The URL is needed once a trace: when a request starts, or at the first call if it is under way.
        if probe.action == Action::RequestStart as u8 || thread.url == 0 {
            url::refresh(slot, thread);
        }
        flags = if thread.url == 0 { 0 } else { Call::HAS_URL };
    }
    if probe.heap != Probe::NO_REGISTER {
        thread.heap = registers.get(probe.heap);
    }
    let block = registers.get(probe.block);
    thread.result_at = if probe.action == Action::AllocateInto as u8 { block } else { 0 };
    let size = if probe.size == Probe::NO_REGISTER { probe.fixed_size.into() } else { registers.get(probe.size) };
    let size = if probe.count == Probe::NO_REGISTER { size } else { size.wrapping_mul(registers.get(probe.count)) };

    // SAFETY: the reference isn't used after the call below.
    let work = unsafe { WORK.get(slot) }?;
    let header = &work.record.header;
    let call = &mut work.call;
    call.tag = Tag::Call;
    call.pid = pid;
    call.tid = tid;
    call.time = now;
    call.action = probe.action;
    call.entry = probe.entry;
    call.flags = flags;
    call.stack = stack;
    call.phase = header.phase;
    call.request_time = header.request_time;
    call.size = size;
    call.block = if probe.action == Action::Resize as u8 { block } else { 0 };
    (send_call(slot, thread.heap) != 0).then_some(())
}

/// Adds the state of the heap, if there is one, to the slot's call, and sends it. Returns 0 on failure.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_call(slot: u32, heap: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let call = &mut work.call;
    let copy = &mut work.globals;
    // SAFETY: the value is only copied.
    let Some(&layout) = (unsafe { TRACED.get(call.pid) }) else { return 1 };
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
    // At the end of a request, user space may want to detach before the next.
    let record = bytemuck::bytes_of(call);
    if call.action == Action::HeapDropped as u8 { send_now(record) } else { send(record) }.into()
}
