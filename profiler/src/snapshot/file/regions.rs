//! The copied memory, by the addresses that it had.

use std::fmt;

use bytemuck::Pod;

/// A hint covers as much as one of the allocator's chunks.
const HINT_SHIFT: u32 = 21;
const HINTS: usize = 1 << 12;

pub struct Region {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Region {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    #[inline]
    fn slice(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(address.wrapping_sub(self.start) as usize..)?.get(..length as usize)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}..{:#x}", self.start, self.end())
    }
}

/// A read can't span two regions. A chunk, a huge block or a block from `malloc` is never split.
pub struct Regions {
    /// By address.
    sorted: Vec<Region>,
    /// The region that is likeliest to hold an address, which spares nearly every read a search.
    hints: Box<[u32; HINTS]>,
}

impl Regions {
    pub fn new(mut sorted: Vec<Region>) -> Self {
        sorted.sort_by_key(|region| region.start);
        let mut by_size: Vec<_> = (0..).zip(&sorted).collect();
        by_size.sort_by_key(|(_, region)| region.bytes.len());
        let mut hints = Box::new([0; HINTS]);
        for (index, region) in by_size {
            for address in (region.start..region.end()).step_by(1 << HINT_SHIFT).take(HINTS) {
                hints[hint_of(address)] = index;
            }
        }
        Self { sorted, hints }
    }

    /// By address.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Region> {
        self.sorted.iter()
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.iter().map(|region| region.bytes.len() as u64).sum()
    }

    #[inline]
    pub fn bytes(&self, address: u64, length: u64) -> Option<&[u8]> {
        let hinted = self.sorted.get(self.hints[hint_of(address)] as usize)?;
        hinted.slice(address, length).or_else(|| self.search(address, length))
    }

    #[inline]
    pub fn get<T: Pod>(&self, base: u64, offset: impl Into<u64>) -> Option<T> {
        self.bytes(base.checked_add(offset.into())?, size_of::<T>() as u64).map(bytemuck::pod_read_unaligned)
    }

    fn search(&self, address: u64, length: u64) -> Option<&[u8]> {
        let index = self.sorted.partition_point(|region| region.start <= address).checked_sub(1)?;
        self.sorted[index].slice(address, length)
    }
}

#[inline]
fn hint_of(address: u64) -> usize {
    (address >> HINT_SHIFT) as usize % HINTS
}

impl fmt::Debug for Regions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sorted.fmt(f)
    }
}
