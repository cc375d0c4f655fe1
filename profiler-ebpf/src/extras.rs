//! Sends what `trace` prints beside a stack, while it is still true of that stack.

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::extras::{self, Extra, MAX_PEEKED, MAX_PEEKS, PEEK_FRAMES, wanted};
use profiler_common::key::Key;
use profiler_common::values::{MAX_PRIVATE, at};
use profiler_common::wire::Tag;
use profiler_common::words::at_most;

use crate::maps::{SAMPLE_SLOT, Scratch, VALUE_LAYOUTS, prefix, send, setting};
use crate::user::{self, word};
use crate::work::WORK;

#[repr(C)]
struct ExtraBuffer {
    extra: Extra,
    text: [u8; MAX_PRIVATE + 1],
}

#[repr(C)]
struct ExtrasWork {
    record: ExtraBuffer,
    /// The index in `VALUE_LAYOUTS`.
    layout: u32,
    /// The address of `EG(symbol_table)`.
    globals: u64,
    /// The next frame to search.
    frame: u64,
}

/// The variables that are asked for.
#[map]
static PEEKS: Array<Key> = Array::with_max_entries(MAX_PEEKS as u32, 0);

#[map]
static EXTRAS: Scratch<ExtrasWork> = Scratch::new();

/// Whether each stack must be its own moment's, because variables are shown in it.
#[inline(always)]
pub fn has_peeks() -> bool {
    setting!(extras) & wanted::PEEKS != 0
}

/// `prepare_walk` has been called in the sampler's slot, and the walk hasn't begun.
#[inline(always)]
pub fn take() {
    if setting!(extras) & wanted::BASICS != 0 {
        send_extras();
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_extras() -> u32 {
    // SAFETY: `work` is only read, and `scratch` isn't used after another function has taken it.
    let (Some(work), Some(scratch)) = (unsafe { (WORK.get(SAMPLE_SLOT), EXTRAS.get(SAMPLE_SLOT)) }) else { return 0 };
    let header = &work.record.header;
    let start = &work.walk.start;
    let Some(layout) = VALUE_LAYOUTS.get(work.layout).filter(|_| start.frame != 0) else { return 0 };
    scratch.record.extra = Extra { tag: Tag::Extra, tid: header.tid, time: header.time, ..Extra::default() };
    let executor = work.executor;
    if let Some((size, peak)) = layout.heap_usage(executor, word) {
        scratch.record.extra.numbers = [size, peak];
        send(prefix(&scratch.record, size_of::<Extra>()));
    }
    if has_peeks() {
        scratch.layout = work.layout;
        scratch.globals = at(executor, layout.eg_symbols);
        for index in 0..MAX_PEEKS as u32 {
            peek(index, start.frame);
        }
    }
    if work.sapi.method != 0 {
        send_string(Extra::SCRIPT, work.sapi.script);
        if setting!(extras) & wanted::QUERY != 0 {
            send_string(Extra::QUERY, work.sapi.query);
        }
        if setting!(extras) & wanted::COOKIE != 0 {
            send_string(Extra::COOKIE, work.sapi.cookie);
        }
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_string(kind: u32, address: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(ExtrasWork { record, .. }) = (unsafe { EXTRAS.get(SAMPLE_SLOT) }) else { return 0 };
    let into = record.text.as_mut_ptr().cast();
    let size = record.text.len() as u32;
    // SAFETY: the helper writes only within `text`, and checks the source itself.
    let copied = unsafe { bpf_probe_read_user_str(into, size, address as *const _) };
    record.extra.kind = kind;
    (copied > 1 && send(prefix(record, size_of::<Extra>() + copied as usize - 1))).into()
}

/// Sends the variable of the innermost call that has it set, or else the global.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek(index: u32, leaf: u64) -> u32 {
    // SAFETY: the reference isn't used after the calls below.
    let Some(scratch) = (unsafe { EXTRAS.get(SAMPLE_SLOT) }) else { return 0 };
    if PEEKS.get(index).is_none_or(|key| key.length == 0) {
        return 0;
    }
    scratch.frame = leaf;
    scratch.record.extra.kind = Extra::PEEK + index;
    scratch.record.extra.above = 0;
    (0..PEEK_FRAMES).any(|_| peek_frame(index) != 0).into()
}

/// Returns non-zero when the search is over.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_frame(index: u32) -> u32 {
    // SAFETY: neither reference is used after the calls at the end.
    let (Some(work), Some(scratch)) = (unsafe { (WORK.get(SAMPLE_SLOT), EXTRAS.get(SAMPLE_SLOT)) }) else { return 1 };
    let frame = scratch.frame;
    let globals = scratch.globals;
    let mut table = globals;
    if frame != 0 {
        scratch.frame = word(at(frame, work.walk.layout.frame_caller));
        scratch.record.extra.line = extras::first_line(&work.walk.layout, frame, word);
        if scratch.record.extra.line == 0 {
            return 0;
        }
        let Some(layout) = VALUE_LAYOUTS.get(scratch.layout) else { return 1 };
        table = layout.symbols_of(frame, word);
    }
    if table == globals {
        scratch.record.extra.line = 0;
    }
    let zval = if table == 0 { peek_slots(index, frame) } else { peek_table(index, table) };
    (send_value(zval) != 0 || frame == 0).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_slots(index: u32, frame: u64) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let layout = unsafe { EXTRAS.get(SAMPLE_SLOT) }.and_then(|scratch| VALUE_LAYOUTS.get(scratch.layout));
    PEEKS.get(index).zip(layout).map_or(0, |(key, layout)| key.in_slots(layout, frame, word))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_table(index: u32, table: u64) -> u64 {
    PEEKS.get(index).map_or(0, |key| key.in_table(table, word))
}

/// Returns 0, and counts the frame as passed, if the variable is unset.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_value(zval: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(ExtrasWork { record, layout, .. }) = (unsafe { EXTRAS.get(SAMPLE_SLOT) }) else { return 1 };
    let Some(layout) = VALUE_LAYOUTS.get(*layout) else { return 1 };
    let text = if zval == 0 { None } else { extras::describe(&mut record.extra, layout.resolve(zval, word), word) };
    let Some((address, length)) = text else {
        record.extra.above += 1;
        return 0;
    };
    let length = at_most(length, MAX_PEEKED);
    if length == 0 || user::read(address, &mut record.text[..length]) {
        send(prefix(record, size_of::<Extra>() + length));
    }
    1
}
