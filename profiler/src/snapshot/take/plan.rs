//! Decides which memory goes into a snapshot. docs/snapshot.md lists it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use profiler_common::values::CHUNK;

use super::heap::MmHeap;
use crate::linux::mappings::Mapping;
use crate::linux::memory::Memory;
use crate::php::opcache;

/// Of private memory that isn't the heap's. A host such as a Go server can have far more than PHP refers to.
const MAX_OTHER: u64 = 1 << 30;
/// Untouched pages are copied too unless there are this many bytes of them, since a block can span them.
const MAX_GAP: u64 = 256 << 10;
/// A larger mapping is a reservation, whose pages aren't worth listing.
const MAX_LISTED: u64 = 16 << 30;
const MAX_TABLES: u64 = 8 << 20;
const CHUNK_HEADER: u64 = 4096;

/// Of a process, or of a core file.
pub struct MemoryMap<'a> {
    pub memory: &'a Memory,
    /// In order.
    pub mappings: &'a [Mapping],
    /// Says which pages have been touched. Without it, all count as so.
    pub pagemap: Option<&'a File>,
    /// An address in the first page of PHP's binary.
    pub php: u64,
    pub threaded: bool,
}

#[derive(Default)]
pub struct CopyPlan<'a> {
    /// The allocator's, without which there is no snapshot.
    pub heap: Vec<Range<u64>>,
    pub other: Vec<Range<u64>>,
    /// The start of each mapping, up to a length. What PHP points to there doesn't change.
    pub constant: Vec<(&'a Mapping, u64)>,
    pub is_partial: bool,
}

impl CopyPlan<'_> {
    pub fn size(&self) -> u64 {
        let sizes = self.heap.iter().chain(&self.other).map(length);
        sizes.chain(self.constant.iter().map(|&(_, size)| size)).fold(0, u64::saturating_add)
    }
}

impl<'a> MemoryMap<'a> {
    pub fn plan(&self, heap: &MmHeap) -> CopyPlan<'a> {
        let mut plan = CopyPlan::default();
        let blocks = heap.blocks(self.memory);
        let cached = heap.cached_chunks(self.memory);
        let mut left_out: Vec<_> = blocks.iter().chain(&cached).cloned().chain(self.other_heaps(heap)).collect();
        left_out.sort_by_key(|range| range.start);
        plan.heap =
            blocks.into_iter().chain(cached.iter().map(|chunk| chunk.start..chunk.start + CHUNK_HEADER)).collect();
        plan.heap.sort_by_key(|range| range.start);
        // A list that is damaged, or in the middle of a change, can name anything.
        let listed = plan.heap.len();
        let mut end = 0;
        plan.heap.retain(|range| {
            let is_sound = range.start >= end && self.is_private(range);
            end = if is_sound { range.end } else { end };
            is_sound
        });
        plan.is_partial = plan.heap.len() < listed;
        left_out.retain(|range| self.is_private(range));

        let php = self.mapping_at(self.php).map(|index| &self.mappings[index].path);
        for (index, mapping) in self.mappings.iter().enumerate().filter(|(_, mapping)| mapping.readable) {
            let addresses = mapping.addresses.clone();
            let size = length(&mapping.addresses);
            let is_before_data =
                self.mappings.get(index + 1).is_some_and(|next| next.writable && next.path == mapping.path);
            if mapping.shared {
                let filled = opcache::is_anonymous_shared(mapping).then(|| opcache::filled(self.memory, mapping));
                plan.constant.extend(filled.flatten().map(|filled| (mapping, filled)));
            } else if !mapping.is_of_file() {
                let rest = if mapping.writable { without(addresses, &left_out) } else { Vec::new() };
                plan.other.extend(rest.into_iter().flat_map(|range| self.touched(range)));
            } else if mapping.path.starts_with("/dev") || mapping.executable {
                // Reading a device can act on it.
            } else if mapping.writable || is_before_data && size <= MAX_TABLES {
                plan.other.push(addresses);
            } else if Some(&mapping.path) == php && mapping.offset != 0 {
                plan.constant.push((mapping, size));
            }
        }

