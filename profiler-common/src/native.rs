//! What the sampler sends for `--native`.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::maps::FileKey;
use crate::wire::Tag;

pub const MAX_KERNEL_FRAMES: usize = 64;
/// How much of the C stack is copied at most.
pub const MAX_STACK: usize = 64 << 10;

/// Precedes the sample that has the same thread and time. A copy of the C stack from `sp` up follows.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct NativeStack {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    /// How many of `kernel` are filled in, the leaf first.
    pub kernel_frames: u32,
    pub time: u64,
    pub ip: u64,
    pub sp: u64,
    pub frame_pointer: u64,
    /// arm64's link register.
    pub link: u64,
    /// As in [`Engine`](crate::maps::Engine).
    pub interpreter: u64,
    pub interpreter_size: u64,
    pub space: SpaceKey,
    pub kernel: [u64; MAX_KERNEL_FRAMES],
}

/// Identifies an arrangement of code in memory. A forked child shares its parent's until it loads a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct SpaceKey {
    /// 0 in a process that has given up its memory on the way out.
    pub start_code: u64,
    /// The address of the arguments, which each exec picks at random.
    pub arguments: u64,
    pub executable_pages: u64,
    pub executable: FileKey,
}
