//! Shutdown functions, autoloaders and output buffers. The variables that lead to the last two are private to
//! their C files or to a thread, so they are known by the shape of what they point to.

use profiler_common::heap::*;
use profiler_common::layout::*;
use profiler_common::values::*;

use super::Walk;
use crate::snapshot::allocator::UsedBlock;
use crate::snapshot::graph::EdgeLabel;

/// `sizeof(autoload_func_info)`: a function and a class, with two objects since 8.0 and two `zval`s before.
const AUTOLOADER_SIZES: [u64; 2] = [32, 48];
/// `ZEND_STACK_BLOCK_SIZE` pointers.
const STACK_STEP: u64 = 128;

impl Walk<'_> {
    pub(super) fn shutdown_functions(&mut self) {
        let basic = self.snapshot.roots.basic;
        if basic != 0 {
            self.callbacks("shutdown functions", self.word(basic, BASIC_SHUTDOWN));
        }
    }

    /// Looks at a block that C's own memory points to.
    pub(super) fn recognise(&mut self, block: UsedBlock) {
        if self.is_table_of_autoloaders(block) {
            self.callbacks("autoloaders", block.start);
        } else if block.size.is_multiple_of(STACK_STEP) && self.buffer_of(self.word(block.start, 0)).is_some() {
            self.output_buffers(block);
        }
    }

    fn is_table_of_autoloaders(&mut self, block: UsedBlock) -> bool {
        if block.size != u64::from(ARRAY_SIZE) || !self.is_stray_array(block.start) {
            return false;
        }
        self.elements(block.start).next().is_some_and(|(_, first)| {
            let function = self.word(first.value, 0);
            let is_function = [INTERNAL_FUNCTION, USER_FUNCTION].contains(&(self.half(function, FUNCTION_TYPE) & 0xff));
            first.kind() == self.heap.type_pointer
                && self.unclaimed(first.value).is_some_and(|entry| AUTOLOADER_SIZES.contains(&entry.size))
                && is_function
                && self.is_string(self.word(function, FUNCTION_NAME))
        })
    }

    fn is_string(&self, string: u64) -> bool {
        self.half(string, COUNTED_TYPE) & COUNTED_TYPE_MASK == TYPE_STRING && !self.text(string).is_empty()
    }

    /// A table of pointers to structures that hold a callable, and perhaps its arguments.
    fn callbacks(&mut self, name: &str, table: u64) {
        if self.unclaimed(table).is_some() {
            let node = self.group(name);
            self.claim(node, table);
            for (position, (_, entry)) in (0..).zip(self.claim_table(node, table)) {
                self.scan_now(node, EdgeLabel::Index(position), entry.address, 8);
            }
        }
    }

    /// The block of text, if this is a `php_output_handler`.
    fn buffer_of(&self, handler: u64) -> Option<UsedBlock> {
        self.unclaimed(handler).filter(|block| block.start == handler && self.is_string(self.word(handler, 0)))?;
        let [data, size, used]: [u64; 3] = self.snapshot.get(handler, OUTPUT_BUFFER)?;
        let is_page_multiple = size != 0 && size.is_multiple_of(PAGE_SIZE.into());
        self.unclaimed(data)
            .filter(|block| block.start == data && is_page_multiple && used <= size && size <= block.size)
    }

    /// `stack` is the elements of `OG(handlers)`.
    fn output_buffers(&mut self, stack: UsedBlock) {
        let node = self.group("output buffers");
        self.own(node, stack);
        for (level, handler) in (0..).zip(self.pointers(stack.start, stack.size / 8)) {
            let Some(text) = self.buffer_of(handler) else { break };
            self.own(node, text);
            self.scan_now(node, EdgeLabel::Index(level), stack.start + level as u64 * 8, 8);
        }
    }
}
