//! A live `zend_mm_heap`: where its fields are, and which memory it has.

use std::ops::Range;

use foldhash::HashSet;
use profiler_common::probes::BINS;
use profiler_common::values::{CHUNK, HEAP_IN_CHUNK, PAGE};

use crate::linux::memory::Memory;
use crate::snapshot::file::HeapOffsets;

/// The earliest that `real_size` can be, in words.
const FIRST_REAL_SIZE: usize = 4 + BINS.len();
/// `ZEND_MM_LRUN(ZEND_MM_FIRST_PAGE)`, the entry for the page that the map itself is in.
const FIRST_MAP_ENTRY: u32 = 0x4000_0001;
/// Of `next`, in a `zend_mm_chunk`.
const NEXT_CHUNK: u64 = 8;
/// Two terabytes of chunks.
const MAX_BLOCKS: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct MmHeap {
    pub address: u64,
    pub offsets: HeapOffsets,
}

impl MmHeap {
    /// Recognises each field by its value, since patch releases and distributions move them.
    pub fn at(memory: &Memory, address: u64) -> Option<Self> {
        let words = memory.words(address, 256);
        let find = |from: usize, is_it: &dyn Fn(usize) -> bool| (from..words.len()).find(|&index| is_it(index));
        // What comes before it is the head of a free list: 0, or a pointer into a chunk.
        let real_size = find(FIRST_REAL_SIZE, &|index| {
            let word = words[index];
            word >= CHUNK && word.is_multiple_of(PAGE) && memory.word(word & !(CHUNK - 1)) != address
        })?;
        let main_chunk = find(real_size, &|index| words[index] == address - HEAP_IN_CHUNK)?;
        let map = find(main_chunk + 8, &|index| words[index] as u32 == FIRST_MAP_ENTRY && words[index - 8] & 1 == 1)?;
        let [real_size, main_chunk, map] = [real_size, main_chunk, map].map(|index| index as u32 * 8);
        let offsets = HeapOffsets {
            free_slot: real_size - BINS.len() as u32 * 8,
            real_size,
            limit: real_size + 16,
            huge_list: main_chunk - 8,
            main_chunk,
            chunk_map: HEAP_IN_CHUNK as u32 + map,
        };
        Some(Self { address, offsets })
    }

    /// The heap whose first chunk starts at `address`, if one does.
    pub fn starting_at(memory: &Memory, address: u64) -> Option<Self> {
        (memory.word(address) == address + HEAP_IN_CHUNK).then(|| Self::at(memory, address + HEAP_IN_CHUNK))?
    }

    /// The size of the chunks and huge blocks, less the chunks that are only kept for reuse.
    pub fn in_use(&self, memory: &Memory) -> u64 {
        // `chunks_count`, `peak_chunks_count` and `cached_chunks_count`
        let counts = memory.get::<[u32; 3]>(self.address, self.offsets.main_chunk + 16).unwrap_or_default();
        let [chunks, _, cached] = counts.map(|count| u64::from(count) * CHUNK);
        // Each can fall short. Older PHP leaves the chunks that a request inherits out of `real_size`, and
        // a huge block that grows is listed with its new size only after `real_size` is written.
        let by_total = memory.word(self.field(self.offsets.real_size)).saturating_sub(cached);
        let huge = self.huge_blocks(memory).into_iter().map(|block| block.end - block.start);
        by_total.max(huge.fold(chunks, u64::saturating_add))
    }

    /// `None` where `memory_limit` is -1.
    pub fn limit(&self, memory: &Memory) -> Option<u64> {
        memory.get(self.address, self.offsets.limit).filter(|&limit| limit < 1 << 62)
    }

    /// `real_size` and `chunks_count`. One of them is written whenever [`MmHeap::in_use`] grows.
    pub fn counters(&self) -> [u64; 2] {
        [self.field(self.offsets.real_size), self.field(self.offsets.main_chunk + 16)]
    }

    /// The chunks and huge blocks that are in use.
    pub fn blocks(&self, memory: &Memory) -> Vec<Range<u64>> {
        let mut blocks = self.chunks(memory, self.offsets.main_chunk);
        blocks.extend(self.huge_blocks(memory));
        blocks
    }

    fn huge_blocks(&self, memory: &Memory) -> Vec<Range<u64>> {
        // Each is a `zend_mm_huge_list`. A thread that runs can free one, and fill its place with anything.
        let is_sound =
            |&[start, size, _]: &[u64; 3]| start != 0 && start.is_multiple_of(CHUNK) && size.is_multiple_of(PAGE);
        list(memory.word(self.field(self.offsets.huge_list)), |entry| {
            let [start, size, next] = memory.get(entry, 0u32).filter(is_sound)?;
            Some((start..start.saturating_add(size), next))
        })
    }

    pub fn cached_chunks(&self, memory: &Memory) -> Vec<Range<u64>> {
        self.chunks(memory, self.offsets.main_chunk + 8)
    }

    fn chunks(&self, memory: &Memory, head: u32) -> Vec<Range<u64>> {
        list(memory.word(self.field(head)), |chunk| {
            let next = memory.get(chunk, NEXT_CHUNK).filter(|_| chunk.is_multiple_of(CHUNK))?;
            Some((chunk..chunk.saturating_add(CHUNK), next))
        })
    }

    fn field(&self, offset: u32) -> u64 {
        self.address + u64::from(offset)
    }
}

/// The blocks of a linked list, up to its end, a repeat, or an entry for which `read` gives no block and link.
fn list(mut entry: u64, read: impl Fn(u64) -> Option<(Range<u64>, u64)>) -> Vec<Range<u64>> {
    let mut seen = HashSet::default();
    let entries = std::iter::from_fn(|| {
        let (block, next) = (entry != 0 && seen.insert(entry)).then(|| read(entry))??;
        entry = next;
        Some(block)
    });
    entries.take(MAX_BLOCKS).collect()
}
