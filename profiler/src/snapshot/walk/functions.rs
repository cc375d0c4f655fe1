//! `zend_op_array`: a function's code, which its copies share, and the state that each has of its own.

use profiler_common::layout::*;

use super::Walk;
use crate::snapshot::graph::{EdgeLabel, NameId, NodeId, NodeKind};

impl Walk<'_> {
    pub(super) fn is_user_code(&self, function: u64) -> bool {
        [USER_FUNCTION, EVAL_CODE].contains(&(self.half(function, FUNCTION_TYPE) & 0xff))
    }

    /// The first to lead to a function holds it: a parent class, before those that inherit its method.
    pub(super) fn hold_function(&mut self, from: NodeId, function: u64) {
        if self.is_user_code(function) && self.seen.insert(function) {
            let name = self.function_name(function);
            let node = self.add(NodeKind::Function, name, function);
            self.builder.edge_from(from, EdgeLabel::Through, node);
        }
    }

    pub(super) fn open_function(&mut self, node: NodeId, function: u64) {
        self.claim(node, function);
        self.function_state(node, function, |_, name| EdgeLabel::Static(name));
        // Code that opcache holds has nothing more in the heap.
        if self.claim(node, self.word(function, self.stack.function_oplines)).is_some() {
            self.code(node, function);
        }
        if self.allocator.covers(function) {
            // Its attributes, and what extensions keep for it.
            self.scan_later(node, function, self.heap.function_size.into());
        }
    }

    /// Its run-time cache and its static variables, for the open node.
    pub(super) fn function_state(
        &mut self,
        node: NodeId,
        function: u64,
        label: impl Fn(&mut Self, NameId) -> EdgeLabel,
    ) {
        // Before 8.2, a cache that isn't in the arena starts with the pointer to itself.
        if self.claim(node, self.word(function, self.heap.function_cache)).is_none() {
            self.claim(node, self.mapped(function, self.heap.function_cache));
        }
        let defaults = self.word(function, self.heap.function_defaults);
        let statics = match self.heap.function_statics {
            0 => defaults,
            offset => self.mapped(function, offset),
        };
        if self.claim(node, statics).is_some() {
            self.variables(node, node, statics, label);
        }
        if self.claim(node, defaults).is_some() {
            for (_, zval) in self.claim_table(node, defaults) {
                self.hold_in(node, "defaults", zval);
            }
        }
    }

    fn code(&mut self, node: NodeId, function: u64) {
        let heap = self.heap;
        let values = self.values;
        let ranges = heap.function_ranges;
        let handlers = heap.function_ranges.wrapping_add(8);
        for offset in [heap.function_literals, self.stack.function_refcount, ranges, handlers] {
            self.claim(node, self.word(function, offset));
        }
        // With a return type, `arg_info` points past the first entry, which may be the only one.
        let has_return_type = self.half(function, FUNCTION_FLAGS) & heap.acc_return_type != 0;
        self.claim_and_scan(node, self.word(function, heap.function_arguments).wrapping_sub(has_return_type.into()));
        let variables = self.word(function, values.function_variables);
        let label = self.slot("variable names");
        self.claim(node, variables);
        for name in self.pointers(variables, self.half(function, values.function_variable_count).into()) {
            self.hold_string(node, label, name);
        }
        let literals = self.half(function, heap.function_literal_count);
        for zval in self.zvals(self.word(function, heap.function_literals), literals.into()) {
            self.hold_in(node, "literals", zval);
        }
        self.hold_comment(node, self.word(function, heap.function_comment));
        if heap.function_inner != 0 {
            let list = self.word(function, heap.function_inner);
            let count = self.half(function, heap.function_inner_count);
            self.claim(node, list);
            for inner in self.pointers(list, count.into()) {
                self.hold_function(node, inner);
            }
        }
    }

    pub(super) fn hold_comment(&mut self, node: NodeId, comment: u64) {
        if comment != 0 {
            let label = self.slot("doc comment");
            self.hold_string(node, label, comment);
        }
    }
}
