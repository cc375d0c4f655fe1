//! Jobs: requests that are calls of a PHP function, as in a queue worker.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::wire::Tag;

/// A thread whose watchpoints fire more often than this in [`HIT_WINDOW`] is slowed by about a tenth. The window is
/// long enough for a worker to drain a backlog.
pub const MAX_HITS: u32 = 12_000;
/// In nanoseconds.
pub const HIT_WINDOW: u64 = 3_000_000_000;

/// The key in `OPEN_CALLS`. A frame makes one call at a time, even where Fibers take turns.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CallKey {
    /// The `zend_execute_data` that made the call.
    pub caller: u64,
    pub tid: u64,
}

/// A call of a [marked](crate::marks) function that was seen to begin.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct OpenCall {
    pub frame: u64,
    /// The id of the function's name.
    pub name: u64,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub start: u64,
    /// The epoch of the script or request that it is in. A fatal error ends that with no return.
    pub epoch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u8)]
pub enum JobChange {
    Started = 0,
    Responded,
    Ended,
    /// It was left with an exception.
    Threw,
    /// It was left after a fatal error, as some builds do at `memory_limit`.
    Died,
    /// A sample or a wait is in a job that wasn't seen to start.
    Inside,
    /// The thread is a worker, and has no watchpoints or is in a call that they missed.
    Sighted,
    /// Its watchpoints fire too often.
    TooBusy,
}

/// It follows the [facts](Tag::Fact) that were read of the job, which have the same time.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct JobEvent {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub change: JobChange,
    pub is_in_fiber: bool,
    /// The same frame's last call was never seen to end.
    pub follows_loss: bool,
    pub padding: u8,
    pub time: u64,
    /// The time at which the job [started](JobChange::Started), by which its samples refer to it.
    pub start: u64,
    /// The id of the marked function's name.
    pub name: u64,
    /// Its `zend_function`, and the `zend_op` that called it, or 0 if C did.
    pub function: u64,
    pub call_site: u64,
    /// As in a [`CallKey`].
    pub caller: u64,
}
