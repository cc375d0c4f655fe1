//! Allocation tracing: what user space tells the uprobe programs, and what they send back.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::hash::mix;
use crate::wire::{Phase, Tag};
use crate::words::wrap;

/// The sizes of the blocks in PHP's 30 small bins, as in `zend_alloc_sizes.h`.
pub const BINS: [u16; 30] = [
    8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280,
    1536, 1792, 2048, 2560, 3072,
];
pub const MAX_SMALL: u64 = 3072;

/// `ZEND_MM_SMALL_SIZE_TO_BIN`: eight bins 8 bytes apart, then four for each doubling.
#[inline(always)]
pub fn bin_of(size: u64) -> u64 {
    let below = size.saturating_sub(1);
    if below < 64 {
        return below / 8;
    }
    let doublings = [128, 256, 512, 1024, 2048].into_iter().map(|step| u64::from(below >= step)).sum::<u64>();
    (below >> (4 + doublings)) + 4 + 4 * doublings
}

/// Where a `zend_mm_heap` keeps what is read. Only the first fields stay put from patch to patch.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct MmHeapLayout {
    /// The offset of `real_size`; 0 when libc's allocator is traced.
    pub reserved: u32,
    /// Smaller requests get this much. PHP 8.4 gave up its 8-byte bin.
    pub smallest: u32,
}

impl MmHeapLayout {
    /// `use_custom_heap`
    pub const CUSTOM: u32 = 0;
    /// `size`
    pub const IN_USE: u32 = 16;
    /// `peak`
    pub const PEAK: u32 = 24;

    /// `free_slot`, which comes just before `real_size`.
    #[inline(always)]
    pub fn free_slot(self, bin: u64) -> u32 {
        self.reserved.wrapping_sub((BINS.len() as u32).wrapping_sub(bin as u32).wrapping_mul(8))
    }

    /// `limit`, after `real_size` and `real_peak`.
    #[inline(always)]
    pub fn limit(self) -> u32 {
        self.reserved + 16
    }
}

/// How many closures and scripts of a traced process can be watched at once.
pub const WATCHED_SLOTS: usize = 256;

/// What the probes know of a process that is being traced.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TracedProcess {
    pub heap: MmHeapLayout,
    /// As in `--sample-bytes`.
    pub sample_bytes: u64,
    /// A [`Trust::watched`](crate::walk::Trust::watched), or 0 where the probes don't see one thread free all oplines.
    pub epoch: u64,
    /// The addresses of oplines, each in the slot that its hash picks.
    pub watched: [u64; WATCHED_SLOTS],
    pub probes: ProbeTable,
    /// How many records it has sent, roughly.
    pub sent: u64,
}

/// The most that one process has.
const MAX_PROBES: usize = 128;
const PROBE_SLOTS: usize = 2048;

/// Finds a probe by its address. It is quicker than a map, since no two addresses hash alike.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ProbeTable {
    seed: u64,
    indexes: [u8; PROBE_SLOTS],
    addresses: [u64; MAX_PROBES],
    probes: [Probe; MAX_PROBES],
}

