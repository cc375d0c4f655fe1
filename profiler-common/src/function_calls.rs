//! Tells calls of PHP's functions from the other writes to `EG(current_execute_data)`.
//!
//! PHP writes it as a function is entered and left, as a generator is resumed, and as a Fiber is switched to. Only at a
//! call is the new frame's caller the frame that was current before.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::walk::Start;
use crate::wire::{RawSite, Tag};

/// The called function, a frameless built-in that has called it, and their caller.
pub const NEAREST_SITES: usize = 3;

/// The value in the `COUNTED` map, by tid. User space enters it, and the program keeps it up.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CountedThread {
    /// The address of `EG(current_execute_data)`.
    pub watched: u64,
    /// What that was at the last hit, and that frame's caller.
    pub frame: u64,
    caller: u64,
    /// How often the program has run. The watchpoint keeps a count too, so a run that the kernel skips shows.
    pub hits: u64,
    /// How many of those were calls.
    pub calls: u64,
    /// For how many frames, from the current one outwards, user space knows the stack.
    pub known: u32,
    /// As in the [`Layout`](crate::layout::Layout).
    pub frame_caller: u32,
    pub call_generator: u32,
    /// What was last read of PHP's globals. It holds while `known` isn't 0, since the request is then the same.
    pub layout: u32,
    pub request_time: u64,
    pub start: Start,
}

/// A function has been called.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct FunctionCall {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    /// The caller's place among the frames that user space knows, from the outermost.
    pub level: u32,
    /// These two are as in a [`StackHeader`](crate::wire::StackHeader).
    pub time: u64,
    pub request_time: u64,
    /// Where the caller wasn't known, the id of the whole stack, with which the known frames begin afresh. Else 0.
    pub stack: u64,
    /// The leaf first.
    pub sites: [RawSite; NEAREST_SITES],
    pub site_count: u8,
    /// The first site is the new frame's. Some of PHP's frames have no name.
    pub is_shown: bool,
    /// It isn't a frame that PHP sets up only on the way to a call.
    pub is_counted: bool,
    /// Where there is a `stack`.
    pub has_url: bool,
    pub padding: u32,
}

impl CountedThread {
    pub fn new(watched: u64, frame_caller: u32, call_generator: u32) -> Self {
        // No frame has this address, so the first hit is never taken for a call.
        Self { watched, frame: u64::MAX, caller: u64::MAX, frame_caller, call_generator, ..Self::zeroed() }
    }

    /// Takes in the current frame, and says whether it has just been called. `info` is its `This.u1.type_info`.
    #[inline(always)]
    pub fn follow(&mut self, frame: u64, caller: u64, info: u32) -> bool {
        // opcache makes a blank frame current as it stores a script. A real outermost frame has `ZEND_CALL_TOP`.
        let is_blank = caller == 0 && info == 0;
        // A generator's frame is made current before it is given its caller.
        let is_call = !is_blank && caller == self.frame && info & self.call_generator == 0;
        if caller == 0 && is_call {
            self.known = 0;
        } else if !is_call && frame != self.frame {
            self.known = if frame == self.caller { self.known.saturating_sub(1) } else { 0 };
        }
        self.frame = frame;
        self.caller = caller;
        is_call
    }
}
