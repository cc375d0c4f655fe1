//! A copy of a PHP's memory, with all that is needed to read it on another machine.
//!
//! It holds the allocator's chunks and huge blocks whole, and what PHP's structures point to outside them:
//! the binary's data, `malloc`'s memory and opcache's. Its contents are untrusted.

mod container;
mod header;
mod info;
mod layouts;
mod regions;
mod roots;
mod sites;
#[cfg(test)]
mod tests;

use bytemuck::Pod;

pub use container::MAGIC;
pub use info::{Cause, Flaw, SnapshotInfo, StackEntry};
pub use layouts::Layouts;
pub use regions::{Region, Regions};
pub use roots::{ExportedVariables, HeapOffsets, Roots};
pub use sites::AllocationSites;

#[derive(Debug)]
pub struct Snapshot {
    pub taken: SnapshotInfo,
    pub layouts: Layouts,
    pub roots: Roots,
    pub regions: Regions,
    /// Only where allocations were traced up to the snapshot.
    pub sites: Option<AllocationSites>,
}

impl Snapshot {
    /// `None` unless all of it was copied.
    #[inline]
    pub fn bytes(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.regions.bytes(address, length)
    }

    /// The value at `offset` in the structure at `base`.
    #[inline]
    pub fn get<T: Pod>(&self, base: u64, offset: impl Into<u64>) -> Option<T> {
        self.regions.get(base, offset)
    }

    /// 0 where it wasn't copied.
    #[inline]
    pub fn word(&self, address: u64) -> u64 {
        self.get(address, 0u32).unwrap_or(0)
    }
}
