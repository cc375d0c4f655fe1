//! Sends what `trace` prints beside a stack, while it is still true of that stack.

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::maps::MAX_LAYOUTS;
use profiler_common::notes::{self, MAX_PEEKED, MAX_PEEKS, Note, Noting, PEEK_FRAMES, wanted};
use profiler_common::values::{MAX_PRIVATE, at};
use profiler_common::words::{at_most, wrap};

use crate::maps::{ENGINES, SAMPLE_SLOT, Scratch, prefix, send, setting};
use crate::stack::WORK;
use crate::user::{self, word};

#[repr(C)]
struct Record {
    note: Note,
    text: [u8; MAX_PRIVATE + 1],
}

#[repr(C)]
struct Noter {
    record: Record,
    /// The index in `NOTING`.
    layout: u32,
    /// The address of `EG(symbol_table)`.
    globals: u64,
    /// The next frame to search.
    frame: u64,
}

/// By the index of a layout.
#[map]
static NOTING: Array<Noting> = Array::with_max_entries(MAX_LAYOUTS, 0);

#[map]
static NOTER: Scratch<Noter> = Scratch::new();

/// Whether each stack must be its own moment's, because variables are shown in it.
#[inline(always)]
pub fn has_peeks() -> bool {
    setting!(notes) & wanted::PEEKS != 0
}

/// `prepare_walk` has been called in the sampler's slot, and the walk hasn't begun.
#[inline(always)]
pub fn take() {
    if setting!(notes) & wanted::BASICS != 0 {
        send_notes();
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_notes() -> u32 {
    // SAFETY: `work` is only read, and `noter` isn't used after another function has taken it.
    let (Some(work), Some(noter)) = (unsafe { (WORK.get(SAMPLE_SLOT), NOTER.get(SAMPLE_SLOT)) }) else { return 0 };
    let (sample, start) = (&work.record.sample, &work.walk.start);
    // SAFETY: the value is only read.
    let Some(engine) = (unsafe { ENGINES.get(sample.pid) }) else { return 0 };
    let Some(noting) = NOTING.get(engine.layout).filter(|_| start.frame != 0) else { return 0 };
    noter.record.note = Note { tag: Note::TAG, tid: sample.tid, time: sample.time, ..Note::default() };
    let executor = start.exception_op.wrapping_sub(work.walk.layout.eg_exception_op.into());
    if let Some((size, peak)) = noting.layout.heap_usage(executor, word) {
        noter.record.note.numbers = [size, peak];
        send(prefix(&noter.record, size_of::<Note>()));
    }
    if has_peeks() {
        (noter.layout, noter.globals) = (engine.layout, at(executor, noting.layout.eg_symbols));
        for index in 0..MAX_PEEKS as u32 {
            peek(index, start.frame);
        }
    }
    if work.sapi.method != 0 {
        note_string(Note::SCRIPT, work.sapi.script);
        if setting!(notes) & wanted::QUERY != 0 {
            note_string(Note::QUERY, work.sapi.query);
        }
        if setting!(notes) & wanted::COOKIE != 0 {
            note_string(Note::COOKIE, work.sapi.cookie);
        }
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_string(kind: u32, address: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(Noter { record, .. }) = (unsafe { NOTER.get(SAMPLE_SLOT) }) else { return 0 };
    let (into, size) = (record.text.as_mut_ptr().cast(), record.text.len() as u32);
    // SAFETY: the helper writes only within `text`, and checks the source itself.
    let copied = unsafe { bpf_probe_read_user_str(into, size, address as *const _) };
    record.note.kind = kind;
    (copied > 1 && send(prefix(record, size_of::<Note>() + copied as usize - 1))).into()
}

/// Notes the variable of the innermost call that has it set, or else the global.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek(index: u32, leaf: u64) -> u32 {
    // SAFETY: the reference isn't used after the calls below.
    let Some(noter) = (unsafe { NOTER.get(SAMPLE_SLOT) }) else { return 0 };
    if NOTING.get(noter.layout).is_none_or(|noting| noting.peeks[wrap::<MAX_PEEKS>(index as usize)].length == 0) {
        return 0;
    }
    (noter.frame, noter.record.note.kind, noter.record.note.above) = (leaf, Note::PEEK + index, 0);
    (0..PEEK_FRAMES).any(|_| peek_frame(index) != 0).into()
}

/// Returns non-zero when the search is over.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_frame(index: u32) -> u32 {
    // SAFETY: neither reference is used after the calls at the end.
    let (Some(work), Some(noter)) = (unsafe { (WORK.get(SAMPLE_SLOT), NOTER.get(SAMPLE_SLOT)) }) else { return 1 };
    let (frame, globals) = (noter.frame, noter.globals);
    let mut table = globals;
    if frame != 0 {
        noter.frame = word(at(frame, work.walk.layout.frame_caller));
        noter.record.note.line = notes::first_line(&work.walk.layout, frame, word);
        if noter.record.note.line == 0 {
            return 0;
        }
        let Some(noting) = NOTING.get(noter.layout) else { return 1 };
        table = noting.layout.symbols_of(frame, word);
    }
    if table == globals {
        noter.record.note.line = 0;
    }
    let zval = if table == 0 { peek_slots(index, frame) } else { peek_table(index, table) };
    (note_value(zval) != 0 || frame == 0).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_slots(index: u32, frame: u64) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(noting) = unsafe { NOTER.get(SAMPLE_SLOT) }.and_then(|noter| NOTING.get(noter.layout)) else { return 0 };
    noting.peeks[wrap::<MAX_PEEKS>(index as usize)].in_slots(&noting.layout, frame, word)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_table(index: u32, table: u64) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(noting) = unsafe { NOTER.get(SAMPLE_SLOT) }.and_then(|noter| NOTING.get(noter.layout)) else { return 0 };
    noting.peeks[wrap::<MAX_PEEKS>(index as usize)].in_table(table, word)
}

/// Returns 0, and counts the frame as passed, if the variable is unset.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_value(zval: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(Noter { record, layout, .. }) = (unsafe { NOTER.get(SAMPLE_SLOT) }) else { return 1 };
    let Some(noting) = NOTING.get(*layout) else { return 1 };
    let text = if zval == 0 { None } else { notes::describe(&mut record.note, &noting.layout, zval, word) };
    let Some((address, length)) = text else {
        record.note.above += 1;
        return 0;
    };
    if length == 0 || user::read(address, &mut record.text[..at_most(length, MAX_PEEKED)]) {
        send(prefix(record, size_of::<Note>() + length));
    }
    1
}
