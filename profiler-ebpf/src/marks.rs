//! Looks at a frame whose function is marked, just after the walk has added it.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::hash::mix;
use profiler_common::marks::{Mark, Role, mark_of};
use profiler_common::values::TYPE_STRING;
use profiler_common::wire::MAX_DEPTH;
use profiler_common::words::wrap;

use crate::maps::{MARKS, VALUE_LAYOUTS};
use crate::work::{MarkedFrame, WORK};
use crate::{names, user};

/// The ids of the names that begin as a pattern does, and that user space has found not to match all of it.
#[map]
static MISMATCHES: HashMap<u64, u8> = HashMap::with_max_entries(4096, 0);

#[inline(always)]
pub fn of(name: u64) -> Option<&'static Mark> {
    MARKS.get(mark_of(name)?).filter(|_| MISMATCHES.get_ptr(name).is_none())
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn visit_marked(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let site = &mut work.record.sites[wrap::<MAX_DEPTH>(work.depth.wrapping_sub(1))];
    let Some(mark) = of(site.name) else { return 0 };
    let frame = work.walk.last_frame();
    if mark.is(Role::Hook) {
        let argument = first_argument(work.layout, frame);
        let name = if argument == 0 { 0 } else { names::identify_hook(slot, site.name, argument) };
        if name != 0 {
            site.name = name;
            work.hash = mix(work.hash, name);
        }
        return 1;
    }
    let marked = MarkedFrame { name: site.name, frame, caller: work.walk.start.frame };
    if work.innermost.frame == 0 {
        work.innermost = marked;
    }
    if mark.is(Role::Job) || mark.is(Role::Accept) {
        work.job = marked;
    }
    1
}

/// Its `zend_string`, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn first_argument(layout: u32, frame: u64) -> u64 {
    let Some(layout) = VALUE_LAYOUTS.get(layout) else { return 0 };
    let (kind, string) = layout.resolve(layout.slot(frame, 0), user::word);
    if kind == TYPE_STRING { string } else { 0 }
}
