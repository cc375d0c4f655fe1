//! Follows one heap: pairs frees with allocations by address, charges what the allocator charges, and
//! checks the sum against the heap's own counter.

use profiler_common::probes::{BINS, MAX_SMALL, bin_of};
use profiler_common::values::{CHUNK, PAGE};

use super::addresses::ByAddress;
use crate::model::{AllocChange, AllocTrace, EntryPoint, StackId};

/// `ZEND_MM_MAX_LARGE_SIZE`
const MAX_LARGE: u64 = CHUNK - PAGE;
/// A huge block is listed in a small one, a `zend_mm_huge_list`.
const HUGE_ENTRY: u64 = 24;

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub struct LiveBlock {
    size: u64,
    stack: StackId,
    /// Its number in the trace, unless sampling has passed it over.
    number: Option<u32>,
}

/// What is known of a block before its address is.
#[derive(Clone, Copy)]
pub struct Order {
    /// In bytes, before the allocator rounds them up.
    pub asked: u64,
    pub stack: StackId,
    pub entry: EntryPoint,
    /// As in a [`Call`](profiler_common::probes::Call).
    pub draw: u32,
}

pub struct LiveBlocks {
    trace: AllocTrace,
    /// The size of the smallest block.
    smallest: u64,
    blocks: ByAddress<LiveBlock>,
    unused_numbers: Vec<u32>,
    next_number: u32,
    latest: u64,
    /// What the heap's counter should say.
    in_use: u64,
    /// The part of that in blocks from before the trace, and whether any has been freed since the last check.
    remainder: u64,
    remainder_touched: bool,
    /// The size of a block that couldn't be had since the last check.
    failed: u64,
    reserved: u64,
    /// Not yet reported.
    unsampled: i64,
    /// What has happened since the caller last emptied this.
    pub changes: Vec<AllocChange>,
}

impl LiveBlocks {
    pub fn open(trace: AllocTrace, smallest: u64) -> Self {
        Self {
            trace,
            smallest,
            blocks: ByAddress::new(),
            unused_numbers: Vec::new(),
            next_number: 0,
            latest: 0,
            in_use: trace.in_use,
            remainder: trace.in_use,
            remainder_touched: false,
            failed: 0,
            reserved: 0,
            unsampled: 0,
            changes: vec![AllocChange::Begin(trace)],
        }
    }

    /// Compares the live blocks with the heap, between two calls. The size of a block from before the trace
    /// is learned here, from what freeing it did to the counter.
    pub fn check(&mut self, in_use: u64, reserved: u64) {
        let difference = in_use.wrapping_sub(std::mem::replace(&mut self.in_use, in_use)) as i64;
        let touched = std::mem::take(&mut self.remainder_touched);
        let failed = std::mem::take(&mut self.failed);
        let explained = touched && difference < 0 || difference == failed as i64;
        match self.remainder.checked_add_signed(difference).filter(|_| explained) {
            _ if difference == 0 => {}
            Some(remainder) => {
                self.remainder = remainder;
                self.report(AllocChange::Remainder(difference));
            }
            None => self.report(AllocChange::Drift(difference)),
        }
        if std::mem::replace(&mut self.reserved, reserved) != reserved {
            self.report(AllocChange::Reserved(reserved));
        }
    }

    /// Each block's address, and the stack that allocated it.
    pub fn live(&self) -> Vec<(u64, StackId)> {
        self.blocks.iter().map(|(address, block)| (address, block.stack)).collect()
    }

    /// A script can change `memory_limit` at any time.
    pub fn set_limit(&mut self, limit: u64) {
        if std::mem::replace(&mut self.trace.limit, limit) != limit {
            self.report(AllocChange::Limit(limit));
        }
    }

    pub fn allocate(&mut self, address: u64, order: Order) {
        self.add(address, self.charge(order.asked), order);
    }

    /// An allocation that hit `memory_limit`. Some builds have charged for a small one already, and never
    /// take that back.
    pub fn fail(&mut self, asked: u64) {
        self.failed = if asked <= MAX_SMALL { self.charge(asked) } else { 0 };
    }

    pub fn free(&mut self, address: u64, entry: EntryPoint) {
        let block = self.take(address);
        self.release(block, entry, address == self.latest);
    }

    /// The first half of a resize. The address may go to another thread before the second.
    pub fn take(&mut self, address: u64) -> Option<LiveBlock> {
        self.blocks.remove(address)
    }

