//! Reads a thread from user space, with ptrace rights and no BPF. A stack that changes while it is
//! read can come out as one that never existed, so a thread is read only while it is known not to run.

pub mod stack;
mod statement;
#[cfg(test)]
mod tests;
mod thread_state;

use profiler_common::maps::Engine;

pub use statement::statement;
pub use thread_state::{ThreadReader, ThreadState};

use super::PhpProcess;
use crate::linux::task::{SystemCall, Task};

/// A thread that was off the CPU for the whole time that it was read.
#[derive(Clone, Debug)]
pub struct SleepingThread {
    pub thread_state: ThreadState,
    /// `None` if it is blocked on something else, such as a page fault or a stop signal.
    pub call: Option<SystemCall>,
    /// How many times the thread had left the CPU, as [`Task::switches`] counts.
    pub switches: u64,
}

/// Reads a thread without stopping it. `None` if it ran meanwhile, or is gone. `engine` is the
/// process's, from [`PhpProcess::inspect`].
pub fn sleeping(php: &PhpProcess, engine: &Engine, tid: u32) -> Option<SleepingThread> {
    let reader = ThreadReader::new(php, engine).ok()?;
    Task { pid: php.pid, tid }.while_asleep(|blocked| {
        let thread_state = reader.thread_state(tid, blocked.registers)?;
        Some(SleepingThread { thread_state, call: blocked.call, switches: blocked.switches })
    })?
}
