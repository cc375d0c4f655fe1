//! The length and the peak heap of a script, from a breakpoint on `zend_mm_shutdown`.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::layout::{EG_NULL_TYPE, TYPE_NULL};
use profiler_common::maps::Counter;
use profiler_common::probes::MmHeapLayout;
use profiler_common::values::at;
use profiler_common::wire::{HeapDrop, Tag};

use crate::kernel::{Task, current_ids};
use crate::maps::{SAMPLE_SLOT, count, send};
use crate::php_thread::PhpThread;
use crate::registers::Registers;
use crate::user::word;
use crate::work::WORK;

#[perf_event]
fn on_script_end(_: PerfEventContext) -> u32 {
    report_end();
    0
}

#[inline(always)]
fn report_end() -> Option<()> {
    let (pid, tid) = current_ids();
    // SAFETY: the helper has no preconditions.
    let time = unsafe { bpf_ktime_get_ns() };
    let registers = Registers::current();
    let PhpThread { thread, .. } = PhpThread::current(SAMPLE_SLOT, Tag::Stack, pid, tid, time)?;
    // SAFETY: no other user of the map is called from here on.
    let executor = unsafe { WORK.get(SAMPLE_SLOT) }?.executor;
    // PHP drops its heap once as it starts, too.
    let has_run = word(at(executor, EG_NULL_TYPE)) as u32 == TYPE_NULL;
    if !has_run || registers.ip() != thread.engine(pid, time)?.request_end {
        return None;
    }
    let peak = word(at(registers.first_argument(), MmHeapLayout::PEAK));
    let end = HeapDrop { tag: Tag::ScriptEnd, pid, tid, padding: 0, time, started: Task::current().started(), peak };
    if !send(bytemuck::bytes_of(&end)) {
        count(Counter::Request, 1);
    }
    Some(())
}
