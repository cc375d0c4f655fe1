//! Finds the way from a thread pointer to that thread's globals under ZTS.
//!
//! TSRM keeps each thread's `tsrm_tls_entry` under a pthread key. glibc and musl both hang a thread's
//! table of keys off its `struct pthread`, so the same two steps lead there in every thread. Searching
//! for them needs no symbols and no knowledge of the libc, and works however PHP was linked or loaded.

use std::ops::Range;

use foldhash::HashSet;
use profiler_common::layout::Layout;
use profiler_common::maps::TlsPath;

use super::globals;
use crate::linux::memory::{Memory, is_pointer};

/// Where `struct pthread` can lie, relative to the thread pointer.
const PTHREAD: Range<i32> = if cfg!(target_arch = "x86_64") { 0..2304 } else { -2304..0 };
/// musl's `PTHREAD_KEYS_MAX`, which is more than a block of glibc's.
const KEY_WORDS: usize = 128;
/// The executor's globals are among the first resources that PHP registers.
const FIRST_RESOURCES: usize = 32;

pub struct Located {
    pub path: TlsPath,
    /// Of the executor's globals in a thread's storage.
    pub offset: u64,
    /// Their address in this thread.
    pub executor: u64,
}

/// `None` if the thread has never run PHP.
pub fn search(memory: &Memory, thread_pointer: u64, layout: &Layout) -> Option<Located> {
    let mut tried = HashSet::default();
    let mut best: Option<Located> = None;
    for first in PTHREAD.step_by(8) {
        let table = memory.get::<u64>(thread_pointer.wrapping_add_signed(first.into()), 0u32);
        let Some(table) = table.filter(|&table| is_pointer(table)) else { continue };
        // Other pointers lead to somewhere before the table, and would be wrong for the main thread.
        let limit = best.as_ref().map_or(KEY_WORDS, |best| best.path.second as usize / 8);
        for (key, entry) in memory.words(table, limit).into_iter().enumerate() {
            if !is_pointer(entry) || tried.contains(&entry) {
                continue;
            }
            if let Some((offset, executor)) = executor_in(memory, entry, thread_pointer, layout) {
                best = Some(Located { path: TlsPath { first, second: key as i32 * 8 }, offset, executor });
                break;
            }
            tried.insert(entry);
        }
    }
    best
}

/// The offset of the executor's globals in the storage of a `tsrm_tls_entry`, and their address.
pub fn executor_in(memory: &Memory, entry: u64, thread_pointer: u64, layout: &Layout) -> Option<(u64, u64)> {
    let [storage, count, thread_id] = memory.get::<[u64; 3]>(entry, 0u32)?;
    // A `pthread_t` is the address of the `struct pthread`.
    if !is_pointer(storage) || thread_id.abs_diff(thread_pointer) > PTHREAD.len() as u64 {
        return None;
    }
    let resources = memory.words(storage, (count as u32 as usize).min(FIRST_RESOURCES));
    let is_executor = |address| globals::fits(memory, address, layout) || globals::has_run(memory, address);
    (0..).step_by(8).zip(resources).find(|&(_, address)| is_executor(address))
}
