//! `zend_class_entry`: static properties, constants, methods and defaults.

use profiler_common::heap::*;
use profiler_common::values::*;

use super::Walk;
use crate::php::array::ArrayKey;
use crate::snapshot::graph::{EdgeLabel, NodeId, NodeKind, ROOT};

/// In a `zend_class_mutable_data`, after `default_properties_table`.
const MUTABLE_CONSTANTS: u32 = 8;
/// `ZEND_PROPERTY_HOOK_COUNT`
const HOOKS: u64 = 2;

impl Walk<'_> {
    pub(super) fn is_user_class(&self, class: u64) -> bool {
        self.half(class, 0) & 0xff == USER_CLASS
    }

    /// Where a class that lies in opcache or is written in C keeps what this request has changed, or 0.
    fn mutable_data(&self, class: u64) -> u64 {
        if self.heap.class_mutable == 0 { 0 } else { self.mapped(class, self.heap.class_mutable) }
    }

    pub(super) fn hold_class(&mut self, class: u64) {
        let has_state = || self.mapped(class, CLASS_STATICS) != 0 || self.mutable_data(class) != 0;
        // An alias leads to a class a second time.
        if (self.is_user_class(class) || has_state()) && self.seen.insert(class) {
            let name = self.builder.name(self.class_text(class));
            let node = self.add(NodeKind::Class, name, class);
            self.builder.edge_from(ROOT, EdgeLabel::Through, node);
        }
    }

    pub(super) fn open_class(&mut self, node: NodeId, class: u64) {
        let statics = self.mapped(class, CLASS_STATICS);
        self.claim(node, statics);
        self.properties(node, class, statics);
        let slots = self.half(class, CLASS_SLOT_COUNT);
        let static_defaults = self.word(class, CLASS_STATIC_DEFAULTS);
        self.defaults(node, self.word(class, CLASS_DEFAULTS), slots);
        if static_defaults != statics {
            self.defaults(node, static_defaults, self.half(class, CLASS_STATIC_COUNT));
        }
        self.class_constants(node, at(class, CLASS_CONSTANTS));
        let mutable = self.mutable_data(class);
        if mutable != 0 {
            self.defaults(node, self.word(mutable, 0), slots);
            self.class_constants(node, self.word(mutable, MUTABLE_CONSTANTS));
        }
        for (_, method) in self.claim_table(node, at(class, CLASS_METHODS)) {
            self.hold_function(node, method.value);
        }
        if self.allocator.covers(class) {
            self.hold_comment(node, self.word(class, self.heap.class_comment));
            // Its interfaces, traits and attributes.
            self.scan_later(node, class, self.heap.class_size.into());
        }
    }

    fn properties(&mut self, node: NodeId, class: u64, statics: u64) {
        for (key, info) in self.claim_table(node, at(class, self.values.class_properties)) {
            let (ArrayKey::String(name), info) = (key, info.value) else { continue };
            if statics != 0 && self.half(info, PROPERTY_FLAGS) & self.values.acc_static != 0 {
                // One that is inherited only points to its parent's, and holds nothing.
                let index = u64::from(self.half(info, PROPERTY_OFFSET));
                let zval = self.zval(statics.wrapping_add(index * u64::from(ZVAL_SIZE)));
                if zval.is_counted() {
                    let label = EdgeLabel::Static(self.name(name));
                    self.hold(node, label, zval);
                }
            }
            if self.allocator.covers(info) && self.seen.insert(info) {
                self.hold_comment(node, self.word(info, PROPERTY_COMMENT));
                self.scan_later(node, info, self.heap.property_size.into());
            }
            let hooks = if self.heap.property_hooks == 0 { 0 } else { self.word(info, self.heap.property_hooks) };
            for hook in self.pointers(hooks, if hooks == 0 { 0 } else { HOOKS }) {
                self.hold_function(node, hook);
            }
        }
    }

    fn defaults(&mut self, node: NodeId, table: u64, count: u32) {
        if self.allocator.covers(table) && self.seen.insert(table) {
            self.claim(node, table);
            for zval in self.zvals(table, count.into()) {
                self.hold_in(node, "defaults", zval);
            }
        }
    }

    /// An enum's cases are among them.
    fn class_constants(&mut self, node: NodeId, table: u64) {
        for (key, constant) in self.claim_table(node, table) {
            if let ArrayKey::String(name) = key
                && self.allocator.covers(constant.value)
                && self.seen.insert(constant.value)
            {
                let label = EdgeLabel::Constant(self.name(name));
                self.hold(node, label, self.zval(constant.value));
                self.hold_comment(node, self.word(constant.value, CLASS_CONSTANT_COMMENT));
            }
        }
    }
}
