//! Runs at the hardware breakpoints on a server's `php_request_startup` and `zend_mm_shutdown`, which
//! count and time its requests without a byte of it being changed.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::maps::{Counter, Engine};
use profiler_common::probes::HeapLayout;
use profiler_common::wire::{Boundary, Sample};

use crate::globals::found;
use crate::kernel::current_ids;
use crate::maps::{ENGINES, SAMPLE_SLOT, count, send};
use crate::registers::Registers;
use crate::thread::{Sighting, Thread};
use crate::{url, user};

/// Perf programs never interrupt one another, so it uses the sampler's slot.
#[perf_event]
fn on_breakpoint(_: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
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
    let mut boundary = Boundary { tag: Boundary::END, pid, tid, has_url: 0, time, peak: 0 };
    // A child that has exec'd another program still has the breakpoints, at addresses that mean nothing.
    if registers.ip() == engine.request_end {
        boundary.peak = user::word(registers.first_argument().wrapping_add(HeapLayout::PEAK.into()));
    } else if registers.ip() == engine.request_start && engine.has(Engine::PENDING) {
        (boundary.tag, boundary.has_url) = (Boundary::START, Boundary::TOO_EARLY);
    } else if registers.ip() == engine.request_start {
        let Sighting { thread, found } = Thread::sight(SAMPLE_SLOT, Sample::TAG, pid, tid, time)?;
        (boundary.tag, boundary.has_url) =
            (Boundary::START, (found & found::SAMPLE != 0 && url::refresh(SAMPLE_SLOT, thread)).into());
    } else {
        return None;
    }
    Some(boundary)
}
