//! Runs the shared walker in the kernel.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::hash::mix;
use profiler_common::marks::mark_of;
use profiler_common::walk::{Function, Host, STEPS, Walk};
use profiler_common::wire::{MAX_DEPTH, RawSite};
use profiler_common::words::wrap;

use crate::maps::{SAMPLE_SLOT, define, setting};
use crate::marks::visit_marked;
use crate::names::NameContext;
use crate::work::{WORK, Work};
use crate::{names, user};

const CACHE_SLOTS: u32 = 1 << 16;
const LINE_BITS: u32 = 24;

/// What the walker has remembered: a name's id, then the line beneath 40 bits that check both the key
/// and the id. CPUs share it without a lock, and an entry that two of them tear fails the check.
#[map]
static CACHE: Array<[u64; 2]> = Array::with_max_entries(CACHE_SLOTS, 0);

struct Kernel<'a> {
    slot: u32,
    context: NameContext,
    sites: &'a mut [RawSite; MAX_DEPTH],
    depth: &'a mut usize,
    /// Of the sites so far.
    hash: &'a mut u64,
    is_last_marked: bool,
}

/// What `walk_step` returns.
const OVER: u32 = 0;
const GOES_ON: u32 = 1;
const MARKED: u32 = 2;

#[inline(always)]
fn check(key: u64, name: u64) -> u64 {
    (key ^ mix(0, name)) >> LINE_BITS
}

impl Host for Kernel<'_> {
    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        user::read(address, into)
    }

    #[inline(always)]
    fn identify(&mut self, function: Function) -> u64 {
        names::identify(self.slot, function, self.context)
    }

    #[inline(always)]
    fn recall(&mut self, key: u64) -> Option<(u64, u32)> {
        let entry = CACHE.get_ptr(key as u32 % CACHE_SLOTS)?.cast::<u64>();
        // SAFETY: the entry is two valid words.
        let (name, rest) = unsafe { (entry.read_volatile(), entry.add(1).read_volatile()) };
        (rest >> LINE_BITS == check(key, name)).then_some((name, rest as u32 % (1 << LINE_BITS)))
    }

    #[inline(always)]
    fn expect(&mut self, key: u64) {
        // SAFETY: the entry is valid. BPF has no prefetch, but nothing waits for a load that isn't used.
        CACHE.get_ptr(key as u32 % CACHE_SLOTS).map(|entry| unsafe { entry.cast::<u64>().read_volatile() });
    }

    #[inline(always)]
    fn remember(&mut self, key: u64, name: u64, line: u32) {
        if let Some(entry) = CACHE.get_ptr_mut(key as u32 % CACHE_SLOTS).filter(|_| line >> LINE_BITS == 0) {
            let entry = entry.cast::<u64>();
            // SAFETY: the entry is two valid words.
            unsafe {
                entry.write_volatile(name);
                entry.add(1).write_volatile(check(key, name) << LINE_BITS | u64::from(line));
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, site: RawSite) -> bool {
        if *self.depth >= setting!(depth) as usize {
            return false;
        }
        self.sites[wrap::<MAX_DEPTH>(*self.depth)] = site;
        *self.depth += 1;
        *self.hash = mix(*self.hash, site.name.wrapping_add(site.line.into()));
        self.is_last_marked = mark_of(site.name).is_some() && site.delegating == 0;
        true
    }

    #[inline(always)]
    fn room(&self) -> usize {
        (setting!(depth) as usize).saturating_sub(*self.depth)
    }

    #[inline(always)]
    fn reserve(&self) -> usize {
        setting!(outer_frames) as usize
    }
}

/// Walks from where the slot's `Walk::start` says, and fills in its sites.
#[inline(always)]
pub fn walk(slot: u32) {
    for _ in 0..STEPS {
        if walk_steps(slot) == 0 {
            break;
        }
    }
}

/// Visits only the next frame. False if the walk has ended there.
#[inline(always)]
pub fn walk_one(slot: u32) -> bool {
    let step = walk_step(slot);
    if step == MARKED {
        visit_marked(slot);
    }
    step != OVER
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn walk_steps(slot: u32) -> u32 {
    for _ in 0..STEPS {
        match walk_step(slot) {
            OVER => return 0,
            MARKED => visit_marked(slot),
            _ => 0,
        };
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn walk_step(slot: u32) -> u32 {
    // SAFETY: nothing that the walker calls uses this map, and the references aren't used after `look_ahead`.
    let Some((walk, mut host)) = (unsafe { walker(slot) }) else { return 0 };
    let goes_on = walk.step(&mut host);
    if !goes_on {
        return OVER;
    }
    let result = if host.is_last_marked { MARKED } else { GOES_ON };
    if walk.is_window_new && slot == SAMPLE_SLOT {
        look_ahead(slot);
    }
    result
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn load_next_only(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some((walk, mut host)) = (unsafe { walker(slot) }) else { return 0 };
    walk.load_next_only(&mut host);
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn look_ahead(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some((walk, mut host)) = (unsafe { walker(slot) }) else { return 0 };
    walk.look_ahead(&mut host);
    1
}

/// # Safety
///
/// As for [`Scratch::get`](crate::maps::Scratch::get).
#[inline(always)]
unsafe fn walker(slot: u32) -> Option<(&'static mut Walk, Kernel<'static>)> {
    // SAFETY: the caller keeps the borrow unique.
    let Work { record, depth, hash, walk, .. } = unsafe { WORK.get(slot) }?;
    let context = NameContext::new(record.header.pid, &walk.layout);

    Some((walk, Kernel { slot, context, sites: &mut record.sites, depth, hash, is_last_marked: false }))
}

/// Defines the stack that has been walked, for a hook that meets the same ones over and over. Returns
/// its id, or 0 on failure.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_once(slot: u32) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return 0 };
    let id = work.stack_id();
    work.record.header.stack_id = id;
    if define(id, work.finished()) { id } else { 0 }
}
