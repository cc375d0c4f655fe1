//! The records in the ring buffer. Each starts with its `TAG`.

use bytemuck::{Pod, Zeroable};

pub const MAX_DEPTH: usize = 1024;
/// A longer function name, class name or path is cut.
pub const MAX_STRING: usize = 1016;
pub const MAX_COMMAND_LINE: usize = 1024;
/// With the NUL that ends it.
pub const MAX_URL: usize = 1024;

pub const MAX_METHOD: usize = 24;

/// Followed by its [`Site`]s, the leaf first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub tag: u32,
    pub pid: u32,
    pub tid: u32,
    /// A [`Phase`].
    pub phase: u8,
    /// An [`Ending`].
    pub ending: u8,
    /// The opcode that the leaf is running, or [`Sample::NO_OPCODE`].
    pub opcode: u16,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The bits of `SG(global_request_time)`, a double; where PHP hasn't set it, 0 or a time with [`Sample::FIRST_SEEN`].
    pub request_time: u64,
    /// Under [`Sample::STACK_TAG`], the id by which later records refer to the stack.
    pub stack: u64,
    /// Non-zero if the thread's last [`Url`] is this request's.
    pub has_url: u64,
}

impl Sample {
    /// In `has_url`, as a second bit: the client has its whole response.
    pub const HAS_RESPONDED: u64 = 2;
    pub const TAG: u32 = 1;
    /// Not a sample: it only defines a stack.
    pub const STACK_TAG: u32 = 5;
    /// Not a sample: it is where a wait begins, and [`Sample::stack`] is the [slot](crate::waits::Wait::slot) for it.
    pub const WAIT_TAG: u32 = 7;
    /// An exception. The first site is its class.
    pub const THROW_TAG: u32 = 11;
    /// The collector has stopped. [`Sample::stack`] is `GC_G(gc_runs)`, above the nanoseconds that it took.
    pub const COLLECTION_TAG: u32 = 12;
    pub const RUNS_SHIFT: u32 = 40;
    /// In [`Sample::request_time`]: the rest is the `CLOCK_MONOTONIC` at which the request was first seen.
    pub const FIRST_SEEN: u64 = 1 << 63;
    pub const NO_OPCODE: u16 = u16::MAX;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// The id of a [`Name`].
    pub name: u64,
    pub line: u32,
    /// Non-zero for a generator that waits in `yield from`. Each run of those is in reverse order.
    pub delegating: u16,
    /// Non-zero for a frame that was called from C (`ZEND_CALL_TOP`).
    pub top: u16,
}

impl Site {
    /// Stands for the frames that are left out of the middle of a stack.
    pub const CUT: Self = Self { name: u64::MAX, line: 0, delegating: 0, top: 0 };
}

/// What the thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Phase {
    Startup,
    Running,
    Shutdown,
    Outside,
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Ending {
    Root,
    Truncated,
    Incomplete,
}

/// Says what an id stands for, before any sample uses it. Three strings follow: function, class and file.
/// Each is its true length as a u64, then at most [`MAX_STRING`] bytes, padded to a multiple of 8.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Name {
    pub tag: u32,
    /// A [`NameKind`].
    pub kind: u32,
    /// A hash of all the rest.
    pub id: u64,
    pub line: u32,
    pub class_line: u32,
    /// Of a closure: a hash of its code, which tells it from others that begin on its line.
    pub code: u32,
    /// A process that runs it. This alone isn't part of the id.
    pub pid: u32,
}

impl Name {
    /// In `code`: the closure ends on the line that it begins on.
    pub const ON_ONE_LINE: u32 = 1;
    pub const TAG: u32 = 2;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum NameKind {
    Function,
    Closure,
    Script,
    Internal,
    /// The class of an exception.
    Thrown,
}

/// Precedes a thread's first sample, and is repeated when it changes. The command line follows.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Identity {
    pub tag: u32,
    pub pid: u32,
    pub parent: u32,
    pub binary: u32,
    /// A hash of the process, its command line and its cgroup: the key in `IGNORED`.
    pub hash: u64,
    /// The id of the cgroup in the unified hierarchy.
    pub cgroup: u64,
    /// The length of the original arguments. More follows if a longer title has replaced them.
    pub arguments: u64,
    /// The samples that the thread lost while its PHP was unknown.
    pub missed: u64,
    pub comm: [u8; 16],
}

impl Identity {
    pub const TAG: u32 = 3;
}

/// Precedes the first sample of a request, unless the thread's last had the same. The URL follows,
/// up to its `?` unless keys of the query are wanted; under Apache, the request line does.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Url {
    pub tag: u32,
    pub tid: u32,
    pub method: [u8; MAX_METHOD],
}

impl Url {
    pub const TAG: u32 = 6;
}

/// The start or the end of a request, or the end of its response if that comes first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Boundary {
    pub tag: u32,
    pub pid: u32,
    pub tid: u32,
    /// At the start: non-zero if the thread's last [`Url`] is this request's.
    pub has_url: u32,
    pub time: u64,
    /// At the end: the most that the heap has held.
    pub peak: u64,
}

impl Boundary {
    /// As `has_url`: the process has yet to be examined, so this request won't be counted.
    pub const TOO_EARLY: u32 = 2;
    pub const START: u32 = 9;
    pub const END: u32 = 10;
    pub const RESPONSE_END: u32 = 13;
}

/// Asks user space to look at a process.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Notice {
    pub tag: u32,
    pub pid: u32,
    /// Of the thread that was sampled; 0 after an exec.
    pub thread_pointer: u64,
}

impl Notice {
    pub const TAG: u32 = 4;
}
