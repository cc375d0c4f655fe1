//! Finds functions and methods in a running PHP's tables. What is read may be changing, so nothing here is sure.

use profiler_common::heap::{CLASS_METHODS, USER_CLASS};
use profiler_common::key::Key;
use profiler_common::layout::*;
use profiler_common::values::{ValueLayout, at};

use super::array::ArrayHeader;
use super::marks::FunctionPattern;
use crate::linux::memory::Memory;

/// The entries of a table after this many are not looked at.
const MAX_ENTRIES: u32 = 1 << 17;
const MAX_NAME: usize = 1024;

/// One thread's tables.
pub struct Tables<'a> {
    memory: &'a Memory,
    functions: u64,
    classes: u64,
}

/// How many entries of the tables of functions and of classes have been searched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Searched([u32; 2]);

impl<'a> Tables<'a> {
    pub fn new(memory: &'a Memory, layout: &ValueLayout, executor: u64) -> Self {
        let classes = at(executor, layout.eg_classes);
        // `function_table` comes just before `class_table`.
        Self { memory, functions: memory.word(classes.wrapping_sub(8)), classes: memory.word(classes) }
    }

    /// The `zend_function` of a name that has no wildcard, once it can be called.
    pub fn get(&self, name: &FunctionPattern) -> Option<u64> {
        let entry = |table, name: &str| {
            let zval = Key::new(name.to_ascii_lowercase().as_bytes()).in_table(table, |at| self.memory.word(at));
            self.memory.get::<u64>(zval, 0u32)
        };
        let class = &name.class.text;
        let table = if class.is_empty() { self.functions } else { at(entry(self.classes, class)?, CLASS_METHODS) };
        entry(table, &name.function.text).filter(|&function| self.is_written_in_php(function))
    }

    /// Those that have been compiled since the last search and may match one of `patterns`. It finds the methods of
    /// a class that is yet to be declared too.
    pub fn search(&self, layout: &ValueLayout, patterns: &[&FunctionPattern], searched: &mut Searched) -> Vec<u64> {
        let [functions, classes] = &mut searched.0;
        let mut found = Vec::new();
        if patterns.iter().any(|pattern| pattern.class.text.is_empty()) {
            found.extend(self.entries(layout, self.functions, functions));
        }
        for class in self.entries(layout, self.classes, classes) {
            let is_wanted = |name: String| patterns.iter().any(|pattern| pattern.class.matches(&name));
            let is_own = |&method: &u64| self.memory.word(at(method, FUNCTION_CLASS)) == class;
            if self.memory.get::<u8>(class, 0u32) == Some(USER_CLASS as u8)
                && string(self.memory, at(class, CLASS_NAME)).is_some_and(is_wanted)
            {
                found.extend(self.entries(layout, at(class, CLASS_METHODS), &mut 0).into_iter().filter(is_own));
            }
        }
        found.retain(|&function| self.is_written_in_php(function));
        found
    }

    /// The pointers in a table from the index `from` on, which it moves to the end.
    fn entries(&self, layout: &ValueLayout, table: u64, from: &mut u32) -> Vec<u64> {
        let Some(header) = self.memory.get(table, 0u32).map(|fields| ArrayHeader::new(fields, layout)) else {
            return Vec::new();
        };
        let end = header.used.min(MAX_ENTRIES);
        let start = end.min(*from);
        let mut bytes = vec![0; (end - start) as usize * header.element_size as usize];
        if self.memory.read(at(header.data, start * header.element_size), &mut bytes).is_none() {
            return Vec::new();
        }
        *from = end;
        header.elements(&bytes).map(|(.., element)| bytemuck::pod_read_unaligned(&element[..8])).collect()
    }

    fn is_written_in_php(&self, function: u64) -> bool {
        self.memory.get::<u8>(function, FUNCTION_TYPE) == Some(USER_FUNCTION as u8)
    }
}

/// "App\Job::handle", from a `zend_function`.
pub fn name_of(memory: &Memory, function: u64) -> Option<String> {
    let name = string(memory, at(function, FUNCTION_NAME))?;
    match memory.get::<u64>(function, FUNCTION_CLASS)? {
        0 => Some(name),
        class => Some(format!("{}::{name}", string(memory, at(class, CLASS_NAME))?)),
    }
}

/// The `zend_string` that the word at `field` points to, up to any NUL.
fn string(memory: &Memory, field: u64) -> Option<String> {
    String::from_utf8(memory.c_string(at(memory.get(field, 0u32)?, STRING_BYTES), MAX_NAME)?).ok()
}
