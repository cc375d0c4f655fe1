//! Runs the shared walker in the kernel.

use profiler_common::hash::fold;
use profiler_common::marks::mark_of;
use profiler_common::walk::{Function, Host, STEPS, Walk};
use profiler_common::wire::{MAX_DEPTH, RawSite};
use profiler_common::words::wrap;

use crate::maps::{define, setting};
use crate::marks::visit_marked;
use crate::names::NameContext;
use crate::work::{WORK, Work};
use crate::{cache, names, traced, user};

struct Kernel<'a> {
    slot: u32,
    context: NameContext,
    sites: &'a mut [RawSite; MAX_DEPTH],
    depth: &'a mut usize,
    /// Of the sites so far.
    hash: &'a mut u64,
    is_last_marked: bool,
}

/// What `walk_step` and `walk_known` return.
const OVER: u32 = 0;
const GOES_ON: u32 = 1;
const MARKED: u32 = 2;
const NEEDS_STEP: u32 = 3;

impl Kernel<'_> {
    #[inline(always)]
    fn next(&self) -> u32 {
        if self.is_last_marked { MARKED } else { GOES_ON }
    }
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
        cache::recall(key)
    }

    #[inline(always)]
    fn remember(&mut self, key: u64, name: u64, line: u32) {
        cache::remember(key, name, line);
    }

    #[inline(always)]
    fn watch(&mut self, oplines: u64) {
        traced::watch_oplines(self.context.pid, oplines);
    }

    #[inline(always)]
    fn push(&mut self, site: RawSite) -> bool {
        if *self.depth >= setting!(depth) as usize {
            return false;
        }
        self.sites[wrap::<MAX_DEPTH>(*self.depth)] = site;
        *self.depth += 1;
        *self.hash = fold(*self.hash, site.name.wrapping_add(site.line.into()));
        self.is_last_marked = mark_of(site.name).is_some() && site.delegating == 0;
        true
    }

    #[inline(always)]
    fn is_at_mark(&self) -> bool {
        self.is_last_marked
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
    if !walk_one(slot) {
        return;
    }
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
        let step = match walk_known(slot) {
            NEEDS_STEP => walk_step(slot),
            step => step,
        };
        match step {
            OVER => return 0,
            MARKED => visit_marked(slot),
            _ => 0,
        };
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn walk_known(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some((walk, mut host)) = (unsafe { walker(slot) }) else { return OVER };
    match walk.run_through_known(&mut host) {
        true => host.next(),
        false if walk.end_at_root() => OVER,
        false => NEEDS_STEP,
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn walk_step(slot: u32) -> u32 {
    // SAFETY: nothing that the walker calls uses this map.
    let Some((walk, mut host)) = (unsafe { walker(slot) }) else { return OVER };
    if walk.step(&mut host) { host.next() } else { OVER }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn load_next_only(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some((walk, mut host)) = (unsafe { walker(slot) }) else { return 0 };
    walk.load_next_only(&mut host);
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
