//! Picks the few paths that explain a heap.

use std::collections::BTreeMap;

use super::{Digest, NodeGroup, Retainer};
use crate::snapshot::graph::NodeKind;

/// A holder has at least one part in this many of the heap.
const LEAST_PART: u64 = 20;
/// Every script has a few hundred kilobytes of stack and arena, and the object store grows with the objects.
const LEAST_OF_ENGINE: u64 = 1 << 20;
const LEAST_PART_OF_ENGINE: u64 = 5;
/// A function that is on the stack this often is recursing.
const DEEP: u64 = 500;

pub struct Holder<'a> {
    /// The last path before the memory spreads out, typically one array.
    pub at: &'a Retainer,
    /// What it has many of.
    pub items: Option<&'a Retainer>,
    pub bulk: Option<Bulk<'a>>,
}

/// Where much of a holder's memory is, if that is further down.
pub enum Bulk<'a> {
    At(&'a str, u64),
    /// A property that occurs at many depths, as in a tree, and at least how many bytes it has.
    Spread(&'a str, u64),
}

impl Holder<'_> {
    /// Whether it is the frames of a function that has called itself very often.
    pub fn is_recursion(&self) -> bool {
        matches!(self.at.commonest, Some((_, NodeKind::Frame, calls)) if calls >= DEEP) && self.at.depth == 0
    }
}

impl Digest {
    /// The largest first.
    pub fn holders(&self) -> Vec<Holder<'_>> {
        let list = &self.retainers;
        let is_large = |&position: &usize| list[position].total >= self.whole() / LEAST_PART;
        let below = |at: usize| (at + 1..list.len()).take_while(move |&later| list[later].depth > list[at].depth);
        let least_of_engine = LEAST_OF_ENGINE.max(self.whole() / LEAST_PART_OF_ENGINE);
        let is_start = |&top: &usize| match list[top].group {
            None => list[top].depth == 0,
            Some(NodeGroup::Engine) => list[top].depth == 1 && list[top].total >= least_of_engine,
            Some(_) => false,
        };
        let mut waiting: Vec<_> = (0..list.len()).filter(is_start).filter(is_large).collect();
        let mut holders = Vec::new();
        while let Some(position) = waiting.pop() {
            let at = &list[position];
            let children = || below(position).filter(|&child| list[child].depth == at.depth + 1);
            let is_narrow = |&child: &usize| list[child].count <= at.count && !list[child].is_recursive;
            let narrow: Vec<_> = children().filter(is_large).filter(is_narrow).collect();
            let mut holder = Holder { at, items: None, bulk: None };
            if !holder.is_recursion() && narrow.iter().map(|&child| list[child].total).sum::<u64>() > at.total / 4 * 3 {
                waiting.extend(narrow);
                continue;
            }
            let items = children().find(|&child| list[child].count > at.count && list[child].total >= at.total / 4);
            holder.items = items.map(|items| &list[items]);
            let inner = || below(position).filter(|&inner| Some(inner) != items).map(|inner| &list[inner]);
            let least = at.total / 3;
            let fullest = inner().max_by_key(|path| path.own.value).map(|path| (&*path.path, path.own.value));
            let branch = narrow.first().map(|&child| (&*list[child].path, list[child].total));
            let spread = || costliest_property(inner()).filter(|&(_, bytes)| bytes >= least);
            holder.bulk = match fullest.into_iter().chain(branch).find(|&(_, bytes)| bytes >= least) {
                Some((path, bytes)) => Some(Bulk::At(path, bytes)),
                None => spread().map(|(step, bytes)| Bulk::Spread(step, bytes)),
            };
            holders.push(holder);
        }
        holders.sort_by(|a, b| b.at.total.cmp(&a.at.total).then_with(|| a.at.path.cmp(&b.at.path)));
        holders
    }
}

fn costliest_property<'a>(paths: impl Iterator<Item = &'a Retainer>) -> Option<(&'a str, u64)> {
    let mut sums = BTreeMap::<_, u64>::new();
    for path in paths.filter(|path| path.step.starts_with("->")) {
        *sums.entry(&*path.step).or_default() += path.own.value;
    }
    sums.into_iter().max_by_key(|&(_, bytes)| bytes)
}
