//! What an allocator did. A ledger turns these into samples of `live`, `peak` and the other memory metrics.

use strum::FromRepr;

use super::{Request, StackId, Thread, Time};

/// A trace follows one heap from its `Begin` to its `End`. The traces of different threads interleave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocEvent {
    /// To the millisecond. A free takes the time of the event before it.
    pub time: Time,
    /// The heap's owner; for libc's heap, the main thread.
    pub thread: Thread,
    /// The same throughout a trace.
    pub request: Request,
    pub change: AllocChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocChange {
    Begin(AllocTrace),
    /// A reallocation is a `Free` and then an `Alloc`, both with [`EntryPoint::Realloc`].
    Alloc {
        /// Numbers are reused: this is one that has been freed, or else the lowest that the trace hasn't used.
        block: u32,
        /// What the allocator charges.
        size: u64,
        stack: StackId,
        entry: EntryPoint,
    },
    Free {
        block: u32,
        entry: EntryPoint,
        /// Nothing was allocated during its life.
        temporary: bool,
    },
    /// The bytes held by blocks from before the trace have changed by this much.
    Remainder(i64),
    /// Under sampling, the bytes held by blocks that weren't picked have changed by this much.
    Unsampled(i64),
    /// The heap's own counter has moved by this much for no reason that was seen.
    Drift(i64),
    /// The bytes that the allocator has from the system, as `memory_get_usage(true)`.
    Reserved(u64),
    /// `memory_limit` has been set to this, or to 0 for none.
    Limit(u64),
    /// A call of `memory_get_usage()`.
    Mark(StackId),
    /// The script is over, and PHP is about to tear down what it left.
    Teardown,
    /// The heap has been dropped, or tracing has stopped.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocTrace {
    /// libc's allocator, not PHP's. It has no counter to check against, and no remainder.
    pub malloc: bool,
    /// It begins with a request or script, not in the middle of one.
    pub from_start: bool,
    /// The bytes in use already: the first remainder.
    pub in_use: u64,
    /// `memory_limit`, or 0 if there is none.
    pub limit: u64,
    /// Each block of `size` bytes is kept with probability `1 - exp(-size / sample_bytes)`; 0 keeps all.
    pub sample_bytes: u64,
}

/// The function that was called. The numbers are stored in recordings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromRepr)]
#[repr(u8)]
pub enum EntryPoint {
    /// `_emalloc`, `_efree`, `malloc` or `free`.
    General = 0,
    /// One of those for a size known at compile time, such as `_emalloc_56`.
    Sized = 1,
    /// `_emalloc_large` or `_efree_large`.
    Large = 2,
    /// `_emalloc_huge` or `_efree_huge`.
    Huge = 3,
    /// `_erealloc`, `_erealloc2` or `realloc`.
    Realloc = 4,
    Calloc = 5,
    /// `memalign`, `aligned_alloc` or `posix_memalign`.
    Aligned = 6,
}