    /// The second half, where `old` is what [`LiveBlocks::take`] gave. It has failed if `to` is 0.
    pub fn resize(&mut self, old: Option<LiveBlock>, from: u64, to: u64, order: Order) {
        let asked = order.asked;
        let keeps_its_bin = !self.trace.malloc && from == to && asked <= MAX_SMALL;
        if to == 0 && !(self.trace.malloc && asked == 0) {
            if let Some(old) = old {
                self.blocks.insert(from, old);
            }
            return;
        }
        // A block from before the trace, of unknown size, that stays as it is.
        if keeps_its_bin && old.is_none() {
            return;
        }
        let size = old.filter(|_| keeps_its_bin).map_or_else(|| self.charge(asked), |old| old.size);
        if from != 0 {
            self.release(old, EntryPoint::Realloc, false);
        }
        if to != 0 {
            self.add(to, size, Order { entry: EntryPoint::Realloc, ..order });
        }
    }

    pub fn report(&mut self, change: AllocChange) {
        if self.unsampled != 0 {
            self.changes.push(AllocChange::Unsampled(std::mem::take(&mut self.unsampled)));
        }
        self.changes.push(change);
    }

    fn add(&mut self, address: u64, size: u64, Order { stack, entry, draw, .. }: Order) {
        let number = is_kept(draw, size, self.trace.sample_bytes).then(|| {
            self.unused_numbers.pop().unwrap_or_else(|| {
                self.next_number += 1;
                self.next_number - 1
            })
        });
        match number {
            Some(block) => self.report(AllocChange::Alloc { block, size, stack, entry }),
            None => self.unsampled = self.unsampled.wrapping_add(size as i64),
        }
        self.in_use = self.in_use.wrapping_add(size);
        self.latest = address;
        // An address that is in use already was freed by a call that was lost.
        if let Some(stale) = self.blocks.insert(address, LiveBlock { size, stack, number }) {
            self.release(Some(stale), EntryPoint::General, false);
        }
    }

    fn release(&mut self, block: Option<LiveBlock>, entry: EntryPoint, temporary: bool) {
        let Some(LiveBlock { size, number, .. }) = block else { return self.remainder_touched = true };
        self.in_use = self.in_use.wrapping_sub(size);
        match number {
            Some(block) => {
                self.unused_numbers.push(block);
                self.report(AllocChange::Free { block, entry, temporary });
            }
            None => self.unsampled = self.unsampled.wrapping_sub(size as i64),
        }
    }

    /// What `memory_get_usage()` goes up by. libc's rounding isn't known, so there it is the size asked for.
    fn charge(&self, asked: u64) -> u64 {
        let pages = |page: u64| asked.checked_next_multiple_of(page).unwrap_or(0);
        match asked {
            _ if self.trace.malloc => asked,
            ..=MAX_SMALL => BINS.get(bin_of(asked.max(self.smallest)) as usize).map_or(0, |&size| size.into()),
            _ if asked <= MAX_LARGE => pages(PAGE),
            _ => pages(rustix::param::page_size() as u64).saturating_add(HUGE_ENTRY),
        }
    }
}

/// Whether sampling keeps a block.
fn is_kept(draw: u32, size: u64, sample_bytes: u64) -> bool {
    let share = (f64::from(draw) + 0.5) / 2f64.powi(32);
    let steps = size as f64 / sample_bytes as f64;
    sample_bytes == 0 || share < steps && share < -(-steps).exp_m1()
}

#[cfg(test)]
mod tests {
    use profiler_common::probes::may_be_kept;

    use super::*;

    #[test]
    fn every_block_that_is_kept_has_had_its_stack_read() {
        let trace = AllocTrace { malloc: false, from_start: true, in_use: 0, limit: 0, sample_bytes: 0 };
        let blocks = LiveBlocks::open(trace, 16);
        let mut random = fastrand::Rng::with_seed(1);
        let mut of_any_size = |bits: u32| random.u64(..) >> random.u32(64 - bits..64);
        let mut kept = 0;
        for _ in 0..200_000 {
            let [asked, sample_bytes, draw] = [24, 36, 32].map(&mut of_any_size);
            if is_kept(draw as u32, blocks.charge(asked), sample_bytes) {
                assert!(may_be_kept(draw as u32, asked, sample_bytes), "{asked} of {sample_bytes}, by {draw}");
                kept += 1;
            }
        }
        assert!((50_000..190_000).contains(&kept), "{kept}");
    }
}
