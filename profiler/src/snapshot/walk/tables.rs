//! `zend_array`, as a PHP array and as the engine's tables.

use profiler_common::heap::*;
use profiler_common::values::*;

use super::Walk;
use super::values::Zval;
use crate::php::array::{ArrayHeader, ArrayKey};
use crate::snapshot::graph::{EdgeLabel, NameId, NodeId};

impl<'a> Walk<'a> {
    #[inline]
    fn header(&self, table: u64) -> ArrayHeader {
        ArrayHeader::new(self.snapshot.get(table, 0u32).unwrap_or_default(), &self.values)
    }

    /// The elements that are set, in order.
    pub(super) fn elements(&mut self, table: u64) -> impl Iterator<Item = (ArrayKey, Zval)> + use<'a> {
        self.elements_of(self.header(table))
    }

    #[inline]
    fn elements_of(&mut self, header: ArrayHeader) -> impl Iterator<Item = (ArrayKey, Zval)> + use<'a> {
        let bytes = self.span(header.data, header.used.into(), header.element_size);
        header.elements(bytes).map(|(key, address, element)| (key, Zval::new(address, element)))
    }

    /// Gives `owner` the block of a table's elements, and lists them unless another node has that block.
    #[inline]
    pub(super) fn claim_elements(
        &mut self,
        owner: NodeId,
        table: u64,
    ) -> impl Iterator<Item = (ArrayKey, Zval)> + use<'a> {
        let mut header = self.header(table);
        if let Some(block) = self.claim(owner, header.data) {
            let bytes = |elements: u32| (u64::from(elements) * u64::from(header.element_size)).min(block.size);
            self.totals.array_overhead += bytes(header.capacity).saturating_sub(bytes(header.count));
            self.totals.allocation_overhead += block.size.saturating_sub(header.hash_size + bytes(header.capacity));
        } else if header.used != 0 && self.allocator.covers(header.data) {
            self.bad_pointer("an array's table", header.data);
            header.used = 0;
        }
        self.elements_of(header)
    }

    /// [`Self::claim_elements`] for one of the engine's tables, whose keys no path shows.
    pub(super) fn claim_table(&mut self, owner: NodeId, table: u64) -> Vec<(ArrayKey, Zval)> {
        let elements: Vec<_> = self.claim_elements(owner, table).collect();
        for (key, _) in &elements {
            if let ArrayKey::String(string) = *key {
                self.hold_string(owner, EdgeLabel::KeyItself, string);
            }
        }
        elements
    }

    /// Whether a block that nothing is known of holds a `zend_array` whose elements no node has.
    pub(super) fn is_stray_array(&self, table: u64) -> bool {
        let ArrayHeader { hash_size, data, used, count, capacity, .. } = self.header(table);
        let has_data = match self.unclaimed(data) {
            Some(block) => data - block.start == hash_size,
            None => used == 0 && !self.allocator.covers(data),
        };
        let is_array = self.half(table, COUNTED_TYPE) & COUNTED_TYPE_MASK == TYPE_ARRAY;
        is_array && has_data && capacity.is_power_of_two() && count <= used && used <= capacity
    }

    /// `ZEND_HASH_FILL_PACKED` writes elements past the count, and updates that when it is done.
    pub(super) fn scan_unfilled(&mut self, node: NodeId, array: u64) {
        let ArrayHeader { is_packed, element_size, data, used, capacity, .. } = self.header(array);
        let bytes = |elements: u32| u64::from(elements) * u64::from(element_size);
        if is_packed {
            self.scan_last(node, data.wrapping_add(bytes(used)), bytes(capacity.saturating_sub(used)));
        }
    }

    pub(super) fn open_array(&mut self, node: NodeId, array: u64) {
        // One outside the heap is immutable, and so is all that is in it.
        if self.allocator.covers(array) {
            self.hold_elements(node, array, EdgeLabel::Key);
        }
    }

    /// `by_key` makes a label from the node of a key.
    #[inline]
    pub(super) fn hold_elements(&mut self, node: NodeId, table: u64, by_key: fn(NodeId) -> EdgeLabel) {
        for (key, zval) in self.claim_elements(node, table) {
            let label = match key {
                ArrayKey::Index(index) => EdgeLabel::Index(index),
                ArrayKey::String(string) => {
                    self.hold_string(node, EdgeLabel::KeyItself, string);
                    if zval.is_counted() { by_key(self.constant_node(TYPE_STRING, string)) } else { EdgeLabel::Through }
                }
            };
            self.hold(node, label, zval);
        }
    }

    /// The variables of the open node, from a table of them by name. `owner` is given the table.
    pub(super) fn variables(
        &mut self,
        node: NodeId,
        owner: NodeId,
        table: u64,
        label: impl Fn(&mut Self, NameId) -> EdgeLabel,
    ) {
        for (key, zval) in self.claim_table(owner, table) {
            let name = match key {
                ArrayKey::String(string) => self.name(string),
                ArrayKey::Index(index) => self.builder.name(index.to_string()),
            };
            let label = label(self, name);
            self.variable(node, label, zval);
        }
    }
}
