//! Where a walk of the copied memory starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Addresses in the process, of the one thread that the snapshot is of. What wasn't found is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roots {
    /// `zend_executor_globals`. Never 0.
    pub executor: u64,
    /// `zend_compiler_globals`, which has `map_ptr_base` and the arena.
    pub compiler: u64,
    /// `sapi_globals_struct`.
    pub sapi: u64,
    /// `php_core_globals`.
    pub core: u64,
    /// `php_basic_globals`.
    pub basic: u64,
    /// The `zend_mm_heap`. Never 0.
    pub heap: u64,
    pub heap_offsets: HeapOffsets,
    /// The C stack that was in use, from its pointer up.
    pub c_stack: (u64, u64),
    /// Under ZTS, the start of every extension's globals for this thread.
    pub thread_resources: Vec<u64>,
    pub symbols: ExportedVariables,
}

/// Where each variable that PHP exports starts and ends, such as `zend_ce_closure` or `module_registry`.
/// A static build has none.
pub type ExportedVariables = BTreeMap<String, (u64, u64)>;

/// The fields of the `zend_mm_heap`. They move within a patch series, so they are worked out from the
/// live heap. `size` is always at 16, and `peak` at 24.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeapOffsets {
    pub free_slot: u32,
    /// `real_peak` is the next word.
    pub real_size: u32,
    pub limit: u32,
    pub huge_list: u32,
    /// `cached_chunks` is the next word, and the `int`s `chunks_count`, `peak_chunks_count` and
    /// `cached_chunks_count` follow it.
    pub main_chunk: u32,
    /// Of `map` in a `zend_mm_chunk`. `free_map` is the 64 bytes before it.
    pub chunk_map: u32,
}
