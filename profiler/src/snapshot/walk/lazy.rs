//! Lazy ghosts and proxies. What one holds is in `EG(lazy_objects_store)`, by the object's handle.

use profiler_common::layout::TYPE_OBJECT;
use profiler_common::values::*;

use super::Walk;
use crate::php::array::ArrayKey;
use crate::snapshot::graph::NodeId;

impl Walk<'_> {
    pub(super) fn lazy_objects_store(&mut self) {
        if self.heap.eg_lazy_objects == 0 {
            return;
        }
        let node = self.group("object store");
        for (key, info) in self.claim_elements(node, at(self.snapshot.roots.executor, self.heap.eg_lazy_objects)) {
            if let ArrayKey::Index(handle) = key {
                self.lazy.insert(handle as u32, info.value);
            }
        }
    }

    /// In zend_lazy_objects.c, a `zend_lazy_object_info` has a `zend_fcall_info_cache`, the initializer's `zval`
    /// and then flags. Once a proxy is initialized, its first word is the real instance.
    pub(super) fn lazy_object(&mut self, node: NodeId, object: u64) {
        let Some(info) = self.lazy.remove(&self.half(object, OBJECT_HANDLE)) else { return };
        if self.claim(node, info).is_none() {
            return self.bad_pointer("a lazy object's state", info);
        }
        let initializer = at(info, self.heap.callable_size);
        if self.half(initializer, ZVAL_SIZE) & self.heap.lazy_initialized != 0 {
            let label = self.slot("real instance");
            return self.hold_pointer(node, label, TYPE_OBJECT, self.word(info, 0));
        }
        let label = self.slot("initializer");
        self.hold(node, label, self.zval(initializer));
        for next in [0, 8] {
            let held = self.word(at(info, self.heap.callable_object), next);
            if held != 0 {
                self.hold_pointer(node, label, TYPE_OBJECT, held);
            }
        }
        // A call through `__call` has a function of its own.
        self.scan_later(node, info, 8);
    }
}
