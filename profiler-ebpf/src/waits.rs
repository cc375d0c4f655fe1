//! Times PHP's waits. The stack is walked as a thread leaves the CPU, which is the last chance, and
//! the wait is weighed when it comes back.

use aya_ebpf::helpers::generated::{bpf_get_prandom_u32, bpf_ktime_get_ns};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::hash::mix;
use profiler_common::maps::Counter;
use profiler_common::waits::{STACK_SLOTS, Wait, WaitKind, classify};
use profiler_common::wire::Sample;
use profiler_common::words::wrap;

use crate::globals::found;
use crate::kernel::{Task, current_ids};
use crate::maps::{ENGINES, SAMPLE_SLOT, count, send, setting};
use crate::registers::Registers;
use crate::stack::{self, WORK};
use crate::thread::{Sighting, Thread};
use crate::{notes, url, user};

/// A thread has every wait walked while it waits no more than once in this many nanoseconds, with
/// bursts of a few hundred. Past that, a wait with the signature of a recent one is taken to have its stack.
const WALK_COST: u64 = 500_000;
const BURST: u64 = 400 * WALK_COST;

/// `TASK_UNINTERRUPTIBLE`
const UNINTERRUPTIBLE: u32 = 2;

/// By tid. User space sets its size, and enters the threads that were waiting before it attached.
#[map]
pub static WAITS: LruHashMap<u32, Wait> = LruHashMap::with_max_entries(1, 0);

/// Interrupts are off, so it can't meet a perf program, and uses the same slot.
#[raw_tracepoint(tracepoint = "sched_switch")]
fn on_switch(ctx: RawTracePointContext) -> i32 {
    let (pid, tid) = current_ids();
    if ENGINES.get_ptr(pid).is_some() && !Task::current().is_exiting() {
        let is_preempted = ctx.arg::<u64>(0) as u8 != 0;
        begin_wait(pid, tid, if is_preempted { 0 } else { Task::current().state() });
    }
    if let Some(wait) = waiting(Task(ctx.arg(2))) {
        end_wait(wait);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_wakeup")]
fn on_wakeup(ctx: RawTracePointContext) -> i32 {
    if let Some(wait) = waiting(Task(ctx.arg(0))).filter(|wait| wait.woken == 0) {
        wait.woken = now();
    }
    0
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
fn waiting(task: Task) -> Option<&'static mut Wait> {
    // SAFETY: the scheduler lets only one CPU at a time switch or wake a task.
    WAITS.get_ptr_mut(task.tid()).map(|wait| unsafe { &mut *wait }).filter(|wait| wait.since != 0)
}

/// `state` is 0 for a thread that could have gone on running.
#[inline(always)]
fn begin_wait(pid: u32, tid: u32, state: u32) -> Option<()> {
    let now = now();
    let Sighting { thread, found } = Thread::sight(SAMPLE_SLOT, Sample::WAIT_TAG, pid, tid, now)?;
    // A worker that sleeps between requests is idle, not waiting.
    if found & found::SAMPLE == 0 || state != 0 && found & found::REQUEST == 0 {
        return None;
    }
    let has_url = found & found::REQUEST != 0 && url::refresh(SAMPLE_SLOT, thread);
    let wait = WAITS.get_ptr_mut(tid).or_else(|| {
        enter_thread(pid, tid);
        WAITS.get_ptr_mut(tid)
    })?;
    let kind = if state == 0 { WaitKind::RunQueue as u32 } else { kind_of_wait(state) };
    let calls = stack::signature(SAMPLE_SLOT);
    // SAFETY: as in `waiting`; and the other reference isn't used after the walk.
    let (wait, work) = unsafe { (&mut *wait, WORK.get(SAMPLE_SLOT)?) };
    let signature = mix(mix(calls, Registers::current().sp()), kind.into());
    let (slot, signature) = (wrap::<STACK_SLOTS>(signature as usize), (signature >> 32) as u32);
    (wait.kind, wait.slot, wait.has_url, wait.woken) = (kind as u8, slot as u8, has_url.into(), 0);
    (wait.request_time, work.record.sample.stack) = (work.record.sample.request_time, 0);

    notes::take();
    if notes::has_peeks() || wait.allowance < now + BURST || wait.signatures[slot] != signature {
        wait.allowance = (wait.allowance.max(now) + WALK_COST).min(now + BURST + WALK_COST);
        stack::walk(SAMPLE_SLOT);
        if send_wait_stack(slot as u64) == 0 {
            count(Counter::RingFull, 1);
            return None;
        }
        wait.signatures[slot] = signature;
    }
    wait.since = now;
    Some(())
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn enter_thread(pid: u32, tid: u32) -> u32 {
    // A random start gives a thread that waits less than a period its fair chance of a sample.
    // SAFETY: the helper has no preconditions.
    let unsampled = u64::from(unsafe { bpf_get_prandom_u32() }) % setting!(period).max(1);
    WAITS.insert(tid, Wait { tag: Wait::TAG, pid, tid, unsampled, ..Wait::default() }, 0).is_ok().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn kind_of_wait(state: u32) -> u32 {
    let (call, arguments) = Registers::current().system_call();
    match classify(call, arguments, user::word, |descriptor| Task::current().mode_of(descriptor)) {
        // A page fault, `open`, `fsync` and the like.
        WaitKind::Other if state & UNINTERRUPTIBLE != 0 => WaitKind::Disk as u32,
        kind => kind as u32,
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_wait_stack(slot: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { WORK.get(SAMPLE_SLOT) }) else { return 0 };
    work.record.sample.stack = slot;
    send(work.finished()).into()
}

#[inline(always)]
fn end_wait(wait: &mut Wait) {
    let (now, period) = (now(), setting!(period).max(1));
    let woken = if wait.woken == 0 { now } else { wait.woken };
    let blocked = wait.unsampled + woken.saturating_sub(wait.since);
    let queued = blocked % period + now.saturating_sub(woken);
    (wait.blocked, wait.queued, wait.unsampled) =
        ((blocked / period) as u32, (queued / period) as u32, queued % period);
    wait.woken = woken;
    if wait.blocked | wait.queued != 0 && !send(bytemuck::bytes_of(wait)) {
        count(Counter::RingFull, u64::from(wait.blocked) + u64::from(wait.queued));
    }
    wait.since = 0;
}
