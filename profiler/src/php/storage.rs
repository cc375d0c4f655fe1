//! Finds the globals of each thread under ZTS, without a thread pointer: /proc doesn't show one, and
//! ptrace would have to wake a thread to read it.
//!
//! TSRM has a hash table of every thread's `tsrm_tls_entry`. No symbol names it, so the binary's data is
//! searched for a pointer to it. An entry has its thread's `pthread_t`, and the libc keeps the tid there.

use foldhash::{HashMap, HashSet};
use profiler_common::layout::Layout;

use super::{PhpProcess, globals, tsrm};
use crate::linux::memory::{Memory, is_pointer};

const MAX_SLOTS: usize = 1024;
const MAX_THREADS: usize = 4096;
const MAX_CANDIDATES: usize = 50_000;
/// In a `tsrm_tls_entry`.
const ENTRY_COUNT: u32 = 8;
const ENTRY_THREAD: u32 = 16;
const ENTRY_NEXT: u32 = 24;
/// Where `struct pthread` has `tid`: in glibc, then in musl.
const TID_OFFSETS: &[u32] = if cfg!(target_arch = "x86_64") { &[720, 48, 56] } else { &[208, 32] };

/// A thread that has run PHP.
#[derive(Clone, Copy, Debug)]
pub struct ZtsThread {
    pub executor: u64,
    /// 0 if the binary doesn't say where they are.
    pub sapi: u64,
    /// Its `pthread_t`, which on x86-64 is its thread pointer too.
    pub handle: u64,
    /// Its `tsrm_tls_entry`.
    entry: u64,
}

impl ZtsThread {
    /// The address of each extension's globals. The one with id 1 comes first.
    pub fn resources(&self, memory: &Memory) -> Vec<u64> {
        let count = memory.get::<u32>(self.entry, ENTRY_COUNT).unwrap_or(0);
        memory.words(memory.word(self.entry), MAX_SLOTS.min(count as usize))
    }
}

/// By tid. `tids` maps each thread's id in the process's own pid namespace to its id in ours.
pub fn find(memory: &Memory, php: &PhpProcess, layout: &Layout, tids: &HashMap<u32, u32>) -> HashMap<u32, ZtsThread> {
    let end = php.binary.writable.iter().map(|segment| segment.end).max().unwrap_or(0);
    let in_binary = |word: u64| (php.binary.base..end).contains(&word.wrapping_sub(php.bias));
    let words = globals::writable_words(memory, php).flat_map(|(_, words)| words);
    let candidates: HashSet<u64> =
        words.filter(|&word| is_pointer(word) && !in_binary(word)).take(MAX_CANDIDATES).collect();
    let tables = candidates.into_iter().map(|table| entries(memory, table, layout));
    let entries = tables.max_by_key(Vec::len).unwrap_or_default();

    let sapi_id = php.variable("sapi_globals_id");
    // Resources are numbered from 1.
    let sapi_index = sapi_id.and_then(|id| memory.get::<u32>(id, 0u32)?.checked_sub(1));
    let by_tid = |&offset: &u32| -> HashMap<u32, ZtsThread> {
        let threads = entries.iter().filter_map(|&(entry, executor)| {
            let handle = memory.get(entry, ENTRY_THREAD)?;
            let sapi = sapi_index.and_then(|index| memory.get(memory.word(entry), u64::from(index) * 8));
            Some((
                *tids.get(&memory.get(handle, offset)?)?,
                ZtsThread { executor, sapi: sapi.unwrap_or(0), handle, entry },
            ))
        });
        threads.collect()
    };
    TID_OFFSETS.iter().rev().map(by_tid).max_by_key(HashMap::len).unwrap_or_default()
}

/// Each entry and its executor's globals, up to the first slot that holds something else.
fn entries(memory: &Memory, table: u64, layout: &Layout) -> Vec<(u64, u64)> {
    let mut entries = Vec::new();
    let mut seen = HashSet::default();
    for mut entry in memory.words(table, MAX_SLOTS) {
        while entry != 0 && seen.len() < MAX_THREADS && seen.insert(entry) {
            let handle = is_pointer(entry).then(|| memory.get(entry, ENTRY_THREAD)).flatten();
            let handle = handle.filter(|&handle| is_pointer(handle));
            let Some((_, executor)) = handle.and_then(|handle| tsrm::executor_in(memory, entry, handle, layout)) else {
                return entries;
            };
            entries.push((entry, executor));
            entry = memory.get(entry, ENTRY_NEXT).unwrap_or(0);
        }
    }
    entries
}
