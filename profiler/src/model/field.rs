//! The fields of objects whose accesses are watched.

use super::{Id, Text};

pub type FieldId = Id<Field>;

/// What one watchpoint covers of a `zend_object`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub class: Text,
    /// "$total", "$total (type)" or "reference count".
    pub name: Text,
    pub offset: u32,
    pub size: u8,
}

impl Field {
    pub fn is_refcount(&self) -> bool {
        self.offset == 0
    }
}
