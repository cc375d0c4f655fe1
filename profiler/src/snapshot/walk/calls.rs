//! What one frame holds: its variables, arguments and temporaries.

use std::rc::Rc;

use profiler_common::heap::*;
use profiler_common::layout::*;
use profiler_common::values::*;

use super::Walk;
use crate::snapshot::graph::{EdgeLabel, NameId, NodeId, NodeKind};

/// The bits of `zend_live_range.var` that say what sort of value is live. The rest is its offset in the frame.
const RANGE_KIND: u32 = 7;

impl Walk<'_> {
    pub(super) fn open_frame(&mut self, node: NodeId, frame: u64) {
        let function = self.word(frame, FRAME_FUNCTION);
        let info = self.half(frame, FRAME_INFO);
        if info & 0xff == TYPE_OBJECT {
            let label = EdgeLabel::Variable(self.fixed_name("this"));
            let this = self.word(frame, FRAME_THIS);
            if info & self.heap.call_release_this != 0 {
                self.hold_pointer(node, label, TYPE_OBJECT, this);
            } else if let Some(this) = self.value_node(TYPE_OBJECT, this) {
                self.builder.edge_from(node, label, this);
            }
        }
        if info & self.heap.call_closure != 0 {
            let label = self.slot("closure");
            self.hold_pointer(node, label, TYPE_OBJECT, function.wrapping_sub(OBJECT_SIZE.into()));
        }
        if info & self.heap.call_named != 0 {
            let label = self.slot("named arguments");
            self.hold_pointer(node, label, TYPE_ARRAY, self.word(frame, self.heap.frame_named));
        }
        let arguments = self.half(frame, FRAME_ARGUMENT_COUNT);
        if !self.is_user_code(function) {
            self.builder.call(NameId::NONE, 0);
            self.arguments(node, self.values.slot(frame, 0), 0..arguments);
            return self.result(node, frame, info);
        }
        let variables = self.half(function, self.values.function_variable_count);
        let temporaries = self.half(function, self.values.function_temporaries);
        self.locals(node, frame, function, variables);
        if info & self.heap.call_extra_arguments != 0 {
            let first = self.values.slot(frame, variables.wrapping_add(temporaries));
            self.arguments(node, first, self.half(function, self.values.function_parameters)..arguments);
        }
        self.place_in_code(node, frame, function);
        self.scan_last(node, self.values.slot(frame, variables), u64::from(temporaries) * u64::from(ZVAL_SIZE));
        self.pending_calls(node, frame);
        // Top-level code is in no table, and goes when it has run.
        if self.word(function, FUNCTION_NAME) == 0 {
            self.hold_function(node, function);
        }
    }

    fn arguments(&mut self, node: NodeId, first: u64, positions: std::ops::Range<u32>) {
        for (zval, position) in self.zvals(first, positions.len() as u64).zip(positions) {
            self.variable(node, EdgeLabel::Argument(position), zval);
        }
    }

    /// What a function in C has built so far. If PHP code called it, that is in one of the caller's temporaries.
    fn result(&mut self, node: NodeId, frame: u64, info: u32) {
        let caller = self.word(frame, self.stack.frame_caller);
        let opline = self.word(caller, FRAME_OPLINE);
        let is_used = self.snapshot.get::<u8>(opline, OPLINE_RESULT_TYPE).is_some_and(|t| t != OPERAND_UNUSED as u8);
        if info & self.stack.call_top == 0
            && is_used
            && let Some(value) = self.hold_if_sound(node, "result", at(caller, self.half(opline, OPLINE_RESULT)))
            && self.builder.graph().kind(value) == NodeKind::Array
        {
            self.scan_unfilled(value, self.builder.graph().address(value));
        }
    }

    /// A saved opline can be stale, so a dead value in a temporary is no fault.
    fn hold_if_sound(&mut self, node: NodeId, slot: &'static str, temporary: u64) -> Option<NodeId> {
        let zval = Some(self.zval(temporary)).filter(|zval| zval.is_counted())?;
        let value = self.value_node(zval.kind(), zval.value)?;
        let label = self.slot(slot);
        self.counted_edge(node, label, value);
        Some(value)
    }

    fn locals(&mut self, node: NodeId, frame: u64, function: u64, count: u32) {
        let table = self.values.symbols_of(frame, |address| self.snapshot.word(address));
        if table == 0 {
            let names = self.pointers(self.word(function, self.values.function_variables), count.into());
            for (name, zval) in names.zip(self.zvals(self.values.slot(frame, 0), count.into())) {
                let label = EdgeLabel::Variable(self.name(name));
                self.variable(node, label, zval);
            }
        } else if self.word(function, FUNCTION_NAME) != 0 && self.claim(node, table).is_some() {
            // A file has the table of the function that included it, or the root's.
            self.variables(node, node, table, |_, name| EdgeLabel::Variable(name));
        }
    }

    /// Notes the frame's line, and holds the temporaries that are live there.
    fn place_in_code(&mut self, node: NodeId, frame: u64, function: u64) {
        let executor = self.snapshot.roots.executor;
        let mut opline = self.word(frame, FRAME_OPLINE);
        if opline == at(executor, self.stack.eg_exception_op) {
            opline = self.word(executor, self.stack.eg_opline_before_exception);
        } else if self.heap.generator_is_ahead == 1 && !self.frames.on_a_stack.contains(&frame) {
            opline = opline.wrapping_sub(OPLINE_SIZE.into());
        }
        let number = opline.wrapping_sub(self.word(function, self.stack.function_oplines)) / u64::from(OPLINE_SIZE);
        let is_inside = number < self.half(function, self.stack.function_opline_count).into();
        // The running frame keeps its opline in a register, which the snapshot's stack was read from.
        let line = match self.snapshot.taken.stack.first() {
            Some(call) if call.line != 0 && frame == self.word(executor, self.stack.eg_frame) => call.line,
            _ if is_inside => self.half(opline, OPLINE_LINE),
            _ => self.half(function, self.stack.function_line),
        };
        let file = self.name(self.word(function, self.stack.function_file));
        self.builder.call(file, line);
        if !is_inside {
            return;
        }
        for &offset in self.live_at(function, opline, number as u32).iter() {
            self.hold_if_sound(node, "temporary", at(frame, offset));
        }
    }

    fn live_at(&mut self, function: u64, opline: u64, number: u32) -> Rc<[u32]> {
        if let Some(offsets) = self.frames.live.get(&opline) {
            return offsets.clone();
        }
        let count = self.half(function, self.heap.function_range_count);
        let ranges = self.span(self.word(function, self.heap.function_ranges), count.into(), RANGE_SIZE);
        let ranges = ranges.chunks_exact(RANGE_SIZE as usize).map(bytemuck::pod_read_unaligned::<[u32; 3]>);
        let live = ranges.filter(|&[var, start, end]| {
            (start..end).contains(&number) && ![RANGE_SILENCE, RANGE_ROPE].contains(&(var & RANGE_KIND))
        });
        let offsets: Rc<[u32]> = live.map(|[var, ..]| var & !RANGE_KIND).collect();
        self.frames.live.insert(opline, offsets.clone());
        offsets
    }

    /// Calls whose arguments are being worked out. Only the opcodes say how many have been, so these are scanned.
    fn pending_calls(&mut self, node: NodeId, frame: u64) {
        let mut call = self.word(frame, FRAME_CALL);
        while call != 0 && !self.frames.on_a_stack.contains(&call) && self.seen.insert(call) {
            let arguments = u64::from(self.half(call, FRAME_ARGUMENT_COUNT)) * u64::from(ZVAL_SIZE);
            self.scan_last(node, call, u64::from(self.values.frame_slots) + arguments);
            call = self.word(call, self.stack.frame_caller);
        }
    }
}
