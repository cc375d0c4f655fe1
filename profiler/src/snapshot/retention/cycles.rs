//! Garbage that only the cycle collector can free, by the shape of the loop that keeps it.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::orphans::Orphans;
use super::step::Step;
use super::{Contents, Standing};
use crate::snapshot::graph::{Edge, Graph, NodeId, NodeKind};

/// Longer loops are told apart only by their first steps.
const MAX_STEPS: usize = 8;

#[derive(Debug, Default)]
pub struct Cycle {
    /// From an object back to itself: `Order->lines[*]->order`.
    pub path: String,
    /// How many separate loops have this shape.
    pub count: u64,
    /// In the loops, and hanging from them.
    pub objects: u64,
    pub bytes: u64,
    /// The id of one object that the path starts from.
    pub example: Option<u32>,
}

/// The shapes, and one node of each loop that no other garbage leads to.
pub fn find(contents: Contents<'_>, orphans: &Orphans) -> (Vec<Cycle>, Vec<NodeId>) {
    let graph = contents.graph;
    let (order, mut is_unclaimed) = finishing_order(graph, orphans);
    let mut shapes = IndexMap::<_, Cycle>::new();
    let mut starts = Vec::new();
    // Each entry has the position of the one that led to it.
    let mut queue = Vec::<(NodeId, u32)>::new();
    // Whichever unclaimed node finished last is in a loop that nothing unclaimed leads to.
    for start in order.into_iter().rev() {
        if !std::mem::take(&mut is_unclaimed[start as usize]) {
            continue;
        }
        starts.push(start);
        queue.clear();
        queue.push((start, 0));
        let mut position = 0;
        let mut closing = None;
        while let Some(&(node, _)) = queue.get(position as usize) {
            for target in graph.held_by(node) {
                closing = closing.or((target == start).then_some(position));
                if std::mem::take(&mut is_unclaimed[target as usize]) {
                    queue.push((target, position));
                }
            }
            position += 1;
        }

        let steps = closing.map(|last| steps(contents, &queue, last)).unwrap_or_default();
        let cycle = shapes.entry((graph.type_of(start), steps)).or_default();
        cycle.count += 1;
        cycle.example = cycle.example.or_else(|| contents.object_id(start));
        for &(node, _) in &queue {
            cycle.bytes += graph.size(node);
            cycle.objects += u64::from(graph.kind(node) == NodeKind::Object);
        }
    }
    let named = shapes.into_iter().map(|((start, steps), cycle)| {
        let mut path = contents.type_name(start).to_owned();
        steps.iter().for_each(|step| step.append_to(&mut path, contents));
        Cycle { path, ..cycle }
    });
    let mut cycles: Vec<_> = named.collect();
    cycles.sort_by_key(|cycle| Reverse(cycle.bytes));
    (cycles, starts)
}

/// The way from the queue's first node to the one at `last`, and back. A step that repeats is given once.
fn steps<'a>(contents: Contents<'a>, queue: &[(NodeId, u32)], last: u32) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    let mut target = queue[0].0;
    let mut position = last;
    loop {
        let (node, previous) = queue[position as usize];
        let leads_there = |edge: &&Edge| edge.target == target && !edge.is_weak();
        steps.extend(contents.graph.edges(node).iter().find(leads_there).and_then(|&e| Step::of(contents, node, e)));
        if position == 0 {
            break;
        }
        target = node;
        position = previous;
    }
    steps.reverse();
    steps.dedup_by(|a, b| a == b && *a != Step::Element);
    if steps.len() > MAX_STEPS {
        steps.splice(MAX_STEPS.., [Step::Rest]);
    }
    steps
}

/// The garbage in postorder, and by node whether it is garbage. Searches start from objects where they can.
fn finishing_order(graph: &Graph, orphans: &Orphans) -> (Vec<NodeId>, Vec<bool>) {
    let mut order = Vec::new();
    let mut is_seen = vec![false; graph.nodes().len()];
    let mut stack = Vec::new();
    let mut is_new =
        |node| orphans.standing(node) == Standing::Garbage && !std::mem::replace(&mut is_seen[node as usize], true);
    for start in orphans.garbage().filter(|&node| graph.kind(node) == NodeKind::Object).chain(orphans.garbage()) {
        stack.extend(is_new(start).then_some((start, 0u32)));
        while let Some((node, next)) = stack.last_mut() {
            let Some(edge) = graph.edges(*node).get(*next as usize) else {
                order.push(*node);
                stack.pop();
                continue;
            };
            *next += 1;
            stack.extend((!edge.is_weak() && is_new(edge.target)).then_some((edge.target, 0)));
        }
    }
    (order, is_seen)
}
