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
    pub container: Text,
    pub pod: Text,
}
