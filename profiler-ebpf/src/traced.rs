//! The processes whose allocations are traced. Every free is seen there, so a closure or a script that is outside
//! opcache can be remembered until its oplines are freed.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::hash::{fold, mix};
use profiler_common::probes::{TracedProcess, WATCHED_SLOTS};
use profiler_common::words::wrap;

/// By pid. Probes are attached one by one, and an entry here turns on all at once. User space sets its size.
#[map]
static TRACED: HashMap<u32, TracedProcess> = HashMap::with_max_entries(1, 0);

#[inline(always)]
pub fn get(pid: u32) -> Option<&'static mut TracedProcess> {
    // SAFETY: threads race only for the count of records. A process that has an epoch has one thread.
    TRACED.get_ptr_mut(pid).map(|process| unsafe { &mut *process })
}

#[inline(always)]
fn slot_of(address: u64) -> usize {
    wrap::<WATCHED_SLOTS>((fold(0, address) >> 56) as usize)
}

/// Makes the walker forget every closure and script.
#[inline(always)]
pub fn end_epoch(process: &mut TracedProcess) {
    if process.epoch != 0 {
        process.epoch = mix(process.epoch, 0) | 1;
    }
}

#[inline(always)]
pub fn on_free(process: &mut TracedProcess, address: u64) {
    let watched = &mut process.watched[slot_of(address)];
    if *watched == address {
        *watched = 0;
        end_epoch(process);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn watch_oplines(pid: u32, oplines: u64) -> u32 {
    let Some(process) = get(pid) else { return 0 };
    let displaced = core::mem::replace(&mut process.watched[slot_of(oplines)], oplines);
    if displaced != 0 && displaced != oplines {
        end_epoch(process);
    }
    1
}
