//! The stack walker. It follows `prev_execute_data` one frame a step, with all its state in
//! [`Walk`], so that BPF can run it from a map and the verifier need check a step only once.
//!
//! The number of reads is the cost. Frames are read a page at a time, and what is known of an
//! address is remembered for as long as [`Trust`] allows.

#[cfg(test)]
mod fake;
mod known;
mod resolve;
mod skip;
#[cfg(test)]
mod tests;
mod trust;

use bytemuck::{Pod, Zeroable};
use skip::Part;
pub use skip::outer_frames;
pub use trust::{Trust, keyed};

use crate::layout::*;
use crate::wire::{Ending, NameKind, RawSite, StackHeader};
use crate::words::Words;

const PAGE: u64 = 4096;
/// How much of a `zend_execute_data` is needed.
const FRAME_HEAD: u64 = 64;
/// A walk takes at most the square of this many steps, so that a sample of a runaway recursion stays cheap.
pub const STEPS: u32 = 128;

/// The memory being walked, and the place for results.
pub trait Host {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;
    /// A non-zero id that depends only on the names' contents, or 0 if they can't be read.
    fn identify(&mut self, function: Function) -> u64;
    /// What [`Host::remember`] was last given for `key`, if it is still there.
    fn recall(&mut self, key: u64) -> Option<(u64, u32)>;
    fn remember(&mut self, key: u64, name: u64, line: u32);
    /// [`Trust::watched`] must change when these oplines are freed.
    fn watch(&mut self, _oplines: u64) {}
    /// Adds the next frame, or returns false if there is no room.
    fn push(&mut self, site: RawSite) -> bool;
    /// Whether it has to look at the frame that it was last given, before the walk goes on.
    fn is_at_mark(&self) -> bool {
        false
    }
    /// How many more frames can be pushed.
    fn room(&self) -> usize;
    /// How much of its room is kept for the outer end of a stack that doesn't fit: see [`outer_frames`].
    fn reserve(&self) -> usize;
}

/// The addresses of what names a function; 0 for a part that it lacks.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub kind: NameKind,
    pub name: u64,
    /// A `zend_class_entry`.
    pub class: u64,
    pub file: u64,
    pub line: u32,
    pub last_line: u32,
    pub opline_count: u32,
    pub oplines: u64,
}

impl Function {
    /// One that has no PHP code.
    #[inline(always)]
    pub fn without_code(kind: NameKind, name: u64, class: u64) -> Self {
        Self { kind, name, class, file: 0, line: 0, last_line: 0, opline_count: 0, oplines: 0 }
    }
}

/// What the caller knows of the thread.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Start {
    /// `EG(current_execute_data)`.
    pub frame: u64,
    /// The register in which the VM keeps its opline. It may hold anything.
    pub live_opline: u64,
    /// The address of `EG(exception_op)`.
    pub exception_op: u64,
    pub opline_before_exception: u64,
    /// The address of `zend_flf_functions`, or 0.
    pub frameless: u64,
    /// Non-zero if the thread may be in JIT code, which keeps neither opline up to date.
    pub maybe_jit: u64,
    /// Non-zero if the running opline is in neither the register nor the frame.
    pub is_opline_hidden: u64,
    /// Non-zero for a hook that meets the same oplines over and over, so that it pays to remember the
    /// running one too. A clock's ticks seldom do.
    pub repetitive: u64,
    pub trust: Trust,
}

/// What every step needs comes last, to share a page with what follows it in BPF's working memory.
#[repr(C)]
pub struct Walk {
    window: Words<1024>,
    /// The addresses of the last frames that have been skipped, and how many have been.
    last_skipped: [u64; skip::MAX_OUTER],
    skipped: usize,
    pub layout: Layout,
    /// [`Start::frame`] advances as the walk goes.
    pub start: Start,
    pub ending: Ending,
    /// The leaf's opcode, or [`StackHeader::NO_OPCODE`].
    pub opcode: u16,
    /// The frame being visited is the running one.
    running: bool,
    part: Part,

    /// The next generator to visit in a `yield from` chain, or 0.
    generator: u64,
    /// The frame visited last, and its function.
    callee: u64,
    callee_function: u64,
    window_start: u64,
    window_end: u64,
    function: Words<32>,
    small: Words<4>,
}

/// Why a walk stops. `Ok` means that it goes on.
type Step<T = ()> = Result<T, Ending>;

impl Walk {
    /// One that has begun. BPF has no room for it on the stack, and keeps one in a map.
    #[cfg(not(target_arch = "bpf"))]
    pub fn new(layout: Layout, start: Start) -> Self {
        Self {
            layout,
            start,
            ending: Ending::Truncated,
            opcode: StackHeader::NO_OPCODE,
            running: true,
            part: Part::Inner,
            skipped: 0,
            last_skipped: [0; skip::MAX_OUTER],
            generator: 0,
            callee: 0,
            callee_function: 0,
            window_start: 0,
            window_end: 0,
            window: Words::ZERO,
            function: Words::ZERO,
            small: Words::ZERO,
        }
    }

