//! Sends what the framework's own variables say of a request's route.
//!
//! They are read as the headers are sent. That happens in every request, after routing and before PHP frees them.
//! Samples read them too, for a request that is slow or has no hooks.

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use profiler_common::extras::wanted;
use profiler_common::lookup::ROUTE_STEPS;
use profiler_common::maps::Counter;
use profiler_common::request::{host_address, trace_parent_address};
use profiler_common::wire::{MAX_HOST, Phase, RouteFacts, TRACE_PARENT_ROOM, Tag};

use crate::lookup::send_facts;
use crate::maps::{SAMPLE_SLOT, Scratch, count, prefix, send, setting};
use crate::thread::{SECOND, Thread};
use crate::user;
use crate::work::WORK;

/// A request that has hooks is left to them for this long.
pub const SLOW_REQUEST: u64 = SECOND / 10;
const SHORTEST_INTERVAL: u64 = SECOND / 200;

#[repr(C)]
struct RouteBuffer {
    facts: RouteFacts,
    trace_parent: [u8; TRACE_PARENT_ROOM],
    host: [u8; MAX_HOST],
}

#[map]
static ROUTE: Scratch<RouteBuffer> = Scratch::new();

/// At a sample of a server's request. The interval doubles, up to a second.
#[inline(always)]
pub fn refresh(thread: &mut Thread, now: u64) {
    // SAFETY: the reference isn't used after the call below.
    let Some(work) = (unsafe { WORK.get(SAMPLE_SLOT) }) else { return };
    if now >= thread.next_route && work.record.header.phase == Phase::Running && work.sapi.method != 0 {
        thread.route_interval = (2 * thread.route_interval).clamp(SHORTEST_INTERVAL, SECOND);
        thread.next_route = now + thread.route_interval;
        send_route(SAMPLE_SLOT);
    }
}

/// `prepare_walk` has been called.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_route(slot: u32) -> u32 {
    let is_sent = send_facts(slot, ROUTE_STEPS, 0) != 0 && end_route(slot) != 0;
    if !is_sent {
        count(Counter::Route, 1);
    }
    is_sent.into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn end_route(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(record)) = (unsafe { (WORK.get(slot), ROUTE.get(slot)) }) else { return 0 };
    let header = &work.record.header;
    record.facts = RouteFacts {
        tag: Tag::RouteFacts,
        pid: header.pid,
        tid: header.tid,
        padding: 0,
        time: header.time,
        request_time: header.request_time,
    };
    if setting!(extras) & wanted::TRACE_PARENT != 0 {
        let header = trace_parent_address(work.sapi.engine_flags, work.sapi.context, user::word);
        let room = record.trace_parent.as_mut_ptr().cast();
        // SAFETY: as below. A read that fails leaves zeros.
        unsafe { bpf_probe_read_user_str(room, TRACE_PARENT_ROOM as u32, header as *const _) };
    }
    let host = host_address(work.sapi.engine_flags, work.sapi.context, user::word);
    // SAFETY: the helper writes only within `host`, and checks the source itself.
    let copied = unsafe { bpf_probe_read_user_str(record.host.as_mut_ptr().cast(), MAX_HOST as u32, host as *const _) };
    // The count includes the NUL.
    send(prefix(record, size_of::<RouteFacts>() + TRACE_PARENT_ROOM + copied.max(1) as usize - 1)).into()
}
