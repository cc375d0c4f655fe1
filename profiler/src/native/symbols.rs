//! Names addresses in one binary, through blazesym.
//!
//! blazesym maps the file that it is given, and a mapped file that shrinks raises SIGBUS. So it is
//! given a private file that holds a copy of one symbol table and nothing else.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Symbolizer};
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_STRTAB, SHT_SYMTAB};
use object::{LittleEndian as Le, U16, U32, U64, pod};
use rustix::fs::MemfdFlags;

use super::guard::guarded;
use crate::linux::elf::{Elf, Section};

/// A longer name is cut. C++ templates run to kilobytes.
const MAX_NAME: usize = 512;

pub struct ModuleSymbols {
    symbolizer: Symbolizer,
    /// Each table, with the copy that it names.
    tables: Vec<(Source<'static>, File)>,
    /// Of the copies.
    pub bytes: usize,
}

impl ModuleSymbols {
    /// Exports come first: of a function's names they hold the familiar one, `read` and not `__GI___libc_read`.
    pub fn new(elf: &Elf, debug: Option<&Elf>) -> Self {
        let mut bytes = 0;
        let tables = [(elf, SHT_DYNSYM), (debug.unwrap_or(elf), SHT_SYMTAB)].into_iter().filter_map(|(elf, kind)| {
            let image = only(elf, elf.of_type(kind)?)?;
            let mut copy = private_file()?;
            copy.write_all(&image).ok()?;
            bytes += image.len();
            let path = format!("/proc/self/fd/{}", copy.as_raw_fd());
            Some((source::Elf { debug_syms: false, ..source::Elf::new(path) }.into(), copy))
        });
        let tables = tables.collect();
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_code_info(false).build();
        Self { symbolizer, tables, bytes }
    }

    /// The symbol that covers `address`. One that merely precedes it is some other function's.
    pub fn name(&self, address: u64) -> Option<String> {
        self.tables.iter().find_map(|(table, _)| self.name_in(table, address))
    }

    fn name_in(&self, table: &Source<'_>, address: u64) -> Option<String> {
        let symbol = guarded(|| self.symbolizer.symbolize_single(table, Input::VirtOffset(address)).ok())?;
        let symbol = symbol.into_sym().filter(|symbol| symbol.size.is_some() || symbol.addr == address)?;
        // A full table spells a versioned symbol `memcpy@@GLIBC_2.14`.
        let name = symbol.name.split('@').next().filter(|name| !name.is_empty())?;
        Some(name[..name.floor_char_boundary(MAX_NAME)].to_owned())
    }
}

pub fn private_file() -> Option<File> {
    rustix::fs::memfd_create("phpbpf", MemfdFlags::CLOEXEC).ok().map(File::from)
}

/// An ELF file with four sections: the null one, `table`, its strings, and the names of the sections.
fn only(elf: &Elf, table: &Section) -> Option<Vec<u8>> {
    const NAMES: &[u8] = b"\0.symtab\0.strtab\0";
    let contents = [
        (0, 0, Vec::new()),
        (1, SHT_SYMTAB, elf.data(table)?),
        (9, SHT_STRTAB, elf.data(elf.strings_of(table)?)?),
        (0, SHT_STRTAB, NAMES.to_vec()),
    ];
    let half = |n| U16::new(Le, n);
    let word = |n| U32::new(Le, n);
    let long = |n: usize| U64::new(Le, n as u64);
    let header = FileHeader64 {
        e_phoff: long(0),
        e_phnum: half(0),
        e_shoff: long(size_of::<FileHeader64<Le>>()),
        e_shentsize: half(size_of::<Section>() as u16),
        e_shnum: half(4),
        e_shstrndx: half(3),
        ..elf.header
    };
    let mut image = pod::bytes_of(&header).to_vec();
    let mut offset = image.len() + contents.len() * size_of::<Section>();
    for (name, kind, data) in &contents {
        let section = Section {
            sh_name: word(*name),
            sh_type: word(*kind),
            sh_flags: long(0),
            sh_offset: long(offset),
            sh_size: long(data.len()),
            sh_link: word(if *kind == SHT_SYMTAB { 2 } else { 0 }),
            ..*table
        };
        image.extend(pod::bytes_of(&section));
        offset += data.len();
    }
    contents.iter().for_each(|(.., data)| image.extend(data));
    Some(image)
}
