//! The accounts of one trace: every block that is live, and the tallies that they add up to.

use super::Amount;
use super::bounds::{BoundsCursor, Position};
use super::tally::{Owner, Tallies};
use crate::model::{AllocChange, AllocEvent, AllocTrace, Dictionary, EntryPoint, Request, StackId, Time};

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
pub struct BlockChange {
    pub stack: StackId,
    pub size: u64,
    pub amount: Amount,
    pub entry: EntryPoint,
    /// For a free, how many allocations the block outlived.
    pub lifetime: Option<u64>,
}

#[derive(Debug)]
pub struct TraceLedger {
    pub trace: AllocTrace,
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
    pub(super) cursor: BoundsCursor,
    pub(super) tallies: Tallies,
    /// Some of the trace lay within the bounds before the teardown.
    pub(super) measured: bool,
    pub(super) allocations: u64,
    pub(super) drift: u64,
    highest: f64,
    blocks: Vec<Block>,
}

impl TraceLedger {
    pub(super) fn new(event: &AllocEvent, trace: AllocTrace, cursor: BoundsCursor) -> Self {
        let mut ledger = Self {
            trace,
            request: event.request,
            time: event.time,
            clock: 0.0,
            in_use: trace.in_use as f64,
            older: trace.in_use as f64,
            reserved: 0,
            torn_down: false,
            has_ended: false,
            cursor,
            tallies: Tallies::default(),
            measured: false,
            allocations: 0,
            drift: 0,
            highest: f64::NEG_INFINITY,
            blocks: Vec::new(),
        };
        if ledger.cursor.keeps_remainder {
            ledger.hold_bytes(Owner::BeforeAttach, ledger.in_use);
        }
        ledger.watch_peak();
        ledger
    }

    pub fn undated_request(&self) -> Request {
        Request { start: Time(0), ..self.request }
    }

    /// The most that the heap has held, and what each stack held of it then.
    pub fn peak(&self) -> (u64, impl Iterator<Item = (StackId, u64)>) {
        let held = self.tallies.iter().filter_map(|(tally, amount)| match tally.owner {
            Owner::Stack(stack) => Some((stack, amount.bytes as u64)),
            Owner::BeforeAttach | Owner::Untraced => None,
        });
        (self.highest as u64, held)
    }

    /// Whether what happens now counts towards `live` and `peak`.
    pub fn is_measuring(&self) -> bool {
        self.cursor.phase == Position::Inside && !self.torn_down
    }

    #[inline]
    pub(super) fn post(&mut self, names: &Dictionary, event: &AllocEvent) -> Option<BlockChange> {
        self.has_ended |= matches!(event.change, AllocChange::Teardown);
        if self.cursor.advance(names, event) {
            self.watch_peak();
        }
        if self.cursor.phase == Position::After {
            self.torn_down |= self.cursor.reached_mark && matches!(event.change, AllocChange::Teardown);
            return None;
        }
        self.time = event.time;
        let mut change = None;
        match event.change {
            AllocChange::Alloc { block, size, stack, entry } => change = self.alloc(block as usize, size, stack, entry),
            AllocChange::Free { block, entry, temporary } => return self.free(block as usize, entry, temporary),
            AllocChange::Remainder(bytes) => {
                self.in_use += bytes as f64;
                self.older += bytes as f64;
                if self.cursor.keeps_remainder {
                    self.hold_bytes(Owner::BeforeAttach, bytes as f64);
                }
            }
            AllocChange::Unsampled(bytes) => self.in_use += bytes as f64,
            AllocChange::Drift(bytes) => {
                self.in_use += bytes as f64;
                self.hold_bytes(Owner::Untraced, bytes as f64);
                if self.cursor.phase == Position::Inside {
                    self.drift = self.drift.saturating_add(bytes.unsigned_abs());
                }
            }
            AllocChange::Reserved(bytes) => self.reserved = bytes,
            AllocChange::Limit(bytes) => self.trace.limit = bytes,
            AllocChange::Teardown => self.torn_down = true,
            AllocChange::Begin(_) | AllocChange::Mark(_) | AllocChange::End => {}
        }
        self.watch_peak();
        change
    }

    #[inline]
    fn alloc(&mut self, number: usize, size: u64, stack: StackId, entry: EntryPoint) -> Option<BlockChange> {
        if number == self.blocks.len() {
            self.blocks.push(Block { size: 0, born: 0, slot: VACANT });
        } else if self.blocks.get(number)?.slot != VACANT {
            // Its free was lost.
            self.free(number, entry, false);
        }
        let amount = Amount::of_block(size, self.trace.sample_bytes);
        self.clock += amount.blocks;
        self.in_use += size as f64;
        let counts = self.cursor.phase == Position::Inside;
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
            BlockChange { stack, size, amount, entry, lifetime: None }
        })
    }

    #[inline]
    fn free(&mut self, number: usize, entry: EntryPoint, temporary: bool) -> Option<BlockChange> {
        let block = self.blocks.get_mut(number).filter(|block| block.slot != VACANT)?;
        let size = block.size;
        let born = block.born;
        let slot = std::mem::replace(&mut block.slot, VACANT);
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
            BlockChange { stack: tally.owner.stack(), size, amount, entry, lifetime }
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
            self.highest = self.in_use;
            self.measured = true;
            self.tallies.mark_peak();
        }
    }
}

impl Owner {
    fn stack(self) -> StackId {
        if let Self::Stack(stack) = self { stack } else { StackId::EMPTY }
    }
}
