//! An ELF file. Its owner can truncate it at any moment, so it is read and never mapped.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as Le, Pod, pod};

/// The largest table that is read.
const MAX_SECTION: u64 = 64 << 20;
/// How many headers of a kind are read. A core file has one for each of its process's mappings.
const MAX_HEADERS: usize = 4096;
const MAX_CORE_HEADERS: usize = 1 << 20;
/// A longer symbol is none of PHP's.
const MAX_NAME: usize = 256;

pub type Section = SectionHeader64<Le>;

pub struct Elf {
    file: File,
    pub header: FileHeader64<Le>,
    pub sections: Vec<Section>,
    names: Vec<u8>,
}

/// A part of the file that is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    /// In the file.
    pub size: u64,
    pub memory_size: u64,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
}

/// The table of what the file exports and imports.
pub struct DynamicSymbols {
    table: Vec<u8>,
    names: Vec<u8>,
}

pub struct Symbol<'a> {
    entry: &'a Sym64<Le>,
    /// From its name on.
    names: &'a [u8],
}

impl Elf {
    pub fn of(file: &File) -> Option<Self> {
        Self::new(file.try_clone().ok()?)
    }

    pub fn new(file: File) -> Option<Self> {
        let header: FileHeader64<Le> = *table(&file, 0, 1)?.first()?;
        let ident = &header.e_ident;
        if (ident.magic, ident.class, ident.data) != (elf::ELFMAG, elf::ELFCLASS64, elf::ELFDATA2LSB) {
            return None;
        }
        let sections =
            table(&file, header.e_shoff.get(Le), MAX_HEADERS.min(header.e_shnum.get(Le).into())).unwrap_or_default();
        let mut elf = Self { file, header, sections, names: Vec::new() };
        let names = elf.sections.get(usize::from(header.e_shstrndx.get(Le)));
        elf.names = names.and_then(|names| elf.data_within(names, 1 << 20)).unwrap_or_default();
        Some(elf)
    }

    pub fn is_for_this_machine(&self) -> bool {
        self.header.e_machine.get(Le) == if cfg!(target_arch = "x86_64") { elf::EM_X86_64 } else { elf::EM_AARCH64 }
    }

    pub fn is_core(&self) -> bool {
        self.header.e_type.get(Le) == elf::ET_CORE
    }

    fn program_headers(&self, kind: u32) -> Vec<ProgramHeader64<Le>> {
        let most = if self.is_core() { MAX_CORE_HEADERS } else { MAX_HEADERS };
        let count = self.header.phnum(Le, &ReadCache::new(&self.file)).unwrap_or(0).min(most);
        let mut all: Vec<ProgramHeader64<Le>> =
            table(&self.file, self.header.e_phoff.get(Le), count).unwrap_or_default();
        all.retain(|header| header.p_type(Le) == kind);
        all
    }

    pub fn segments(&self) -> Vec<Segment> {
        let segments = self.program_headers(elf::PT_LOAD).into_iter().map(|header| Segment {
            address: header.p_vaddr(Le),
            offset: header.p_offset(Le),
            size: header.p_filesz(Le),
            memory_size: header.p_memsz(Le),
            readable: header.p_flags(Le) & elf::PF_R != 0,
            writable: header.p_flags(Le) & elf::PF_W != 0,
            executable: header.p_flags(Le) & elf::PF_X != 0,
        });
        segments.collect()
    }

    /// The address at which the file's first byte is loaded, and the lowest of its code.
    pub fn base_and_start_code(&self) -> Option<(u64, u64)> {
        let segments = self.segments();
        let base = segments.iter().map(|segment| segment.address.wrapping_sub(segment.offset)).min();
        base.zip(segments.iter().filter(|segment| segment.executable).map(|segment| segment.address).min())
    }

