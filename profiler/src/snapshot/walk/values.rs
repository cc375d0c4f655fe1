//! From a `zval` to the node of its value.

use profiler_common::heap::*;
use profiler_common::layout::{STRING_BYTES, STRING_LENGTH, TYPE_NULL, TYPE_OBJECT};
use profiler_common::values::*;

use super::{NOBODY, Walk};
use crate::snapshot::allocator::UsedBlock;
use crate::snapshot::graph::{EdgeLabel, NameId, NodeId, NodeKind, Scalar};

#[derive(Clone, Copy)]
pub struct Zval {
    pub address: u64,
    pub value: u64,
    info: u32,
}

impl Zval {
    /// `bytes` has at least a `zval`'s.
    #[inline]
    pub fn new(address: u64, bytes: &[u8]) -> Self {
        let [value, info]: [u64; 2] = bytemuck::pod_read_unaligned(&bytes[..ZVAL_SIZE as usize]);
        Self { address, value, info: info as u32 }
    }

    #[inline]
    pub fn kind(self) -> u32 {
        self.info & 0xff
    }

    /// Not so for scalars, interned strings and immutable arrays.
    #[inline]
    pub fn is_counted(self) -> bool {
        self.info & ZVAL_IS_COUNTED != 0
    }
}

#[inline]
fn kind_of(php_type: u32) -> Option<NodeKind> {
    Some(match php_type {
        TYPE_STRING => NodeKind::String,
        TYPE_ARRAY => NodeKind::Array,
        TYPE_OBJECT => NodeKind::Object,
        TYPE_RESOURCE => NodeKind::Resource,
        TYPE_REFERENCE => NodeKind::Reference,
        _ => return None,
    })
}

impl<'a> Walk<'a> {
    /// Undefined where it wasn't copied.
    pub(super) fn zval(&self, address: u64) -> Zval {
        Zval::new(address, self.snapshot.bytes(address, ZVAL_SIZE.into()).unwrap_or(&[0; ZVAL_SIZE as usize]))
    }

