//! The body of a `Heap` record: a run of one thread's allocator events, with no length or context for each.

use super::wire::{Get, Put};
use crate::model::{Change, EntryPoint, StackId, Time, Trace};

/// An event starts with a byte that has one of these in its low four bits, and an entry point or flags above.
mod kind {
    pub const ALLOC: u8 = 0;
    pub const FREE: u8 = 1;
    pub const FREE_TEMPORARY: u8 = 2;
    pub const CLOCK: u8 = 3;
    pub const BEGIN: u8 = 4;
    pub const REMAINDER: u8 = 5;
    pub const UNSAMPLED: u8 = 6;
    pub const DRIFT: u8 = 7;
    pub const RESERVED: u8 = 8;
    pub const MARK: u8 = 9;
    pub const TEARDOWN: u8 = 10;
    pub const END: u8 = 11;
    pub const LIMIT: u8 = 12;
}

/// A block is stored as its difference from the one before in the run, which loops repeat and zstd then packs.
#[derive(Default)]
pub struct Run {
    block: u32,
}

impl Run {
    /// `stack` is the file's number for the change's stack, if it has one.
    pub fn put(&mut self, put: &mut Put<'_>, clock: &mut Time, time: Time, change: Change, stack: u32) {
        if time != *clock {
            put.byte(kind::CLOCK).delta(time.0, std::mem::replace(clock, time).0);
        }
        let mut block_of = |put: &mut Put<'_>, kind: u8, entry: EntryPoint, block: u32| {
            put.byte(kind | (entry as u8) << 4).delta(block.into(), std::mem::replace(&mut self.block, block).into());
        };
        match change {
            Change::Alloc { block, size, entry, .. } => {
                block_of(put, kind::ALLOC, entry, block);
                put.number(size).number(stack)
            }
            Change::Free { block, entry, temporary } => {
                block_of(put, if temporary { kind::FREE_TEMPORARY } else { kind::FREE }, entry, block);
                put
            }
            Change::Begin(trace) => {
                put.byte(kind::BEGIN | u8::from(trace.malloc) << 4 | u8::from(trace.from_start) << 5);
                put.number(trace.in_use).number(trace.limit).number(trace.sample_bytes)
            }
            Change::Remainder(bytes) => put.byte(kind::REMAINDER).delta(bytes as u64, 0),
            Change::Unsampled(bytes) => put.byte(kind::UNSAMPLED).delta(bytes as u64, 0),
            Change::Drift(bytes) => put.byte(kind::DRIFT).delta(bytes as u64, 0),
            Change::Reserved(bytes) => put.byte(kind::RESERVED).number(bytes),
            Change::Limit(bytes) => put.byte(kind::LIMIT).number(bytes),
            Change::Mark(_) => put.byte(kind::MARK).number(stack),
            Change::Teardown => put.byte(kind::TEARDOWN),
            Change::End => put.byte(kind::END),
        };
    }

    /// `None` if it is malformed. `used` is how many block numbers the trace has used: none may be skipped, so
    /// a reader's table of blocks grows with the events and not with a number that the file chose.
    #[inline]
    pub fn get(
        &mut self,
        get: &mut Get<'_>,
        clock: &mut Time,
        used: &mut u64,
        stacks: &[(StackId, u16)],
    ) -> Option<Change> {
        let mut first: u8 = get.byte()?;
        if first == kind::CLOCK {
            *clock = Time(get.delta(clock.0)?);
            first = get.byte()?;
        }
        let (kind, high) = (first & 0xf, first >> 4);
        let entry = EntryPoint::from_repr(high).unwrap_or(EntryPoint::General);
        let mut block_below = |limit: u64| {
            self.block = get.delta(self.block.into()).filter(|&block| block < limit)?.try_into().ok()?;
            Some(self.block)
        };
        Some(match kind {
            kind::ALLOC => {
                let block = block_below(*used + 1)?;
                *used += u64::from(u64::from(block) == *used);
                Change::Alloc { block, size: get.number()?, stack: get.entry(stacks)?.0, entry }
            }
            kind::FREE | kind::FREE_TEMPORARY => {
                Change::Free { block: block_below(*used)?, entry, temporary: kind == kind::FREE_TEMPORARY }
            }
            kind::BEGIN => {
                *used = 0;
                let (in_use, limit, sample_bytes) = (get.number()?, get.number()?, get.number()?);
                Change::Begin(Trace { malloc: high & 1 != 0, from_start: high & 2 != 0, in_use, limit, sample_bytes })
            }
            kind::REMAINDER => Change::Remainder(get.delta(0)? as i64),
            kind::UNSAMPLED => Change::Unsampled(get.delta(0)? as i64),
            kind::DRIFT => Change::Drift(get.delta(0)? as i64),
            kind::RESERVED => Change::Reserved(get.number()?),
            kind::LIMIT => Change::Limit(get.number()?),
            kind::MARK => Change::Mark(get.entry(stacks)?.0),
            kind::TEARDOWN => Change::Teardown,
            kind::END => Change::End,
            _ => return None,
        })
    }
}
