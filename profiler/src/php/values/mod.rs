//! Variables and their values, read from a process that isn't running. A stale pointer gives a wrong
//! value or none, and every length, count and depth is bounded.

mod array;
mod frame;
mod object;
mod value;

use foldhash::HashMap;
use profiler_common::layout::*;
use profiler_common::values::*;

pub use value::{ArrayEntry, Value};

use super::array::ArrayKey;
use crate::linux::memory::Memory;
use crate::model::Text;

/// Arrays and objects that are nested deeper than this show only their size or class.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 20;
const MAX_STRING: u64 = 200;
/// A built-in function's argument is the query, URL or command that a thread waits on.
const MAX_ARGUMENT: u64 = 2_000;
/// For all that one [`Values`] reads, which bounds how long a thread is held.
const MAX_VALUES: u32 = 5_000;

pub struct Values<'a> {
    memory: &'a Memory,
    layout: ValueLayout,
    /// The arrays and objects that the value being read is inside.
    path: Vec<u64>,
    left: u32,
    /// The name and offset of each declared property, by class.
    declared: HashMap<u64, Vec<(String, u32)>>,
}

impl<'a> Values<'a> {
    pub fn new(memory: &'a Memory, layout: ValueLayout) -> Self {
        Self { memory, layout, path: Vec::new(), left: MAX_VALUES, declared: HashMap::default() }
    }

    /// `None` for a variable that is unset.
    pub fn zval(&mut self, address: u64) -> Option<Value> {
        self.zval_within(address, MAX_STRING)
    }

    /// If it is a string, only its first `most` bytes are read.
    fn zval_within(&mut self, address: u64, most: u64) -> Option<Value> {
        let (kind, word) = self.layout.resolve(address, |address| self.memory.word(address));
        if kind == TYPE_UNDEFINED {
            return None;
        }
        self.left = self.left.saturating_sub(1);
        let value = match kind {
            TYPE_ARRAY | TYPE_OBJECT if self.path.contains(&word) => Some(Value::Recursion),
            TYPE_ARRAY => self.inside(word, Self::array),
            TYPE_OBJECT => self.inside(word, Self::object),
            TYPE_STRING => string_start(self.memory, word, most).map(|(bytes, length)| Value::string(&bytes, length)),
            TYPE_RESOURCE => self.memory.get(word, RESOURCE_HANDLE).map(|id| Value::Resource { id }),
            _ => Value::scalar(kind, word),
        };
        Some(value.unwrap_or(Value::Unreadable))
    }

    fn inside(&mut self, container: u64, read: fn(&mut Self, u64) -> Option<Value>) -> Option<Value> {
        self.path.push(container);
        let value = read(self, container);
        self.path.pop();
        value
    }

    /// As many of the `zval`s that are set as there is room for, and whether that was all of them.
    fn entries(&mut self, zvals: impl IntoIterator<Item = (Key, u64)>) -> (Vec<ArrayEntry>, bool) {
        let mut entries = Vec::new();
        for (key, zval) in zvals {
            if self.path.len() > MAX_DEPTH || entries.len() == MAX_ENTRIES || self.left == 0 {
                return (entries, false);
            }
            entries.extend(self.zval(zval).map(|value| ArrayEntry { key: self.key(key), value }));
        }
        (entries, true)
    }

    fn key(&self, key: Key) -> Value {
        match key {
            Key::Of(ArrayKey::Index(value)) => Value::Int { value },
            Key::Named(name) => Value::string(name.as_bytes(), name.len() as u64),
            Key::Of(ArrayKey::String(string)) => {
                self.string(string).map_or(Value::Unreadable, |(bytes, length)| Value::string(&bytes, length))
            }
        }
    }

    fn string(&self, string: u64) -> Option<(Vec<u8>, u64)> {
        string_start(self.memory, string, MAX_STRING)
    }

    fn name(&self, string: u64) -> Option<String> {
        self.string(string).map(|(bytes, _)| Text::new(bytes).to_string())
    }
}

/// At most `most` bytes of a `zend_string`, and its whole length.
pub fn string_start(memory: &Memory, string: u64, most: u64) -> Option<(Vec<u8>, u64)> {
    let length: u64 = memory.get(string, STRING_LENGTH)?;
    let mut bytes = vec![0; length.min(most) as usize];
    memory.read(at(string, STRING_BYTES), &mut bytes)?;
    Some((bytes, length))
}

enum Key {
    Of(ArrayKey),
    Named(String),
}
