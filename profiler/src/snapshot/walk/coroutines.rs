//! The objects that hold code and its variables: closures, generators and Fibers.

use profiler_common::heap::*;
use profiler_common::layout::*;
use profiler_common::values::*;

use super::Walk;
use crate::snapshot::allocator::UsedBlock;
use crate::snapshot::graph::{EdgeLabel, NodeId};

impl Walk<'_> {
    /// In zend_closures.c, the object is followed by a copy of its function, and that by `this_ptr`.
    pub(super) fn closure(&mut self, node: NodeId, closure: u64) {
        let function = at(closure, OBJECT_SIZE);
        let this = EdgeLabel::Variable(self.fixed_name("this"));
        self.hold(node, this, self.zval(at(function, self.heap.function_size)));
        if !self.is_user_code(function) {
            return;
        }
        if self.half(function, FUNCTION_FLAGS) & self.stack.acc_fake_closure == 0 {
            self.function_state(node, function, |walk, name| walk.closure_variable(function, name));
        } else {
            // It was made from a named function, whose state it may share.
            self.scan_later(node, function, self.heap.function_size.into());
        }
        self.closure_code.entry(self.word(function, self.stack.function_oplines)).or_insert(function);
    }

    /// A closure keeps its opcodes when the script that declared it has ended.
    pub(super) fn code_of_closures(&mut self) {
        for (opcodes, function) in std::mem::take(&mut self.closure_code) {
            if self.unclaimed(opcodes).is_some() {
                let group = self.group("code of closures");
                self.hold_function(group, function);
            }
        }
    }

    pub(super) fn generator(&mut self, node: NodeId, generator: u64, block: UsedBlock) {
        let values = self.zvals(at(generator, self.heap.generator_value), 3);
        for (slot, zval) in ["current", "key", "return value"].into_iter().zip(values) {
            self.hold_in(node, slot, zval);
        }
        self.hold_in(node, "yield from", self.zval(at(generator, self.heap.generator_values)));
        let delegate = self.word(generator, self.stack.generator_delegate);
        if delegate != 0 {
            let label = self.slot("yield from");
            self.hold_pointer(node, label, TYPE_OBJECT, delegate);
        }
        let frame = self.word(generator, self.stack.generator_frame);
        if frame != 0 {
            self.hold_frame(node, node, frame);
        }
        // The arguments of calls that a yield interrupted, and the table of generators that delegate to it.
        self.scan_later(node, generator, block.end() - generator);
    }

    pub(super) fn fiber(&mut self, node: NodeId, fiber: u64) {
        self.hold_in(node, "callable", self.zval(at(fiber, self.heap.fiber_callable)));
        self.hold_in(node, "return value", self.zval(at(fiber, self.heap.fiber_result)));
        // The frames of one that has a caller are on the call stack. `zend_fiber_cleanup` clears `execute_data`.
        if self.word(fiber, self.heap.fiber_caller) == 0 {
            let frames = at(fiber, self.heap.fiber_frame);
            self.hold_frames(node, node, self.word(frames, 0), self.word(frames, 8));
        }
    }
}
