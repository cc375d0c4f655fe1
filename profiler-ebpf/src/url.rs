//! Tells user space the URL of a thread's request, when it changes. The query string stays in the
//! kernel, unless `--query-key` needs it.

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use profiler_common::extras::wanted;
use profiler_common::hash::mix;
use profiler_common::request::{lsapi_header, lsapi_url, url_address};
use profiler_common::wire::{MAX_METHOD, MAX_URL, Tag, Url};
use profiler_common::words::wrap;

use crate::maps::{Scratch, prefix, send, setting};
use crate::thread::Thread;
use crate::user;
use crate::work::WORK;

/// The text is scanned in pieces of this size, so that the verifier need follow only one.
const PIECE: usize = 32;

#[repr(C)]
struct UrlBuffer {
    url: Url,
    text: [u8; MAX_URL],
    /// Of the part that has been scanned.
    length: usize,
    hash: u64,
}

#[map]
static URL: Scratch<UrlBuffer> = Scratch::new();

/// Whether user space has the URL of the thread's request. `prepare_walk` has been called.
#[inline(always)]
pub fn refresh(slot: u32, thread: &mut Thread) -> bool {
    // SAFETY: the reference isn't used after the call below.
    let Some(work) = (unsafe { WORK.get(slot) }) else { return false };
    if work.sapi.method == 0 {
        return false;
    }
    let request = work.walk.start.trust.request;
    let is_same = thread.is_counted != 0 || request != 0 && request == thread.request;
    if !is_same || thread.url == 0 {
        thread.url = announce_url(slot, thread.url);
        thread.request = request;
        thread.next_route = 0;
        thread.route_interval = 0;
    }
    thread.url != 0
}

/// Sends the URL unless its hash is `known`. Returns the hash, or 0 on failure.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn announce_url(slot: u32, known: u64) -> u64 {
    // SAFETY: neither reference is used after the calls below.
    let (Some(work), Some(record)) = (unsafe { (WORK.get(slot), URL.get(slot)) }) else { return 0 };
    let sapi = &work.sapi;
    record.url = Url { tag: Tag::Url, tid: work.record.header.tid, method: [0; MAX_METHOD] };
    let in_packet = |uri| url_in_packet(packet_header(uri));
    let address = url_address(sapi.engine_flags, sapi.context, sapi.uri, user::word, in_packet);
    if !copy_string(sapi.method, &mut record.url.method) || !copy_string(address, &mut record.text) {
        return 0;
    }
    let method: [u64; MAX_METHOD / 8] = bytemuck::must_cast(record.url.method);
    record.length = 0;
    record.hash = method.into_iter().fold(0, mix);
    for _ in 0..MAX_URL / PIECE {
        if scan_url(slot) == 0 {
            break;
        }
    }
    // SAFETY: no other user of the map is called from here on.
    let Some(record) = (unsafe { URL.get(slot) }) else { return 0 };
    if record.hash == known || send(prefix(record, size_of::<Url>() + record.length)) { record.hash } else { 0 }
}

/// Adds the next piece to the length and the hash. Returns 0 at the end of what is to be sent.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn scan_url(slot: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(record) = (unsafe { URL.get(slot) }) else { return 0 };
    let end = if setting!(extras) & wanted::WHOLE_URL == 0 { b'?' } else { 0 };
    for _ in 0..PIECE {
        let byte = record.text[wrap::<MAX_URL>(record.length)];
        if byte == 0 || byte == end {
            return 0;
        }
        record.hash = mix(record.hash, byte.into());
        record.length += 1;
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn packet_header(uri: u64) -> u64 {
    lsapi_header(uri, user::word)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn url_in_packet(header: u64) -> u64 {
    lsapi_url(header, user::word)
}

#[inline(always)]
fn copy_string(address: u64, into: &mut [u8]) -> bool {
    // SAFETY: the helper writes only within `into`, and checks the source itself.
    unsafe { bpf_probe_read_user_str(into.as_mut_ptr().cast(), into.len() as u32, address as *const _) > 0 }
}
