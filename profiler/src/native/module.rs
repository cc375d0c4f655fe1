//! An executable or library. Most that a process maps are never sampled, so each is only held open
//! until one of its addresses turns up. Addresses are those in the file.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use object::LittleEndian;
use object::elf::SHT_DYNSYM;

use super::debug_file;
use super::guard::guarded;
use super::symbols::ModuleSymbols;
use super::tables::UnwindTables;
use crate::linux::elf::{Elf, Segment};
use crate::model::{CodeLocation, Frame, FrameId, TableOf, Text};

/// The size of a symbol table that holds only the null symbol and those of a section or two.
const EMPTY_TABLE: u64 = 3 * 24;

pub struct Module {
    path: Text,
    code: Vec<Segment>,
    entry: u64,
    /// The binary and its debug file, until they have been read.
    files: Cell<Option<(Elf, Option<Elf>)>>,
    contents: OnceCell<Contents>,
    /// By the function's start.
    frames: RefCell<HashMap<u64, FrameId>>,
    /// The addresses to which `execute_ex` has been seen to return.
    pub interpreter_returns: RefCell<HashSet<u64>>,
}

#[derive(Default)]
struct Contents {
    tables: Option<UnwindTables>,
    symbols: Option<ModuleSymbols>,
    home: CodeLocation,
}

impl Module {
    /// `path` is where the process has it.
    pub fn new(file: File, pid: u32, path: &Path) -> Option<Self> {
        let elf = Elf::new(file)?;
        let bytes = path.as_os_str().as_encoded_bytes();
        let code = elf.segments().into_iter().filter(|segment| segment.executable).take(16).collect();
        let debug = debug_file::find(&elf, pid, path);
        Some(Self {
            path: Text::new(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)),
            code,
            entry: elf.header.e_entry.get(LittleEndian),
            files: Cell::new(Some((elf, debug))),
            contents: OnceCell::new(),
            frames: RefCell::default(),
            interpreter_returns: RefCell::default(),
        })
    }

    /// The address of the code at this offset in the file.
    pub fn at_offset(&self, offset: u64) -> Option<u64> {
        let part = self.code.iter().find(|part| offset.wrapping_sub(part.offset) < part.size)?;
        part.address.checked_add(offset.wrapping_sub(part.offset))
    }

    /// The address of the code that lies this far from `mm->start_code`, if this is the executable.
    pub fn past_start_code(&self, distance: u64) -> Option<u64> {
        let address = self.code.iter().map(|part| part.address).min()?.checked_add(distance)?;
        self.code.iter().any(|part| address.wrapping_sub(part.address) < part.size).then_some(address)
    }

    /// Whether `address` is in the few instructions that a process starts with. ld.so has no table for its own.
    pub fn is_entry(&self, address: u64) -> bool {
        self.entry != 0 && address.wrapping_sub(self.entry) < 256
    }

    pub fn tables(&self) -> Option<&UnwindTables> {
        self.contents().tables.as_ref()
    }

    pub fn is_php(&self) -> bool {
        self.contents().home == CodeLocation::Php
    }

    pub fn forget_frames(&self) {
        self.frames.borrow_mut().clear();
    }

    /// How much has been read of it.
    pub fn bytes(&self) -> usize {
        self.contents.get().map_or(0, |Contents { tables, symbols, .. }| {
            tables.as_ref().map_or(0, |tables| tables.bytes) + symbols.as_ref().map_or(0, |symbols| symbols.bytes)
        })
    }

    /// The frame of the function that starts at `address`, or of that address alone if its start isn't known.
    pub fn frame(&self, address: u64, frames: &mut TableOf<Frame>) -> FrameId {
        *self.frames.borrow_mut().entry(address).or_insert_with(|| {
            let Contents { symbols, home, .. } = self.contents();
            frames.intern(match symbols.as_ref().and_then(|symbols| symbols.name(address)) {
                Some(name) => Frame::native(*home, &self.path, &name),
                None => Frame::unnamed(*home, &self.path, address),
            })
        })
    }

    fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| {
            let Some((elf, debug)) = self.files.take() else { return Contents::default() };
            let tables = guarded(|| UnwindTables::new(&elf));
            let symbols = Some(ModuleSymbols::new(&elf, debug.as_ref()));
            let says = |present: bool, what| if present { what } else { "no" };
            log::debug!(
                "{} has {} unwind tables and {} debug file",
                self.path,
                says(tables.is_some(), "its"),
                says(debug.is_some(), "a")
            );
            Contents { tables, symbols, home: home_of(&elf) }
        })
    }
}

/// By what it exports. A static executable exports nothing, and can't load PHP, so it must be PHP.
fn home_of(elf: &Elf) -> CodeLocation {
    match elf.exports_any([&["execute_ex"], &["get_module", "zend_extension_entry"]]) {
        [true, _] => CodeLocation::Php,
        [_, true] => CodeLocation::Extension,
        _ if elf.of_type(SHT_DYNSYM).is_none_or(|table| table.sh_size.get(LittleEndian) <= EMPTY_TABLE) => {
            CodeLocation::Php
        }
        _ => CodeLocation::Library,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;
    use crate::native::catalog::own_vdso;
    use crate::native::symbols::private_file;

    fn open(image: &[u8]) -> (Option<Module>, File) {
        let mut file = private_file().unwrap();
        file.write_all(image).unwrap();
        (Module::new(file.try_clone().unwrap(), std::process::id(), Path::new("/lib/test.so")), file)
    }

    fn names(module: &Module) -> Vec<String> {
        let mut frames = TableOf::default();
        for address in (0..0x2000).step_by(16) {
            let start = module.tables().and_then(|tables| tables.function(address));
            module.frame(start.unwrap_or(address), &mut frames);
        }
        frames.iter().map(|(_, frame)| frame.name.to_string()).collect()
    }

    #[test]
    fn a_file_that_is_emptied_while_in_use_keeps_its_names() {
        let (module, file) = open(&own_vdso().unwrap());
        let module = module.unwrap();
        assert!(module.tables().is_some());
        file.set_len(0).unwrap();
        assert!(names(&module).iter().any(|name| name.ends_with("clock_gettime")));
    }

    proptest! {
        #[test]
        fn a_damaged_file_is_survived(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..64)) {
            let mut image = own_vdso().unwrap();
            for (at, byte) in damage {
                *at.get_mut(&mut image) = byte;
            }
            open(&image).0.iter().for_each(|module| drop(names(module)));
        }
    }
}
