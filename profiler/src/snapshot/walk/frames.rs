//! Stacks of `zend_execute_data`, and the pages that hold them.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use profiler_common::heap::*;
use profiler_common::layout::*;
use profiler_common::values::*;

use super::{NOBODY, Walk};
use crate::snapshot::graph::{EdgeLabel, NodeId, NodeKind};

#[derive(Default)]
pub struct Frames {
    /// Those that are on a stack, which a suspended generator's isn't.
    pub on_a_stack: HashSet<u64>,
    /// By the index of its block: how much of a page of the stack no frame has been charged for.
    spare: HashMap<usize, u64>,
    /// By opline: the offsets of the temporaries that are live there.
    pub live: HashMap<u64, Rc<[u32]>>,
}

impl Walk<'_> {
    /// Holds `frame` and its callers, up to `bottom`. `stack` owns what they leave of their pages.
    pub(super) fn hold_frames(&mut self, from: NodeId, stack: NodeId, mut frame: u64, bottom: u64) {
        while frame != 0 && frame != bottom {
            if self.snapshot.bytes(frame, self.values.frame_slots.into()).is_none()
                || !self.frames.on_a_stack.insert(frame)
            {
                self.bad_pointer("a frame", frame);
                break;
            }
            // The engine has frames of its own, which call nothing that has a name or code.
            let function = self.word(frame, FRAME_FUNCTION);
            if self.word(function, FUNCTION_NAME) != 0 || self.is_user_code(function) {
                self.hold_frame(from, stack, frame);
            } else if function == 0 && self.half(frame, FRAME_INFO) & 0xff == TYPE_OBJECT {
                self.hold_delegators(from, self.word(frame, FRAME_THIS));
            }
            frame = self.word(frame, self.stack.frame_caller);
        }
        self.claim_pages(stack, bottom);
    }

    /// The frames that wait in `yield from` for a running generator. One placeholder stands for them on the stack.
    fn hold_delegators(&mut self, from: NodeId, mut generator: u64) {
        let mut frames = Vec::new();
        // Before 8.1, a call from C has a frame like it, with its caller's `$this`.
        while self.class_text(self.word(generator, OBJECT_CLASS)) == b"Generator" && self.seen.insert(generator) {
            frames.push(self.word(generator, self.stack.generator_frame));
            generator = self.word(generator, self.stack.generator_delegate);
        }
        for frame in frames.into_iter().rev() {
            if !self.frames.on_a_stack.contains(&frame) {
                self.hold_frame(from, from, frame);
            }
        }
    }

    pub(super) fn hold_frame(&mut self, from: NodeId, stack: NodeId, frame: u64) {
        let Some(block) = self.allocator.block(frame) else { return };
        // A generator's frame is a block of its own. While it runs, both its object and a stack lead to it.
        let is_generator = self.half(frame, FRAME_INFO) & self.stack.call_generator != 0;
        let mut node = if is_generator { self.owners[block.index] } else { NOBODY };
        if node == NOBODY {
            let name = self.function_name(self.word(frame, FRAME_FUNCTION));
            node = self.add(NodeKind::Frame, name, frame);
            if is_generator {
                self.own(node, block);
            } else {
                self.claim_pages(stack, frame);
                let size = u64::from(self.values.frame_slots) + self.slots_of(frame) * u64::from(ZVAL_SIZE);
                if let Some(spare) = self.frames.spare.get_mut(&block.index) {
                    let size = size.min(*spare);
                    *spare -= size;
                    self.totals.vm_stack_used += size;
                    self.charge(node, size);
                }
            }
        }
        self.builder.edge_from(from, EdgeLabel::Through, node);
    }

    /// Claims the page that `address` is in, and those before it. Their bytes are charged later.
    pub(super) fn claim_pages(&mut self, stack: NodeId, mut address: u64) {
        while let Some(page) = self.unclaimed(address) {
            self.owners[page.index] = stack;
            self.frames.spare.insert(page.index, page.size);
            self.totals.vm_stack += page.size;
            address = self.word(page.start, VM_STACK_PREVIOUS);
        }
    }

    /// Charges each stack for what its frames have left.
    pub(super) fn spare_stack(&mut self) {
        for (page, bytes) in std::mem::take(&mut self.frames.spare) {
            self.charge(self.owners[page], bytes);
        }
    }

    /// As `zend_vm_calc_used_stack` counts them.
    fn slots_of(&self, frame: u64) -> u64 {
        let function = self.word(frame, FRAME_FUNCTION);
        let arguments = self.half(frame, FRAME_ARGUMENT_COUNT);
        if !self.is_user_code(function) {
            return arguments.into();
        }
        let count = |offset| u64::from(self.half(function, offset));
        let extra = u64::from(arguments).saturating_sub(count(self.values.function_parameters));
        count(self.values.function_variable_count) + count(self.values.function_temporaries) + extra
    }
}
