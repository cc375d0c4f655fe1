//! Counts and times a server's requests from debug registers, without a byte of it being changed.
//!
//! Breakpoints on `php_request_startup` and `zend_mm_shutdown` mark a request's ends. A third, on `sapi_send_headers`,
//! gives its route and its status, and shows a response that is finished early. Where there is no room for it, one
//! watchpoint does the work of the first two: `SG(request_info).current_user` is cleared as a request starts, and is
//! checked as it ends.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use bytemuck::Zeroable;
use profiler_common::maps::{Counter, Engine};
use profiler_common::probes::MmHeapLayout;
use profiler_common::response::{self, Death, Errors};
use profiler_common::values::{ValueLayout, at};
use profiler_common::wire::{Boundary, Tag};

use super::wall::end_unseen_wait;
use crate::globals::{Globals, status};
use crate::kernel::current_ids;
use crate::maps::{ENGINES, LAYOUTS, SAMPLE_SLOT, VALUE_LAYOUTS, count, send};
use crate::php_thread::PhpThread;
use crate::registers::Registers;
use crate::routes::{SLOW_REQUEST, send_route};
use crate::thread::Thread;
use crate::url;
use crate::user::word;
use crate::work::WORK;

/// Perf programs never interrupt one another, so it uses the sampler's slot.
#[perf_event]
fn on_breakpoint(_: PerfEventContext) -> u32 {
    let (pid, tid) = current_ids();
    end_unseen_wait(tid);
    // SAFETY: the helper has no preconditions, and the value is only read.
    let (time, Some(engine)) = (unsafe { (bpf_ktime_get_ns(), ENGINES.get(pid)) }) else { return 0 };
    let registers = Registers::current();
    let ip = registers.ip();
    if ip == engine.headers {
        on_headers(pid, tid, time);
    } else if engine.watches_requests() {
        on_watchpoint(engine, pid, tid, time);
    } else if ip == engine.request_start {
        on_start(pid, tid, time);
    } else if ip == engine.request_end {
        on_end(pid, tid, time, peak_of(registers.first_argument()));
    } else if ip == engine.worker_end && is_active(engine) {
        // The heap's peak is that of the script's whole life.
        on_end(pid, tid, time, 0);
        if let Some(thread) = Thread::existing(tid) {
            thread.has_ended = 1;
        }
    }
    // Anywhere else it is a child that has exec'd another program, and still has the breakpoints.
    0
}

