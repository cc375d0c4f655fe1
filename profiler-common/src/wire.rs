//! The records in the ring buffer. Each starts with its [`Tag`].

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::response::Death;

pub const MAX_DEPTH: usize = 1024;
/// A longer function name, class name or path is cut.
pub const MAX_STRING: usize = 1016;
pub const MAX_COMMAND_LINE: usize = 1024;
/// With the NUL that ends it.
pub const MAX_URL: usize = 1024;

pub const MAX_HOST: usize = 256;
/// For a `traceparent` header and its NUL.
pub const TRACE_PARENT_ROOM: usize = 56;
pub const MAX_METHOD: usize = 24;

/// What a record is, and so which structure it starts with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u32)]
pub enum Tag {
    /// A [`StackHeader`]: a tick of the clock.
    #[default]
    CpuSample = 0,
    /// A [`StackHeader`]: it only defines a stack, for later records to refer to.
    Stack,
    /// A [`StackHeader`]: where a wait begins.
    WaitStack,
    /// A [`StackHeader`]: an exception, whose class is the first site.
    Throw,
    /// A [`StackHeader`]: the cycle collector has stopped.
    Collection,
    Name,
    Identity,
    Url,
    Notice,
    /// These three are a [`Boundary`].
    RequestStart,
    ResponseEnd,
    RequestEnd,
    /// A [`Wait`](crate::waits::Wait) that has ended.
    Wait,
    /// A [`Call`](crate::probes::Call) of an allocator.
    Call,
    /// These two are a [`Block`](crate::probes::Block).
    Freed,
    Returned,
    /// A [`Hit`](crate::access::Hit) of a watchpoint.
    Hit,
    /// An [`Extra`](crate::extras::Extra).
    Extra,
    /// A [`NativeStack`](crate::native::NativeStack).
    NativeStack,
    /// These four are a [`Sent`](crate::io::Sent).
    Sent,
    Connecting,
    SqliteStatement,
    StatementPiece,
    /// A [`SocketEvent`](crate::io::SocketEvent).
    Socket,
    /// An [`Extra`](crate::extras::Extra): what a [lookup](crate::lookup) has found.
    Fact,
    RouteFacts,
    /// A [`JobEvent`](crate::jobs::JobEvent).
    Job,
    /// A [`FunctionCall`](crate::function_calls::FunctionCall).
    FunctionCall,
    /// These two are a [`HeapDrop`]: of a thread whose calls are counted, and of any other.
    CountEnd,
    ScriptEnd,
    LoopSite,
}

/// Followed by its [`RawSite`]s, the leaf first.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct StackHeader {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub phase: Phase,
    pub ending: Ending,
    /// The opcode that the leaf is running, or [`StackHeader::NO_OPCODE`].
    pub opcode: u16,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The bits of `SG(global_request_time)`, a double. Where PHP hasn't set it, and in a job, 0 or a time with
    /// [`StackHeader::FIRST_SEEN`].
    pub request_time: u64,
    /// Under [`Tag::Stack`], the id by which later records refer to it.
    pub stack_id: u64,
    /// Under [`Tag::Collection`], the nanoseconds that the run took, and `GC_G(gc_runs)`.
    pub gc_duration: u64,
    pub gc_runs: u32,
    /// Under [`Tag::WaitStack`], the [slot](crate::waits::Wait::slot) that it is for.
    pub wait_slot: u16,
    /// The thread's last [`Url`] is this request's, or it is in a job.
    pub has_url: bool,
    /// Under [`Tag::CpuSample`]: the client has its whole response.
    pub has_responded: bool,
}

impl StackHeader {
    /// In [`StackHeader::request_time`]: the rest is the `CLOCK_MONOTONIC` at which the request was first seen.
    pub const FIRST_SEEN: u64 = 1 << 63;
    pub const NO_OPCODE: u16 = u16::MAX;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct RawSite {
    /// The id of a [`Name`].
    pub name: u64,
    pub line: u32,
    /// Non-zero for a generator that waits in `yield from`. Each run of those is in reverse order.
    pub delegating: u16,
    /// Non-zero for a frame that was called from C (`ZEND_CALL_TOP`).
    pub top: u16,
}

impl RawSite {
    /// Stands for the frames that are left out of the middle of a stack.
    pub const CUT: Self = Self { name: u64::MAX, line: 0, delegating: 0, top: 0 };
}

/// What the thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u8)]
pub enum Phase {
    Startup = 0,
    Running,
    Shutdown,
    Outside,
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u8)]
pub enum Ending {
    Root = 0,
    Truncated,
    Incomplete,
}

/// Says what an id stands for, before any sample uses it. Three strings follow: function, class and file.
/// Each is its true length as a u64, then at most [`MAX_STRING`] bytes, padded to a multiple of 8.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Name {
    pub tag: Tag,
    pub kind: NameKind,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u32)]
pub enum NameKind {
    Function = 0,
    Closure,
    Script,
    Internal,
    /// The class of an exception.
    Thrown,
    /// A call of a [hook](crate::marks::Role::Hook) function. The first string is its argument, and `line` and
    /// `class_line` are the low and high halves of the function's own id.
    Hook,
}

/// Precedes a thread's first sample, and is repeated when it changes. The command line follows.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Identity {
    pub tag: Tag,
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

/// Precedes the first sample of a request, unless the thread's last had the same. The URL follows,
/// up to its `?` unless keys of the query are wanted; under Apache, the request line does.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Url {
    pub tag: Tag,
    pub tid: u32,
    pub method: [u8; MAX_METHOD],
}

/// The start or the end of a request, or the end of its response if that comes first.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Boundary {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    /// At the start: the thread's last [`Url`] is this request's.
    pub has_url: bool,
    /// At the start: the process has yet to be examined, so this request won't be counted.
    pub is_too_early: bool,
    /// At the end: the HTTP status, or 0.
    pub status: u16,
    pub time: u64,
    /// At the end: the most that the heap has held.
    pub peak: u64,
    /// At the end: `memory_limit` as the headers were sent, or 0.
    pub limit: u64,
    pub death: Death,
    pub padding: [u8; 7],
}

/// A request or a script has run its last PHP, and its heap is about to go.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct HeapDrop {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub padding: u32,
    pub time: u64,
    /// Under [`Tag::ScriptEnd`]: when the process began, and the most that the heap has held.
    pub started: u64,
    pub peak: u64,
}

/// A line that has led to a call to another server, and that is inside a loop of its function's.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct LoopSite {
    pub tag: Tag,
    pub line: u32,
    /// The id of a [`Name`].
    pub name: u64,
}

/// Follows the [facts](Tag::Fact) that say which route a request is on, which have the same time. Two headers follow
/// it, where the SAPI has them: `traceparent` in [`TRACE_PARENT_ROOM`] bytes, and then Host.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct RouteFacts {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub padding: u32,
    pub time: u64,
    /// As in a [`StackHeader`].
    pub request_time: u64,
}

/// Asks user space to look at a process.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Notice {
    pub tag: Tag,
    pub pid: u32,
    /// Of the thread that was sampled; 0 after an exec.
    pub thread_pointer: u64,
}
