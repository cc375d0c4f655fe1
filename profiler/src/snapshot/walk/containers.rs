//! The containers of ext/spl, and `WeakMap`. Their structures are private to C files, so only what has stayed put
//! from 7.3 to 8.5 is relied on. Each function takes the address of the container's own fields.

use profiler_common::layout::TYPE_OBJECT;
use profiler_common::values::*;

use super::Walk;
use crate::php::array::ArrayKey;
use crate::snapshot::graph::{EdgeLabel, NodeId};

/// `spl_fixedarray.elements`, after `size`.
const FIXED_ELEMENTS: u32 = 8;
/// `spl_ptr_llist_element.next`, after `prev`.
const LIST_NEXT: u32 = 8;
/// `spl_ptr_heap.count`, after `elements` and three functions.
const HEAP_COUNT: u32 = 32;

impl Walk<'_> {
    pub(super) fn weak_edge(&mut self, from: NodeId, slot: &'static str, object: u64) {
        if let Some(target) = self.value_node(TYPE_OBJECT, object) {
            let label = EdgeLabel::Weak(self.fixed_name(slot));
            self.builder.edge_from(from, label, target);
        }
    }

    /// `zend_weakmap` starts with a table by the address of each key: since 8.2, shifted right by three bits.
    pub(super) fn weak_map(&mut self, node: NodeId, map: u64) {
        for (position, (key, zval)) in (0..).zip(self.claim_elements(node, map)) {
            if let ArrayKey::Index(key) = key {
                let key = key as u64;
                self.weak_edge(node, "key", if self.allocator.covers(key) { key } else { key << 3 });
            }
            self.hold(node, EdgeLabel::Index(position), zval);
        }
    }

    /// A table of `spl_SplObjectStorageElement`, each of which starts with its object and ends with its data.
    pub(super) fn object_storage(&mut self, node: NodeId, storage: u64) {
        for (position, (_, pointer)) in (0..).zip(self.claim_table(node, storage)) {
            if let Some(element) = self.claim_part(node, pointer.value) {
                self.hold_pointer(node, EdgeLabel::KeyItself, TYPE_OBJECT, self.word(pointer.value, 0));
                self.hold(node, EdgeLabel::Index(position), self.zval(element));
            }
        }
    }

    pub(super) fn fixed_array(&mut self, node: NodeId, array: u64) {
        let elements = self.word(array, FIXED_ELEMENTS);
        if self.claim(node, elements).is_some() {
            for (index, zval) in (0..).zip(self.zvals(elements, self.word(array, 0))) {
                self.hold(node, EdgeLabel::Index(index), zval);
            }
        }
    }

    /// The object points to an `spl_ptr_llist`, and that to its first element.
    pub(super) fn linked_list(&mut self, node: NodeId, object: u64) {
        let list = self.word(object, 0);
        self.claim(node, list);
        let mut element = self.word(list, 0);
        let mut index = 0;
        while element != 0
            && let Some(data) = self.claim_part(node, element)
        {
            self.hold(node, EdgeLabel::Index(index), self.zval(data));
            element = self.word(element, LIST_NEXT);
            index += 1;
        }
    }

    /// The object points to an `spl_ptr_heap`, and that to its elements.
    pub(super) fn binary_heap(&mut self, node: NodeId, object: u64, element_size: u32) {
        let heap = self.word(object, 0);
        let elements = self.word(heap, 0);
        if self.claim(node, heap).and_then(|_| self.claim(node, elements)).is_some() {
            let per_element = i64::from(element_size / ZVAL_SIZE).max(1);
            let count = u64::from(self.half(heap, HEAP_COUNT)) * per_element as u64;
            for (index, zval) in (0..).zip(self.zvals(elements, count)) {
                self.hold(node, EdgeLabel::Index(index / per_element), zval);
            }
        }
    }

    /// Claims an element that is a block of its own, and gives the address of the `zval` that it ends with.
    fn claim_part(&mut self, node: NodeId, element: u64) -> Option<u64> {
        let block = self.claim(node, element);
        if block.is_none() {
            self.bad_pointer("a container's element", element);
        }
        Some(block?.end().saturating_sub(ZVAL_SIZE.into()))
    }
}
