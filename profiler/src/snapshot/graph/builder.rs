//! Builds a [`Graph`] breadth first. The list of nodes is the queue, so there is no other, and no recursion.

use strum::VariantArray;

use super::ids::{NameId, NodeId};
use super::label::{CAPACITY, Packed};
use super::{Edge, EdgeLabel, FramePosition, Graph, HeapTotals, NodeKind, Scalar, TYPE_BITS, Type, TypeId};
use crate::model::Text;

/// Nodes are added at any time, and opened in the same order. Edges leave the node that is open, which at
/// first is the root.
pub struct Builder {
    graph: Graph,
    /// Edges that leave a node which wasn't open at the time.
    late: Vec<(NodeId, Edge)>,
}

impl Builder {
    pub fn new() -> Self {
        let mut builder = Self { graph: Graph::default(), late: Vec::new() };
        builder.name("");
        builder.graph.types.extend(NodeKind::VARIANTS.iter().map(|&kind| Type { kind, name: NameId::NONE }));
        builder.add(NodeKind::Root, NameId::NONE, 0, 0);
        builder.open_next();
        builder
    }

    /// For the kind, address and size of a node that has been added. Edges can't be read yet.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Once this is true, adding more would mislabel edges.
    pub fn is_full(&self) -> bool {
        self.graph.identities.len().max(self.graph.edges.len() / 8) >= CAPACITY
    }

    pub fn name(&mut self, name: impl AsRef<[u8]>) -> NameId {
        NameId(self.graph.names.insert_full(Text::new(name)).0 as u32)
    }

    /// The address loses its low three bits.
    pub fn add(&mut self, kind: NodeKind, name: NameId, address: u64, size: u64) -> NodeId {
        let node = self.graph.identities.len() as NodeId;
        let type_id = self.type_id(Type { kind, name });
        self.graph.identities.push(address >> 3 << TYPE_BITS | u64::from(type_id));
        self.graph.sizes.push(0);
        self.grow(node, size);
        node
    }

    /// When the table of types is full, a node keeps only its kind.
    fn type_id(&mut self, of: Type) -> TypeId {
        let types = &mut self.graph.types;
        let index = match of.name {
            NameId::NONE => None,
            _ if types.len() < 1 << TYPE_BITS => Some(types.insert_full(of).0),
            _ => types.get_index_of(&of),
        };
        index.unwrap_or(of.kind as usize) as TypeId
    }

    /// Charges a node for another block that it owns.
    pub fn grow(&mut self, node: NodeId, bytes: u64) {
        let size = self.graph.size(node).saturating_add(bytes);
        let short = u32::try_from(size).unwrap_or(u32::MAX);
        self.graph.sizes[node as usize] = short;
        if short == u32::MAX {
            self.graph.huge_sizes.insert(node, size);
        }
    }

    /// Closes the open node and opens the next, if there is one yet.
    pub fn open_next(&mut self) -> Option<NodeId> {
        let next = self.graph.starts.len();
        (next < self.graph.identities.len()).then(|| {
            self.graph.starts.push(self.graph.edges.len() as u32);
            next as NodeId
        })
    }

    fn open(&self) -> NodeId {
        self.graph.starts.len() as NodeId - 1
    }

    /// One for each reference that PHP counts, so that garbage can be told from what C code holds.
    pub fn edge(&mut self, label: EdgeLabel, target: NodeId) {
        let label = Packed::new(label, &mut self.graph.wide_keys);
        self.graph.edges.push(Edge { target, label });
    }

    /// An edge from any node. It costs more where that isn't the open one.
    #[inline]
    pub fn edge_from(&mut self, source: NodeId, label: EdgeLabel, target: NodeId) {
        if source == self.open() {
            return self.edge(label, target);
        }
        self.late.push((source, Edge { target, label: Packed::new(label, &mut self.graph.wide_keys) }));
    }

    /// A variable of the open frame.
    pub fn scalar(&mut self, label: EdgeLabel, value: Scalar) {
        let node = self.open();
        let label = Packed::new(label, &mut self.graph.wide_keys);
        self.graph.scalars.push((node, label, value));
    }

    /// Where the open frame is in its code.
    pub fn call(&mut self, file: NameId, line: u32) {
        let node = self.open();
        self.graph.calls.push(FramePosition { node, file, line });
    }

    pub fn finish(mut self, totals: HeapTotals) -> Graph {
        let end = self.graph.edges.len() as u32;
        self.graph.starts.resize(self.graph.identities.len() + 1, end);
        self.merge_late();
        Graph { totals, ..self.graph }
    }

    /// Puts each late edge after the others of its node. Working backwards needs no second list.
    fn merge_late(&mut self) {
        let Graph { edges, starts, .. } = &mut self.graph;
        self.late.sort_by_key(|&(source, _)| source);
        let mut end = edges.len();
        let mut unmoved = starts.len();
        edges.extend(self.late.iter().map(|&(_, edge)| edge));
        for (earlier, &(source, edge)) in self.late.iter().enumerate().rev() {
            let next = source as usize + 1;
            if next < unmoved {
                let start = starts[next] as usize;
                edges.copy_within(start..end, start + earlier + 1);
                starts[next..unmoved].iter_mut().for_each(|start| *start += earlier as u32 + 1);
                end = start;
                unmoved = next;
            }
            edges[end + earlier] = edge;
        }
    }
}
