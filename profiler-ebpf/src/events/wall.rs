//! Times PHP's waits. The stack is walked as a thread leaves the CPU, which is the last chance, and
//! the wait is weighed when it comes back.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::extras::wanted;
use profiler_common::io::LONG_WAIT;
use profiler_common::maps::Counter;
use profiler_common::waits::{SOCKET_FILE, STACK_SLOTS, Wait, WaitKind, classify, descriptor_of};
use profiler_common::wire::Tag;
use profiler_common::words::wrap;

use crate::calls::sqlite;
use crate::globals::status;
use crate::kernel::{Task, current_ids, mode_of};
use crate::maps::{ENGINES, SAMPLE_SLOT, WAITS, count, send, setting};
use crate::php_thread::PhpThread;
use crate::registers::Registers;
use crate::thread::Thread;
use crate::work::WORK;
use crate::{extras, request, user};

/// `TASK_UNINTERRUPTIBLE`
const UNINTERRUPTIBLE: u32 = 2;

/// Interrupts are off, so it can't meet a perf program, and uses the same slot.
#[raw_tracepoint(tracepoint = "sched_switch")]
fn on_switch(ctx: RawTracePointContext) -> i32 {
    let (pid, tid) = current_ids();
    if ENGINES.get_ptr(pid).is_some() && !Task::current().is_exiting() {
        let is_preempted = ctx.arg::<u64>(0) as u8 != 0;
        begin_wait(pid, tid, if is_preempted { 0 } else { Task::current().state() });
    }
    if let Some(wait) = wait_of(Task(ctx.arg(2)).tid()) {
        end_wait(wait, now());
    }
    0
}

/// Ends a wait of the current thread's, which is running. A kernel can leave out a switch, and the wait would then
/// go on through the rest of the request and the idle time after it.
#[inline(always)]
pub fn end_unseen_wait(tid: u32) {
    if setting!(wall) != 0 {
        end_own_wait(tid);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn end_own_wait(tid: u32) -> u32 {
    let Some(wait) = wait_of(tid) else { return 0 };
    let end = wait.unseen_end(now(), Task::current().run_time());
    end_wait(wait, end);
    1
}

#[raw_tracepoint(tracepoint = "sched_wakeup")]
fn on_wakeup(ctx: RawTracePointContext) -> i32 {
    if let Some(wait) = wait_of(Task(ctx.arg(0)).tid()).filter(|wait| wait.woken == 0) {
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
fn wait_of(tid: u32) -> Option<&'static mut Wait> {
    // SAFETY: the scheduler lets only one CPU at a time switch or wake a task.
    WAITS.get_ptr_mut(tid).map(|wait| unsafe { &mut *wait }).filter(|wait| wait.since != 0)
}

/// `state` is 0 for a thread that could have gone on running.
#[inline(always)]
fn begin_wait(pid: u32, tid: u32, state: u32) -> Option<()> {
    end_unseen_wait(tid);
    let now = now();
    if setting!(io) != 0 && await_answer(tid, state, now) != 0 {
        return Some(());
    }
    let PhpThread { thread, status } = PhpThread::current(SAMPLE_SLOT, Tag::WaitStack, pid, tid, now)?;
    // A worker that sleeps between requests is idle, not waiting.
    if status & status::CAN_WALK == 0 || state != 0 && status & status::IN_REQUEST == 0 {
        return None;
    }
    let wait = WAITS.get_ptr_mut(tid).or_else(|| {
        enter_thread(pid, tid, now);
        WAITS.get_ptr_mut(tid)
    })?;
    classify_wait(tid, state, Wait::NO_DESCRIPTOR);
    extras::take();
    sqlite::walk_and_note();
    let has_url = request::refresh(SAMPLE_SLOT, thread, status);

    // SAFETY: as in `wait_of`; and no other user of `WORK` is called from here on.
    let (wait, work) = unsafe { (&mut *wait, WORK.get(SAMPLE_SLOT)?) };
    let id = work.stack_id();
    let slot = wrap::<STACK_SLOTS>(id as usize);
    let hash = (id >> 32) as u32;
    wait.stack = 0;
    wait.slot = slot as u8;
    wait.has_url = has_url.into();
    wait.request_time = work.record.header.request_time;
    // A thread can wait 50,000 times a second, but mostly in the same few places.
    if wait.stacks[slot] != hash {
        work.record.header.wait_slot = slot as u16;
        if !send(work.finished()) {
            count(Counter::RingFull, 1);
            return None;
        }
        wait.stacks[slot] = hash;
    }
    start(wait, now);
    Some(())
}

/// Begins a wait that comes straight after a send, and so needs no walk of its own. Returns 0 for any other.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn await_answer(tid: u32, state: u32, now: u64) -> u32 {
    if setting!(extras) & wanted::BASICS != 0 {
        return 0;
    }
    let Some(last) = Thread::existing(tid).map(|thread| &thread.last_send) else { return 0 };
    let Some(wait) = WAITS.get_ptr_mut(tid).filter(|_| last.is_current(now)) else { return 0 };
    classify_wait(tid, state, last.descriptor);
    // SAFETY: as in `wait_of`.
    let wait = unsafe { &mut *wait };
    wait.stack = last.stack;
    wait.has_url = last.has_url as u16;
    wait.request_time = last.request_time;
    start(wait, now);
    1
}

#[inline(always)]
fn start(wait: &mut Wait, now: u64) {
    wait.woken = 0;
    wait.run_time = Task::current().run_time();
    wait.since = now;
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn enter_thread(pid: u32, tid: u32, now: u64) -> u32 {
    WAITS.insert(tid, Wait::new(pid, tid, now), 0).is_ok().into()
}

/// Fills in the kind and the descriptor of the current thread's wait. `socket` is a descriptor that is known to be one.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn classify_wait(tid: u32, state: u32, socket: u32) -> u32 {
    // SAFETY: as in `wait_of`.
    let Some(wait) = WAITS.get_ptr_mut(tid).map(|wait| unsafe { &mut *wait }) else { return 0 };
    if state == 0 {
        wait.descriptor = Wait::NO_DESCRIPTOR;
        wait.kind = WaitKind::RunQueue as u8;
        return 1;
    }
    let (call, arguments) = Registers::current().system_call();
    wait.descriptor = descriptor_of(call, arguments, user::word);
    let mode = |descriptor| if descriptor == socket { SOCKET_FILE } else { mode_of(Task::current().file(descriptor)) };
    wait.kind = match classify(call, wait.descriptor, mode) {
        // A page fault, `open`, `fsync` and the like.
        WaitKind::Other if state & UNINTERRUPTIBLE != 0 => WaitKind::Disk as u8,
        kind => kind as u8,
    };
    1
}

#[inline(always)]
fn end_wait(wait: &mut Wait, now: u64) {
    let period = setting!(period).max(1);
    let woken = if wait.woken == 0 { now } else { wait.woken };
    let blocked = wait.samples_until(woken, period);
    let queued = wait.samples_until(now, period).saturating_sub(blocked);
    wait.blocked = blocked as u32;
    wait.queued = queued as u32;
    wait.woken = woken;
    wait.ended = now;
    let may_be_in_call = setting!(io) != 0 && now.saturating_sub(wait.since) >= LONG_WAIT;
    if (wait.blocked | wait.queued != 0 || may_be_in_call) && !send(bytemuck::bytes_of(wait)) {
        count(Counter::RingFull, u64::from(wait.blocked) + u64::from(wait.queued));
    }
    wait.off_cpu += now.saturating_sub(wait.since);
    wait.since = 0;
}
