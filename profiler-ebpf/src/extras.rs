//! Sends what `trace` prints beside a stack, while it is still true of that stack.

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::extras::{self, Extra, ExtrasSettings, MAX_PEEKED, MAX_PEEKS, PEEK_FRAMES, wanted};
use profiler_common::maps::MAX_LAYOUTS;
use profiler_common::values::{MAX_PRIVATE, at};
use profiler_common::wire::Tag;
use profiler_common::words::{at_most, wrap};

use crate::maps::{ENGINES, SAMPLE_SLOT, Scratch, prefix, send, setting};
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
    /// The index in `EXTRAS_SETTINGS`.
    layout: u32,
    /// The address of `EG(symbol_table)`.
    globals: u64,
    /// The next frame to search.
    frame: u64,
}

/// By the index of a layout.
#[map]
pub static EXTRAS_SETTINGS: Array<ExtrasSettings> = Array::with_max_entries(MAX_LAYOUTS, 0);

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
    // SAFETY: the value is only read.
    let Some(engine) = (unsafe { ENGINES.get(header.pid) }) else { return 0 };
    let Some(extras_settings) = EXTRAS_SETTINGS.get(engine.layout).filter(|_| start.frame != 0) else { return 0 };
    scratch.record.extra = Extra { tag: Tag::Extra, tid: header.tid, time: header.time, ..Extra::default() };
    let executor = work.executor();
    if let Some((size, peak)) = extras_settings.layout.heap_usage(executor, word) {
        scratch.record.extra.numbers = [size, peak];
        send(prefix(&scratch.record, size_of::<Extra>()));
    }
    if has_peeks() {
        scratch.layout = engine.layout;
        scratch.globals = at(executor, extras_settings.layout.eg_symbols);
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
    if EXTRAS_SETTINGS
        .get(scratch.layout)
        .is_none_or(|extras_settings| extras_settings.peeks[wrap::<MAX_PEEKS>(index as usize)].length == 0)
    {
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
        let Some(extras_settings) = EXTRAS_SETTINGS.get(scratch.layout) else { return 1 };
        table = extras_settings.layout.symbols_of(frame, word);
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
    let Some(extras_settings) =
        unsafe { EXTRAS.get(SAMPLE_SLOT) }.and_then(|scratch| EXTRAS_SETTINGS.get(scratch.layout))
    else {
        return 0;
    };
    extras_settings.peeks[wrap::<MAX_PEEKS>(index as usize)].in_slots(&extras_settings.layout, frame, word)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peek_table(index: u32, table: u64) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(extras_settings) =
        unsafe { EXTRAS.get(SAMPLE_SLOT) }.and_then(|scratch| EXTRAS_SETTINGS.get(scratch.layout))
    else {
        return 0;
    };
    extras_settings.peeks[wrap::<MAX_PEEKS>(index as usize)].in_table(table, word)
}

/// Returns 0, and counts the frame as passed, if the variable is unset.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_value(zval: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(ExtrasWork { record, layout, .. }) = (unsafe { EXTRAS.get(SAMPLE_SLOT) }) else { return 1 };
    let Some(extras_settings) = EXTRAS_SETTINGS.get(*layout) else { return 1 };
    let text = if zval == 0 { None } else { extras::describe(&mut record.extra, &extras_settings.layout, zval, word) };
    let Some((address, length)) = text else {
        record.extra.above += 1;
        return 0;
    };
    if length == 0 || user::read(address, &mut record.text[..at_most(length, MAX_PEEKED)]) {
        send(prefix(record, size_of::<Extra>() + length));
    }
    1
}
