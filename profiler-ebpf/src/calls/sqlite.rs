//! SQLite sends nothing, so its statement goes with each sample and each wait that falls in one.

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use profiler_common::io::driver::{Driver, SQLITE_STATEMENT_WORDS, starts_statement};
use profiler_common::io::{MESSAGE_HEAD, STATEMENT_PIECE};
use profiler_common::values::at;
use profiler_common::wire::Tag;

use super::SEND;
use super::statement::{copy_statement, driver_text, find_driver};
use crate::maps::{SAMPLE_SLOT, setting};
use crate::stack;
use crate::user::word;
use crate::work::WORK;

/// Walks the stack in the sampler's slot, and sends the statement if it is in SQLite.
#[inline(always)]
pub fn walk_and_note() {
    // SAFETY: the reference isn't used after the calls below.
    let frame = unsafe { WORK.get(SAMPLE_SLOT) }.map_or(0, |work| work.walk.start.frame);
    stack::walk(SAMPLE_SLOT);
    if setting!(io) != 0 && find_driver(SAMPLE_SLOT, frame) != 0 {
        send_sqlite_statement();
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_sqlite_statement() -> u32 {
    // SAFETY: the reference isn't used after the calls below.
    let Some(send) = (unsafe { SEND.get(SAMPLE_SLOT) }) else { return 0 };
    if !send.driver.is_sqlite(send.frame, word) {
        return 0;
    }
    if send.driver.has(Driver::SQLITE_STATEMENT | Driver::SQLITE_RESULT) {
        copy_prepared(send.driver.sqlite_statement(send.frame, word));
    } else {
        copy_statement(SAMPLE_SLOT, driver_text(SAMPLE_SLOT));
    }
    // SAFETY: no other user of the maps is called from here on.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(SAMPLE_SLOT), SEND.get(SAMPLE_SLOT)) }) else { return 0 };
    let sent = &mut send.record.sent;
    sent.tag = Tag::SqliteStatement;
    sent.tid = work.record.header.tid;
    sent.time = work.record.header.time;
    send.record.send().into()
}

/// Copies the text of a `sqlite3_stmt`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_prepared(statement: u64) -> u32 {
    let mut pointers = (0..SQLITE_STATEMENT_WORDS).map(|index| word(at(statement, index * 8)));
    let Some(text) = pointers.find(|&pointer| points_to_statement(pointer) != 0) else { return 0 };
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(SAMPLE_SLOT) }) else { return 0 };
    let into = send.record.bytes[MESSAGE_HEAD..].as_mut_ptr().cast();
    // SAFETY: the helper writes only within `bytes`, and checks the source itself.
    let copied = unsafe { bpf_probe_read_user_str(into, STATEMENT_PIECE as u32, text as *const _) };
    // The count includes the NUL. A text that fills the room has been cut.
    let is_cut = copied as usize == STATEMENT_PIECE;
    send.record.sent.statement_length = if is_cut { u32::MAX } else { copied.max(1) as u32 - 1 };
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn points_to_statement(pointer: u64) -> u32 {
    (pointer >> 22 != 0 && starts_statement(word(pointer))).into()
}
