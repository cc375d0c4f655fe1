//! The call tree: stacks merged by the names of their frames, as a flamegraph draws them.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{Frame, FrameId, Profile, StackId, Stacks, Weight};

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
    /// Whether some path that has a cost was left out.
    pub is_pruned: bool,
}

/// The stacks of several profiles, without their lines, and with one frame for each name.
#[derive(Default)]
struct Paths<'a> {
    names: HashMap<&'a str, FrameId>,
    stacks: Stacks,
}

impl<'a> Paths<'a> {
    /// Gives the path of each of the profile's stacks.
    fn add(&mut self, profile: &'a Profile) -> Vec<StackId> {
        let number = |(_, frame): (_, &'a Frame)| {
            let next = FrameId::at(self.names.len());
            *self.names.entry(&frame.name).or_insert(next)
        };
        let names: Vec<_> = profile.frames.iter().map(number).collect();
        let mut paths = vec![StackId::EMPTY; profile.stacks.len()];
        for (stack, caller, site) in profile.stacks.iter() {
            paths[stack.index()] = self.stacks.push(paths[caller.index()], names[site.frame.index()].into());
        }
        paths
    }

    /// Each path's cost in a profile, with its callees'. `paths` is what adding the profile gave.
    fn totals(&self, profile: &Profile, paths: &[StackId]) -> Vec<u64> {
        let mut totals = vec![0u64; self.stacks.len()];
        for (stack, weight) in profile.weighted() {
            let total = &mut totals[paths[stack.index()].index()];
            *total = total.saturating_add(weight.value);
        }
        for (path, caller, _) in self.stacks.iter().rev() {
            totals[caller.index()] = totals[caller.index()].saturating_add(totals[path.index()]);
        }
        totals
    }
}

impl<'a, const N: usize> CallTree<'a, N> {
    pub fn new(profiles: [&'a Profile; N]) -> Self {
        Self::pruned(profiles, 0)
    }

    /// Without the paths that cost less than `least` in the last profile. Their cost stays in their callers' totals.
    pub fn pruned(profiles: [&'a Profile; N], least: u64) -> Self {
        let mut merged = Paths::default();
        let paths = profiles.map(|profile| merged.add(profile));
        let totals = merged.totals(profiles[N - 1], &paths[N - 1]);
        drop(merged);

        let mut nodes = vec![Node::new(None, 0, 0)];
        // Of a path that is left out, its nearest caller's.
        let mut node_of = vec![0u32; totals.len()];
        for (column, (profile, paths)) in profiles.into_iter().zip(paths).enumerate() {
            for (stack, caller, site) in profile.stacks.iter() {
                let path = paths[stack.index()].index();
                let caller = node_of[paths[caller.index()].index()];
                let is_kept = totals[path] >= least;
                if !is_kept {
                    node_of[path] = caller;
                } else if node_of[path] == 0 {
                    let caller = caller as usize;
                    node_of[path] = nodes.len() as u32;
                    nodes.push(Node::new(Some(&profile.frames[site.frame]), caller, nodes[caller].depth + 1));
                    nodes[caller].callees.push(node_of[path] as usize);
                }
                let node = &mut nodes[node_of[path] as usize];
                node.total[column] += profile.own(stack);
                if is_kept {
                    node.own[column] += profile.own(stack);
                }
            }
        }
        for index in (1..nodes.len()).rev() {
            let caller = nodes[index].caller;
            let total = nodes[index].total;
            nodes[caller].total.iter_mut().zip(total).for_each(|(sum, weight)| *sum += weight);
        }
        Self { nodes, is_pruned: totals.iter().any(|total| (1..least).contains(total)) }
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
