//! The accounts of one trace: every block that is live, and the tallies that they add up to.

use super::Amount;
use super::bounds::{Gate, Phase};
use super::tally::{Owner, Tallies};
use crate::model::{Change, Dictionary, EntryPoint, HeapEvent, Request, StackId, Time, Trace};

#[derive(Clone, Copy, Debug)]
struct Block {
    size: u64,
    /// The allocation clock just after it was made.
    born: u64,
    /// Its tally, [`VACANT`] or [`UNCOUNTED`].
    slot: u32,
}

const VACANT: u32 = u32::MAX;
/// A block from before `--from`.
const UNCOUNTED: u32 = u32::MAX - 1;

/// A block that has been made or freed.
#[derive(Clone, Copy, Debug)]
pub struct Posting {
    pub stack: StackId,
    pub size: u64,
    pub amount: Amount,
    pub entry: EntryPoint,
    /// For a free, how many allocations the block outlived.
    pub lifetime: Option<u64>,
}

#[derive(Debug)]
pub struct Book {
    pub trace: Trace,
    pub request: Request,
    pub time: Time,
    /// Allocations so far; under sampling, an estimate. Probes distort time, but not this.
    pub clock: f64,
    /// The whole heap, as `memory_get_usage()`, whatever is left out of the tallies.
    pub in_use: f64,
    /// The part of it in blocks from before the trace, or before `--from`.
    pub older: f64,
    pub reserved: u64,
    /// `live` and `peak` are final, since PHP is tearing down.
    pub torn_down: bool,
    /// The request or script has come to its end, within the bounds or after them.
    pub has_ended: bool,
    pub(super) gate: Gate,
    pub(super) tallies: Tallies,
    /// Some of the trace lay within the bounds before the teardown.
    pub(super) measured: bool,
    pub(super) allocations: u64,
    pub(super) drift: u64,
    highest: f64,
    blocks: Vec<Block>,
}

impl Book {
    pub(super) fn new(event: &HeapEvent, trace: Trace, gate: Gate) -> Self {
        let mut book = Self {
            trace,
            request: event.request,
            time: event.time,
            clock: 0.0,
            in_use: trace.in_use as f64,
            older: trace.in_use as f64,
            reserved: 0,
            torn_down: false,
            has_ended: false,
            gate,
            tallies: Tallies::default(),
            measured: false,
            allocations: 0,
            drift: 0,
            highest: f64::NEG_INFINITY,
            blocks: Vec::new(),
        };
        if book.gate.keeps_remainder {
            book.hold_bytes(Owner::BeforeAttach, book.in_use);
        }
        book.watch_peak();
        book
    }

    /// Whether what happens now counts towards `live` and `peak`.
    pub fn is_measuring(&self) -> bool {
        self.gate.phase == Phase::Inside && !self.torn_down
    }

    #[inline]
    pub(super) fn post(&mut self, names: &Dictionary, event: &HeapEvent) -> Option<Posting> {
        self.has_ended |= matches!(event.change, Change::Teardown);
        if self.gate.advance(names, event) {
            self.watch_peak();
        }
        if self.gate.phase == Phase::After {
            self.torn_down |= self.gate.reached_mark && matches!(event.change, Change::Teardown);
            return None;
        }
        self.time = event.time;
        let mut posting = None;
        match event.change {
            Change::Alloc { block, size, stack, entry } => posting = self.alloc(block as usize, size, stack, entry),
            Change::Free { block, entry, temporary } => return self.free(block as usize, entry, temporary),
            Change::Remainder(bytes) => {
                self.in_use += bytes as f64;
                self.older += bytes as f64;
                if self.gate.keeps_remainder {
                    self.hold_bytes(Owner::BeforeAttach, bytes as f64);
                }
            }
            Change::Unsampled(bytes) => self.in_use += bytes as f64,
            Change::Drift(bytes) => {
                self.in_use += bytes as f64;
                self.hold_bytes(Owner::Untraced, bytes as f64);
                if self.gate.phase == Phase::Inside {
                    self.drift = self.drift.saturating_add(bytes.unsigned_abs());
                }
            }
            Change::Reserved(bytes) => self.reserved = bytes,
            Change::Limit(bytes) => self.trace.limit = bytes,
            Change::Teardown => self.torn_down = true,
            Change::Begin(_) | Change::Mark(_) | Change::End => {}
        }
        self.watch_peak();
        posting
    }

    #[inline]
    fn alloc(&mut self, number: usize, size: u64, stack: StackId, entry: EntryPoint) -> Option<Posting> {
        if number == self.blocks.len() {
            self.blocks.push(Block { size: 0, born: 0, slot: VACANT });
        } else if self.blocks.get(number)?.slot != VACANT {
            // Its free was lost.
            self.free(number, entry, false);
        }
        let amount = Amount::of_block(size, self.trace.sample_bytes);
        self.clock += amount.blocks;
        self.in_use += size as f64;
        let counts = self.gate.phase == Phase::Inside;
        let slot = if counts { self.tallies.slot(Owner::Stack(stack)) } else { UNCOUNTED };
        self.blocks[number] = Block { size, born: self.clock as u64, slot };
        if !counts {
            self.older += size as f64;
        }
        counts.then(|| {
            self.allocations += 1;
            self.tallies.at(slot).allocated += amount;
            if !self.torn_down {
                self.tallies.hold(slot, amount);
            }
            Posting { stack, size, amount, entry, lifetime: None }
        })
    }

    #[inline]
    fn free(&mut self, number: usize, entry: EntryPoint, temporary: bool) -> Option<Posting> {
        let block = self.blocks.get_mut(number).filter(|block| block.slot != VACANT)?;
        let (size, born, slot) = (block.size, block.born, std::mem::replace(&mut block.slot, VACANT));
        self.in_use -= size as f64;
        if slot == UNCOUNTED {
            self.older -= size as f64;
        }
        (slot != UNCOUNTED).then(|| {
            let amount = Amount::of_block(size, self.trace.sample_bytes);
            if !self.torn_down {
                self.tallies.hold(slot, -amount);
            }
            let tally = self.tallies.at(slot);
            if temporary {
                tally.temporary += amount;
            }
            let lifetime = Some((self.clock as u64).saturating_sub(born));
            Posting { stack: tally.owner.stack(), size, amount, entry, lifetime }
        })
    }

    fn hold_bytes(&mut self, owner: Owner, bytes: f64) {
        if self.is_measuring() {
            let slot = self.tallies.slot(owner);
            self.tallies.hold(slot, Amount::of_bytes(bytes));
        }
    }

    #[inline]
    fn watch_peak(&mut self) {
        if self.in_use > self.highest && self.is_measuring() {
            (self.highest, self.measured) = (self.in_use, true);
            self.tallies.mark_peak();
        }
    }
}

impl Owner {
    fn stack(self) -> StackId {
        if let Self::Stack(stack) = self { stack } else { StackId::EMPTY }
    }
}
