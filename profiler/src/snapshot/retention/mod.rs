//! Who holds the memory: sums over a [`Graph`], by type, by class and by path.

mod classes;
mod contents;
mod cycles;
mod dominators;
mod events;
mod holders;
mod lines;
mod orphans;
mod paths;
mod references;
mod retainers;
mod stack;
mod step;
#[cfg(test)]
mod tests;

pub use classes::{Class, KindSum};
pub use contents::Contents;
pub use cycles::Cycle;
pub use holders::{Bulk, Holder};
pub use orphans::Standing;
pub use references::{Inspected, Reference};
pub use retainers::Retainer;
pub use stack::CallRun;
pub use step::NodeGroup;

use super::file::{Snapshot, SnapshotInfo};
use super::graph::{Graph, HeapTotals, NodeId};
use dominators::Dominators;
use orphans::Orphans;
use paths::Paths;

/// What most views show. It is small, and outlives the snapshot.
pub struct Digest {
    pub taken: SnapshotInfo,
    pub totals: HeapTotals,
    pub stack: Vec<CallRun>,
    /// Each of these has the largest first.
    pub kinds: Vec<KindSum>,
    pub classes: Vec<Class>,
    pub cycles: Vec<Cycle>,
    /// A tree in preorder, with the largest child first.
    pub retainers: Vec<Retainer>,
}

impl Digest {
    /// All that is in use, and so what the retainers add up to.
    pub fn whole(&self) -> u64 {
        self.totals.reached + self.totals.unreached
    }

    pub fn bytes_under(&self, group: NodeGroup) -> u64 {
        self.retainers.iter().find(|retainer| retainer.group == Some(group)).map_or(0, |heading| heading.total)
    }
}

pub struct Analysis<'a> {
    pub contents: Contents<'a>,
    pub digest: Digest,
    dominators: Dominators,
    orphans: Orphans,
    paths: Paths<'a>,
}

impl<'a> Analysis<'a> {
    /// `shows_values` lets array keys into paths.
    pub fn new(graph: &'a Graph, snapshot: &'a Snapshot, shows_values: bool) -> Self {
        let contents = Contents { graph, snapshot, shows_values };
        let orphans = Orphans::find(contents);
        let (cycles, garbage) = cycles::find(contents, &orphans);
        let is_garbage = |node| orphans.standing(node) == Standing::Garbage;
        // What garbage refers to is freed no later for it, so such an edge would only hide the real holder.
        let counts = |from, to| !is_garbage(from) || is_garbage(to);
        let dominators = Dominators::new(graph, orphans.unowned.iter().chain(&garbage).copied(), counts);
        let paths = Paths::assign(contents, &orphans.unowned, &garbage);
        let digest = Digest {
            taken: snapshot.taken.clone(),
            stack: stack::runs(graph, &snapshot.taken),
            totals: graph.totals.clone(),
            kinds: classes::by_kind(graph),
            classes: classes::by_class(graph, &dominators),
            cycles,
            retainers: retainers::list(&paths, &dominators, snapshot.sites.as_ref()),
        };
        Self { contents, digest, dominators, orphans, paths }
    }

    pub fn standing(&self, node: NodeId) -> Standing {
        self.orphans.standing(node)
    }

    /// By node: its immediate dominator, and the bytes that it retains.
    pub fn by_node(&self) -> (Vec<NodeId>, Vec<u64>) {
        self.dominators.by_node(self.contents.graph)
    }
}
