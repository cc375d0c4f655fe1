//! The call tree: stacks merged by the names of their frames, as a flamegraph draws them.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{Frame, Profile, Weight};

/// A call path, with its cost in each of `N` profiles.
#[derive(Debug)]
pub struct Node<'a, const N: usize> {
    /// `None` at the root, which stands for everything.
    pub frame: Option<&'a Frame>,
    pub depth: usize,
    pub own: [Weight; N],
    pub total: [Weight; N],
    caller: usize,
    callees: Vec<usize>,
}

impl<'a, const N: usize> Node<'a, N> {
    fn new(frame: Option<&'a Frame>, caller: usize, depth: usize) -> Self {
        let nothing = [Weight::default(); N];
        Self { frame, depth, own: nothing, total: nothing, caller, callees: Vec::new() }
    }

    pub fn name(&self) -> &'a str {
        self.frame.map_or("all", |frame| &frame.name)
    }
}

#[derive(Debug)]
pub struct CallTree<'a, const N: usize = 1> {
    nodes: Vec<Node<'a, N>>,
}

impl<'a, const N: usize> CallTree<'a, N> {
    pub fn new(profiles: [&'a Profile; N]) -> Self {
        let mut nodes = vec![Node::new(None, 0, 0)];
        let mut name_numbers = HashMap::<&str, usize>::default();
        let mut by_call = HashMap::<(usize, usize), usize>::default();
        for (column, profile) in profiles.into_iter().enumerate() {
            let number = |(_, frame): (_, &'a Frame)| {
                let next = name_numbers.len();
                *name_numbers.entry(&frame.name).or_insert(next)
            };
            let names: Vec<_> = profile.frames.iter().map(number).collect();
            let mut by_stack = vec![0; profile.stacks.len()];
            for (stack, caller, site) in profile.stacks.iter() {
                let caller = by_stack[caller.index()];
                let node = *by_call.entry((caller, names[site.frame.index()])).or_insert_with(|| {
                    let node = nodes.len();
                    nodes.push(Node::new(Some(&profile.frames[site.frame]), caller, nodes[caller].depth + 1));
                    nodes[caller].callees.push(node);
                    node
                });
                by_stack[stack.index()] = node;
                nodes[node].own[column] += profile.own(stack);
                nodes[node].total[column] += profile.own(stack);
            }
        }
        for index in (1..nodes.len()).rev() {
            let caller = nodes[index].caller;
            let total = nodes[index].total;
            nodes[caller].total.iter_mut().zip(total).for_each(|(sum, weight)| *sum += weight);
        }
        Self { nodes }
    }

    pub fn root(&self) -> &Node<'a, N> {
        &self.nodes[0]
    }

    /// The root, then depth first the nodes that `keep` accepts, with siblings sorted by `key`.
    pub fn walk<K: Ord>(
        &self,
        keep: impl Fn(&Node<'a, N>) -> bool,
        key: impl Fn(&Node<'a, N>) -> K,
    ) -> impl Iterator<Item = &Node<'a, N>> {
        let mut pending = vec![self.root()];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            let first = pending.len();
            pending.extend(node.callees.iter().map(|&callee| &self.nodes[callee]).filter(|callee| keep(callee)));
            pending[first..].sort_unstable_by_key(|node| Reverse(key(node)));
            Some(node)
        })
    }
}
