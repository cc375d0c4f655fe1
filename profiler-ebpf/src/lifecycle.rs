//! Follows processes through fork, exec and exit, so that user space needn't be in time for any of them.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use bytemuck::Zeroable;
use profiler_common::maps::{Counter, Engine};
use profiler_common::response::Death;
use profiler_common::wire::{Boundary, Tag};

use crate::kernel::{Task, current_ids};
use crate::maps::{BINARIES, ENGINES, SELECTED, count, is_selected, send, setting};
use crate::thread::{self, Thread};

#[raw_tracepoint(tracepoint = "sched_process_fork")]
fn on_fork(ctx: RawTracePointContext) -> i32 {
    let (parent, _) = current_ids();
    if !is_selected(parent) {
        return 0;
    }
    let child = Task(ctx.arg(1)).pid();
    if child == parent {
        return 0;
    }
    let mut fits = setting!(selected_only) == 0 || SELECTED.insert(child, 1, 0).is_ok();
    // SAFETY: the value is only copied.
    if let Some(engine) = unsafe { ENGINES.get(parent) } {
        fits &= ENGINES.insert(child, engine, 0).is_ok();
        if setting!(verbose) != 0 {
            debug!(&ctx, "PHP process {} forked {}", parent, child);
        }
    }
    if !fits {
        count(Counter::TableFull, 1);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
fn on_exec(ctx: RawTracePointContext) -> i32 {
    let (pid, tid) = current_ids();
    if !is_selected(pid) {
        return 0;
    }
    let _ = ENGINES.remove(pid);
    thread::forget(tid);
    let binary = Task::current().mm().map(|mm| BINARIES.get_ptr(mm.executable()));
    if binary.is_some_and(|known| known.is_none()) && setting!(verbose) != 0 {
        debug!(&ctx, "process {} started an executable that hasn't been examined", pid);
    }
    let hooked = if setting!(hooks_everywhere) == 0 { Engine::FASTCGI } else { Engine::READY | Engine::PENDING };
    // SAFETY: the value is only read.
    let needs_hooks = |engine: *const Engine| unsafe { (*engine).has(hooked) };
    if thread::adopt_executable(pid) != 0 {
        count(Counter::PhpStart, 1);
    }
    // A server needs its hooks before its first request.
    if binary.is_some_and(|known| known.is_none_or(needs_hooks)) {
        thread::send_notice(pid, 0);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
fn on_exit(ctx: RawTracePointContext) -> i32 {
    let (pid, tid) = current_ids();
    if !is_selected(pid) {
        return 0;
    }
    if Thread::existing(tid).is_some_and(|thread| thread.is_counted | thread.has_jobs != 0) {
        // SAFETY: the helper has no preconditions.
        let time = unsafe { bpf_ktime_get_ns() };
        let death = Death::of_exit(Task::current().exit_code());
        let end = Boundary { tag: Tag::RequestEnd, pid, tid, time, death, ..Boundary::zeroed() };
        if !send(bytemuck::bytes_of(&end)) {
            count(Counter::Request, 1);
        }
    }
    thread::forget(tid);
    if Task::current().was_last_thread() {
        if ENGINES.remove(pid).is_ok() && setting!(verbose) != 0 {
            debug!(&ctx, "PHP process {} ended", pid);
        }
        let _ = SELECTED.remove(pid);
    }
    0
}