    /// Prepares for a walk from [`Walk::start`].
    #[inline(always)]
    pub fn begin(&mut self) {
        // This stands if the caller runs out of steps.
        self.ending = Ending::Truncated;
        self.opcode = StackHeader::NO_OPCODE;
        self.running = true;
        self.part = Part::Inner;
        self.generator = 0;
        self.callee = 0;
        self.callee_function = 0;
        self.window_end = 0;
    }

    /// The frame that the last step has visited, unless that was of a generator in `yield from`.
    #[inline(always)]
    pub fn last_frame(&self) -> u64 {
        self.callee
    }

    /// A word of the VM stack, if it was read with the frames around it.
    #[inline(always)]
    pub fn in_window(&self, address: u64) -> Option<u64> {
        let is_read = address >= self.window_start && address.saturating_add(8) <= self.window_end;
        is_read.then(|| self.window.u64(address.wrapping_sub(self.window_start) as u32))
    }

    /// Reads the next frame by itself, for a walk that is too short to need the rest of its page.
    #[inline(always)]
    pub fn load_next_only(&mut self, host: &mut impl Host) {
        let frame = self.start.frame;
        let is_read = frame.is_multiple_of(8) && host.read(frame, self.window.bytes_mut(FRAME_HEAD as usize));
        self.window_start = frame;
        self.window_end = if is_read { frame.saturating_add(FRAME_HEAD) } else { 0 };
    }

    /// Visits one frame. It returns false, and sets [`Walk::ending`], when the walk is over.
    #[inline(always)]
    pub fn step(&mut self, host: &mut impl Host) -> bool {
        let step = self.visit_next(host);
        if let Err(ending) = step {
            self.ending = ending;
        }
        step.is_ok()
    }

    #[inline(always)]
    fn visit_next(&mut self, host: &mut impl Host) -> Step {
        let delegating = self.generator != 0;
        if !delegating && self.is_skipping(host) {
            return self.skip(host);
        }
        let frame = if delegating { self.next_delegating(host)? } else { self.start.frame };
        if frame == 0 {
            return if delegating { Ok(()) } else { Err(Ending::Root) };
        }

        let at = self.load_frame(host, frame)?;
        let function = self.window.u64(at + FRAME_FUNCTION);
        let info = self.window.u32(at + FRAME_INFO);
        let top = !delegating && info & self.layout.call_top != 0;
        if !delegating {
            self.start.frame = self.window.u64(at + self.layout.frame_caller);
            // A frame with no function is a dummy, or a generator's `execute_fake`, which is always a caller. Since
            // 8.3 it can also be that of `Closure::__invoke`, just before it returns.
            if function == 0 {
                if info & 0xff == TYPE_OBJECT && !self.running {
                    self.generator = self.window.u64(at + FRAME_THIS);
                }
                self.running = false;
                return Ok(());
            }
            self.callee = frame;
            // zend_generator_resume makes a frame current just before it gives it a caller.
            if self.start.frame == 0 && info & self.layout.call_generator != 0 {
                return Err(Ending::Incomplete);
            }
        }

        let opline = self.window.u64(at + FRAME_OPLINE);
        let (name, line) = self.resolve(host, function, opline, info)?;
        self.running = false;
        self.callee_function = function;
        if name == 0 || host.push(RawSite { name, line, delegating: delegating.into(), top: top.into() }) {
            Ok(())
        } else {
            Err(Ending::Truncated)
        }
    }

    /// The frame of the next generator in a `yield from` chain, outermost first, as in
    /// `zend_generator_check_placeholder_frame`. 0 at the innermost, which has been visited.
    #[inline(always)]
    fn next_delegating(&mut self, host: &mut impl Host) -> Step<u64> {
        let frame = self.word(host, self.generator.wrapping_add(self.layout.generator_frame.into()))?;
        self.generator = self.word(host, self.generator.wrapping_add(self.layout.generator_delegate.into()))?;
        if self.generator == 0 || frame == self.callee {
            self.generator = 0;
            return Ok(0);
        }
        Ok(frame)
    }

    /// The frame's offset in the window. Callers lie just below their callees, so the window takes
    /// in all of the page that is below the frame.
    #[inline(always)]
    fn load_frame(&mut self, host: &mut impl Host, frame: u64) -> Step<u32> {
        let end = frame.saturating_add(FRAME_HEAD);
        if frame < self.window_start || end > self.window_end {
            self.window_start = frame & !(PAGE - 1);
            self.window_end = 0;
            let window = self.window.bytes_mut((end - self.window_start) as usize);
            require(frame.is_multiple_of(8) && host.read(self.window_start, window))?;
            self.window_end = end;
        }
        Ok(frame.wrapping_sub(self.window_start) as u32)
    }

    #[inline(always)]
    fn word(&mut self, host: &mut impl Host, address: u64) -> Step<u64> {
        require(host.read(address, self.small.bytes_mut(8)))?;
        Ok(self.small.u64(0))
    }
}

#[inline(always)]
fn require(condition: bool) -> Step {
    if condition { Ok(()) } else { Err(Ending::Incomplete) }
}
