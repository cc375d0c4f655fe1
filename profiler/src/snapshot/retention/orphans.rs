//! Nodes that nothing in the program leads to.
//!
//! They are told apart as PHP's collector does it: if the references that the orphans hold make up a node's
//! whole count, nothing else can hold it.

use super::Contents;
use crate::snapshot::graph::{Graph, NodeId, ROOT};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    Held,
    /// By C code whose structures the walk doesn't know.
    HeldUnseen,
    Garbage,
}

pub struct Orphans {
    standings: Vec<Standing>,
    /// Those that something unseen refers to directly.
    pub unowned: Vec<NodeId>,
}

impl Orphans {
    pub fn find(contents: Contents<'_>) -> Self {
        let graph = contents.graph;
        let mut orphans = Self { standings: vec![Standing::Garbage; graph.nodes().len()], unowned: Vec::new() };
        orphans.spread(graph, vec![ROOT], Standing::Held);

        let mut incoming = vec![0u32; graph.nodes().len()];
        for target in orphans.garbage().flat_map(|node| graph.held_by(node)) {
            incoming[target as usize] += 1;
        }
        let has_unseen_holder = |&node: &NodeId| match incoming[node as usize] {
            0 => true,
            seen => contents.refcount(node).is_some_and(|count| count > seen),
        };
        orphans.unowned = orphans.garbage().filter(has_unseen_holder).collect();
        orphans.spread(graph, orphans.unowned.clone(), Standing::HeldUnseen);
        orphans
    }

    pub fn standing(&self, node: NodeId) -> Standing {
        self.standings[node as usize]
    }

    pub fn garbage(&self) -> impl Iterator<Item = NodeId> {
        (0..).zip(&self.standings).filter(|&(_, &standing)| standing == Standing::Garbage).map(|(node, _)| node)
    }

    fn spread(&mut self, graph: &Graph, mut waiting: Vec<NodeId>, standing: Standing) {
        waiting.iter().for_each(|&node| self.standings[node as usize] = standing);
        while let Some(node) = waiting.pop() {
            for target in graph.held_by(node) {
                if self.standing(target) == Standing::Garbage {
                    self.standings[target as usize] = standing;
                    waiting.push(target);
                }
            }
        }
    }
}
