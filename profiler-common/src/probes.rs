//! Allocation tracing: what user space tells the uprobe programs, and what they send back.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::wire::{Phase, Tag};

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

/// The key of a [`Probe`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    pub address: u64,
    pub pid: u64,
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
    fn each_size_goes_to_the_first_bin_that_holds_it() {
        for size in 0..=MAX_SMALL {
            assert_eq!(Some(bin_of(size) as usize), BINS.iter().position(|&bin| u64::from(bin) >= size), "{size}");
        }
    }
}
