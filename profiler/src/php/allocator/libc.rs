//! The probes on `malloc` and its kin.

use profiler_common::probes::{Action, MmHeapLayout, Probe};

use super::arch::ARGUMENTS;
use super::probes::{FileProbes, Untraceable};
use crate::linux::mappings::Mapping;
use crate::model::EntryPoint;
use crate::php::image::{FileCode, Image};

const fn probe(action: Action, entry: EntryPoint) -> Probe {
    Probe { entry: entry as u8, ..Probe::new(action) }
}

const FUNCTIONS: [(&str, Probe); 7] = {
    let [first, second, third] = ARGUMENTS;
    [
        ("malloc", Probe { size: first, ..probe(Action::Allocate, EntryPoint::General) }),
        ("free", Probe { block: first, ..probe(Action::Free, EntryPoint::General) }),
        ("calloc", Probe { count: first, size: second, ..probe(Action::Allocate, EntryPoint::Calloc) }),
        ("realloc", Probe { block: first, size: second, ..probe(Action::Resize, EntryPoint::Realloc) }),
        ("memalign", Probe { size: second, ..probe(Action::Allocate, EntryPoint::Aligned) }),
        ("aligned_alloc", Probe { size: second, ..probe(Action::Allocate, EntryPoint::Aligned) }),
        ("posix_memalign", Probe { block: first, size: third, ..probe(Action::AllocateInto, EntryPoint::Aligned) }),
    ]
};

/// In the library that provides them: a replacement such as jemalloc if there is one, or else libc.
pub fn probes(pid: u32, code: &FileCode) -> Result<(FileProbes, &Mapping), Untraceable> {
    let rank = |part: &Mapping| {
        let name = part.path.file_name()?.to_string_lossy();
        ["malloc", "libc.so", "libc-", "ld-musl"].iter().position(|mark| name.contains(mark))
    };
    let mut candidates: Vec<_> = code.0.iter().filter(|part| rank(part).is_some()).collect();
    candidates.sort_by_key(|part| rank(part));
    for part in candidates {
        let image = Image::new(part.open(pid)?, |name| FUNCTIONS.iter().any(|&(wanted, _)| wanted == name))?;
        if image.symbol("malloc").and(image.symbol("free")).is_none() {
            continue;
        }
        let mut calls: Vec<_> =
            FUNCTIONS.iter().filter_map(|&(name, probe)| Some((image.symbol(name)?, probe))).collect();
        // `aligned_alloc` can be another name for `memalign`.
        calls.dedup_by_key(|&mut (address, _)| address);
        let returns = calls.iter().filter(|(_, probe)| probe.action != Action::Free as u8).map(|&(address, _)| address);
        return Ok((FileProbes { returns: returns.collect(), image, calls, heap: MmHeapLayout::default() }, part));
    }
    Err(Untraceable::NotExported("malloc".to_owned()))
}
