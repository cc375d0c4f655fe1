//! Leaves out the middle of a stack that is too deep. Its outer end says which script and which caller it is from.

use super::{Host, Step, Walk};
use crate::wire::{Ending, MAX_DEPTH, RawSite};
use crate::words::wrap;

pub const MAX_OUTER: usize = outer_frames(MAX_DEPTH);

/// Of the room for `depth` frames, how much goes to the outer ones and the mark of the cut.
pub const fn outer_frames(depth: usize) -> usize {
    if depth < 32 { 0 } else { depth / 16 }
}

/// Where in the stack a walk is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Part {
    Inner,
    Middle,
    Outer,
}

impl Walk {
    #[inline(always)]
    pub(super) fn is_skipping(&mut self, host: &impl Host) -> bool {
        let is_at_reserve = host.reserve() != 0 && host.room() <= host.reserve();
        if self.part == Part::Inner && is_at_reserve && self.start.frame != 0 {
            self.part = Part::Middle;
            self.skipped = 0;
        }
        self.part == Part::Middle
    }

    /// Passes one frame. At the root, it turns back by as many as there is room for.
    #[inline(always)]
    pub(super) fn skip(&mut self, host: &mut impl Host) -> Step {
        let frame = self.start.frame;
        if frame != 0 {
            let at = self.load_frame(host, frame)?;
            self.start.frame = self.window.u64(at + self.layout.frame_caller);
            self.last_skipped[wrap::<MAX_OUTER>(self.skipped)] = frame;
            self.skipped += 1;
            return Ok(());
        }
        if self.skipped > host.room() && (host.room() < 2 || !host.push(RawSite::CUT)) {
            return Err(Ending::Truncated);
        }
        let first_kept = self.skipped.saturating_sub(host.room());
        self.part = Part::Outer;
        self.start.frame = self.last_skipped[wrap::<MAX_OUTER>(first_kept)];
        Ok(())
    }
}