    /// Shows `visit` the type and the content of each of the kernel's notes, in the segments of at most `limit` bytes.
    pub fn core_notes(&self, limit: u64, mut visit: impl FnMut(u32, &[u8]) -> Option<()>) -> Option<()> {
        let data = ReadCache::new(&self.file);
        for header in self.program_headers(elf::PT_NOTE).iter().filter(|header| header.p_filesz(Le) <= limit) {
            let mut notes = header.notes(Le, &data).ok()??;
            while let Some(note) = notes.next().ok()? {
                if note.name() == elf::ELF_NOTE_CORE {
                    visit(note.n_type(Le), note.desc())?;
                }
            }
        }
        Some(())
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

    pub fn dynamic_symbols(&self) -> Option<DynamicSymbols> {
        let table = self.of_type(elf::SHT_DYNSYM)?;
        Some(DynamicSymbols { table: self.data(table)?, names: self.data(self.strings_of(table)?)? })
    }

    /// For each list, whether the file defines and exports a name in it.
    pub fn exports_any<const N: usize>(&self, lists: [&[&str]; N]) -> [bool; N] {
        let symbols = self.dynamic_symbols();
        lists.map(|list| {
            let mut defined = symbols.iter().flat_map(DynamicSymbols::iter).filter(|symbol| !symbol.is_import());
            defined.any(|symbol| list.iter().any(|name| symbol.is(name)))
        })
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let note = self.data_within(self.named(".note.gnu.build-id")?, 256)?;
        // Three words of header and the owner's name come first.
        Some(note.get(12..)?.strip_prefix(b"GNU\0")?.to_vec())
    }
}

impl DynamicSymbols {
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        let entries: &[Sym64<Le>] = pod::slice_from_all_bytes(&self.table).unwrap_or_default();
        let names = |entry: &Sym64<Le>| self.names.get(entry.st_name.get(Le) as usize..).unwrap_or_default();
        // The first is a placeholder.
        entries.iter().skip(1).map(move |entry| Symbol { entry, names: names(entry) })
    }
}

impl<'a> Symbol<'a> {
    pub fn name(&self) -> Option<&'a str> {
        std::ffi::CStr::from_bytes_until_nul(&self.names[..self.names.len().min(MAX_NAME)]).ok()?.to_str().ok()
    }

    pub fn is(&self, name: &str) -> bool {
        is_at(self.names, 0, name)
    }

    pub fn addresses(&self) -> Range<u64> {
        let start = self.entry.st_value.get(Le);
        start..start.saturating_add(self.entry.st_size.get(Le))
    }

    pub fn is_import(&self) -> bool {
        self.entry.st_shndx.get(Le) == elf::SHN_UNDEF
    }

    pub fn is_weak(&self) -> bool {
        self.entry.st_bind() == elf::STB_WEAK
    }

    /// One that the file defines.
    pub fn is_function(&self) -> bool {
        self.is_in_section() && self.entry.st_type() == elf::STT_FUNC
    }

    /// One that the file defines.
    pub fn is_variable(&self) -> bool {
        self.is_in_section() && self.entry.st_type() == elf::STT_OBJECT
    }

    fn is_in_section(&self) -> bool {
        (1..elf::SHN_LORESERVE).contains(&self.entry.st_shndx.get(Le))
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

fn table<T: Pod>(file: &File, offset: u64, count: usize) -> Option<Vec<T>> {
    let bytes = read(file, offset, count * size_of::<T>())?;
    Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
}

#[cfg(test)]
mod tests {
    use object::{U16, U32, U64};

    use super::*;

    #[test]
    fn a_file_that_claims_millions_of_segments_yields_a_bounded_number() {
        let mut header = Elf::new(File::open("/proc/self/exe").unwrap()).unwrap().header;
        let mut first: Section = *pod::from_bytes(&[0; 64]).unwrap().0;
        let mut segment: ProgramHeader64<Le> = *pod::from_bytes(&[0; 56]).unwrap().0;
        header.e_phnum = U16::new(Le, elf::PN_XNUM);
        header.e_shoff = U64::new(Le, 64);
        header.e_phoff = U64::new(Le, 128);
        first.sh_info = U32::new(Le, 10_000_000);
        segment.p_type = U32::new(Le, elf::PT_LOAD);
        let file = tempfile::tempfile().unwrap();
        let start = [pod::bytes_of(&header), pod::bytes_of(&first), &pod::bytes_of(&segment).repeat(5000)].concat();
        file.write_all_at(&start, 0).unwrap();
        file.set_len(1 << 30).unwrap();
        assert_eq!(Elf::new(file).unwrap().segments().len(), MAX_HEADERS);
    }

    #[test]
    fn a_symbol_with_an_endless_name_has_none() {
        let symbols = |length| DynamicSymbols { table: vec![0; 48], names: [vec![b'a'; length], vec![0]].concat() };
        assert_eq!(symbols(3).iter().next().unwrap().name(), Some("aaa"));
        assert_eq!(symbols(1 << 20).iter().next().unwrap().name(), None);
    }
}
