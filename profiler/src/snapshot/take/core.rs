//! A snapshot from a core file, as the kernel or gdb's `gcore` writes one.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use object::elf;
use profiler_common::maps::Engine;

use super::copy::Buffers;
use super::subject::SnapshotTarget;
use crate::linux::elf::{Elf, Segment};
use crate::linux::files::open_regular;
use crate::linux::mappings::Mapping;
use crate::linux::memory::Memory;
use crate::linux::task::Registers;
use crate::model::{Text, Time};
use crate::php::landmarks::Landmarks;
use crate::php::remote::ThreadReader;
use crate::php::{Binary, CopiedVariables, HostExecutable, Overrides, PhpProcess, Refusal, globals};
use crate::snapshot::file::{Cause, Snapshot};

/// In `struct elf_prstatus`.
const STATUS_TID: usize = 32;
const STATUS_REGISTERS: usize = 112;
/// In `struct elf_prpsinfo`.
const INFO_PID: usize = 24;
const INFO_NAME: std::ops::Range<usize> = 40..56;
const MAX_NOTES: u64 = 256 << 20;

#[derive(Default)]
struct Core {
    pid: u32,
    name: Text,
    /// The one that crashed comes first.
    threads: Vec<(u32, Registers)>,
    /// Those whose memory is in the file, each with its offset there.
    dumped: Vec<(Mapping, u64)>,
    files: Vec<Mapping>,
}

/// PHP's binary must be at the path that the core names.
pub fn read_core(path: &Path, tid: Option<u32>, overrides: &Overrides) -> Result<Snapshot> {
    let file = open_regular(path)?;
    let written = file.metadata()?.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let Core { pid, name, threads, dumped, files } =
        Core::parse(&file).context("it is not a core file, or is cut short")?;
    let (binary_file, php) = find_php(pid, &files, overrides)?;
    let memory = Memory::of_core(file, dumped.iter().map(|(part, offset)| (part.addresses.clone(), *offset)).collect());

    let mut engine = php.binary.engine(php.id)?;
    engine.relocate(php.bias);
    if engine.executor == 0 && !engine.has(Engine::THREADED) {
        engine.executor = globals::search(&memory, &php).unwrap_or(0);
    }
    let reader = ThreadReader::of(memory, &php, &engine, || threads.iter().map(|&(tid, _)| (tid, tid)).collect())?;
    let mut subject = SnapshotTarget::new(&php, reader, Arc::new(Landmarks::of(binary_file)?))?;
    subject.process.name = name;

    let ThreadReader { memory, layout, .. } = &subject.reader;
    let has_heap = |&&(other, _): &&(u32, Registers)| {
        let fits = globals::fits(memory, subject.reader.globals(other).0, layout);
        tid.is_none_or(|tid| tid == other) && fits && subject.is_in_request(other) && subject.heap(other).is_some()
    };
    let Some(&(tid, registers)) = threads.iter().find(has_heap) else {
        let whose = tid.map_or("it".to_owned(), |tid| format!("thread {tid}"));
        bail!(
            "{whose} shows no running script; check that the file is whole, and that {} is the binary that made it",
            php.binary.describe()
        );
    };
    let mappings = named(dumped, &files);
    let space = subject.space(&mappings, None);
    let mut copied = subject.copy_from(&space, tid, registers, Cause::Core, &mut Buffers::default())?;
    copied.taken.time = Time(written.as_micros() as u64);
    Ok(subject.finish(copied))
}

