//! `-e alloc` and `-e malloc`: uprobes on an allocator. [`tracing`](super::tracing) decides which processes get them.

mod addresses;
pub(super) mod calls;
mod check;
mod live_blocks;
pub(super) mod probed;

pub use self::check::support;
