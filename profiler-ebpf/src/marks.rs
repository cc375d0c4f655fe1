//! Looks at a frame whose function is marked, just after the walk has added it.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::hash::fold;
use profiler_common::marks::{Mark, Role, mark_of};
use profiler_common::values::TYPE_STRING;
use profiler_common::walk::keyed;
use profiler_common::wire::MAX_DEPTH;
use profiler_common::words::wrap;

use crate::maps::{MARKS, VALUE_LAYOUTS};
use crate::work::{MarkedFrame, WORK};
use crate::{cache, names, user};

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
    if mark_of(site.name).and_then(|index| MARKS.get(index)).is_some_and(|mark| mark.is(Role::Hook)) {
        let argument = first_argument(slot);
        let key = keyed(work.walk.start.trust.of_shared(argument), site.name, argument);
        let known = if key == 0 { None } else { cache::recall(key) };
        let name = match known {
            _ if argument == 0 => 0,
            Some((name, _)) => name,
            None => names::identify_hook(slot, site.name, argument),
        };
        if name != 0 {
            site.name = name;
            work.hash = fold(work.hash, name);
        }
        if name != 0 && key != 0 && known.is_none() {
            cache::remember(key, name, 0);
        }
        return 1;
    }
    let Some(mark) = of(site.name) else { return 0 };
    let marked = MarkedFrame { name: site.name, frame: work.walk.last_frame(), caller: work.walk.start.frame };
    if work.innermost.frame == 0 {
        work.innermost = marked;
    }
    if mark.is(Role::Job) || mark.is(Role::Accept) {
        work.job = marked;
    }
    1
}

/// Of the frame that was last visited: its `zend_string`, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn first_argument(slot: u32) -> u64 {
    // SAFETY: the value is only read.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let Some(layout) = VALUE_LAYOUTS.get(work.layout) else { return 0 };
    let word = |address| work.walk.in_window(address).unwrap_or_else(|| user::word(address));
    let (kind, string) = layout.resolve(layout.slot(work.walk.last_frame(), 0), word);
    if kind == TYPE_STRING { string } else { 0 }
}