#[inline(always)]
fn on_watchpoint(engine: &Engine, pid: u32, tid: u32, time: u64) -> Option<()> {
    if !engine.has(Engine::PENDING) {
        let layout = LAYOUTS.get(engine.layout)?;
        let thread = Thread::get(tid, time)?;
        if !is_active(engine) {
            thread.has_begun = 0;
            if thread.ignored == 0 {
                on_end(pid, tid, time, peak_of(thread.heap));
            }
            return None;
        }
        // A script that calls `get_current_user()` sets it off too.
        if word(at(engine.executor, layout.eg_frame)) != 0 {
            return None;
        }
        thread.heap = ValueLayout::heap_of(word(at(engine.executor, layout.eg_vm_stack)), word).unwrap_or(0);
        thread.has_begun = 1;
    }
    on_start(pid, tid, time);
    None
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn on_start(pid: u32, tid: u32, time: u64) -> u32 {
    // SAFETY: the value is only read.
    let Some(engine) = (unsafe { ENGINES.get(pid) }) else { return 0 };
    if engine.has(Engine::PENDING) {
        return send_start(pid, tid, time, TOO_EARLY);
    }
    let Some(PhpThread { thread, status }) = PhpThread::current(SAMPLE_SLOT, Tag::CpuSample, pid, tid, time) else {
        return 0;
    };
    thread.is_counted = 0;
    thread.has_ended = 0;
    let has_url = status & status::CAN_WALK != 0 && url::refresh(SAMPLE_SLOT, thread);
    thread.is_counted = u32::from(has_url && engine.headers != 0);
    thread.status = 0;
    thread.death = Death::None;
    thread.memory_limit = 0;
    if thread.is_counted != 0 {
        thread.next_route = time + SLOW_REQUEST;
        thread.route_interval = SLOW_REQUEST / 2;
    }
    note_errors(pid, tid, AT_START);
    send_start(pid, tid, time, if has_url { HAS_URL } else { 0 })
}

const HAS_URL: u32 = 1;
const TOO_EARLY: u32 = 2;

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_start(pid: u32, tid: u32, time: u64, how: u32) -> u32 {
    let has_url = how == HAS_URL;
    let is_too_early = how == TOO_EARLY;
    send_boundary(&Boundary { tag: Tag::RequestStart, pid, tid, time, has_url, is_too_early, ..Boundary::zeroed() })
}

/// `fastcgi_finish_request()` comes here whether or not the headers have been sent.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn on_headers(pid: u32, tid: u32, time: u64) -> u32 {
    let Some(PhpThread { thread, status }) = PhpThread::current(SAMPLE_SLOT, Tag::CpuSample, pid, tid, time) else {
        return 0;
    };
    // SAFETY: the reference isn't used after the calls below.
    let Some(start) = (unsafe { WORK.get(SAMPLE_SLOT) }).map(|work| &work.walk.start) else { return 0 };
    let frame = start.frame;
    let is_in_request = status & status::IN_REQUEST != 0;
    if thread.is_counted == 0 {
        count(Counter::Headers, 1);
        // Its route is wanted only for its samples, and a later one will read that itself.
        if is_in_request && thread.url != 0 && thread.request == start.trust.request {
            send_route(SAMPLE_SLOT);
        }
        return 1;
    }
    if thread.status == 0 {
        thread.status = read_status(pid) as u16;
        thread.memory_limit = read_memory_limit(pid);
        thread.next_route = time + SLOW_REQUEST;
        note_errors(pid, tid, LATER);
        send_route(SAMPLE_SLOT);
    }
    if response::is_finishing(frame, word) {
        send_response_end(pid, tid, time);
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_response_end(pid: u32, tid: u32, time: u64) -> u32 {
    send_boundary(&Boundary { tag: Tag::ResponseEnd, pid, tid, time, ..Boundary::zeroed() })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn on_end(pid: u32, tid: u32, time: u64, peak: u64) -> u32 {
    note_errors(pid, tid, LATER);
    let mut boundary = Boundary { tag: Tag::RequestEnd, pid, tid, time, peak, ..Boundary::zeroed() };
    if let Some(thread) = Thread::existing(tid) {
        thread.is_counted = 0;
        boundary.death = thread.death;
        boundary.status = thread.status;
        boundary.limit = thread.memory_limit;
    }
    if boundary.status == 0 {
        // SAFETY: the value is only read.
        let headers = unsafe { ENGINES.get(pid) }.map_or(0, headers_of);
        boundary.status = response::response_code(headers, word);
    }
    send_boundary(&boundary)
}

const AT_START: u32 = 0;
const LATER: u32 = 1;

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_errors(pid: u32, tid: u32, when: u32) -> u32 {
    // SAFETY: the value is only read.
    let (Some(engine), Some(thread)) = (unsafe { ENGINES.get(pid) }, Thread::existing(tid)) else { return 0 };
    let Some(layout) = VALUE_LAYOUTS.get(engine.layout) else { return 0 };
    let globals = Globals::of(engine);
    let errors = Errors::read(layout, globals.executor, globals.core(engine), word);
    if when == AT_START {
        thread.errors_before = errors;
    } else if thread.death == Death::None {
        thread.death = errors.death_since(&thread.errors_before, engine.has(Engine::FPM));
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_status(pid: u32) -> u32 {
    // SAFETY: the value is only read.
    let Some(engine) = (unsafe { ENGINES.get(pid) }) else { return 0 };
    let headers = headers_of(engine);
    let text = if engine.has(Engine::FASTCGI) { status_text(headers) } else { 0 };
    match if text == 0 { 0 } else { response::status_in(text, word) } {
        0 => response::response_code(headers, word).into(),
        status => status.into(),
    }
}

/// A script can change it, and PHP has put it back by the request's end. 0 for none.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_memory_limit(pid: u32) -> u64 {
    // SAFETY: the value is only read.
    let Some(engine) = (unsafe { ENGINES.get(pid) }) else { return 0 };
    let Some(layout) = VALUE_LAYOUTS.get(engine.layout).filter(|layout| layout.pg_memory_limit != 0) else { return 0 };
    (word(at(Globals::of(engine).core(engine), layout.pg_memory_limit)) as i64).max(0) as u64
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn status_text(headers: u64) -> u64 {
    response::fastcgi_status_text(headers, word)
}

/// The address of `SG(sapi_headers)`.
#[inline(always)]
fn headers_of(engine: &Engine) -> u64 {
    VALUE_LAYOUTS.get(engine.layout).map_or(0, |layout| at(Globals::of(engine).sapi, layout.sg_headers))
}

/// Whether the executor is set up for a script.
#[inline(always)]
fn is_active(engine: &Engine) -> bool {
    LAYOUTS.get(engine.layout).is_some_and(|layout| word(at(Globals::of(engine).executor, layout.eg_active)) as u8 != 0)
}

#[inline(always)]
fn send_boundary(boundary: &Boundary) -> u32 {
    let is_sent = send(bytemuck::bytes_of(boundary));
    if !is_sent {
        count(Counter::Request, 1);
    }
    is_sent.into()
}

/// 0 if there is no heap.
#[inline(always)]
fn peak_of(heap: u64) -> u64 {
    word(at(heap, MmHeapLayout::PEAK))
}
