//! The value of an array.

use profiler_common::values::*;

use super::{Key, Value, Values};
use crate::php::array::ArrayHeader;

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
        let header = ArrayHeader::new(self.memory.get(array, 0u32)?, &self.layout);
        let words = self.memory.words(header.data, (header.used.min(MAX_SCANNED) * header.element_size / 8) as usize);
        let elements = header.elements(bytemuck::cast_slice(&words));
        Some(elements.map(|(key, address, _)| (Key::Of(key), address)).collect())
    }
}