impl ProbeTable {
    /// `None` if there are too many. Of two at one address, the last counts.
    pub fn new(probes: &[(u64, Probe)]) -> Option<Self> {
        let with_seed = |seed| {
            let mut table = Self { seed: mix(0, seed), ..Self::zeroed() };
            for (index, &(address, probe)) in probes.iter().enumerate() {
                *table.addresses.get_mut(index)? = address;
                table.probes[index] = probe;
                table.indexes[table.slot_of(address)] = index as u8;
            }
            let has_own_slot = |&(address, _): &(u64, Probe)| table.get(address).is_some();
            probes.iter().all(has_own_slot).then_some(table)
        };
        (0..2000).find_map(with_seed)
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<&Probe> {
        let index = wrap::<MAX_PROBES>(self.indexes[self.slot_of(address)].into());
        (self.addresses[index] == address).then_some(&self.probes[index])
    }

    #[inline(always)]
    fn slot_of(&self, address: u64) -> usize {
        wrap::<PROBE_SLOTS>((address.wrapping_mul(self.seed | 1) >> 53) as usize)
    }
}

/// Whether sampling may keep a block, so that its stack is needed. `draw` is as in a [`Call`].
///
/// The chance is more than that of a block of twice the size, since the allocator's rounding isn't known yet.
#[inline(always)]
pub fn may_be_kept(draw: u32, asked: u64, sample_bytes: u64) -> bool {
    let least_kept = (u64::from(draw) * sample_bytes.min(u32::MAX.into())) >> 32;
    asked.saturating_add(32) >= least_kept / 2
}

/// The entries of the map by which `--one-in` picks requests.
pub mod one_in {
    /// How many requests have begun.
    pub const SEEN: u32 = 0;
    /// How many must have begun for the next to be stopped. A stop sets it to [`NEVER`].
    pub const DUE: u32 = 1;
    pub const NEVER: u64 = u64::MAX;
}

/// What a probed instruction means. A register is given as its offset in `pt_regs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    /// An [`Action`].
    pub action: u8,
    /// User space's name for the function; it is passed back.
    pub entry: u8,
    pub heap: u16,
    /// The block to free or resize, or where `posix_memalign` is to put the new one.
    pub block: u16,
    pub size: u16,
    /// `calloc`'s other factor.
    pub count: u16,
    /// The size, where no register holds it.
    pub fixed_size: u16,
}

impl Probe {
    pub const NO_REGISTER: u16 = u16::MAX;

    pub const fn new(action: Action) -> Self {
        let none = Self::NO_REGISTER;
        Self { action: action as u8, entry: 0, heap: none, block: none, size: none, count: none, fixed_size: 0 }
    }
}

/// Those that give a block come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Action {
    Allocate,
    /// Allocates, and returns the block through a pointer.
    AllocateInto,
    Resize,
    Free,
    /// `zend_memory_usage`
    Mark,
    /// `php_request_startup`
    RequestStart,
    /// `php_request_shutdown`
    RequestEnd,
    /// `zend_mm_shutdown`
    HeapDropped,
    /// `sapi_send_headers`. It sends no [`Call`], only the request's route.
    Headers,
}

/// Any probed call but a free, as it begins.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Call {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub action: u8,
    pub entry: u8,
    pub phase: Phase,
    pub flags: u8,
    pub time: u64,
    pub request_time: u64,
    /// The id of a stack that has been sent, or 0.
    pub stack: u64,
    pub size: u64,
    /// The block being resized; or the one being allocated, where that is known in advance; or 0.
    pub block: u64,
    pub in_use: u64,
    pub reserved: u64,
    pub limit: u64,
    /// Under `--sample-bytes`, a random number. The block is kept if this, as a share of 2^32, is below its chance.
    pub draw: u32,
    pub padding: u32,
}

impl Call {
    /// The last three fields are filled in.
    pub const HEAP_READ: u8 = 1;
    /// PHP's allocator is turned off, as by `USE_ZEND_ALLOC=0`.
    pub const CUSTOM_HEAP: u8 = 2;
    /// The thread's last [`Url`](crate::wire::Url) is this request's.
    pub const HAS_URL: u8 = 4;
}

/// A free, or the result of a function that has a return probe.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Block {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub entry: u32,
    pub address: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_has_each_probe_at_its_address_alone() {
        let probe = |number| Probe { entry: number, ..Probe::new(Action::Free) };
        let probes = (0..80).map(|number| (0x5500_0000 + 96 * u64::from(number), probe(number)));
        let mut probes: Vec<_> = probes.collect();
        let table = ProbeTable::new(&probes).unwrap();
        for (address, probe) in &probes {
            assert_eq!((table.get(*address), table.get(address + 1)), (Some(probe), None));
        }
        probes.push((probes[0].0, probe(80)));
        assert_eq!(ProbeTable::new(&probes).unwrap().get(probes[0].0), Some(&probe(80)));
    }

    #[test]
    fn each_size_goes_to_the_first_bin_that_holds_it() {
        for size in 0..=MAX_SMALL {
            assert_eq!(Some(bin_of(size) as usize), BINS.iter().position(|&bin| u64::from(bin) >= size), "{size}");
        }
    }
}
