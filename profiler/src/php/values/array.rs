//! `zend_array`, packed or hashed.

use profiler_common::values::*;

use super::{Key, Value, Values};

/// Deleted elements leave holes, so more are looked at than are shown.
const MAX_SCANNED: u32 = 512;

impl Values<'_> {
    pub(super) fn array(&mut self, array: u64) -> Option<Value> {
        let count = self.memory.get(array, ARRAY_COUNT)?;
        let elements = self.elements(array)?;
        Some(Value::Array { count, entries: self.entries(elements).0 })
    }

    /// The key and the address of the first elements, in order.
    pub(super) fn elements(&self, array: u64) -> Option<Vec<(Key, u64)>> {
        let is_packed = self.memory.get::<u32>(array, ARRAY_FLAGS)? & ARRAY_PACKED != 0;
        let size = if is_packed { self.layout.packed_element } else { BUCKET_SIZE };
        let data: u64 = self.memory.get(array, ARRAY_DATA)?;
        let used = self.memory.get::<u32>(array, ARRAY_USED)?.min(MAX_SCANNED);
        let words = self.memory.words(data, (used * size / 8) as usize);
        let elements = (0..).zip(words.chunks_exact(size as usize / 8)).filter_map(|(index, element)| {
            let field = |offset: u32| element.get(offset as usize / 8).copied();
            if field(ZVAL_TYPE)? as u32 & 0xff == TYPE_UNDEFINED {
                return None;
            }
            let key = match field(BUCKET_KEY) {
                _ if is_packed => Key::Index(index.into()),
                Some(0) => Key::Index(field(BUCKET_HASH)?),
                string => Key::String(string?),
            };
            Some((key, at(data, index * size)))
        });
        Some(elements.collect())
    }
}
