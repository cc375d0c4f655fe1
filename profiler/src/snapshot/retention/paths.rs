//! Gives each node one path, and merges paths that read alike.
//!
//! Any way to a node passes all its dominators, so a path's bytes include all that its nodes retain. What
//! several hold goes to one of them: a global or static if there is one, then the outermost call, by the
//! shortest way.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::step::Step;
use super::{Contents, NodeGroup};
use crate::snapshot::graph::{Edge, EdgeLabel, NodeId, NodeKind, ROOT, Type, TypeId};

pub type PathId = u32;
pub const TOP: PathId = 0;
const UNCLAIMED: PathId = PathId::MAX;

const MAX_DEPTH: u8 = 32;
/// Past this many paths only short ones are added, and past twice as many, none.
const MAX_PATHS: usize = 200_000;
const SHORT: u8 = 4;
/// Arrays that are nested deeper than this are taken for a recursive structure.
const MAX_DIMENSIONS: usize = 6;
/// How many keys or dynamic properties are told apart under one path, and how many types in it.
const MAX_VARIETY: usize = 64;

#[derive(Default)]
pub struct RetainingPath<'a> {
    pub parent: PathId,
    pub step: Step<'a>,
    depth: u8,
    children: u32,
    /// The bytes of the nodes that have this path, and how many nodes have any.
    pub own: u64,
    pub nodes: u64,
    /// How many values the path leads to, and for each type how many, and the first.
    pub count: u64,
    types: Vec<(Type, u64, NodeId)>,
    /// It also stands for the same step taken again, further down.
    pub is_recursive: bool,
    /// The commonest other way to its nodes, if one has the majority, and by how much that leads.
    pub other: Option<(PathId, Option<Step<'a>>)>,
    pub other_lead: u64,
}

pub struct Paths<'a> {
    pub contents: Contents<'a>,
    /// A parent comes before its children.
    pub all: Vec<RetainingPath<'a>>,
    by_node: Vec<PathId>,
    children: HashMap<(PathId, Step<'a>), PathId>,
    /// Where a step from a node of some type has led, folds included.
    known: HashMap<(PathId, Step<'a>, TypeId), PathId>,
    /// The types that each path has been entered from.
    owners: HashSet<(PathId, TypeId)>,
    /// Nodes that a path counts though another has their bytes.
    lent: HashSet<(PathId, NodeId)>,
    code: PathId,
    queue: VecDeque<NodeId>,
}

impl RetainingPath<'_> {
    fn count_in(&mut self, of: Type, node: NodeId) {
        if of.kind == NodeKind::Reference {
            return;
        }
        self.count += 1;
        match self.types.iter().position(|known| known.0 == of) {
            Some(index) => self.types[index].1 += 1,
            None if self.types.len() < MAX_VARIETY => self.types.push((of, 1, node)),
            None => {}
        }
    }

    pub fn commonest(&self) -> Option<(Type, u64, NodeId)> {
        self.types.iter().copied().rev().max_by_key(|&(_, count, _)| count)
    }
}

impl<'a> Paths<'a> {
    pub fn assign(contents: Contents<'a>, unowned: &[NodeId], garbage: &[NodeId]) -> Self {
        let graph = contents.graph;
        let mut paths = Self {
            contents,
            all: vec![RetainingPath::default()],
            by_node: vec![UNCLAIMED; graph.nodes().len()],
            children: HashMap::default(),
            known: HashMap::default(),
            owners: HashSet::default(),
            lent: HashSet::default(),
            code: TOP,
            queue: VecDeque::new(),
        };
        paths.code = paths.child(TOP, Step::Group(NodeGroup::Code));
        paths.by_node[ROOT as usize] = TOP;
        let engine = paths.child(TOP, Step::Group(NodeGroup::Engine));
        paths.all[engine as usize].own = graph.size(ROOT);

        let roots = graph.edges(ROOT).iter().copied().filter(|edge| !edge.is_weak());
        let (frames, rest): (Vec<_>, Vec<_>) = roots.partition(|edge| graph.kind(edge.target) == NodeKind::Frame);
        let (internal, named): (Vec<_>, Vec<_>) = rest.into_iter().partition(|&edge| {
            matches!(graph.label(edge), EdgeLabel::Internal(_) | EdgeLabel::KeyItself)
                || graph.kind(edge.target) == NodeKind::Internal
        });
        let turns = [&named[..]].into_iter().chain(frames.rchunks(1)).map(|edges| (edges, TOP));
        for (edges, from) in turns.chain([(&internal[..], engine)]) {
            edges.iter().for_each(|&edge| paths.follow(ROOT, from, edge));
            paths.drain();
        }
        for (group, starts) in [(NodeGroup::Unowned, unowned), (NodeGroup::Garbage, garbage)] {
            let group = paths.child(TOP, Step::Group(group));
            for &start in starts {
                if paths.of(start) == UNCLAIMED {
                    let path = paths.child(group, Step::Instance(graph.type_of(start)));
                    paths.claim(start, path, true);
                    paths.drain();
                }
            }
        }
        Self { children: HashMap::default(), known: HashMap::default(), queue: VecDeque::new(), ..paths }
    }

    pub fn of(&self, node: NodeId) -> PathId {
        self.by_node[node as usize]
    }

