//! Waits as tables show them: charged to the function that waits, and summed by kind.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{Dictionary, Frame, FrameKind, Profile, StackId, Text, Weight};

/// The leaf of a thread that could run, and has no CPU to run on. It tells of the host, not of the code.
pub const RUN_QUEUE: &str = "[wait: run queue]";
/// A host is busy if this share of the time is spent waiting for a CPU.
pub const BUSY_SHARE: f64 = 0.1;

impl Dictionary {
    /// Whether a stack ends in [`RUN_QUEUE`].
    pub fn is_queued(&self, stack: StackId) -> bool {
        self.leaf(stack).is_some_and(|leaf| &*leaf.name == RUN_QUEUE)
    }
}

impl Profile {
    /// Each wait's leaf takes the name of the function that waits: `fread [wait: network]`.
    ///
    /// In a graph the bare leaf stands on its function. A table has no such context, and would show
    /// all of a program's waiting as a few anonymous rows.
    pub fn with_named_waits(&self) -> Cow<'_, Self> {
        if !self.frames.iter().any(|(_, frame)| frame.kind == FrameKind::Wait) {
            return Cow::Borrowed(self);
        }
        let mut named = Self::new(self.metric);
        named.summary = self.summary.clone();
        named.frames = self.frames.clone();
        named.stacks = self.stacks.clone();
        for (mut stack, weight) in self.weighted() {
            if let Some((callers, _, wait)) = self.named_wait(stack) {
                stack = named.stacks.push(callers, named.frames.intern(wait).into());
            }
            named.add(stack, weight);
        }
        Cow::Owned(named)
    }

    /// Of a stack that ends in a wait: the rest of it, the function that waits, and the wait with that function's name.
    pub(super) fn named_wait(&self, stack: StackId) -> Option<(StackId, &Frame, Frame)> {
        let (callers, leaf) = self.stacks.pop(stack)?;
        let wait = Some(&self.frames[leaf.frame]).filter(|frame| frame.kind == FrameKind::Wait)?;
        let mut frames = self.stacks.leaf_first(callers).map(|site| &self.frames[site.frame]);
        let waiter = frames.find(|frame| !matches!(frame.kind, FrameKind::Native | FrameKind::Opcode))?;
        Some((callers, waiter, Frame::bare(FrameKind::Wait, format!("{} {}", waiter.name, wait.name))))
    }

    /// The leaves that mark waits, such as `[wait: network]`, the costliest first.
    pub fn waits_by_kind(&self) -> Vec<(&Text, Weight)> {
        let mut kinds = HashMap::<_, Weight>::default();
        for (stack, weight) in self.weighted() {
            let mut frames = self.stacks.leaf_first(stack).map(|site| &self.frames[site.frame]);
            let leaf = frames.find(|frame| frame.call_kind().is_none());
            if let Some(wait) = leaf.filter(|leaf| leaf.kind == FrameKind::Wait) {
                *kinds.entry(&wait.name).or_default() += weight;
            }
        }
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_by_key(|&(name, weight)| (Reverse(weight.value), name));
        kinds
    }

    /// The part of the whole that was spent waiting for a CPU.
    pub fn run_queue_share(&self) -> f64 {
        let queued = self.waits_by_kind().into_iter().find(|(kind, _)| &***kind == RUN_QUEUE);
        queued.map_or(0.0, |(_, weight)| weight.value as f64 / self.total().value.max(1) as f64)
    }
}
