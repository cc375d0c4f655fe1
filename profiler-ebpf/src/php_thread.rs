//! What every hook does first: finds the current thread's PHP and its request, and sets up a walk.

use profiler_common::hash::mix;
use profiler_common::maps::Counter;
use profiler_common::wire::{Phase, StackHeader, Tag};

use crate::globals::{prepare_walk, status};
use crate::kernel::Task;
use crate::maps::{SAMPLE_SLOT, count, send};
use crate::thread::{SECOND, Thread};
use crate::work::WORK;
use crate::{identity, request, stack};

const LONGEST_TICK: u64 = SECOND / 100;
/// What leaving one script's directory and entering the next one's add to its version. A script's own `chdir` adds less.
const DIRECTORY_STEP: u64 = 4;

/// A thread of PHP in the target, with the slot ready for a walk of it.
pub struct PhpThread {
    pub thread: &'static mut Thread,
    /// What `prepare_walk` returned.
    pub status: u32,
}

impl PhpThread {
    /// Of the current thread. `tag` is for the record.
    #[inline(always)]
    pub fn current(slot: u32, tag: Tag, pid: u32, tid: u32, now: u64) -> Option<Self> {
        let thread = Thread::get(tid, now)?;
        let engine = thread.engine(pid, now)?;
        let binary = engine.binary;
        let watches_requests = engine.watches_requests();
        let sees_headers = engine.headers != 0;
        if !identity::refresh(slot, thread, pid, binary, now) {
            count(Counter::RingFull, 1);
            return None;
        }
        if thread.ignored != 0 {
            return None;
        }
        // SAFETY: the reference isn't used after the call below.
        let header = &mut unsafe { WORK.get(slot) }?.record.header;
        header.tag = tag;
        header.pid = pid;
        header.tid = tid;
        header.time = now;
        let mut status = prepare_walk(slot, mix(thread.first_seen, tid.into()));
        if status & status::NEEDS_INSPECTION != 0 {
            thread.ask(pid, now);
        }
        // The watchpoint fires a little way into a request, and what comes before it would look like another one.
        if status & status::IN_REQUEST != 0 && watches_requests && !thread.is_past_start(slot) {
            status &= !status::IN_REQUEST;
        }
        thread.is_counted &= u32::from(sees_headers);
        thread.has_ended &= u32::from(sees_headers);
        // PHP notes a worker's request as over a little after its hook, and what comes between would look like another.
        if thread.has_ended != 0 {
            status &= !status::IN_REQUEST;
        }
        if status & status::IN_REQUEST == 0 {
            thread.request_timer = 0;
        } else if thread.is_counted == 0 {
            thread.date_request(slot, now);
        }
        Some(Self { thread, status })
    }

    /// Walks the stack, and sends it with what the caller has put in the sampler's slot.
    #[inline(always)]
    pub fn send_stack(self) -> Option<()> {
        let Self { thread, status } = self;
        if status & status::CAN_WALK == 0 {
            return None;
        }
        stack::walk(SAMPLE_SLOT);
        let has_url = request::refresh(SAMPLE_SLOT, thread, status);
        // SAFETY: no other user of the map is called from here on.
        let work = unsafe { WORK.get(SAMPLE_SLOT) }?;
        work.record.header.has_url = has_url;
        if !send(work.finished()) {
            count(Counter::RingFull, 1);
        }
        Some(())
    }
}

impl Thread {
    #[inline(always)]
    fn is_past_start(&mut self, slot: u32) -> bool {
        // SAFETY: this function calls no other user of the map.
        let phase = unsafe { WORK.get(slot) }.map(|work| work.record.header.phase);
        self.has_begun |= u32::from(phase != Some(Phase::Startup));
        self.has_begun != 0
    }

    /// PHP notes the time of a request only when opcache or `$_SERVER` asks for it. But each request sets the timer
    /// for `max_execution_time` anew, which tells it from the last.
    #[inline(always)]
    fn date_request(&mut self, slot: u32, now: u64) {
        // SAFETY: this function calls no other user of the map.
        let Some(work) = (unsafe { WORK.get(slot) }) else { return };
        if work.record.header.request_time != 0 || work.sapi.method == 0 {
            return;
        }
        let task = Task::current();
        let timer = task.cpu_timer();
        // One more than the count, since 0 stands for none in `request_sleeps`.
        let sleeps = task.sleeps() + 1;
        // A timer is set to whole seconds and a tick, so until the kernel has counted a tick the next request's is the
        // same. A sleep may then have been the idle time between two. Where waits are followed, that time is seen.
        let left = timer.wrapping_sub(task.timed_cpu()) % SECOND;
        let is_fresh = (1..=LONGEST_TICK).contains(&left);
        let has_slept = self.request_sleeps != 0 && self.request_sleeps != sleeps;
        // A busy worker needn't sleep between two. But without ZTS, PHP enters each script's directory anew.
        let is_running = work.record.header.phase == Phase::Running;
        let directory = u64::from(task.directory_version()) + 1;
        let has_moved =
            is_running && self.request_directory != 0 && directory >= self.request_directory + DIRECTORY_STEP;
        if timer != self.request_timer || has_slept || has_moved {
            // It has been running for at least as long as the timer has, unless other threads have run that down.
            let is_own = !is_fresh && work.record.header.tid == work.record.header.pid;
            let started = now - if is_own { (SECOND - left) % SECOND } else { 0 };
            self.request_timer = timer;
            self.request_seen = started;
            self.request_sleeps = sleeps;
            self.request_directory = 0;
        }
        if !is_fresh {
            self.request_directory = 0;
        } else if is_running {
            self.request_directory = directory;
        }
        if !is_fresh || work.record.header.tag != Tag::CpuSample {
            self.request_sleeps = 0;
        }
        if timer != 0 {
            work.record.header.request_time = StackHeader::FIRST_SEEN | self.request_seen;
        }
    }
}
