//! One object, and everything that refers to it.

use foldhash::HashSet;
use indexmap::IndexMap;

use super::step::Step;
use super::{Analysis, Standing};
use crate::snapshot::graph::{NodeId, NodeKind};

pub struct Inspected {
    pub id: u32,
    pub node: NodeId,
    pub class: String,
    /// Where it is declared, if it is a closure.
    pub source: Option<String>,
    pub own: u64,
    pub retained: u64,
    pub refcount: Option<u32>,
    pub standing: Standing,
    /// Nearest the roots first.
    pub references: Vec<Reference>,
}

pub struct Reference {
    pub path: String,
    /// How many references read like this.
    pub count: u64,
    /// The class or kind of the first that holds one, and its id if it is an object.
    pub holder: String,
    pub holder_id: Option<u32>,
    pub is_weak: bool,
}

impl Analysis<'_> {
    /// `None` if no object has this `spl_object_id()`.
    pub fn inspect(&self, id: u32) -> Option<Inspected> {
        let contents = self.contents;
        let graph = self.contents.graph;
        let node = graph.nodes().find(|&node| contents.object_id(node) == Some(id))?;
        // A variable that is bound with `&` holds the object through a `zend_reference`.
        let is_alias =
            |&alias: &NodeId| graph.kind(alias) == NodeKind::Reference && graph.held_by(alias).any(|to| to == node);
        let targets: HashSet<_> = graph.nodes().filter(is_alias).chain([node]).collect();

        let mut found = IndexMap::<_, (NodeId, u64)>::new();
        for source in graph.nodes().filter(|&source| graph.kind(source) != NodeKind::Reference) {
            for &edge in graph.edges(source).iter().filter(|edge| targets.contains(&edge.target)) {
                let way = (self.paths.of(source), Step::exact(contents, source, edge), edge.is_weak());
                found.entry(way).or_insert((source, 0)).1 += 1;
            }
        }
        let references = found.into_iter().map(|((path, step, is_weak), (source, count))| Reference {
            path: self.paths.text(path, step),
            count,
            holder: match graph.kind(source) {
                NodeKind::Root => "global",
                NodeKind::Internal => "engine",
                _ => contents.type_name(graph.type_of(source)),
            }
            .to_owned(),
            holder_id: contents.object_id(source),
            is_weak,
        });
        Some(Inspected {
            id,
            node,
            class: contents.type_name(graph.type_of(node)).to_owned(),
            source: contents.closure_source(node),
            own: graph.size(node),
            retained: self.dominators.retained_by(graph, 2, |other| usize::from(other == node))[1],
            refcount: contents.refcount(node),
            standing: self.standing(node),
            references: references.collect(),
        })
    }
}
