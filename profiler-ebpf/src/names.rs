//! Copies a function's names while they exist: a millisecond later the memory may hold others.

use aya_ebpf::macros::map;
use profiler_common::hash::mix;
use profiler_common::layout::{CLASS_NAME, Layout, STRING_BYTES, STRING_LENGTH};
use profiler_common::marks::{MAX_MARKS, Prefix, Role, marked, unmarked};
use profiler_common::values::STRING_HASH;
use profiler_common::walk::Function;
use profiler_common::wire::{MAX_STRING, Name, NameKind, Tag};
use profiler_common::words::{at_most, up_to, wrap};

use crate::maps::{MARKS, Scratch, define, is_defined, prefix};
use crate::{closures, user};

/// A string's length and its bytes.
const STRING_WORDS: usize = 1 + MAX_STRING / 8;
/// Most strings fit in one read of this many bytes.
const FIRST_READ: u64 = 128;

#[repr(C)]
struct NameBuffer {
    name: Name,
    /// Room for three strings, and for the verifier's doubt about where each starts.
    words: [u64; 5 * STRING_WORDS],
    used: usize,
}

#[map]
static NAME: Scratch<NameBuffer> = Scratch::new();

/// The process that a function is read from.
#[derive(Clone, Copy)]
pub struct NameContext {
    pub pid: u32,
    class_line_offset: u16,
    version: u16,
}

impl NameContext {
    #[inline(always)]
    pub fn new(pid: u32, layout: &Layout) -> Self {
        Self { pid, class_line_offset: layout.class_line as u16, version: layout.version as u16 }
    }
}

/// The function's id, which user space will know by the time it meets it; 0 on failure.
#[inline(always)]
pub fn identify(slot: u32, function: Function, context: NameContext) -> u64 {
    let mut class = 0;
    let mut class_line = 0;
    if function.class != 0 {
        class = user::word(function.class.wrapping_add(CLASS_NAME.into()));
        if class == 0 {
            return 0;
        }
        // An internal class keeps a pointer there. The line is shown only for an anonymous one.
        if function.file != 0 || function.kind == NameKind::Thrown {
            class_line = user::word(function.class.wrapping_add(context.class_line_offset.into())) as u32;
        }
    }
    let code = if function.kind == NameKind::Closure { closures::hash(&function, context.version.into()) } else { 0 };
    // SAFETY: the reference isn't used after the call below.
    let Some(record) = (unsafe { NAME.get(slot) }) else { return 0 };
    let kind = function.kind;
    let id = mix(u64::from(code) << 32 | kind as u64, u64::from(function.line) << 32 | u64::from(class_line));
    record.name = Name { tag: Tag::Name, kind, id, line: function.line, class_line, code, pid: context.pid };
    record.used = 0;
    complete_name(slot, function.name, class, function.file, 0)
}

/// The id of a call of the function with this id, whose argument is this `zend_string`; 0 on failure.
#[inline(always)]
pub fn identify_hook(slot: u32, function: u64, argument: u64) -> u64 {
    // WordPress looks a hook up by its name, so PHP has nearly always hashed that.
    let hash = user::word(argument.wrapping_add(STRING_HASH.into()));
    let known = if hash == 0 { 0 } else { unmarked(mix(function, hash)) };
    if known != 0 && is_defined(known) {
        return known;
    }
    // SAFETY: the reference isn't used after the call below.
    let Some(record) = (unsafe { NAME.get(slot) }) else { return 0 };
    let line = function as u32;
    let class_line = (function >> 32) as u32;
    record.name = Name { tag: Tag::Name, kind: NameKind::Hook, id: function, line, class_line, code: 0, pid: 0 };
    record.used = 0;
    complete_name(slot, argument, 0, 0, known)
}

/// With an `id` of 0, it has the one that its strings give.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn complete_name(slot: u32, function: u64, class: u64, file: u64, id: u64) -> u64 {
    if append_string(slot, function) == 0 || append_string(slot, class) == 0 || append_string(slot, file) == 0 {
        return 0;
    }
    let id = if id == 0 { mark_id(slot) } else { id };
    // SAFETY: no other user of the map is called from here on.
    let Some(record) = (unsafe { NAME.get(slot) }) else { return 0 };
    record.name.id = id;
    // If the ring is full, the id mustn't be remembered: its name would never be sent again.
    if define(record.name.id, prefix(record, size_of::<Name>() + record.used * 8)) { record.name.id } else { 0 }
}

/// What the hash of the slot's name becomes, by the first mark that matches it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mark_id(slot: u32) -> u64 {
    // SAFETY: the reference isn't used after the calls below.
    let Some(&mut NameBuffer { name: Name { id, kind, .. }, .. }) = (unsafe { NAME.get(slot) }) else { return 0 };
    if kind == NameKind::Function {
        for index in 0..MAX_MARKS as u32 {
            match compare_mark(slot, index) {
                MATCH => return marked(id, index),
                END => break,
                _ => {}
            }
        }
    }
    unmarked(id)
}

const END: u32 = 0;
const MATCH: u32 = 1;
const MISMATCH: u32 = 2;

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn compare_mark(slot: u32, index: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let (Some(record), Some(mark)) = (unsafe { NAME.get(slot) }, MARKS.get(index)) else { return END };
    if mark.is(Role::None) {
        return END;
    }
    let class = wrap::<{ 2 * STRING_WORDS }>(1 + record.words[0].min(MAX_STRING as u64).div_ceil(8) as usize);
    let matches =
        |prefix: &Prefix, start: usize| record.words[start..].first_chunk().is_some_and(|s| prefix.matches(s));
    if matches(&mark.function, 0) && matches(&mark.class, class) { MATCH } else { MISMATCH }
}

/// Adds a `zend_string`, or an empty one for 0, to the record and to its id. Returns 0 on failure.
///
/// The string's own hash is no help: it is often left uncomputed.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn append_string(slot: u32, string: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(record) = (unsafe { NAME.get(slot) }) else { return 0 };
    let start = wrap::<{ 4 * STRING_WORDS }>(record.used);
    let Some(words) = record.words[start..].first_chunk_mut::<STRING_WORDS>() else { return 0 };

    words[0] = 0;
    let mut length = 0;
    if string != 0 {
        const _: () = assert!(STRING_BYTES == STRING_LENGTH + 8);
        let from = string.wrapping_add(STRING_LENGTH.into());
        let mut copy = |bytes: usize| {
            let into: &mut [u8] = bytemuck::must_cast_slice_mut(words);
            user::read(from, &mut into[..at_most(bytes, STRING_WORDS * 8)]).then_some(words[0])
        };
        // A guess must not run into the next page, which may be absent.
        let guess = FIRST_READ.min(4096 - from % 4096) as usize;
        let Some(whole) = copy(guess) else { return 0 };
        length = whole.min(MAX_STRING as u64) as usize;
        if 8 + length > guess && copy(8 + length).is_none() {
            return 0;
        }
    }

    let used = 1 + length.div_ceil(8);
    if length % 8 != 0 {
        words[wrap::<STRING_WORDS>(used - 1)] &= u64::MAX >> (64 - length % 8 * 8);
    }
    let indexes = up_to::<{ STRING_WORDS as u32 }>(used as u32);
    record.name.id = indexes.fold(record.name.id, |id, index| mix(id, words[index as usize]));
    record.used = start + used;
    1
}
