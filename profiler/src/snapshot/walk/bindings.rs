//! A closure keeps what it captured among its static variables. Only the opcodes that bind them tell which is which.

use foldhash::{HashMap, HashSet};
use profiler_common::heap::*;
use profiler_common::layout::*;
use profiler_common::values::*;

use super::Walk;
use crate::snapshot::graph::{EdgeLabel, NameId};

#[derive(Default)]
pub struct Bindings {
    /// By the address of the opcodes: the variables that are bound as `static` binds them.
    like_statics: HashMap<u64, HashSet<NameId>>,
}

impl Walk<'_> {
    /// The label of one of a closure's variables.
    pub(super) fn closure_variable(&mut self, function: u64, name: NameId) -> EdgeLabel {
        let opcodes = self.word(function, self.stack.function_oplines);
        if !self.bindings.like_statics.contains_key(&opcodes) {
            let names = self.bound_like_statics(function, opcodes);
            self.bindings.like_statics.insert(opcodes, names);
        }
        if !self.bindings.like_statics[&opcodes].contains(&name) {
            return EdgeLabel::Variable(name);
        }
        if self.heap.bind_captured != 0 {
            return EdgeLabel::Static(name);
        }
        // Before 8.1, `use (&$name)` compiles to the same opcode as `static $name`.
        let either = format!("static or captured ${}", self.builder.graph().name(name));
        EdgeLabel::Internal(self.builder.name(either))
    }

    fn bound_like_statics(&mut self, function: u64, opcodes: u64) -> HashSet<NameId> {
        let variables = self.word(function, self.values.function_variables);
        let count = self.half(function, self.stack.function_opline_count);
        let mut names = HashSet::default();
        for opline in self.span(opcodes, count.into(), OPLINE_SIZE).chunks_exact(OPLINE_SIZE as usize) {
            let field = |offset: u32| bytemuck::pod_read_unaligned::<u32>(&opline[offset as usize..][..4]);
            let mode = field(OPLINE_EXTENDED) & (BIND_BY_REFERENCE | self.heap.bind_captured);
            if field(OPLINE_OPCODE) & 0xff == OPCODE_BIND_STATIC && mode == BIND_BY_REFERENCE {
                let variable = field(OPLINE_FIRST_OPERAND).wrapping_sub(self.values.frame_slots) / ZVAL_SIZE;
                names.insert(self.name(self.word(variables, variable * 8)));
            }
        }
        names
    }
}
