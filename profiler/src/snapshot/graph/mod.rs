//! What is in a heap and what refers to what, in 16 bytes a node and 8 an edge.
//!
//! The root's edges lead to call frames, global variables, classes and functions. A node that no
//! strong edge leads to from there is garbage, or is held by C code. The object store is such a
//! non-holder: its objects become nodes, and it needs no edges.

mod builder;
mod ids;
mod kind;
mod label;
mod totals;

use std::ops::Range;

use foldhash::HashMap;
use indexmap::IndexSet;

pub use self::ids::{NameId, NodeId, ROOT};
pub use builder::Builder;
pub use kind::NodeKind;
pub use label::EdgeLabel;
pub use totals::HeapTotals;

use crate::model::Text;

/// What nodes are counted by: an object's class, a frame's function, or only a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub kind: NodeKind,
    pub name: NameId,
}

/// An index into [`Graph::types`].
pub type TypeId = u32;
/// A type's id fills the bits that an aligned 48-bit address leaves of a word.
const TYPE_BITS: u32 = 19;

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub target: NodeId,
    label: label::Packed,
}

impl Edge {
    /// A weak edge keeps nothing alive.
    pub fn is_weak(self) -> bool {
        self.label.is_weak()
    }
}

/// Where a [`NodeKind::Frame`] is in its code.
#[derive(Clone, Copy, Debug)]
pub struct FramePosition {
    pub node: NodeId,
    pub file: NameId,
    pub line: u32,
}

/// A value that takes no memory of its own, and so is no node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
}

#[derive(Default)]
pub struct Graph {
    /// Each node's address and type.
    identities: Vec<u64>,
    /// `u32::MAX` stands for an entry in `huge_sizes`.
    sizes: Vec<u32>,
    huge_sizes: HashMap<NodeId, u64>,
    /// Where each node's edges start, and at last where they all end.
    starts: Vec<u32>,
    edges: Vec<Edge>,
    /// Integer keys that don't fit in a label.
    wide_keys: Vec<i64>,
    types: IndexSet<Type, foldhash::fast::RandomState>,
    names: IndexSet<Text, foldhash::fast::RandomState>,
    /// Both in the order of their nodes.
    calls: Vec<FramePosition>,
    scalars: Vec<(NodeId, label::Packed, Scalar)>,
    pub totals: HeapTotals,
}

impl Graph {
    pub fn nodes(&self) -> Range<NodeId> {
        0..self.identities.len() as NodeId
    }

    /// For a PHP value, where its `zend_refcounted_h` is. 0 for a node that only groups others.
    pub fn address(&self, node: NodeId) -> u64 {
        self.identities[node as usize] >> TYPE_BITS << 3
    }

    /// What PHP's allocator charges for the node's own blocks. 0 for what lies outside the heap.
    pub fn size(&self, node: NodeId) -> u64 {
        match self.sizes[node as usize] {
            u32::MAX => self.huge_sizes[&node],
            size => size.into(),
        }
    }

    pub fn type_id(&self, node: NodeId) -> TypeId {
        (self.identities[node as usize] & ((1 << TYPE_BITS) - 1)) as TypeId
    }

    pub fn type_of(&self, node: NodeId) -> Type {
        self.types[self.type_id(node) as usize]
    }

    pub fn kind(&self, node: NodeId) -> NodeKind {
        self.type_of(node).kind
    }

    pub fn types(&self) -> impl ExactSizeIterator<Item = Type> {
        self.types.iter().copied()
    }

    pub fn name(&self, name: NameId) -> &Text {
        &self.names[name.0 as usize]
    }

    pub fn edges(&self, node: NodeId) -> &[Edge] {
        &self.edges[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// The targets of a node's strong edges.
    pub fn held_by(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.edges(node).iter().filter(|edge| !edge.is_weak()).map(|edge| edge.target)
    }

    pub fn label(&self, edge: Edge) -> EdgeLabel {
        edge.label.unpack(&self.wide_keys)
    }

    pub fn call(&self, frame: NodeId) -> Option<FramePosition> {
        self.calls.binary_search_by_key(&frame, |call| call.node).ok().map(|index| self.calls[index])
    }

    pub fn scalars(&self, node: NodeId) -> impl Iterator<Item = (EdgeLabel, Scalar)> {
        let from = &self.scalars[self.scalars.partition_point(|scalar| scalar.0 < node)..];
        let own = from.iter().take_while(move |scalar| scalar.0 == node);
        own.map(|&(_, label, scalar)| (label.unpack(&self.wide_keys), scalar))
    }
}
