//! The probes on PHP's allocator.
//!
//! `_emalloc` and `_efree` alone miss up to two thirds of all calls, which go to the variants for a
//! known size. `_ecalloc`, `_estrdup`, `_safe_emalloc` and the JIT all call one of these.

use profiler_common::probes::{Action, BINS, MmHeapLayout, Probe};

use super::arch::ARGUMENTS;
use super::code::{field_read, heap_check};
use super::probes::{FileProbes, PAST_BREAKPOINT, Untraceable, exported};
use crate::model::EntryPoint;

pub fn add_probes(FileProbes { image, calls, returns, heap }: &mut FileProbes) -> Result<(), Untraceable> {
    let unknown = |name: &str| Untraceable::UnknownCode(name.to_owned());
    let general = [("", EntryPoint::General), ("_large", EntryPoint::Large), ("_huge", EntryPoint::Huge)];
    let general = general.map(|(suffix, entry)| (suffix.to_owned(), entry, 0));
    let sized = BINS.map(|size| (format!("_{size}"), EntryPoint::Sized, size));

    let mut smallest = u32::MAX;
    for (suffix, entry, fixed_size) in general.into_iter().chain(sized) {
        for (family, action) in [("_emalloc", Action::Allocate), ("_efree", Action::Free)] {
            let name = format!("{family}{suffix}");
            let symbol = exported(image, &name)?;
            let check = heap_check(image, symbol).ok_or_else(|| unknown(&name))?;
            // Where the 8-byte bin is unused, its functions lead to those for 16, which would count twice.
            if fixed_size == 8 && (check.forwards || check.next == image.symbol(&format!("{family}_16"))) {
                continue;
            }
            let mut probe = Probe { entry: entry as u8, heap: check.heap, fixed_size, ..Probe::new(action) };
            let argument = check.arguments[0].ok_or_else(|| unknown(&name));
            match (action, entry) {
                (Action::Free, _) => probe.block = argument?,
                (_, EntryPoint::Sized) => smallest = smallest.min(fixed_size.into()),
                _ => probe.size = argument?,
            }
            calls.push((check.address, probe));
            // These lead to `zend_mm_alloc_pages` and `zend_mm_alloc_huge`, which have no symbols. Their
            // results are the only ones that a bin's free list doesn't foretell.
            if action == Action::Allocate && matches!(entry, EntryPoint::Large | EntryPoint::Huge) {
                returns.push(check.next.ok_or_else(|| unknown(&name))?);
            }
        }
    }

    for name in ["_erealloc", "_erealloc2"] {
        let address = exported(image, name)?;
        let entry = EntryPoint::Realloc as u8;
        calls.push((address, Probe { entry, block: ARGUMENTS[0], size: ARGUMENTS[1], ..Probe::new(Action::Resize) }));
        returns.push(address);
    }
    calls.push((exported(image, "zend_mm_shutdown")?.wrapping_add(PAST_BREAKPOINT), Probe::new(Action::HeapDropped)));

    let usage = "zend_memory_usage";
    let free_slots = BINS.len() as u64 * 8;
    let reserved = field_read(image, exported(image, usage)?, free_slots).filter(|&offset| offset < 1024);
    *heap = MmHeapLayout { reserved: reserved.ok_or_else(|| unknown(usage))? as u32, smallest };
    Ok(())
}
