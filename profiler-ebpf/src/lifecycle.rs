//! Follows processes through fork, exec and exit, so that user space needn't be in time for any of them.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use bytemuck::Zeroable;
use profiler_common::maps::{Counter, Engine};
use profiler_common::response::Death;
use profiler_common::wire::{Boundary, Tag};
use profiler_common::words::Words;

use crate::kernel::{Mm, Task, current_ids};
use crate::maps::{BINARIES, ENGINES, SELECTED, count, is_selected, send, setting};
use crate::thread::{self, Thread};
use crate::user;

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
    let is_php = thread::adopt_executable(pid) != 0;
    if is_php {
        count(Counter::PhpStart, 1);
    }
    // A server needs its hooks before its first request.
    if binary.is_some_and(|known| known.is_none_or(needs_hooks)) || is_php && is_built_in_server() != 0 {
        thread::send_notice(pid, 0);
    }
    0
}

/// Whether an early argument begins with `-S`. Any other such server gets its hooks at its first sample.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_built_in_server() -> u32 {
    let Some((address, length)) = Task::current().mm().map(Mm::command_line) else { return 0 };
    let mut words = Words::<32>::ZERO;
    user::read(address, words.bytes_mut(length as usize));
    let bytes: &[u8] = bytemuck::must_cast_slice(&words.0);
    let mut recent = 0u32;
    let is_found = |&byte: &u8| {
        recent = recent << 8 | u32::from(byte);
        recent & 0xff_ffff == u32::from_be_bytes(*b"\0\0-S")
    };
    bytes.iter().any(is_found).into()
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
