//! Exceptions and runs of the cycle collector. Both come from debug registers, so no code is changed,
//! and neither needs a return probe, which would kill a process whose destructors switch Fibers.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::layout::OBJECT_CLASS;
use profiler_common::maps::Counter;
use profiler_common::walk::Function;
use profiler_common::wire::{NameKind, Sample, Site};

use crate::globals::found;
use crate::kernel::current_ids;
use crate::maps::{ENGINES, SAMPLE_SLOT, count, send};
use crate::names::Origin;
use crate::registers::Registers;
use crate::stack::{self, WORK};
use crate::thread::{Sighting, Thread};
use crate::{names, url, user};

/// At a breakpoint on `zend_throw_exception_internal`.
#[perf_event]
fn on_throw(_: PerfEventContext) -> u32 {
    report_throw();
    0
}

/// At a watchpoint on `GC_G(gc_active)`, which is set for as long as the collector runs.
#[perf_event]
fn on_collector(_: PerfEventContext) -> u32 {
    report_collection();
    0
}

#[inline(always)]
fn report_throw() -> Option<()> {
    let (pid, tid) = current_ids();
    let registers = Registers::current();
    // SAFETY: the helper has no preconditions, and the value is only read.
    let (now, engine) = unsafe { (bpf_ktime_get_ns(), ENGINES.get(pid)?) };
    // With no exception, the call only passes on one that has been thrown.
    let exception =
        Some(registers.first_argument()).filter(|&exception| exception != 0 && registers.ip() == engine.throw)?;
    let sighting = Thread::sight(SAMPLE_SLOT, Sample::THROW_TAG, pid, tid, now)?;

    // SAFETY: the reference isn't used after the walk begins.
    let work = unsafe { WORK.get(SAMPLE_SLOT) }?;
    // The VM and the JIT both save the opline before they throw, so the line is known even under the JIT.
    let start = &mut work.walk.start;
    start.live_opline = 0;
    start.maybe_jit = 0;
    start.is_opline_hidden = 0;
    // PHP 7 passes a zval.
    let object = if work.walk.layout.version < 800 { user::word(exception) } else { exception };
    let class = user::word(object.wrapping_add(OBJECT_CLASS.into()));
    let origin = Origin::new(pid, &work.walk.layout);
    let name = names::identify(SAMPLE_SLOT, Function::without_code(NameKind::Thrown, 0, class), origin);
    work.begin_with(Site { name, ..bytemuck::Zeroable::zeroed() });
    finish(sighting, 0)
}

#[inline(always)]
fn report_collection() -> Option<()> {
    let (pid, tid) = current_ids();
    // SAFETY: the helper has no preconditions, and the value is only read.
    let (now, engine) = unsafe { (bpf_ktime_get_ns(), ENGINES.get(pid)?) };
    // A watchpoint fires after the store on x86, and before it on arm64.
    let is_starting = (user::word(engine.collecting) as u8 != 0) == cfg!(bpf_target_arch = "x86_64");
    let started = core::mem::replace(&mut Thread::get(tid, now)?.collecting_since, if is_starting { now } else { 0 });
    if is_starting || started == 0 {
        return None;
    }
    // The stack is the same at the end of a run as at its start.
    let runs = u64::from(user::word(engine.collections) as u32);
    let sighting = Thread::sight(SAMPLE_SLOT, Sample::COLLECTION_TAG, pid, tid, now)?;
    finish(sighting, runs << Sample::RUNS_SHIFT | (now - started) & ((1 << Sample::RUNS_SHIFT) - 1))
}

#[inline(always)]
fn finish(Sighting { thread, found }: Sighting, detail: u64) -> Option<()> {
    if found & found::SAMPLE == 0 {
        return None;
    }
    stack::walk(SAMPLE_SLOT);
    let has_url = found & found::REQUEST != 0 && url::refresh(SAMPLE_SLOT, thread);
    // SAFETY: no other user of the map is called from here on.
    let work = unsafe { WORK.get(SAMPLE_SLOT) }?;
    work.record.sample.has_url = has_url.into();
    work.record.sample.stack = detail;
    if !send(work.finished()) {
        count(Counter::RingFull, 1);
    }
    Some(())
}
