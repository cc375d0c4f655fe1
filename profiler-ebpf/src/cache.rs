//! What the walker has remembered, by keys that are good for [an epoch](profiler_common::walk::Trust).

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

const SLOTS: u32 = 1 << 16;
const LINE_BITS: u32 = 24;

/// A name's id, then the line beneath 40 bits that check both the key and the id. CPUs share it without a lock, and an
/// entry that two of them tear fails the check.
#[map]
static CACHE: Array<[u64; 2]> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
fn check(key: u64, name: u64) -> u64 {
    // The top of a marked name is no hash.
    (key ^ name ^ name << 32) >> LINE_BITS
}

#[inline(always)]
pub fn recall(key: u64) -> Option<(u64, u32)> {
    let entry = CACHE.get_ptr(key as u32 % SLOTS)?.cast::<u64>();
    // SAFETY: the entry is two valid words.
    let (name, rest) = unsafe { (entry.read_volatile(), entry.add(1).read_volatile()) };
    (rest >> LINE_BITS == check(key, name)).then_some((name, rest as u32 % (1 << LINE_BITS)))
}

#[inline(always)]
pub fn remember(key: u64, name: u64, line: u32) {
    if let Some(entry) = CACHE.get_ptr_mut(key as u32 % SLOTS).filter(|_| line >> LINE_BITS == 0) {
        let entry = entry.cast::<u64>();
        // SAFETY: the entry is two valid words.
        unsafe {
            entry.write_volatile(name);
            entry.add(1).write_volatile(check(key, name) << LINE_BITS | u64::from(line));
        }
    }
}
