//! An executable or library as a process has it mapped: its exported symbols, and its code.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use crate::linux::elf::{DynamicSymbols, Elf};
use crate::linux::mappings::{Mapping, mappings};

/// Addresses are those in the file.
#[derive(Debug)]
pub struct Image {
    pub file: File,
    symbols: HashMap<String, Export>,
    /// Each segment's address, size and offset in the file.
    segments: Vec<[u64; 3]>,
}

#[derive(Clone, Debug)]
pub struct Export {
    pub addresses: Range<u64>,
    pub is_function: bool,
}

impl Image {
    /// Keeps the exported symbols whose names pass `wanted`.
    pub fn new(file: File, wanted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let elf = Elf::of(&file).ok_or_else(|| io::Error::other("it is no 64-bit ELF file"))?;
        let symbols = elf.dynamic_symbols();
        let defined =
            symbols.iter().flat_map(DynamicSymbols::iter).filter(|symbol| symbol.is_function() || symbol.is_variable());
        let symbols = defined.filter_map(|symbol| {
            let name = symbol.name().filter(|name| wanted(name))?;
            Some((name.to_owned(), Export { addresses: symbol.addresses(), is_function: symbol.is_function() }))
        });
        let symbols = symbols.collect();
        let segments = elf.segments().iter().map(|part| [part.address, part.size, part.offset]).collect();
        Ok(Self { file, symbols, segments })
    }

    /// A file that is all code, with no symbols.
    #[cfg(any(fuzzing, test))]
    pub fn raw(file: File, address: u64) -> Self {
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Self { file, symbols: HashMap::default(), segments: vec![[address, size, 0]] }
    }

    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.symbols.get(name).map(|export| export.addresses.start)
    }

    pub fn exports(&self) -> impl Iterator<Item = (&str, &Export)> {
        self.symbols.iter().map(|(name, export)| (&**name, export))
    }

    /// Each segment's address and content.
    pub fn segments(&self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        const LARGEST: u64 = 128 << 20;
        self.segments.iter().take(8).map(|&[start, size, _]| (start, self.code(start, size.min(LARGEST) as usize)))
    }

    pub fn offset(&self, address: u64) -> Option<u64> {
        let mut segments = self.segments.iter();
        let [start, _, offset] = segments.find(|&&[start, size, _]| address.wrapping_sub(start) < size)?;
        offset.checked_add(address - start)
    }

    /// From the file: the process's copy may hold someone's breakpoints.
    pub fn code(&self, address: u64, length: usize) -> Vec<u8> {
        let mut code = vec![0; length];
        let read = self.offset(address).and_then(|offset| self.file.read_at(&mut code, offset).ok());
        code.truncate(read.unwrap_or(0));
        code
    }
}

impl Mapping {
    /// Shared memory and a copy in huge pages have an inode too.
    pub fn is_of_file(&self) -> bool {
        self.inode != 0 && !self.shared && !self.path.as_os_str().as_encoded_bytes().starts_with(b"/anon_hugepage")
    }
}

/// The parts of a process's memory that are code straight from a file, where a uprobe can fire.
pub struct FileCode(pub Vec<Mapping>);

impl FileCode {
    pub fn of(pid: u32) -> io::Result<Self> {
        let mut all = mappings(pid)?;
        all.retain(|mapping| mapping.executable && mapping.is_of_file());
        Ok(Self(all))
    }

    /// Where the process has this offset of the file that `part` maps; `None` if it has replaced that code with a copy.
    pub fn address(&self, part: &Mapping, offset: u64) -> Option<u64> {
        let mut parts = self.0.iter().filter(|other| (other.inode, &other.path) == (part.inode, &part.path));
        parts.find_map(|other| {
            Some(other.addresses.start.checked_add(offset.checked_sub(other.offset)?)?)
                .filter(|at| other.addresses.contains(at))
        })
    }
}
