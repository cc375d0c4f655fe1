//! Reads the allocator's lists and page maps. A list ends at the first entry that is wrong or was seen before.

use foldhash::HashSet;
use profiler_common::heap::PAGE_SIZE;
use profiler_common::probes::BINS;
use profiler_common::values::{CHUNK, PAGE, at};

use super::{Allocator, Run, UsedBlock};
use crate::snapshot::file::{HeapOffsets, Regions};

const PAGES: usize = (CHUNK / PAGE) as usize;
/// The pages in a run of each bin, from `ZEND_MM_BINS_INFO`.
const BIN_PAGES: [u8; BINS.len()] =
    [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 5, 3, 1, 1, 5, 3, 2, 2, 5, 3, 7, 4, 5, 3];

/// `zend_mm_chunk.next`. The list is a ring.
const CHUNK_NEXT: u32 = 8;
/// In a `zend_mm_page_info`: `ZEND_MM_IS_SRUN` and its bin, and `ZEND_MM_IS_LRUN` and its pages.
const SMALL_RUN: u32 = 0x8000_0000;
const BIN_MASK: u32 = 0x1f;
const LARGE_RUN: u32 = 0x4000_0000;
const PAGES_MASK: u32 = 0x3ff;

impl Allocator {
    /// Of the `zend_mm_heap` at `heap`.
    pub fn survey(memory: &Regions, heap: u64, offsets: HeapOffsets) -> Self {
        let mut allocator = Self::default();
        let word = |base, offset: u32| memory.get::<u64>(base, offset).unwrap_or(0);
        let main = word(heap, offsets.main_chunk);
        let mut chunk = main;
        loop {
            if allocator.add_chunk(memory, chunk, offsets.chunk_map).is_none() {
                allocator.usage.faults += 1;
                break;
            }
            chunk = word(chunk, CHUNK_NEXT);
            if chunk == main {
                break;
            }
        }
        for (bin, size) in (0..).zip(BINS) {
            allocator.mark_free(memory, word(at(heap, offsets.free_slot), bin * 8), size.into());
        }
        allocator.add_huge(memory, word(heap, offsets.huge_list));
        allocator
    }

    fn add_chunk(&mut self, memory: &Regions, chunk: u64, map: u32) -> Option<()> {
        let is_new = chunk.is_multiple_of(CHUNK) && !self.chunks.contains_key(&(chunk / CHUNK));
        memory.bytes(chunk, CHUNK).filter(|_| is_new)?;
        let infos: [u32; PAGES] = memory.get(chunk, map)?;
        // `zend_mm_free_pages_ex` clears only the first page's info, so the bitmap says what is free.
        let taken: [u64; PAGES / 64] = memory.get(chunk, map.checked_sub(PAGES as u32 / 8)?)?;
        let first = self.pages.len();
        self.chunks.insert(chunk / CHUNK, first);
        self.pages.resize(first + PAGES, Run::default());
        self.usage.chunks += 1;

        let mut page = 1;
        let mut free = 0;
        while page < PAGES {
            if taken[page / 64] >> (page % 64) & 1 == 0 {
                page += 1;
                free += PAGE;
                self.usage.free_pages += PAGE;
                self.usage.longest_free = self.usage.longest_free.max(free);
                continue;
            }
            free = 0;
            let Some((pages, block_size)) = run_of(infos[page]).filter(|(pages, _)| page + pages <= PAGES) else {
                self.usage.faults += 1;
                page += 1;
                continue;
            };
            let blocks = pages as u32 * PAGE_SIZE / block_size;
            let run = Run { first_block: self.places(), block_size, blocks: blocks as u16, first_page: page as u16 };
            self.pages[first + page..][..pages].fill(run);
            self.is_free.resize(self.places() + blocks as usize, false);
            let bytes = u64::from(blocks * block_size);
            *(if blocks == 1 { &mut self.usage.large } else { &mut self.usage.small }) += bytes;
            page += pages;
        }
        Some(())
    }

    /// Since 8.4 a free block also ends in a masked copy of its link, but the link itself is still plain.
    fn mark_free(&mut self, memory: &Regions, mut slot: u64, size: u64) {
        while slot != 0 {
            let Some(block) = self.block(slot).filter(|block| block.start == slot && block.size == size) else {
                self.usage.faults += 1;
                return;
            };
            self.is_free[block.index] = true;
            self.usage.small -= size;
            self.usage.free_slots += size;
            slot = memory.get(slot, 0u32).unwrap_or(0);
        }
    }

    fn add_huge(&mut self, memory: &Regions, mut entry: u64) {
        let mut seen = HashSet::default();
        let mut blocks = Vec::new();
        while entry != 0 {
            let fields = memory.get::<[u64; 3]>(entry, 0u32).filter(|_| self.block(entry).is_some());
            let Some([start, size, next]) = fields.filter(|_| seen.insert(entry)) else {
                self.usage.faults += 1;
                break;
            };
            self.huge_entries.push(entry);
            blocks.push((start, size));
            entry = next;
        }
        blocks.sort_unstable();
        for (start, size) in blocks {
            let is_apart = self.huge.last().is_none_or(|last| last.end() <= start) && !self.covers(start);
            if is_apart && start.is_multiple_of(CHUNK) && memory.bytes(start, size).is_some() {
                self.huge.push(UsedBlock { index: self.places(), start, size });
                self.is_free.push(false);
                self.usage.huge += size;
            } else {
                self.usage.faults += 1;
            }
        }
    }
}

/// The pages in the run that starts with this `zend_mm_page_info`, and the size of its blocks.
fn run_of(info: u32) -> Option<(usize, u32)> {
    match info & (SMALL_RUN | LARGE_RUN) {
        SMALL_RUN => {
            let bin = (info & BIN_MASK) as usize;
            Some(((*BIN_PAGES.get(bin)?).into(), BINS[bin].into()))
        }
        LARGE_RUN => {
            Some(info & PAGES_MASK).filter(|&pages| pages > 0).map(|pages| (pages as usize, pages * PAGE_SIZE))
        }
        _ => None,
    }
}
