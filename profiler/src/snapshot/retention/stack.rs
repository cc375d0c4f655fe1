//! The whole stack, with recursion folded.

use crate::model::{Frame, FrameKind, Pseudo};
use crate::snapshot::file::{SnapshotInfo, StackEntry};
use crate::snapshot::graph::{Graph, NodeKind, ROOT};

/// The longest round of mutual recursion that is recognised.
const MAX_PERIOD: usize = 16;
/// This many runs are kept of each end.
const KEPT: usize = 512;

/// Calls that follow one another, once or several times over.
#[derive(Debug, PartialEq, Eq)]
pub struct CallRun {
    /// The position of the first call, counted from the innermost.
    pub start: usize,
    pub calls: Vec<StackEntry>,
    pub times: usize,
}

impl CallRun {
    pub fn end(&self) -> usize {
        self.start + self.calls.len() * self.times
    }
}

/// The innermost first. Where the snapshot's own stack is cut, the graph still has every frame.
pub fn runs(graph: &Graph, taken: &SnapshotInfo) -> Vec<CallRun> {
    let frames = || graph.held_by(ROOT).filter(|&node| graph.kind(node) == NodeKind::Frame);
    let is_cut = taken.stack.iter().any(|call| call.frame == Pseudo::Truncated.into());
    if !is_cut || frames().count() < taken.stack.len() {
        return fold(&taken.stack, StackEntry::clone);
    }
    let place = |node| graph.call(node).map(|call| (call.file, call.line)).unwrap_or_default();
    let calls: Vec<_> = frames().map(|node| (graph.type_of(node).name, place(node))).collect();
    fold(&calls, |&(name, (file, line))| {
        let name = graph.name(name).clone();
        let file = graph.name(file).clone();
        StackEntry { frame: Frame { kind: FrameKind::Function, name, file, line: 0 }, line }
    })
}

pub(super) fn fold<T: Eq>(calls: &[T], describe: impl Fn(&T) -> StackEntry) -> Vec<CallRun> {
    let mut runs = Vec::new();
    let mut start = 0;
    while start < calls.len() {
        let rest = &calls[start..];
        let repeats = |period| (period, rest.chunks(period).take_while(|&round| round == &rest[..period]).count());
        let rounds = (1..=MAX_PERIOD.min(rest.len())).map(repeats).filter(|&(_, times)| times > 2);
        let (period, times) = rounds.rev().max_by_key(|&(period, times)| period * times).unwrap_or((1, 1));
        runs.push((start, period, times));
        start += period * times;
    }
    if runs.len() > 2 * KEPT {
        runs.drain(KEPT..runs.len() - KEPT);
    }
    let run = |(start, period, times): (usize, usize, usize)| CallRun {
        start,
        calls: calls[start..start + period].iter().map(&describe).collect(),
        times,
    };
    runs.into_iter().map(run).collect()
}
