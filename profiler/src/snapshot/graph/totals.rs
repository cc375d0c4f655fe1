//! What the allocator's own records say, in bytes unless the name says otherwise.

/// Every byte of `chunks + huge` is reached, unreached, free, or the allocator's bookkeeping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeapTotals {
    /// `heap->size`, which `memory_get_usage()` returns.
    pub usage: u64,
    /// `heap->real_size`, which `memory_get_usage(true)` returns and `memory_limit` is compared with.
    pub real_usage: u64,
    pub peak: u64,

    /// The 2 MiB chunks in use, and the blocks in use in them.
    pub chunks: u64,
    pub chunks_used: u64,
    /// Blocks too large for a chunk.
    pub huge: u64,
    /// Empty chunks that are kept for later.
    pub cached_chunks: u64,

    /// Blocks in use that a node owns: the sum of the nodes' sizes.
    pub reached: u64,
    /// The part of `reached` whose owner was found by scanning C's structures for pointers, and may be wrong.
    pub scanned: u64,
    /// Blocks in use that no node owns.
    pub unreached: u64,
    /// Free slots, in pages that are given over to one size.
    pub free_slots: u64,
    pub free_pages: u64,
    /// The longest run of free pages in one chunk.
    pub largest_free_run: u64,

    pub vm_stack: u64,
    pub vm_stack_used: u64,
    pub compiler_arena: u64,
    pub compiler_arena_used: u64,
    /// What rounding up to a block's size added to the nodes.
    pub allocation_overhead: u64,
    /// Room in arrays' tables that holds no element.
    pub array_overhead: u64,

    /// How many pointers led to nothing sound.
    pub bad_pointers: u64,
    /// How many of the allocator's lists and maps were cut short because they were damaged.
    pub damaged_lists: u64,
}
