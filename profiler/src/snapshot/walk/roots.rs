//! What the executor's and the compiler's globals lead to.

use profiler_common::heap::*;
use profiler_common::layout::TYPE_OBJECT;
use profiler_common::values::*;

use super::Walk;
use crate::php::array::ArrayKey;
use crate::snapshot::graph::{EdgeLabel, ROOT};

impl Walk<'_> {
    /// The root is the open node.
    pub(super) fn roots(&mut self) {
        let executor = self.snapshot.roots.executor;
        let field = |offset| at(executor, offset);
        // The arena comes first, since much else points into it.
        self.arena();
        self.interned_strings();
        let stack = self.group("VM stack");
        self.claim_pages(stack, self.word(executor, self.values.eg_vm_stack));
        self.hold_frames(ROOT, stack, self.word(executor, self.stack.eg_frame), 0);

        self.lazy_objects_store();

        let symbols = self.group("symbol tables");
        self.variables(ROOT, symbols, field(self.values.eg_symbols), |_, name| EdgeLabel::Variable(name));
        let [functions, classes, constants] = [0, 8, 16].map(|next| self.word(field(self.heap.eg_functions), next));
        for (_, function) in self.claim_table(symbols, functions) {
            self.hold_function(ROOT, function.value);
        }
        for (_, class) in self.claim_table(symbols, classes) {
            self.hold_class(class.value);
        }
        for (_, constant) in self.claim_table(symbols, constants) {
            if self.claim(symbols, constant.value).is_some() {
                let name = self.word(constant.value, CONSTANT_NAME);
                self.hold_string(symbols, EdgeLabel::KeyItself, name);
                let label = EdgeLabel::Constant(self.name(name));
                self.hold(ROOT, label, self.zval(constant.value));
            }
        }
        let included = self.group("included files");
        self.claim_table(included, field(self.heap.eg_included));

        self.handlers("error handlers", field(self.heap.eg_error_handler), field(self.heap.eg_error_handlers));
        self.handlers(
            "exception handlers",
            field(self.heap.eg_exception_handler),
            field(self.heap.eg_exception_handlers),
        );
        let thrown = self.word(executor, self.values.eg_exception);
        if thrown != 0 {
            let label = self.slot("exception being thrown");
            self.hold_pointer(ROOT, label, TYPE_OBJECT, thrown);
        }
        for &entry in &self.allocator.huge_entries {
            let list = self.group("list of huge blocks");
            self.claim(list, entry);
        }
    }

    fn arena(&mut self) {
        let node = self.group("compiler arena");
        let mut arena = self.word(self.snapshot.roots.compiler, self.heap.cg_arena);
        while let Some(block) = self.claim(node, arena) {
            self.totals.compiler_arena += block.size;
            self.totals.compiler_arena_used += self.word(arena, ARENA_TOP).wrapping_sub(arena).min(block.size);
            arena = self.word(arena, ARENA_PREVIOUS);
        }
    }

    /// They last until the request ends, whoever uses them.
    fn interned_strings(&mut self) {
        self.interned = self.group("interned strings");
        for (key, _) in self.claim_elements(self.interned, at(self.snapshot.roots.compiler, self.heap.cg_interned)) {
            if let ArrayKey::String(string) = key {
                self.hold_pointer(self.interned, EdgeLabel::Through, TYPE_STRING, string);
            }
        }
    }

    /// The one in force, and the `zend_stack` of those that it replaced.
    fn handlers(&mut self, name: &str, current: u64, stack: u64) {
        let elements = self.word(stack, STACK_ELEMENTS);
        let count = self.half(stack, STACK_TOP);
        if elements != 0 || self.zval(current).is_counted() {
            let node = self.group(name);
            self.claim(node, elements);
            for (index, zval) in (0..).zip(self.zvals(elements, count.into()).chain([self.zval(current)])) {
                self.hold(node, EdgeLabel::Index(index), zval);
            }
        }
    }

    /// Adds the objects and resources that no root has led to. Their lists keep nothing alive, so they get no edges.
    pub(super) fn registered(&mut self) {
        let executor = self.snapshot.roots.executor;
        let store = at(executor, self.values.eg_objects);
        let node = self.group("object store");
        let buckets = self.word(store, 0);
        self.claim(node, buckets);
        // No object has the handle 0, and a free one is tagged.
        for object in self.pointers(buckets, self.half(store, STORE_TOP).into()).skip(1) {
            if object & 1 == 0 && self.value_node(TYPE_OBJECT, object).is_none() {
                self.bad_pointer("an object", object);
            }
        }
        let node = self.group("resource list");
        for (_, resource) in self.claim_elements(node, at(executor, self.heap.eg_resources)) {
            self.value_node(TYPE_RESOURCE, resource.value);
        }
    }
}
