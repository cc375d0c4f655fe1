//! The variables of a PHP library that live in its host instead.
//!
//! When a program's own code names a library's variable, as `zend_try` does `executor_globals`, the linker gives the
//! program a copy (`R_X86_64_COPY`). From then on the library uses that copy too, and its own stays empty.

use std::fs::File;
use std::sync::Arc;

use foldhash::HashMap;

use crate::linux::elf::{DynamicSymbols, Elf, Symbol};

/// The variables that an executable exports. Addresses are those in the file.
#[derive(Debug, Default)]
pub struct CopiedVariables {
    variables: HashMap<String, u64>,
    /// As in a [`Binary`](super::Binary).
    pub base: u64,
    pub start_code: u64,
}

impl CopiedVariables {
    pub fn of(executable: &File) -> Option<Self> {
        let elf = Elf::of(executable)?;
        let symbols = elf.dynamic_symbols();
        let variables = symbols.iter().flat_map(DynamicSymbols::iter).filter(Symbol::is_variable);
        let variables = variables.filter_map(|symbol| Some((symbol.name()?.to_owned(), symbol.addresses().start)));
        let (base, start_code) = elf.base_and_start_code()?;
        Some(Self { variables: variables.collect(), base, start_code })
    }
}

/// The executable of one process.
#[derive(Clone, Debug)]
pub struct HostExecutable {
    pub copies: Arc<CopiedVariables>,
    /// What has been added to its addresses.
    pub bias: u64,
}

impl HostExecutable {
    /// Where the process has its copy of a variable, if it has one.
    pub fn variable(&self, name: &str) -> Option<u64> {
        Some(self.copies.variables.get(name)?.wrapping_add(self.bias))
    }
}
