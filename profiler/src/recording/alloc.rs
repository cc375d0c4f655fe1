//! The body of a `Heap` record: a run of one thread's allocator events, with no length or context for each.

use super::wire::{Get, Put};
use crate::model::{AllocChange, AllocTrace, EntryPoint, StackId, Time};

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
pub struct AllocRun {
    block: u32,
}

impl AllocRun {
    /// `stack` is the file's number for the change's stack, if it has one.
    pub fn put(&mut self, put: &mut Put<'_>, clock: &mut Time, time: Time, change: AllocChange, stack: u32) {
        if time != *clock {
            put.byte(kind::CLOCK).delta(time.0, std::mem::replace(clock, time).0);
        }
        let mut block_of = |put: &mut Put<'_>, kind: u8, entry: EntryPoint, block: u32| {
            put.byte(kind | (entry as u8) << 4).delta(block.into(), std::mem::replace(&mut self.block, block).into());
        };
        match change {
            AllocChange::Alloc { block, size, entry, .. } => {
                block_of(put, kind::ALLOC, entry, block);
                put.number(size).number(stack)
            }
            AllocChange::Free { block, entry, temporary } => {
                block_of(put, if temporary { kind::FREE_TEMPORARY } else { kind::FREE }, entry, block);
                put
            }
            AllocChange::Begin(trace) => {
                put.byte(kind::BEGIN | u8::from(trace.malloc) << 4 | u8::from(trace.from_start) << 5);
                put.number(trace.in_use).number(trace.limit).number(trace.sample_bytes)
            }
            AllocChange::Remainder(bytes) => put.byte(kind::REMAINDER).delta(bytes as u64, 0),
            AllocChange::Unsampled(bytes) => put.byte(kind::UNSAMPLED).delta(bytes as u64, 0),
            AllocChange::Drift(bytes) => put.byte(kind::DRIFT).delta(bytes as u64, 0),
            AllocChange::Reserved(bytes) => put.byte(kind::RESERVED).number(bytes),
            AllocChange::Limit(bytes) => put.byte(kind::LIMIT).number(bytes),
            AllocChange::Mark(_) => put.byte(kind::MARK).number(stack),
            AllocChange::Teardown => put.byte(kind::TEARDOWN),
            AllocChange::End => put.byte(kind::END),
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
    ) -> Option<AllocChange> {
        let mut first: u8 = get.byte()?;
        if first == kind::CLOCK {
            *clock = Time(get.delta(clock.0)?);
            first = get.byte()?;
        }
        let kind = first & 0xf;
        let high = first >> 4;
        let entry = EntryPoint::from_repr(high).unwrap_or(EntryPoint::General);
        let mut block_below = |limit: u64| {
            self.block = get.delta(self.block.into()).filter(|&block| block < limit)?.try_into().ok()?;
            Some(self.block)
        };
        Some(match kind {
            kind::ALLOC => {
                let block = block_below(*used + 1)?;
                *used += u64::from(u64::from(block) == *used);
                AllocChange::Alloc { block, size: get.number()?, stack: get.entry(stacks)?.0, entry }
            }
            kind::FREE | kind::FREE_TEMPORARY => {
                AllocChange::Free { block: block_below(*used)?, entry, temporary: kind == kind::FREE_TEMPORARY }
            }
            kind::BEGIN => {
                *used = 0;
                let in_use = get.number()?;
                let limit = get.number()?;
                let sample_bytes = get.number()?;
                AllocChange::Begin(AllocTrace {
                    malloc: high & 1 != 0,
                    from_start: high & 2 != 0,
                    in_use,
                    limit,
                    sample_bytes,
                })
            }
            kind::REMAINDER => AllocChange::Remainder(get.delta(0)? as i64),
            kind::UNSAMPLED => AllocChange::Unsampled(get.delta(0)? as i64),
            kind::DRIFT => AllocChange::Drift(get.delta(0)? as i64),
            kind::RESERVED => AllocChange::Reserved(get.number()?),
            kind::LIMIT => AllocChange::Limit(get.number()?),
            kind::MARK => AllocChange::Mark(get.entry(stacks)?.0),
            kind::TEARDOWN => AllocChange::Teardown,
            kind::END => AllocChange::End,
            _ => return None,
        })
    }
}
