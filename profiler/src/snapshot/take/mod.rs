//! Takes heap snapshots: of a running thread, at a hook, or from a core file. It needs ptrace rights, and
//! no BPF. A thread is held only while its memory is copied.

mod copy;
mod core;
mod heap;
mod memory_headroom;
mod now;
mod plan;
mod safepoint;
mod subject;
mod traced;
mod trap;
mod watch;

pub use self::core::read_core;
pub use now::take_now;
pub use traced::TraceSnapshots;
pub use trap::{SnapshotConditions, Threshold};
pub use watch::{Caught, SnapshotWatch};
