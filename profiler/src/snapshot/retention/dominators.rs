//! The dominator tree: a node dominates whatever can't be reached without passing it, and so retains it.
//!
//! This is Semi-NCA (Georgiadis, 2005) in 16 bytes a node. Most nodes of a heap have one reference, and their
//! parent in the search is their dominator, so only the other edges are listed.

use crate::snapshot::graph::{Graph, NodeId, ROOT};

const UNSEEN: u32 = u32::MAX;

pub struct Dominators {
    /// The tree in preorder, and how many positions each subtree takes.
    order: Vec<NodeId>,
    spans: Vec<u32>,
}

/// A depth-first search. Nodes are known by their number in it.
struct Search {
    nodes: Vec<NodeId>,
    parents: Vec<u32>,
    /// The edges that the search didn't take, as target and source.
    others: Vec<(u32, u32)>,
}

impl Dominators {
    /// The root is taken to have edges to `more_roots` too. `counts` says which strong edges to heed.
    pub fn new(
        graph: &Graph,
        more_roots: impl Iterator<Item = NodeId>,
        counts: impl Fn(NodeId, NodeId) -> bool,
    ) -> Self {
        let Search { nodes, mut parents, others } = Search::new(graph, more_roots, counts);
        let semidominators = semidominators(&parents, others);
        lift(&mut parents, semidominators);
        Self::in_preorder(&nodes, parents)
    }

    fn in_preorder(nodes: &[NodeId], dominators: Vec<u32>) -> Self {
        let mut sizes = vec![1u32; nodes.len()];
        for number in (1..nodes.len()).rev() {
            sizes[dominators[number] as usize] += sizes[number];
        }
        // Once a node is placed, its entry is needed only for the position of its next child.
        let mut next = dominators;
        let mut spans = vec![0; nodes.len()];
        next[0] = 1;
        spans[0] = sizes[0];
        for number in 1..nodes.len() {
            let dominator = next[number] as usize;
            let position = next[dominator];
            next[dominator] += sizes[number];
            next[number] = position + 1;
            spans[position as usize] = sizes[number];
        }
        // By now each entry has moved to the end of its subtree.
        next.iter_mut().zip(&sizes).for_each(|(end, size)| *end -= size);
        let mut order = sizes;
        next.iter().zip(nodes).for_each(|(&position, &node)| order[position as usize] = node);
        Self { order, spans }
    }

    /// What each group's nodes retain. One that is inside another of its group counts once.
    pub fn retained_by(&self, graph: &Graph, groups: usize, group_of: impl Fn(NodeId) -> usize) -> Vec<u64> {
        let mut retained = vec![0; groups];
        let mut open_until = vec![0; groups];
        // The subtrees that are being summed: where each ends, its group, and the sum at its start.
        let mut open = Vec::new();
        let mut sum = 0;
        for (position, (&node, &span)) in (0..).zip(self.order.iter().zip(&self.spans)) {
            let group = group_of(node);
            if open_until[group] <= position {
                open_until[group] = position + span;
                open.push((position + span, group, sum));
            }
            sum += graph.size(node);
            while let Some((_, group, before)) = open.pop_if(|&mut (end, ..)| end == position + 1) {
                retained[group] += sum - before;
            }
        }
        retained
    }

    /// By node: its immediate dominator, and the bytes that it retains.
    pub fn by_node(&self, graph: &Graph) -> (Vec<NodeId>, Vec<u64>) {
        let mut dominators = vec![ROOT; graph.nodes().len()];
        let mut retained: Vec<_> = graph.nodes().map(|node| graph.size(node)).collect();
        for (position, &node) in self.order.iter().enumerate().rev() {
            let mut child = position + 1;
            let end = position + self.spans[position] as usize;
            while child < end {
                dominators[self.order[child] as usize] = node;
                retained[node as usize] += retained[self.order[child] as usize];
                child += self.spans[child] as usize;
            }
        }
        (dominators, retained)
    }
}

impl Search {
    fn new(graph: &Graph, more_roots: impl Iterator<Item = NodeId>, counts: impl Fn(NodeId, NodeId) -> bool) -> Self {
        let count = graph.nodes().len();
        let mut search =
            Self { nodes: Vec::with_capacity(count), parents: Vec::with_capacity(count), others: Vec::new() };
        let mut numbers = vec![UNSEEN; count];
        let mut stack = Vec::new();
        for start in [ROOT].into_iter().chain(more_roots) {
            stack.extend(search.arrive(&mut numbers[start as usize], start, 0));
            while let Some((source, next)) = stack.last_mut() {
                let source = *source;
                let node = search.nodes[source as usize];
                let Some(edge) = graph.edges(node).get(*next as usize) else {
                    stack.pop();
                    continue;
                };
                *next += 1;
                if !edge.is_weak() && counts(node, edge.target) {
                    stack.extend(search.arrive(&mut numbers[edge.target as usize], edge.target, source));
                }
            }
        }
        search
    }

    /// For a node that is new, its number and its first edge.
    fn arrive(&mut self, number: &mut u32, node: NodeId, source: u32) -> Option<(u32, u32)> {
        if *number != UNSEEN {
            // Nothing can lift a child of the root.
            if self.parents[*number as usize] != 0 && self.others.last() != Some(&(*number, source)) {
                self.others.push((*number, source));
            }
            return None;
        }
        *number = self.nodes.len() as u32;
        self.nodes.push(node);
        self.parents.push(source);
        Some((*number, 0))
    }
}

fn semidominators(parents: &[u32], mut others: Vec<(u32, u32)>) -> Vec<u32> {
    others.sort_unstable();
    // A forest of the nodes that are done. `least` is the lowest semidominator on the way to the ancestor.
    let mut ancestors = parents.to_vec();
    let mut least = parents.to_vec();
    let mut found = Vec::new();
    let mut way = Vec::new();
    for edges in others.chunk_by(|a, b| a.0 == b.0).rev() {
        let target = edges[0].0;
        let mut semidominator = parents[target as usize];
        for &(_, source) in edges {
            let mut top = source as usize;
            while ancestors[top] > target {
                way.push(top as u32);
                top = ancestors[top] as usize;
            }
            while let Some(below) = way.pop().map(|below| below as usize) {
                least[below] = least[below].min(least[top]);
                ancestors[below] = ancestors[top];
                top = below;
            }
            semidominator = semidominator.min(if source > target { least[source as usize] } else { source });
        }
        least[target as usize] = semidominator;
        found.push((target, semidominator));
    }
    least.copy_from_slice(parents);
    found.into_iter().for_each(|(target, semidominator)| least[target as usize] = semidominator);
    least
}

/// Turns each parent into the dominator: the parent's nearest ancestor that is no later than the semidominator.
///
/// Climbing a step at a time is quadratic on a long list whose items are also in an array, so each node has a
/// skew-binary jump as well (Myers, 1983).
fn lift(parents: &mut [u32], semidominators: Vec<u32>) {
    let mut jumps = semidominators;
    let mut depths = vec![0u32; parents.len()];
    for number in 1..parents.len() {
        let mut above = parents[number];
        let semidominator = jumps[number];
        while above > semidominator {
            let jump = jumps[above as usize];
            above = if jump > semidominator { jump } else { parents[above as usize] };
        }
        let once = jumps[above as usize];
        let twice = jumps[once as usize];
        let [at, at_once, at_twice] = [above, once, twice].map(|node| depths[node as usize]);
        jumps[number] = if at - at_once == at_once - at_twice { twice } else { above };
        parents[number] = above;
        depths[number] = at + 1;
    }
}
