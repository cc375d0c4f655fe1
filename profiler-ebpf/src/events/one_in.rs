//! Counts requests for `--one-in`, from a breakpoint at their start, and stops only one that is due.

use aya_ebpf::helpers::generated::bpf_send_signal_thread;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::probes::one_in::{DUE, NEVER, SEEN};

/// A thread under ptrace stops at it, and any other ignores it.
const SIGURG: u32 = 23;

#[map]
static ONE_IN: Array<u64> = Array::with_max_entries(2, 0);

#[perf_event]
fn on_counted_request(_: PerfEventContext) -> u32 {
    let (Some(seen), Some(due)) = (ONE_IN.get_ptr_mut(SEEN), ONE_IN.get_ptr_mut(DUE)) else { return 0 };
    // SAFETY: both are valid words. If two CPUs race, a request goes uncounted, which only delays the next pick.
    unsafe {
        let before = seen.read_volatile();
        seen.write_volatile(before + 1);
        if before >= due.read_volatile() {
            due.write_volatile(NEVER);
            bpf_send_signal_thread(SIGURG);
        }
    }
    0
}
