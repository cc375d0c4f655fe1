//! Runs of the cycle collector. They come from a debug register, and need no return probe, which would kill a process
//! whose destructors switch Fibers.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::wire::Tag;

use crate::kernel::current_ids;
use crate::maps::{ENGINES, SAMPLE_SLOT};
use crate::php_thread::PhpThread;
use crate::thread::Thread;
use crate::user;
use crate::work::WORK;

/// At a watchpoint on `GC_G(gc_active)`, which is set for as long as the collector runs.
#[perf_event]
fn on_collector(_: PerfEventContext) -> u32 {
    report_collection();
    0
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
    let runs = user::word(engine.collections) as u32;
    let php_thread = PhpThread::current(SAMPLE_SLOT, Tag::Collection, pid, tid, now)?;
    // SAFETY: the reference isn't used after the walk begins.
    let header = &mut unsafe { WORK.get(SAMPLE_SLOT) }?.record.header;
    header.gc_runs = runs;
    header.gc_duration = now - started;
    php_thread.send_stack()
}
