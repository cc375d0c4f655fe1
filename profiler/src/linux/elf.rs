//! The headers of an ELF file. Its owner can truncate it at any moment, so it is read and never mapped.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::{LittleEndian as Le, Pod, pod};

/// The largest table that is read.
const MAX_SECTION: u64 = 64 << 20;

pub type Section = SectionHeader64<Le>;

pub struct Elf {
    file: File,
    pub header: FileHeader64<Le>,
    pub sections: Vec<Section>,
    names: Vec<u8>,
}

/// A part of a file that is loaded as code.
#[derive(Clone, Copy)]
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

impl Elf {
    pub fn new(file: File) -> Option<Self> {
        let header: FileHeader64<Le> = *table(&file, 0, 1)?.first()?;
        let ident = &header.e_ident;
        if (ident.magic, ident.class, ident.data) != (elf::ELFMAG, elf::ELFCLASS64, elf::ELFDATA2LSB) {
            return None;
        }
        let sections = table(&file, header.e_shoff.get(Le), header.e_shnum.get(Le)).unwrap_or_default();
        let mut elf = Self { file, header, sections, names: Vec::new() };
        let names = elf.sections.get(usize::from(header.e_shstrndx.get(Le)));
        elf.names = names.and_then(|names| elf.data_within(names, 1 << 20)).unwrap_or_default();
        Some(elf)
    }

    pub fn code(&self) -> Vec<Segment> {
        let all = table::<ProgramHeader64<Le>>(&self.file, self.header.e_phoff.get(Le), self.header.e_phnum.get(Le));
        let code = all.into_iter().flatten().filter(|part| part.p_flags.get(Le) & elf::PF_X != 0);
        code.filter(|part| part.p_type.get(Le) == elf::PT_LOAD)
            .map(|part| Segment {
                address: part.p_vaddr.get(Le),
                offset: part.p_offset.get(Le),
                size: part.p_filesz.get(Le),
            })
            .take(16)
            .collect()
    }

    pub fn named(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| is_at(&self.names, section.sh_name.get(Le), name))
    }

    pub fn of_type(&self, kind: u32) -> Option<&Section> {
        self.sections.iter().find(|section| section.sh_type.get(Le) == kind)
    }

    /// The strings that a symbol table refers to.
    pub fn strings_of(&self, table: &Section) -> Option<&Section> {
        self.sections.get(table.sh_link.get(Le) as usize)
    }

    pub fn data(&self, section: &Section) -> Option<Vec<u8>> {
        self.data_within(section, MAX_SECTION)
    }

    pub fn data_within(&self, section: &Section, limit: u64) -> Option<Vec<u8>> {
        let is_plain = section.sh_flags.get(Le) & u64::from(elf::SHF_COMPRESSED) == 0;
        let size = Some(section.sh_size.get(Le)).filter(|&size| size <= limit)?;
        (is_plain && section.sh_type.get(Le) != elf::SHT_NOBITS)
            .then(|| read(&self.file, section.sh_offset.get(Le), size as usize))?
    }

    /// For each list, whether the file defines and exports a name in it.
    pub fn exports_any<const N: usize>(&self, lists: [&[&str]; N]) -> [bool; N] {
        let table = self.of_type(elf::SHT_DYNSYM);
        let read = table.and_then(|table| self.data(table).zip(self.data(self.strings_of(table)?)));
        let (symbols, names) = read.unwrap_or_default();
        let symbols: &[Sym64<Le>] = pod::slice_from_all_bytes(&symbols).unwrap_or_default();
        lists.map(|list| {
            let mut defined = symbols.iter().filter(|symbol| symbol.st_shndx.get(Le) != elf::SHN_UNDEF);
            defined.any(|symbol| list.iter().any(|name| is_at(&names, symbol.st_name.get(Le), name)))
        })
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let note = self.data_within(self.named(".note.gnu.build-id")?, 256)?;
        // Three words of header and the owner's name come first.
        Some(note.get(12..)?.strip_prefix(b"GNU\0")?.to_vec())
    }
}

fn is_at(strings: &[u8], offset: u32, name: &str) -> bool {
    let from = strings.get(offset as usize..).unwrap_or_default();
    from.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"\0"))
}

fn read(file: &File, offset: u64, size: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

fn table<T: Pod>(file: &File, offset: u64, count: u16) -> Option<Vec<T>> {
    let bytes = read(file, offset, usize::from(count.min(4096)) * size_of::<T>())?;
    Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
}