fn find_php(pid: u32, files: &[Mapping], overrides: &Overrides) -> Result<(File, PhpProcess)> {
    let mut missing = None;
    let mut host = None;
    for (index, start) in files.iter().filter(|mapping| mapping.offset == 0).enumerate() {
        let Ok(file) = open_regular(&start.path) else {
            missing = missing.or(Some(&start.path).filter(|path| index == 0 || path.to_string_lossy().contains("php")));
            continue;
        };
        if let Some(binary) = Binary::examine(&file, &start.path, index == 0, overrides) {
            ensure!(binary.version.is_some(), Refusal::Unsupported);
            let bias = start.addresses.start.wrapping_sub(binary.base);
            return Ok((file, PhpProcess { pid, binary: Rc::new(binary), id: 0, bias, embedded: index != 0, host }));
        }
        if index == 0
            && let Some(copies) = CopiedVariables::of(&file)
        {
            host = Some(HostExecutable {
                bias: start.addresses.start.wrapping_sub(copies.base),
                copies: Arc::new(copies),
            });
        }
    }
    match missing {
        Some(path) => bail!("it needs {}; read it where it was made", Text::new(path.as_os_str().as_bytes())),
        None => bail!("it is not of a PHP process"),
    }
}

/// Gives each dumped mapping its file. A core doesn't say which were shared, but opcache's has a name.
fn named(dumped: Vec<(Mapping, u64)>, files: &[Mapping]) -> Vec<Mapping> {
    let mut mappings: Vec<_> = dumped.into_iter().map(|(mapping, _)| mapping).collect();
    mappings.sort_by_key(|mapping| mapping.addresses.start);
    mappings.dedup_by(|next, mapping| next.addresses.start < mapping.addresses.end);
    for mapping in &mut mappings {
        if let Ok(index) = files.binary_search_by_key(&mapping.addresses.start, |file| file.addresses.start) {
            let Mapping { offset, path, .. } = &files[index];
            let shared =
                ["/dev/zero", "/dev/shm/", "/SYSV"].iter().any(|start| path.to_string_lossy().starts_with(start));
            mapping.offset = *offset;
            mapping.path = path.clone();
            mapping.inode = 1;
            mapping.shared = shared;
        }
    }
    mappings
}

impl Core {
    fn parse(file: &File) -> Option<Self> {
        let elf = Elf::of(file).filter(Elf::is_core)?;
        let segments = Some(elf.segments()).filter(|segments| !segments.is_empty())?;
        let mut core = Self::default();
        for Segment { address, offset, size, readable, writable, executable, .. } in segments {
            let addresses = address..address.checked_add(size)?;
            // `[vsyscall]` is at the very top.
            if size != 0 && addresses.end < 1 << 63 {
                core.dumped.push((Mapping { addresses, readable, writable, executable, ..Mapping::default() }, offset));
            }
        }
        elf.core_notes(MAX_NOTES, |kind, note| core.add_note(kind, note))?;
        Some(core)
    }

    fn add_note(&mut self, kind: u32, note: &[u8]) -> Option<()> {
        let number = |at: usize| Some(u32::from_le_bytes(*note.get(at..)?.first_chunk()?));
        match kind {
            elf::NT_PRSTATUS => {
                let bytes = note.get(STATUS_REGISTERS..)?.get(..size_of::<libc::user_regs_struct>())?;
                // SAFETY: the structure is all integers, and there are as many bytes as it takes.
                let all = unsafe { bytes.as_ptr().cast::<libc::user_regs_struct>().read_unaligned() };
                self.threads.push((number(STATUS_TID)?, (&all).into()));
            }
            elf::NT_PRPSINFO => {
                self.pid = number(INFO_PID)?;
                self.name = Text::new(note.get(INFO_NAME)?.split(|&byte| byte == 0).next()?);
            }
            // A count and the page size, then each file's start, end and first page, then the paths.
            elf::NT_FILE => {
                let (table, paths) = note.get(16..)?.split_at_checked(number(0)? as usize * 24)?;
                for (entry, path) in table.chunks_exact(24).zip(paths.split(|&byte| byte == 0)) {
                    let [start, end, offset]: [u64; 3] = bytemuck::pod_read_unaligned(entry);
                    let path = PathBuf::from(OsStr::from_bytes(path));
                    self.files.push(Mapping { addresses: start..end, offset, path, ..Mapping::default() });
                }
            }
            _ => {}
        }
        Some(())
    }
}
