//! A name to look for in PHP's tables: that of a variable, a property, a class or an array's element.
//!
//! The functions take `word`, which reads the process's memory and gives 0 where it can't.

use bytemuck::{Pod, Zeroable};

use crate::layout::*;
use crate::values::*;
use crate::words::up_to;

/// How much of a name is compared. The rest is known only by the hash and the length.
pub const MAX_NAME: usize = 32;
/// How many of a function's variables are searched.
const MAX_VARIABLES: u32 = 64;

/// Its length is 0 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Key {
    pub length: u64,
    hash: u64,
    name: [u64; MAX_NAME / 8],
}

impl Key {
    /// `name` is ASCII, which every version hashes alike in `zend_inline_hash_func`.
    pub fn new(name: &[u8]) -> Self {
        let hash = name.iter().fold(5381u64, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let mut key = Self { length: name.len() as u64, hash: hash | 1 << 63, name: [0; MAX_NAME / 8] };
        bytemuck::bytes_of_mut(&mut key.name).iter_mut().zip(name).for_each(|(to, &from)| *to = from);
        key
    }

    /// Whether a `zend_string` that has this hash is this name.
    #[inline(always)]
    fn is(&self, string: u64, word: impl Fn(u64) -> u64) -> bool {
        let mut difference = word(at(string, STRING_LENGTH)) ^ self.length;
        for (index, &part) in self.name.iter().enumerate().take_while(|&(_, &part)| part != 0) {
            // What follows a string's end is left over from before. ASCII leaves each byte's top bit free.
            let mask = ((part.wrapping_add(0x7f7f_7f7f_7f7f_7f7f) & 0x8080_8080_8080_8080) >> 7).wrapping_mul(0xff);
            difference |= (word(at(string, STRING_BYTES + index as u32 * 8)) & mask) ^ part;
        }
        difference == 0
    }

    /// The address of its `zval` in a `zend_array`, or 0.
    #[inline(always)]
    pub fn in_table(&self, table: u64, word: impl Fn(u64) -> u64 + Copy) -> u64 {
        let bucket = find(table, self.hash, word);
        if bucket != 0 && self.is(word(at(bucket, BUCKET_KEY)), word) { bucket } else { 0 }
    }

    /// Where objects of a class keep this property; 0 unless the class declares it. No client chooses the names of
    /// those, so the hash is enough.
    #[inline(always)]
    pub fn offset_in(&self, layout: &ValueLayout, class: u64, word: impl Fn(u64) -> u64 + Copy) -> u32 {
        let entry = find(at(class, layout.class_properties), self.hash, word);
        if entry == 0 {
            return 0;
        }
        const _: () = assert!(PROPERTY_OFFSET == 0 && PROPERTY_FLAGS == 4);
        let property = word(word(entry));
        if (property >> 32) as u32 & layout.acc_static == 0 { property as u32 } else { 0 }
    }

    /// The address of its `zval` among the slots of a frame of PHP code, or 0.
    #[inline(always)]
    pub fn in_slots(&self, layout: &ValueLayout, frame: u64, word: impl Fn(u64) -> u64 + Copy) -> u64 {
        let function = word(at(frame, FRAME_FUNCTION));
        let count = half(at(function, layout.function_variable_count), word);
        let names = word(at(function, layout.function_variables));
        let name = |number: u32| word(at(names, number * 8));
        let found = up_to::<MAX_VARIABLES>(count).find(|&number| word(at(name(number), STRING_HASH)) == self.hash);
        found.filter(|&number| self.is(name(number), word)).map_or(0, |number| layout.slot(frame, number))
    }
}
