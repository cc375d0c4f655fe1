//! Bytes by kind of node, and by class.

use std::cmp::Reverse;

use strum::VariantArray;

use super::dominators::Dominators;
use crate::model::Text;
use crate::snapshot::graph::{Graph, NodeKind};

#[derive(Debug)]
pub struct KindSum {
    pub kind: NodeKind,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Debug)]
pub struct Class {
    pub name: Text,
    pub count: u64,
    pub own: u64,
    pub retained: u64,
}

/// Nodes that lie outside the heap, such as opcache's, aren't counted.
pub fn by_kind(graph: &Graph) -> Vec<KindSum> {
    let mut sums: Vec<_> = NodeKind::VARIANTS.iter().map(|&kind| KindSum { kind, count: 0, bytes: 0 }).collect();
    for node in graph.nodes() {
        let sum = &mut sums[graph.kind(node) as usize];
        let size = graph.size(node);
        sum.count += u64::from(size > 0);
        sum.bytes += size;
    }
    sums.retain(|sum| sum.bytes > 0);
    sums.sort_by_key(|sum| Reverse(sum.bytes));
    sums
}

pub fn by_class(graph: &Graph, dominators: &Dominators) -> Vec<Class> {
    let retained = dominators.retained_by(graph, graph.types().len(), |node| graph.type_id(node) as usize);
    let mut own = vec![(0, 0); retained.len()];
    for node in graph.nodes() {
        let (count, bytes) = &mut own[graph.type_id(node) as usize];
        *count += 1;
        *bytes += graph.size(node);
    }
    let types = graph.types().zip(own).zip(retained);
    let mut classes: Vec<_> = (types.filter(|((of, (count, _)), _)| of.kind == NodeKind::Object && *count > 0))
        .map(|((of, (count, own)), retained)| Class { name: graph.name(of.name).clone(), count, own, retained })
        .collect();
    classes.sort_by(|a, b| b.retained.cmp(&a.retained).then_with(|| a.name.cmp(&b.name)));
    classes
}
