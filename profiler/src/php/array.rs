//! `zend_array`, packed or hashed, from bytes that have been read out of a process or a snapshot.

use profiler_common::heap::ARRAY_CAPACITY;
use profiler_common::values::*;

#[derive(Clone, Copy)]
pub enum ArrayKey {
    Index(i64),
    /// The address of a `zend_string`.
    String(u64),
}

/// The fields of a `zend_array` that say where its elements are.
#[derive(Clone, Copy)]
pub struct ArrayHeader {
    pub is_packed: bool,
    pub element_size: u32,
    /// The bytes of hash slots, which lie before `data`.
    pub hash_size: u64,
    pub data: u64,
    /// The elements, with the holes that deleted ones have left.
    pub used: u32,
    pub count: u32,
    pub capacity: u32,
}

impl ArrayHeader {
    /// From the start of the structure.
    #[inline]
    pub fn new(fields: [u32; 9], layout: &ValueLayout) -> Self {
        let field = |offset: u32| fields[offset as usize / 4];
        let is_packed = field(ARRAY_FLAGS) & ARRAY_PACKED != 0;
        Self {
            is_packed,
            element_size: if is_packed && layout.packed_element == ZVAL_SIZE { ZVAL_SIZE } else { BUCKET_SIZE },
            hash_size: u64::from(field(ARRAY_MASK).wrapping_neg()) * 4,
            data: u64::from(field(ARRAY_DATA + 4)) << 32 | u64::from(field(ARRAY_DATA)),
            used: field(ARRAY_USED),
            count: field(ARRAY_COUNT),
            capacity: field(ARRAY_CAPACITY),
        }
    }

    /// The key, the address and the bytes of each element that is set, in order. `bytes` are those at `data`.
    #[inline]
    pub fn elements(self, bytes: &[u8]) -> impl Iterator<Item = (ArrayKey, u64, &[u8])> {
        let elements = (0..).zip(bytes.chunks_exact(self.element_size as usize));
        let set = elements.filter(|(_, element)| u32::from(element[ZVAL_TYPE as usize]) != TYPE_UNDEFINED);
        set.map(move |(index, element): (u64, _)| {
            let address = self.data.wrapping_add(index * u64::from(self.element_size));
            if self.is_packed {
                return (ArrayKey::Index(index as i64), address, element);
            }
            let [hash, key]: [u64; 2] = bytemuck::pod_read_unaligned(&element[BUCKET_HASH as usize..]);
            (if key == 0 { ArrayKey::Index(hash as i64) } else { ArrayKey::String(key) }, address, element)
        })
    }
}
