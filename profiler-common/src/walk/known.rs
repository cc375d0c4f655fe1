//! The quick way through a stack. Most callers have been met before, and need no read.

use super::skip::Part;
use super::{FRAME_HEAD, Host, Walk};
use crate::layout::*;
use crate::wire::{Ending, RawSite};
use crate::words::wrap;

/// The most frames that one run takes. The verifier checks each turn of a loop.
const RUN: u32 = 8;

impl Walk {
    /// Visits callers as [`Walk::step`] would, for as long as they are in the window and the host recalls them.
    /// It returns false if the next frame needs a step.
    ///
    /// No turn waits for the last one's entry, so the processor fetches several that have gone cold at once.
    #[inline(always)]
    pub fn run_through_known(&mut self, host: &mut impl Host) -> bool {
        let has_room = host.room() > host.reserve() + RUN as usize;
        if self.running || self.generator != 0 || self.part != Part::Inner || !has_room {
            return false;
        }
        let Some(last) = self.window_end.checked_sub(self.window_start.saturating_add(FRAME_HEAD)) else {
            return false;
        };
        let caller = wrap::<8>(self.layout.frame_caller as usize / 8);
        for _ in 0..RUN {
            let frame = self.start.frame;
            let at = frame.wrapping_sub(self.window_start);
            let Some(head) = self.window.eight(at).filter(|_| at <= last) else { return false };
            let function = head[FRAME_FUNCTION as usize / 8];
            let info = head[FRAME_INFO as usize / 8] as u32;
            let key = self.caller_key(function, head[FRAME_OPLINE as usize / 8], info);
            if function == 0 || key == 0 || info & self.layout.call_generator != 0 {
                return false;
            }
            let Some((name, line)) = host.recall(key) else { return false };
            self.start.frame = head[caller];
            self.callee = frame;
            self.callee_function = function;
            host.push(RawSite { name, line, delegating: 0, top: (info & self.layout.call_top != 0).into() });
            if host.is_at_mark() {
                break;
            }
        }
        true
    }

    /// Ends the walk if a run has reached the root, which saves a step.
    #[inline(always)]
    pub fn end_at_root(&mut self) -> bool {
        let is_at_root = self.start.frame == 0 && self.generator == 0 && self.part == Part::Inner;
        if is_at_root {
            self.ending = Ending::Root;
        }
        is_at_root
    }
}
