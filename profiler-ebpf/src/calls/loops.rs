//! Finds which of the lines that lead to a call are inside a loop. A stack doesn't show that, and the bytecode does: a
//! later opline jumps back over the running one. Each stack and each line is looked at once.

use profiler_common::hash::mix;
use profiler_common::layout::*;
use profiler_common::values::{at, half};
use profiler_common::wire::{LoopSite, MAX_DEPTH, Tag};
use profiler_common::words::{up_to, wrap};

use super::SEND;
use crate::maps::{define, is_defined, note_defined};
use crate::stack;
use crate::user::{self, word};
use crate::work::WORK;

/// From the leaf.
const FRAMES: u32 = 48;
/// The end of a loop is looked for in this many pieces of this many oplines.
const PIECES: u64 = 32;
const PIECE: u32 = 32;

/// After the slot's send has been reported.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn report_loops(slot: u32) -> u32 {
    // SAFETY: neither reference is used after the calls below.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(slot), SEND.get(slot)) }) else { return 0 };
    let id = mix(send.record.sent.stack, Tag::LoopSite as u64);
    if is_defined(id) {
        return 0;
    }
    note_defined(id);
    work.begin_at(send.frame);
    for _ in 0..FRAMES {
        stack::walk_one(slot);
        report_last_site(slot);
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn report_last_site(slot: u32) -> u32 {
    // SAFETY: `jumps_back` uses only the value's `globals`.
    let Some(work) = (unsafe { WORK.get(slot) }).filter(|work| work.depth != 0) else { return 0 };
    let site = work.record.sites[wrap::<MAX_DEPTH>(work.depth - 1)];
    let id = mix(site.name, site.line.into());
    if site.line == 0 || site.delegating != 0 || is_defined(id) {
        return 0;
    }
    let layout = &work.walk.layout;
    let frame = work.walk.last_frame();
    let function = word(at(frame, FRAME_FUNCTION));
    let count = half(at(function, layout.function_opline_count), word);
    let end = word(at(function, layout.function_oplines)).wrapping_add(u64::from(count) * u64::from(OPLINE_SIZE));
    let running = word(at(frame, FRAME_OPLINE));
    for piece in 0..PIECES {
        let start = running.wrapping_add(piece * u64::from(PIECE * OPLINE_SIZE));
        if start >= end {
            break;
        }
        if jumps_back(slot, start, end, running) != 0 {
            let record = LoopSite { tag: Tag::LoopSite, line: site.line, name: site.name };
            return define(id, bytemuck::bytes_of(&record)).into();
        }
    }
    note_defined(id);
    0
}

/// Whether an opline of the piece at `start` jumps to `running` or before it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn jumps_back(slot: u32, start: u64, end: u64, running: u64) -> u32 {
    // SAFETY: the caller doesn't use this field.
    let Some(oplines) = (unsafe { WORK.get(slot) }).map(|work| &mut work.globals) else { return 0 };
    let count = (end.wrapping_sub(start) / u64::from(OPLINE_SIZE)).min(PIECE.into()) as u32;
    if !user::read(start, oplines.bytes_mut((count * OPLINE_SIZE) as usize)) {
        return 0;
    }
    for index in up_to::<PIECE>(count) {
        let opline = index * OPLINE_SIZE;
        let distance = match u32::from(oplines.u8(opline + OPLINE_OPCODE)) {
            OPCODE_JUMP => oplines.u32(opline + OPLINE_OPERANDS),
            OPCODE_JUMP_IF_FALSE | OPCODE_JUMP_IF_TRUE => oplines.u32(opline + OPLINE_OPERANDS + 4),
            _ => continue,
        };
        if at(start, opline).wrapping_add_signed((distance as i32).into()) <= running {
            return 1;
        }
    }
    0
}
