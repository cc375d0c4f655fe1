//! The variables of a PHP library that live in its host instead.
//!
//! When a program's own code names a library's variable, as `zend_try` does `executor_globals`, the linker gives the
//! program a copy (`R_X86_64_COPY`). From then on the library uses that copy too, and its own stays empty.

use std::fs::File;
use std::sync::Arc;

use foldhash::HashMap;
use object::read::ReadCache;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian as Le, Object, ObjectSymbol, SymbolKind, elf};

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
        let data = ReadCache::new(executable);
        let elf = ElfFile64::<Le, _>::parse(&data).ok()?;
        let defined =
            elf.dynamic_symbols().filter(|symbol| symbol.is_definition() && symbol.kind() == SymbolKind::Data);
        let variables = defined.filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.address())));
        let loaded = || elf.elf_program_headers().iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD);
        let code = loaded().filter(|segment| segment.p_flags(Le) & elf::PF_X != 0);
        Some(Self {
            variables: variables.collect(),
            base: loaded().map(|segment| segment.p_vaddr(Le).wrapping_sub(segment.p_offset(Le))).min()?,
            start_code: code.map(|segment| segment.p_vaddr(Le)).min()?,
        })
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
