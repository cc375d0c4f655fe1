//! The names of classes, functions and variables. Each is read once.

use foldhash::HashMap;
use profiler_common::layout::*;

use super::Walk;
use crate::model::{Text, class_name, closure_name};
use crate::snapshot::graph::{EdgeLabel, NameId, NodeId, NodeKind, ROOT};

/// A longer name is cut.
const MAX_NAME: u64 = 1024;

#[derive(Default)]
pub struct Names {
    /// By the address of a `zend_string`.
    strings: HashMap<u64, NameId>,
    /// By the address of a `zend_function`.
    functions: HashMap<u64, NameId>,
    words: HashMap<&'static str, NameId>,
    groups: HashMap<NameId, NodeId>,
}

impl<'a> Walk<'a> {
    /// The start of a `zend_string`.
    pub(super) fn text(&self, string: u64) -> &'a [u8] {
        let length = self.word(string, STRING_LENGTH).min(MAX_NAME);
        self.snapshot.bytes(string.wrapping_add(STRING_BYTES.into()), length).unwrap_or_default()
    }

    pub(super) fn name(&mut self, string: u64) -> NameId {
        let text = self.text(string);
        *self.names.strings.entry(string).or_insert_with(|| self.builder.name(text))
    }

    pub(super) fn fixed_name(&mut self, word: &'static str) -> NameId {
        *self.names.words.entry(word).or_insert_with(|| self.builder.name(word))
    }

    /// The label of a slot that PHP code can't name.
    pub(super) fn slot(&mut self, word: &'static str) -> EdgeLabel {
        EdgeLabel::Internal(self.fixed_name(word))
    }

    /// The part of the engine with this name, which the root holds.
    pub(super) fn group(&mut self, name: &str) -> NodeId {
        let name = self.builder.name(name);
        self.names.groups.get(&name).copied().unwrap_or_else(|| {
            let node = self.add(NodeKind::Internal, name, 0);
            self.builder.edge_from(ROOT, EdgeLabel::Through, node);
            self.names.groups.insert(name, node);
            node
        })
    }

    pub(super) fn class_text(&self, class: u64) -> Vec<u8> {
        class_name(self.text(self.word(class, CLASS_NAME)), self.half(class, self.stack.class_line))
    }

    /// `function`, `Class::method`, `{closure:FILE:LINE}`, or the file of top-level code.
    pub(super) fn function_name(&mut self, function: u64) -> NameId {
        if let Some(&name) = self.names.functions.get(&function) {
            return name;
        }
        let name = match (self.word(function, FUNCTION_NAME), self.word(function, FUNCTION_CLASS)) {
            (0, _) if self.is_user_code(function) => self.name(self.word(function, self.stack.function_file)),
            (name, _)
                if self.is_user_code(function) && memchr::memmem::find(self.text(name), b"{closure").is_some() =>
            {
                let file = Text::new(self.text(self.word(function, self.stack.function_file)));
                self.builder.name(&*closure_name(&file, self.half(function, self.stack.function_line)))
            }
            (name, 0) => self.name(name),
            (name, class) => self.builder.name([&self.class_text(class)[..], b"::", self.text(name)].concat()),
        };
        self.names.functions.insert(function, name);
        name
    }
}
