//! A PHP process.

use super::{Id, Text};

pub type ProcessId = Id<Process>;

/// Fields that don't apply are empty. Command lines can hold secrets, so none is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    pub name: Text,
    pub php_version: Text,
    pub pool: Text,
    /// Its id, as short as `docker ps` shows it.
    pub container: Text,
    pub container_name: Text,
    pub pod: Text,
}

impl Process {
    /// The container's name, or its id where that isn't known.
    pub fn container_label(&self) -> &Text {
        if self.container_name.is_empty() { &self.container } else { &self.container_name }
    }
}
