//! Copies the start of what is being sent. Under TLS that is its plain text, which the sender still holds.

use profiler_common::io::driver::Driver;
use profiler_common::io::plaintext::{is_http, is_http2_frame, is_message, is_of_http1};
use profiler_common::io::{Encryption, MAX_MESSAGE, SendCall};
use profiler_common::layout::STRING_BYTES;
use profiler_common::values::at;
use profiler_common::words::{at_most, wrap};

use super::statement::driver_text;
use super::{SEND, STACK_WORDS, SentBuffer};
use crate::registers::Registers;
use crate::user::{self, word};

/// How much of the C stack is searched, in pieces of `STACK_WORDS`. Under HTTP/2 the request is far up.
const STACK_PIECES: u64 = 48;
const PAGE: u64 = 4096;
/// `offsetof(struct msghdr, msg_iov)`
const HEADER_VECTOR: u32 = 16;
/// The header and the tag of a TLS record, with an alert between them.
const LONGEST_ALERT: u32 = 24;

/// The `sockaddr` that the current system call sends to, or 0.
#[inline(always)]
pub fn destination() -> u64 {
    let registers = Registers::current();
    let (number, [_, second]) = registers.system_call();
    match SendCall::of(number) {
        Some(SendCall::BufferTo) => registers.later_arguments()[2],
        Some(SendCall::Header) => word(second),
        _ => 0,
    }
}

/// The first bytes that the current system call sends: their address, and how many they are.
#[inline(always)]
fn buffer() -> Option<(u64, u64)> {
    let registers = Registers::current();
    let (number, [_, second]) = registers.system_call();
    let vector = match SendCall::of(number)? {
        SendCall::Buffer | SendCall::BufferTo => return Some((second, registers.later_arguments()[0])),
        SendCall::Vector => second,
        SendCall::Header => word(at(second, HEADER_VECTOR)),
    };
    Some((word(vector), word(at(vector, 8))))
}

/// After the statement has been copied.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn copy_message(slot: u32) -> u32 {
    let Some((address, length)) = buffer() else { return 0 };
    copy(slot, address, length);
    // SAFETY: the reference isn't used after the calls below.
    let Some(send) = (unsafe { SEND.get(slot) }) else { return 0 };
    let SentBuffer { sent, bytes } = &mut send.record;
    // A MySQL packet can begin as a record does, but its length would be over 700 bytes and its fourth byte 0.
    let record_length = 5 + u64::from(u16::from_be_bytes([bytes[3], bytes[4]]));
    let is_mysql = u64::from(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])) + 4 == length;
    if sent.message_length < 5 || record_length > length || is_mysql {
        return 1;
    }
    sent.encryption = Encryption::of([bytes[0], bytes[1], bytes[2]]);
    if sent.encryption == Encryption::None {
        return 1;
    }
    sent.message_length = 0;
    sent.length = length as u32;
    if sent.encryption != Encryption::Data || sent.length <= LONGEST_ALERT {
        return 1;
    }
    send.is_http2 = false;
    let plain = if send.driver.has(Driver::WRITES) { written_text(slot) } else { search_stack(slot) };
    if plain != 0 {
        // HTTP/2 sends far less than the request's text. A page that is absent would fail the whole copy.
        let _ = copy(slot, plain, MAX_MESSAGE as u64) != 0 || copy(slot, plain, PAGE - plain % PAGE) != 0;
    }
    1
}

#[inline(always)]
fn written_text(slot: u32) -> u64 {
    match driver_text(slot) {
        0 => 0,
        string => at(string, STRING_BYTES),
    }
}

/// Returns 0 on failure.
#[inline(always)]
fn copy(slot: u32, address: u64, length: u64) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(slot) }) else { return 0 };
    let room = if send.record.sent.statement_length == 0 { MAX_MESSAGE } else { send.record.sent.statement_start() };
    let length = at_most(room.min(length as usize), MAX_MESSAGE);
    let is_read = user::read(address, &mut send.record.bytes[..length]);
    send.record.sent.message_length = if is_read { length as u16 } else { 0 };
    is_read.into()
}

/// The address of the plain text, or 0. The nearest frames come first: they are small, and hold nothing stale.
#[inline(always)]
fn search_stack(slot: u32) -> u64 {
    let sp = Registers::current().sp();
    let pieces = (0..STACK_PIECES).map(|piece| sp.wrapping_add(piece * 8 * STACK_WORDS as u64));
    pieces.map(|piece| search_piece(slot, piece)).find(|&found| found != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn search_piece(slot: u32, start: u64) -> u64 {
    // SAFETY: this function calls no other user of the map.
    let Some(send) = (unsafe { SEND.get(slot) }) else { return 0 };
    if !user::read(start, bytemuck::bytes_of_mut(&mut send.stack_words)) {
        return 0;
    }
    let may_be_http = send.driver == Driver::default();
    let is_curl = send.driver.has(Driver::CURL);
    for index in 0..STACK_WORDS {
        let address = send.stack_words[wrap::<STACK_WORDS>(index)];
        let is_found = match is_curl {
            true => is_curls_request(slot, address),
            false => is_plain_text(address, send.record.sent.length, may_be_http.into()),
        };
        if is_found != 0 {
            return address;
        }
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_plain_text(address: u64, sent: u32, may_be_http: u32) -> u32 {
    (is_pointer(address) && is_message(address, sent, may_be_http != 0, word)).into()
}

/// Under HTTP/2, the packed request is met before its text.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_curls_request(slot: u32, address: u64) -> u32 {
    // SAFETY: the caller holds the same value, and doesn't use the field that is written here.
    let Some(send) = (unsafe { SEND.get(slot) }).filter(|_| is_pointer(address)) else { return 0 };
    let head = word(address).to_le_bytes();
    send.is_http2 |= is_http2_frame(head, send.record.sent.length);
    (is_http(head) && !(send.is_http2 && is_body(address) != 0)).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_body(address: u64) -> u32 {
    is_of_http1(address, word).into()
}

/// A read that faults is slow, and most numbers are small.
#[inline(always)]
fn is_pointer(word: u64) -> bool {
    (1 << 22..1 << 48).contains(&word)
}