    /// Those in a C array.
    #[inline]
    pub(super) fn zvals(&mut self, address: u64, count: u64) -> impl Iterator<Item = Zval> + use<'a> {
        let zvals = self.span(address, count, ZVAL_SIZE).chunks_exact(ZVAL_SIZE as usize);
        (0..).zip(zvals).map(move |(index, bytes)| Zval::new(address + index * u64::from(ZVAL_SIZE), bytes))
    }

    /// An edge to the value, if `from` keeps it alive.
    #[inline]
    pub(super) fn hold(&mut self, from: NodeId, label: EdgeLabel, zval: Zval) {
        if !zval.is_counted() {
            if zval.kind() == self.heap.type_pointer {
                self.scan_later(from, zval.address, 8);
            }
        } else if zval.kind() == TYPE_EXPRESSION {
            self.claim_and_scan(from, zval.value);
        } else {
            self.hold_pointer(from, label, zval.kind(), zval.value);
        }
    }

    /// [`Self::hold`] for a slot that PHP code can't name.
    pub(super) fn hold_in(&mut self, from: NodeId, slot: &'static str, zval: Zval) {
        if zval.is_counted() {
            let label = self.slot(slot);
            self.hold(from, label, zval);
        }
    }

    #[inline]
    pub(super) fn hold_pointer(&mut self, from: NodeId, label: EdgeLabel, php_type: u32, address: u64) {
        match self.value_node(php_type, address) {
            Some(node) => self.counted_edge(from, label, node),
            // Persistent values are from `malloc`, and `$GLOBALS` was once an array in the executor's globals.
            None if !self.allocator.covers(address) && self.snapshot.bytes(address, 8).is_some() => {}
            None => {
                self.bad_pointer("a value", address);
                let node = self.add(NodeKind::Unreadable, NameId::NONE, address);
                self.builder.edge_from(from, label, node);
            }
        }
    }

    #[inline]
    pub(super) fn counted_edge(&mut self, from: NodeId, label: EdgeLabel, node: NodeId) {
        let unexplained = &mut self.unexplained[node as usize];
        *unexplained = unexplained.saturating_sub(1);
        self.builder.edge_from(from, label, node);
    }

    /// A variable of the open node. Unlike an element, it is listed whatever its value.
    pub(super) fn variable(&mut self, from: NodeId, label: EdgeLabel, zval: Zval) {
        let zval = if zval.kind() == self.values.type_indirect { self.zval(zval.value) } else { zval };
        let scalar = match zval.kind() {
            _ if zval.is_counted() => return self.hold(from, label, zval),
            TYPE_NULL => Scalar::Null,
            kind @ (TYPE_FALSE | TYPE_TRUE) => Scalar::Bool(kind == TYPE_TRUE),
            TYPE_INTEGER => Scalar::Int(zval.value as i64),
            TYPE_FLOAT => Scalar::Float(f64::from_bits(zval.value)),
            kind @ (TYPE_STRING | TYPE_ARRAY) => {
                let node = self.constant_node(kind, zval.value);
                return self.builder.edge_from(from, label, node);
            }
            _ => return,
        };
        self.builder.scalar(label, scalar);
    }

    /// The node of a string or an array that needn't be in the heap.
    #[inline]
    pub(super) fn constant_node(&mut self, php_type: u32, address: u64) -> NodeId {
        self.value_node(php_type, address).or_else(|| self.outside.get(&address).copied()).unwrap_or_else(|| {
            let is_sound = !self.allocator.covers(address);
            if !is_sound {
                self.bad_pointer("a constant", address);
            }
            let kind = kind_of(php_type).filter(|_| is_sound).unwrap_or(NodeKind::Unreadable);
            let node = self.add(kind, NameId::NONE, address);
            self.builder.edge_from(self.interned, EdgeLabel::Through, node);
            self.outside.insert(address, node);
            node
        })
    }

    /// Holds a `zend_string *` that may be null or interned.
    pub(super) fn hold_string(&mut self, from: NodeId, label: EdgeLabel, string: u64) {
        if string != 0 && !self.is_immutable(string) && self.allocator.covers(string) {
            self.hold_pointer(from, label, TYPE_STRING, string);
        }
    }

    #[inline]
    pub(super) fn is_immutable(&self, counted: u64) -> bool {
        self.half(counted, COUNTED_TYPE) & COUNTED_IMMUTABLE != 0
    }

    /// The node of a value in the heap, which is added at first sight. `None` if no such value is there.
    #[inline]
    pub(super) fn value_node(&mut self, php_type: u32, address: u64) -> Option<NodeId> {
        let kind = kind_of(php_type)?;
        let block = self.allocator.block(address)?;
        match self.owners[block.index] {
            NOBODY => self.add_value(kind, address, block),
            owner => {
                let graph = self.builder.graph();
                (graph.address(owner) == address && graph.kind(owner) == kind).then_some(owner)
            }
        }
    }

    fn add_value(&mut self, kind: NodeKind, address: u64, block: UsedBlock) -> Option<NodeId> {
        let [count, info]: [u32; 2] = self.snapshot.get(address, 0u32)?;
        // Only an object can have something before it: what its C class keeps.
        let is_placed = address == block.start || kind == NodeKind::Object && address.is_multiple_of(8);
        if !is_placed || kind_of(info & COUNTED_TYPE_MASK) != Some(kind) {
            return None;
        }
        let (name, needed) = match kind {
            NodeKind::Object => self.class_and_size(address, block)?,
            NodeKind::String => {
                (NameId::NONE, self.word(address, STRING_LENGTH).checked_add(u64::from(STRING_BYTES) + 1)?)
            }
            NodeKind::Array => (NameId::NONE, ARRAY_SIZE.into()),
            _ => (NameId::NONE, block.size),
        };
        self.totals.allocation_overhead += block.size.checked_sub(needed)?;
        let node = self.add(kind, name, address);
        self.own(node, block);
        if info & COUNTED_IMMUTABLE == 0 {
            self.unexplained[node as usize] = count;
        }
        Some(node)
    }

    pub(super) fn open_reference(&mut self, node: NodeId, reference: u64) {
        self.hold(node, EdgeLabel::Through, self.zval(at(reference, REFERENCE_VALUE)));
        // A `zend_property_info_source_list` is tagged where it is a list, and not one property.
        let sources = self.word(reference, REFERENCE_SOURCES);
        if self.heap.reference_has_sources == 1 && sources & 1 == 1 {
            self.claim(node, sources);
        }
    }

    pub(super) fn open_resource(&mut self, node: NodeId, resource: u64) {
        self.scan_later(node, at(resource, self.heap.resource_data), 8);
    }
}
