//! The tree of paths as the views show it: summed, sorted, and without what is too small to matter.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::dominators::Dominators;
use super::paths::{PathId, Paths, TOP};
use super::step::Step;
use super::{NodeGroup, lines};
use crate::model::{Site, Weight};
use crate::snapshot::file::{AllocationSites, StackEntry};
use crate::snapshot::graph::NodeKind;

/// A path with less than one part in this many of the heap counts as part of its parent.
const RESOLUTION: u64 = 100_000;

#[derive(Debug, Default)]
pub struct Retainer {
    /// A position in the list.
    pub parent: Option<usize>,
    pub depth: usize,
    /// The heading that it is, or is under. A path that starts at a variable has none.
    pub group: Option<NodeGroup>,
    /// `Audit::$seen[*]->note`
    pub path: String,
    /// What the path adds to its parent's: `->note`. Empty if it doesn't just go on from that.
    pub step: String,
    /// A short name that makes sense alone: `Entry->note`.
    pub name: String,
    /// The bytes at this path and all that go on from it.
    pub total: u64,
    /// The part of them that can be reached only through the values at this path.
    pub retained: u64,
    /// What is left of the total without the children in the list, in bytes and nodes.
    pub own: Weight,
    /// How many values the path leads to.
    pub count: u64,
    /// Their commonest type, with its kind and how many have it.
    pub commonest: Option<(String, NodeKind, u64)>,
    /// The id of one of that type, if it is a class; and where it is declared, if it is a closure.
    pub example: Option<u32>,
    pub source: Option<String>,
    pub is_recursive: bool,
    /// Another path to most of them.
    pub also: Option<String>,
    /// The lines that allocated the total, and the own bytes; the largest first.
    pub lines: Vec<(StackEntry, u64)>,
    pub own_lines: Vec<(StackEntry, u64)>,
}

pub fn list(paths: &Paths<'_>, dominators: &Dominators, sites: Option<&AllocationSites>) -> Vec<Retainer> {
    let graph = paths.contents.graph;
    let all = &paths.all;
    let mut retained = dominators.retained_by(graph, all.len(), |node| paths.of(node) as usize);
    let mut totals: Vec<_> = all.iter().map(|path| Weight { value: path.own, count: path.nodes }).collect();
    let mut own = totals.clone();
    let least = (graph.totals.reached / RESOLUTION).max(1);
    let is_listed = |id: usize, total: Weight| total.value >= least || (all[id].parent == TOP && total.value > 0);
    let mut children = vec![Vec::new(); all.len()];
    for (id, path) in all.iter().enumerate().skip(1).rev() {
        let parent = path.parent as usize;
        let total = totals[id];
        totals[parent] += total;
        // A recursive path's nodes also dominate some that were folded into a path above it.
        retained[id] = retained[id].min(total.value);
        if matches!(all[parent].step, Step::Group(_)) {
            retained[parent] += retained[id];
        }
        if is_listed(id, total) { children[parent].push(id) } else { own[parent] += total }
    }

    let mut list = Vec::<Retainer>::new();
    let mut positions = HashMap::default();
    let mut waiting = vec![TOP as usize];
    while let Some(id) = waiting.pop() {
        children[id].sort_by_key(|&child| (totals[child].value, Reverse(child)));
        waiting.extend(&children[id]);
        if id != TOP as usize {
            let parent = positions.get(&all[id].parent).copied();
            let depth = parent.map_or(0, |parent: usize| list[parent].depth + 1);
            let total = totals[id].value;
            let retained = retained[id];
            let own = own[id];
            positions.insert(id as PathId, list.len());
            let described = describe(paths, id as PathId, parent.map(|parent| &list[parent]));
            list.push(Retainer { parent, depth, total, retained, own, ..described });
        }
    }
    if let Some(sites) = sites {
        add_lines(&mut list, paths, &positions, sites);
    }
    for (group, bytes) in [(NodeGroup::Unreached, graph.totals.unreached), (NodeGroup::Other, own[TOP as usize].value)]
    {
        insert_heading(&mut list, group, bytes);
    }
    list
}

fn describe(paths: &Paths<'_>, id: PathId, parent: Option<&Retainer>) -> Retainer {
    let contents = paths.contents;
    let path = &paths.all[id as usize];
    let is_first =
        matches!(path.step, Step::Named(_)) || matches!(paths.all[path.parent as usize].step, Step::Group(_));
    let mut name = parent.filter(|_| !is_first).map_or_else(String::new, |parent| match &parent.commonest {
        Some((class, NodeKind::Object, count)) if *count == parent.count => class.clone(),
        Some((_, NodeKind::Object, _)) => "object".to_owned(),
        _ => parent.name.clone(),
    });
    path.step.append_to(&mut name, contents);
    let other = path.other.filter(|_| 2 * path.other_lead >= path.count.max(1));
    let text = paths.text(id, None);
    let example = path.commonest().map(|(.., node)| node);
    Retainer {
        group: if let Step::Group(group) = path.step { Some(group) } else { parent.and_then(|parent| parent.group) },
        step: parent.and_then(|parent| text.strip_prefix(&parent.path)).unwrap_or_default().to_owned(),
        path: text,
        name,
        count: path.count,
        commonest: path.commonest().map(|(of, count, _)| (contents.type_name(of).to_owned(), of.kind, count)),
        example: example.and_then(|node| contents.object_id(node)),
        source: example.and_then(|node| contents.closure_source(node)),
        is_recursive: path.is_recursive,
        also: other.map(|(from, step)| paths.text(from, step)).filter(|text| !text.is_empty()),
        ..Retainer::default()
    }
}

fn add_lines(list: &mut [Retainer], paths: &Paths<'_>, positions: &HashMap<PathId, usize>, sites: &AllocationSites) {
    let mut sums = vec![[HashMap::<Site, u64>::default(), HashMap::default()]; list.len()];
    for ((path, site), bytes) in lines::by_path(paths, sites) {
        for (above, &position) in paths.lineage(path).filter_map(|path| positions.get(&path)).enumerate() {
            let [total, own] = &mut sums[position];
            [Some(total), (above == 0).then_some(own)].into_iter().flatten().for_each(|sums| {
                *sums.entry(site).or_default() += bytes;
            });
        }
    }
    for (retainer, sums) in list.iter_mut().zip(sums) {
        [retainer.lines, retainer.own_lines] = sums.map(|sums| {
            let mut sums = Vec::from_iter(sums);
            sums.sort_by_key(|&(site, bytes)| (Reverse(bytes), site.frame, site.line));
            let call = |site: Site| StackEntry { frame: sites.dictionary.frames[site.frame].clone(), line: site.line };
            sums.into_iter().map(|(site, bytes)| (call(site), bytes)).collect()
        });
    }
}

/// Adds bytes that have no path, at their place by size.
fn insert_heading(list: &mut Vec<Retainer>, group: NodeGroup, bytes: u64) {
    if bytes == 0 {
        return;
    }
    let place = list.iter().position(|other| other.depth == 0 && other.total < bytes).unwrap_or(list.len());
    list[place..].iter_mut().filter_map(|later| later.parent.as_mut()).for_each(|parent| *parent += 1);
    let path = group.to_string();
    let name = group.to_string();
    let own = Weight { value: bytes, count: 0 };
    list.insert(
        place,
        Retainer { group: Some(group), path, name, total: bytes, retained: bytes, own, ..Retainer::default() },
    );
}