    /// The path itself, then each that it goes on from.
    pub fn lineage(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |&path| Some(self.all[path as usize].parent)).take_while(|&path| path != TOP)
    }

    /// As PHP would write it, with one more step if there is one.
    pub fn text(&self, path: PathId, last: Option<Step<'_>>) -> String {
        let mut steps: Vec<_> =
            last.into_iter().chain(self.lineage(path).map(|id| self.all[id as usize].step)).collect();
        // A method's name says what class it is in.
        steps.dedup_by(|outer, inner| {
            let kinds = [*outer, *inner].map(|step| if let Step::Named(of) = step { Some(of.kind) } else { None });
            matches!(kinds, [Some(NodeKind::Class | NodeKind::Function), Some(NodeKind::Function)])
        });
        if let Some(start) = steps.iter().position(|step| step.starts_afresh()) {
            steps.truncate(start + 1);
        } else if let [.., _, Step::Group(NodeGroup::Engine)] = steps[..] {
            // The part's own name is in brackets.
            steps.pop();
        }
        let mut text = String::new();
        steps.into_iter().rev().for_each(|step| step.append_to(&mut text, self.contents));
        text
    }

    fn drain(&mut self) {
        while let Some(node) = self.queue.pop_front() {
            let from = self.of(node);
            for &edge in self.contents.graph.edges(node).iter().filter(|edge| !edge.is_weak()) {
                self.follow(node, from, edge);
            }
        }
    }

    fn follow(&mut self, source: NodeId, from: PathId, edge: Edge) {
        let graph = self.contents.graph;
        let step = Step::of(self.contents, source, edge);
        let claimed = self.of(edge.target);
        if claimed != UNCLAIMED {
            // A loop's variable takes the bytes of the last element, but the array still has that many.
            if step == Some(Step::Element) && self.all[claimed as usize].count == 1 {
                let path = self.take(from, Step::Element, graph.type_id(source));
                if path != claimed && self.lent.len() < MAX_PATHS && self.lent.insert((path, edge.target)) {
                    self.all[path as usize].count_in(graph.type_of(edge.target), edge.target);
                }
            }
            return self.note_other(claimed, from, step);
        }
        let path = step.map_or(from, |step| self.take(from, step, graph.type_id(source)));
        self.claim(edge.target, path, step.is_some() || graph.kind(source) == NodeKind::Reference);
    }

    /// `is_named` says whether the path names the node, or only something that the node is a part of.
    fn claim(&mut self, node: NodeId, id: PathId, is_named: bool) {
        let graph = self.contents.graph;
        let path = &mut self.all[id as usize];
        let size = graph.size(node);
        let of = graph.type_of(node);
        self.by_node[node as usize] = id;
        path.own += size;
        path.nodes += u64::from(size > 0);
        if is_named {
            path.count_in(of, node);
        }
        if !graph.edges(node).is_empty() {
            self.queue.push_back(node);
        }
    }

    /// Boyer and Moore's vote. A reference from below, such as a child's to its parent, is no other holder;
    /// nor is a slot that PHP code can't name, such as a temporary.
    fn note_other(&mut self, id: PathId, from: PathId, step: Option<Step<'a>>) {
        let is_below = || self.lineage(from).take_while(|&above| above >= id).any(|above| above == id);
        if matches!(step, Some(Step::Internal(_))) || is_below() {
            return;
        }
        let path = &mut self.all[id as usize];
        if path.other_lead == 0 || path.other == Some((from, step)) {
            path.other = Some((from, step));
            path.other_lead += 1;
        } else {
            path.other_lead -= 1;
        }
    }

    fn take(&mut self, from: PathId, step: Step<'a>, owner: TypeId) -> PathId {
        if let Some(&path) = self.known.get(&(from, step, owner)) {
            return path;
        }
        let is_crowded = self.all[from as usize].children as usize >= MAX_VARIETY;
        if let Some(vaguer) = step.vaguer().filter(|_| is_crowded) {
            return self.take(from, vaguer, owner);
        }
        let is_code = self.lineage(from).last() == Some(self.code);
        let path = match step {
            _ if step.starts_afresh() => self.child(TOP, step),
            Step::Named(Type { kind: NodeKind::Class | NodeKind::Function, .. }) if !is_code => {
                self.child(self.code, step)
            }
            _ => self.fold(from, step, owner).unwrap_or_else(|| self.child(from, step)),
        };
        if self.known.len() < 4 * MAX_PATHS {
            self.known.insert((from, step, owner), path);
            self.owners.insert((path, owner));
        }
        path
    }

    /// The earlier part of a path at which the same type took the same step, as in a list or a tree.
    fn fold(&mut self, from: PathId, step: Step<'a>, owner: TypeId) -> Option<PathId> {
        let is_same = |&path: &PathId| self.all[path as usize].step == step;
        let earlier = match step {
            Step::Element => (self.lineage(from).take_while(is_same).count() >= MAX_DIMENSIONS).then_some(from),
            _ => self.lineage(from).filter(is_same).find(|&path| self.owners.contains(&(path, owner))),
        }?;
        self.all[earlier as usize].is_recursive = true;
        Some(earlier)
    }

    fn child(&mut self, parent: PathId, step: Step<'a>) -> PathId {
        if let Some(&child) = self.children.get(&(parent, step)) {
            return child;
        }
        let RetainingPath { depth, step: previous, .. } = self.all[parent as usize];
        let is_full = depth >= MAX_DEPTH || self.all.len() >= MAX_PATHS << u8::from(depth < SHORT);
        match step {
            _ if previous == Step::Rest && parent != TOP => return parent,
            Step::Rest | Step::Group(_) => {}
            _ if is_full => return self.child(parent, Step::Rest),
            _ => {}
        }
        let child = self.all.len() as PathId;
        self.all.push(RetainingPath { parent, step, depth: depth + 1, ..RetainingPath::default() });
        self.all[parent as usize].children += 1;
        self.children.insert((parent, step), child);
        child
    }
}
