//! What each PHP frame says about the C stack beneath it.

use profiler_common::wire;

use crate::model::{Frame, FrameKind, Site, TableOf};

const SWITCHES: [&str; 3] = ["Fiber::start", "Fiber::resume", "Fiber::throw"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The first of the frames that one `execute_ex` runs.
    Entry,
    /// Any other frame of PHP code.
    Nested,
    Internal,
    /// An internal method that continues on a Fiber's own C stack.
    FiberSwitch,
}

#[derive(Clone, Copy, Debug)]
pub struct PhpFrame {
    pub site: Site,
    pub role: Role,
}

impl PhpFrame {
    /// Both have the root first. `named` may go on to an opcode.
    pub fn all<'a>(
        named: &[Site],
        mut walked: impl Iterator<Item = &'a wire::RawSite>,
        frames: &TableOf<Frame>,
    ) -> Vec<Self> {
        let mut follows_delegation = false;
        let placed = named.iter().map(|&site| {
            let (is_top, delegates) =
                walked.next().map_or((false, false), |site| (site.top != 0, site.delegating != 0));
            // One `execute_ex` stands for a whole chain of `yield from`, and goes before the outermost.
            let is_delegate = std::mem::replace(&mut follows_delegation, delegates);
            let frame = &frames[site.frame];
            let role = match frame.kind {
                FrameKind::Internal if SWITCHES.contains(&&*frame.name) => Role::FiberSwitch,
                FrameKind::Internal => Role::Internal,
                _ if (is_top || delegates) && !is_delegate => Role::Entry,
                _ => Role::Nested,
            };
            Self { site, role }
        });
        placed.collect()
    }
}
