//! Copies the statement from the frame of the built-in function that is running.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::io::driver::{Driver, curl_structure, curl_transfers, next_handle};
use profiler_common::io::{MAX_STATEMENT, STATEMENT_PIECE};
use profiler_common::layout::{STRING_BYTES, STRING_LENGTH};
use profiler_common::values::at;
use profiler_common::wire::Tag;

use super::SEND;
use crate::maps::{VALUE_LAYOUTS, is_ring_filling};
use crate::user::word;
use crate::work::WORK;

/// By the id of a function's name. User space sets its size.
#[map]
static DRIVERS: HashMap<u64, Driver> = HashMap::with_max_entries(1, 0);

/// Starts the slot's record afresh, after a walk from `frame`. Returns non-zero if the leaf is a driver's function.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn find_driver(slot: u32, frame: u64) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(slot), SEND.get(slot)) }) else { return 0 };
    send.record.sent.statement_length = 0;
    send.record.sent.message_length = 0;
    send.record.sent.handle = 0;
    send.record.sent.values_room = 0;
    send.frame = frame;
    send.driver = Driver::default();
    if work.depth == 0 {
        return 0;
    }
    // SAFETY: the value is only copied.
    let Some(&driver) = (unsafe { DRIVERS.get(work.record.sites[0].name) }) else { return 0 };
    send.driver = driver;
    send.layout = work.layout;
    1
}

/// The `zend_string` that the slot's driver has been given, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn driver_text(slot: u32) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(slot) }) else { return 0 };
    let Some(layout) = VALUE_LAYOUTS.get(send.layout) else { return 0 };
    send.driver.text(layout, send.frame, word)
}

/// Copies the driver's statement into the slot's record. What doesn't fit goes ahead of it.
#[inline(always)]
pub fn copy_whole_statement(slot: u32) {
    let string = driver_text(slot);
    let length = word(at(string, STRING_LENGTH)).min(MAX_STATEMENT as u64);
    for piece in 1..(MAX_STATEMENT / STATEMENT_PIECE) as u64 {
        let start = piece * STATEMENT_PIECE as u64;
        if start >= length || send_piece(slot, at(string, STRING_BYTES) + start, length - start) == 0 {
            break;
        }
    }
    copy_statement(slot, string);
}

/// Returns 0 if it wasn't sent.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_piece(slot: u32, address: u64, left: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(slot) }) else { return 0 };
    let record = &mut send.record;
    // The rest of the ring is kept for what counts calls.
    if is_ring_filling() || !record.read_statement(address, left) {
        return 0;
    }
    record.sent.tag = Tag::StatementPiece;
    record.sent.statement_length = left as u32;
    let is_sent = record.send();
    record.sent.tag = Tag::Sent;
    record.sent.statement_length = 0;
    is_sent.into()
}

/// Copies the first piece of a `zend_string`.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn copy_statement(slot: u32, string: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(slot) }).filter(|_| string != 0) else { return 0 };
    let length = word(at(string, STRING_LENGTH));
    if send.record.read_statement(at(string, STRING_BYTES), length) {
        send.record.sent.statement_length = length.min(u32::MAX.into()) as u32;
    }
    1
}

/// A `mysqli_stmt` doesn't keep its text, so user space remembers that by the object's handle.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_handle(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(slot), SEND.get(slot)) }) else { return 0 };
    let Some(layout) = VALUE_LAYOUTS.get(send.layout) else { return 0 };
    send.record.sent.handle = match send.driver.has(Driver::OF_RESULT) {
        true => next_handle(&work.walk.layout, work.executor, word),
        false => send.driver.handle(layout, send.frame, word),
    };
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn note_transfers(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(slot) }) else { return 0 };
    let Some(layout) = VALUE_LAYOUTS.get(send.layout) else { return 0 };
    send.record.sent.handle = curl_transfers(curl_structure(layout, send.frame, word), word);
    1
}
