//! Runs the shared lookups in the kernel, and sends what they find as facts.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::extras::{self, Extra};
use profiler_common::lookup::{Host, Lookup, MAX_STEPS, MAX_TEXT, Step, TURNS};
use profiler_common::values::{Value, at};
use profiler_common::walk::keyed;
use profiler_common::wire::Tag;
use profiler_common::words::at_most;

use crate::maps::{Scratch, VALUE_LAYOUTS, is_defined, note_defined, prefix, send};
use crate::user::{self, word};
use crate::work::WORK;

#[repr(C)]
struct FactBuffer {
    fact: Extra,
    text: [u8; MAX_TEXT],
}

#[map]
static STEPS: Array<Step> = Array::with_max_entries(MAX_STEPS as u32, 0);

const OFFSET_BITS: u32 = 16;

/// For each step, the offset of its property in the last class that it met, beneath bits that check the class.
#[map]
static OFFSETS: Array<u64> = Array::with_max_entries(MAX_STEPS as u32, 0);

#[map]
static LOOKUP: Scratch<Lookup> = Scratch::new();

#[map]
static FACT: Scratch<FactBuffer> = Scratch::new();

struct Kernel {
    slot: u32,
    layout: u32,
}

impl Host for Kernel {
    #[inline(always)]
    fn word(&self, address: u64) -> u64 {
        word(address)
    }

    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        user::read(address, into)
    }

    #[inline(always)]
    fn in_table(&self, step: usize, table: u64) -> u64 {
        find_in_table(step as u32, table)
    }

    #[inline(always)]
    fn offset_in(&self, step: usize, class: u64) -> u32 {
        find_property(self.slot, step as u32, class)
    }

    #[inline(always)]
    fn in_slots(&self, step: usize, frame: u64) -> u64 {
        find_in_slots(step as u32, self.layout, frame)
    }

    #[inline(always)]
    fn report(&mut self, step: usize, (kind, value): Value, skipped: u32) -> bool {
        send_fact(self.slot, step as u32, kind, value, skipped) != 0
    }

    #[inline(always)]
    fn has_keys(&self, digest: u64) -> bool {
        is_defined(digest)
    }

    #[inline(always)]
    fn note_keys(&mut self, digest: u64) {
        note_defined(digest);
    }
}

/// Sends the facts of the tree that begins at `first_step`. Returns 0 unless all of them were sent.
/// `prepare_walk` has been called.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_facts(slot: u32, first_step: u32, frame: u64) -> u32 {
    let index = begin_lookup(slot, first_step, frame);
    if index == NO_LAYOUT {
        return 0;
    }
    let is_done = (0..TURNS).any(|_| lookup_turns(slot, index) == 0);
    // SAFETY: no other user of the map is called from here on.
    (is_done && unsafe { LOOKUP.get(slot) }.is_some_and(|lookup| !lookup.is_spoilt)).into()
}

const NO_LAYOUT: u32 = u32::MAX;

/// Returns the index of PHP's layout. It is apart from its caller, since the copy of that takes much of the stack.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn begin_lookup(slot: u32, first_step: u32, frame: u64) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(lookup)) = (unsafe { (WORK.get(slot), LOOKUP.get(slot)) }) else { return NO_LAYOUT };
    let Some(layout) = VALUE_LAYOUTS.get(work.layout) else { return NO_LAYOUT };
    lookup.layout = *layout;
    lookup.begin(first_step, work.executor, frame);
    work.layout
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lookup_turns(slot: u32, layout: u32) -> u32 {
    (0..TURNS).all(|_| lookup_turn(slot, layout) != 0).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lookup_turn(slot: u32, layout: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(lookup) = (unsafe { LOOKUP.get(slot) }) else { return 0 };
    STEPS.get(lookup.step).is_some_and(|step| lookup.turn(step, &mut Kernel { slot, layout })).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_in_table(step: u32, table: u64) -> u64 {
    STEPS.get(step).filter(|_| table != 0).map_or(0, |step| step.key.in_table(table, word))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_property(slot: u32, step: u32, class: u64) -> u32 {
    // SAFETY: the value is only read.
    let (Some(work), Some(known)) = (unsafe { WORK.get(slot) }, OFFSETS.get_ptr_mut(step)) else { return 0 };
    let check = keyed(work.walk.start.trust.of_function(class), class, 0) >> OFFSET_BITS;
    // SAFETY: CPUs race for the entry, but read and write it whole.
    let entry = unsafe { known.read_volatile() };
    if check != 0 && entry >> OFFSET_BITS == check {
        return entry as u32 % (1 << OFFSET_BITS);
    }
    let (Some(step), Some(layout)) = (STEPS.get(step), VALUE_LAYOUTS.get(work.layout)) else { return 0 };
    let offset = step.key.offset_in(layout, class, word);
    // A 0 may be only for a page that is absent.
    if offset != 0 && offset >> OFFSET_BITS == 0 {
        // SAFETY: as above.
        unsafe { known.write_volatile(check << OFFSET_BITS | u64::from(offset)) };
    }
    offset
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_in_slots(step: u32, layout: u32, frame: u64) -> u64 {
    let (Some(step), Some(layout)) = (STEPS.get(step), VALUE_LAYOUTS.get(layout)) else { return 0 };
    step.key.in_slots(layout, frame, word)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_fact(slot: u32, step: u32, kind: u32, value: u64, skipped: u32) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(record)) = (unsafe { (WORK.get(slot), FACT.get(slot)) }) else { return 0 };
    let fact = &mut record.fact;
    fact.tag = Tag::Fact;
    fact.tid = work.record.header.tid;
    fact.time = work.record.header.time;
    fact.kind = step;
    let Some((address, length)) = extras::describe(fact, (kind, value), word) else { return 0 };
    let length = at_most(length.saturating_sub(skipped as usize), MAX_TEXT);
    let is_read = length == 0 || user::read(at(address, skipped), &mut record.text[..length]);
    (is_read && send(prefix(record, size_of::<Extra>() + length))).into()
}
