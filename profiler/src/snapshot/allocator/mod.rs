//! PHP's allocator, as zend_alloc.c lays it out: which blocks are in use, and what is free.
//!
//! A chunk is 512 pages, of which the first describes the others. A run of pages is one large block, or is
//! cut into the small blocks of one bin. A huge block is a mapping of its own.

mod survey;

use std::ops::Range;

use foldhash::HashMap;
use profiler_common::heap::PAGE_SIZE;
use profiler_common::values::{CHUNK, PAGE};

/// A block that is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UsedBlock {
    /// Below [`Allocator::places`].
    pub index: usize,
    pub start: u64,
    /// What the allocator charges for it.
    pub size: u64,
}

impl UsedBlock {
    pub fn end(self) -> u64 {
        self.start.saturating_add(self.size)
    }
}

/// Every byte of the chunks and huge blocks is in one of the first five, or is the allocator's bookkeeping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AllocatorUsage {
    pub small: u64,
    pub large: u64,
    pub huge: u64,
    /// Blocks on the bins' free lists.
    pub free_slots: u64,
    pub free_pages: u64,

    pub chunks: u64,
    /// The longest run of free pages: a larger block needs a new chunk.
    pub longest_free: u64,
    /// Lists and page maps that made no sense.
    pub faults: u64,
}

impl AllocatorUsage {
    /// What `memory_get_usage()` gives.
    pub fn used(&self) -> u64 {
        self.small + self.large + self.huge
    }
}

/// The run that a page is in. One that is free has no blocks.
#[derive(Clone, Copy, Default)]
struct Run {
    first_block: usize,
    block_size: u32,
    blocks: u16,
    first_page: u16,
}

#[derive(Default)]
pub struct Allocator {
    pub usage: AllocatorUsage,
    /// The `zend_mm_huge_list` entries, which are small blocks themselves.
    pub huge_entries: Vec<u64>,
    /// Where each chunk starts in `pages`.
    chunks: HashMap<u64, usize>,
    pages: Vec<Run>,
    /// By address.
    huge: Vec<UsedBlock>,
    /// By the index of a block.
    is_free: Vec<bool>,
}

impl Allocator {
    /// How many blocks there are, free ones included.
    pub fn places(&self) -> usize {
        self.is_free.len()
    }

    /// The block in use that `address` is in.
    #[inline]
    pub fn block(&self, address: u64) -> Option<UsedBlock> {
        self.place(address).filter(|block| !self.is_free[block.index])
    }

    /// Whether the allocator manages this address, in use or not.
    #[inline]
    pub fn covers(&self, address: u64) -> bool {
        self.chunks.contains_key(&(address / CHUNK)) || self.huge_block(address).is_some()
    }

    /// From the lowest address that it manages to the highest.
    pub fn span(&self) -> Range<u64> {
        let chunks = self.chunks.keys().map(|chunk| chunk * CHUNK..(chunk * CHUNK).saturating_add(CHUNK));
        let all = chunks.chain(self.huge.iter().map(|block| block.start..block.end()));
        all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// The blocks in use in one bin, by address.
    pub fn blocks_of(&self, size: u32) -> impl Iterator<Item = UsedBlock> {
        let mut chunks: Vec<_> = self.chunks.iter().collect();
        chunks.sort_unstable();
        let blocks = chunks.into_iter().flat_map(move |(&chunk, &first)| {
            let runs = (0..).zip(&self.pages[first..][..(CHUNK / PAGE) as usize]);
            let runs = runs.filter(move |&(page, run)| run.first_page == page && run.block_size == size);
            runs.flat_map(move |(_, run)| (0..run.blocks.into()).map(move |number| run.block(chunk, number)))
        });
        blocks.filter(|block| !self.is_free[block.index])
    }

    #[inline]
    fn place(&self, address: u64) -> Option<UsedBlock> {
        let Some(&first) = self.chunks.get(&(address / CHUNK)) else { return self.huge_block(address) };
        let offset = (address % CHUNK) as u32;
        let run = self.pages[first + (offset / PAGE_SIZE) as usize];
        let number = (offset - u32::from(run.first_page) * PAGE_SIZE).checked_div(run.block_size)?;
        (number < run.blocks.into()).then(|| run.block(address / CHUNK, number))
    }

    fn huge_block(&self, address: u64) -> Option<UsedBlock> {
        let index = self.huge.partition_point(|block| block.start <= address).checked_sub(1)?;
        Some(self.huge[index]).filter(|block| address < block.end())
    }
}

impl Run {
    #[inline]
    fn block(self, chunk: u64, number: u32) -> UsedBlock {
        let offset = u32::from(self.first_page) * PAGE_SIZE + number * self.block_size;
        UsedBlock {
            index: self.first_block + number as usize,
            start: chunk * CHUNK + u64::from(offset),
            size: self.block_size.into(),
        }
    }
}