        plan.other.sort_by_key(length);
        let mut total = 0u64;
        let kept = plan.other.iter().take_while(|range| {
            total = total.saturating_add(length(range));
            total <= MAX_OTHER
        });
        let kept = kept.count();
        plan.is_partial |= kept < plan.other.len();
        plan.other.truncate(kept);
        plan
    }

    pub fn mapping_at(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(index)?.addresses.contains(&address).then_some(index)
    }

    /// Whether all of it is mapped, and is the process's own.
    fn is_private(&self, range: &Range<u64>) -> bool {
        let mut end = range.start;
        for mapping in self.mapping_at(range.start).map_or(&[][..], |first| &self.mappings[first..]) {
            if end >= range.end || !mapping.addresses.contains(&end) || !is_anonymous(mapping) {
                break;
            }
            end = mapping.addresses.end;
        }
        end >= range.end && !range.is_empty()
    }

    /// The memory of other threads' allocators. They are running, so some may be missed, and be copied.
    fn other_heaps(&self, heap: &MmHeap) -> Vec<Range<u64>> {
        let searched = self.mappings.iter().filter(|mapping| self.threaded && is_anonymous(mapping));
        let ranges = searched.map(|mapping| &mapping.addresses).filter(|range| length(range) <= MAX_LISTED);
        let starts = ranges.flat_map(|range| (range.start.next_multiple_of(CHUNK)..range.end).step_by(CHUNK as usize));
        let heaps = starts.filter_map(|start| MmHeap::starting_at(self.memory, start));
        let others = heaps.filter(|other| other.address != heap.address);
        others.flat_map(|other| [other.blocks(self.memory), other.cached_chunks(self.memory)].concat()).collect()
    }

    /// The parts that are in memory or in swap. A thread's or a Fiber's stack is nearly all neither.
    fn touched(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let Some(pagemap) = self.pagemap.filter(|_| length(&range) > MAX_GAP) else { return vec![range] };
        let page = rustix::param::page_size() as u64;
        let mut entries = vec![0u64; (length(&range).min(MAX_LISTED) / page) as usize];
        if pagemap.read_exact_at(bytemuck::cast_slice_mut(&mut entries), range.start / page * 8).is_err() {
            return vec![range];
        }
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (start, _) in range.clone().step_by(page as usize).zip(entries).filter(|(_, entry)| entry >> 62 != 0) {
            match runs.last_mut() {
                Some(run) if start - run.end < MAX_GAP => run.end = start + page,
                _ => runs.push(start..start + page),
            }
        }
        // The tail of a block may not have been written yet.
        runs.iter_mut().for_each(|run| run.end = range.end.min(run.end + MAX_GAP / 4));
        runs
    }
}

pub fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

fn is_anonymous(mapping: &Mapping) -> bool {
    mapping.writable && !mapping.shared && !mapping.is_of_file()
}

/// What is left of `range`. `holes` are in order of their starts.
fn without(mut range: Range<u64>, holes: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut rest = Vec::new();
    let first = holes.partition_point(|hole| hole.start <= range.start).saturating_sub(1);
    for hole in holes[first..].iter().take_while(|hole| hole.start < range.end) {
        rest.push(range.start..hole.start);
        range.start = range.start.max(hole.end);
    }
    rest.push(range);
    rest.retain(|range| !range.is_empty());
    rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn holes_are_cut_out_of_a_range() {
        let holes = [0..5, 8..12, 14..16, 15..17, 30..40];
        assert_eq!(super::without(10..35, &holes), [12..14, 17..30]);
        assert_eq!(super::without(5..13, &holes), [5..8, 12..13]);
        assert!(super::without(31..39, &holes).is_empty());
    }
}
