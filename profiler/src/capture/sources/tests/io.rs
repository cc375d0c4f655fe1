//! How sends and receives become calls.

use bytemuck::Zeroable;
use profiler_common::io::{Peer, Sent, SocketChange, SocketEvent};
use profiler_common::wire::{StackHeader, Tag};

use super::{MILLISECOND, PERIOD, PID, Ring, WORKING, header, record, stack};
use crate::capture::requests::RequestRules;
use crate::capture::sources::io::decoder::CallDecoder;
use crate::model::{Event, Loss};

const STACK: u64 = 77;
const SOCKET: u64 = 0x1000;

fn sent(milliseconds: u64, message: &[u8]) -> Vec<u8> {
    let mut peer = Peer { family: Peer::IPV4, port: 9000, address_length: 4, ..Peer::zeroed() };
    peer.address[..4].copy_from_slice(&[10, 0, 0, 5]);
    let sent = Sent {
        tag: Tag::Sent,
        pid: PID,
        tid: PID,
        descriptor: 3,
        time: milliseconds * MILLISECOND,
        socket: SOCKET,
        stack: STACK,
        length: message.len() as u32,
        message_length: message.len() as u16,
        peer,
        ..Sent::zeroed()
    };
    record(sent, message)
}

fn received(milliseconds: u64) -> Vec<u8> {
    let time = milliseconds * MILLISECOND;
    let change = SocketChange::Received;
    record(SocketEvent { tag: Tag::Socket, change, tid: PID, length: 100, time, socket: SOCKET }, b"")
}

fn redis(command: &str, key: &str) -> Vec<u8> {
    format!("*2\r\n${}\r\n{command}\r\n${}\r\n{key}\r\n", command.len(), key.len()).into_bytes()
}

fn mysql(query: &str) -> Vec<u8> {
    [&(query.len() as u32 + 1).to_le_bytes(), &[3][..], query.as_bytes()].concat()
}

fn decoded(records: impl IntoIterator<Item = Vec<u8>>) -> Ring {
    let mut ring = Ring::new(RequestRules::default());
    ring.send(&mut [], [stack(StackHeader { stack_id: STACK, ..header(Tag::Stack, 0) }, &WORKING)]);
    ring.send(&mut [&mut CallDecoder::new(PERIOD)], records);
    ring.decoder.calls.end_all(u64::MAX);
    ring.decoder.emit_ended_calls();
    ring.send(&mut [], []);
    ring
}

/// Each as its statement and its length.
fn calls(ring: &Ring) -> Vec<String> {
    let call = |event: &Event| {
        let Event::Sample(sample) = event else { panic!("{event:?}") };
        let stack = ring.folded(sample.stack);
        let text = stack.strip_prefix("main:10;work:20;").unwrap().strip_suffix(":0").unwrap();
        format!("{text} in {} ms", sample.value / MILLISECOND)
    };
    ring.delivered.events.iter().map(call).collect()
}

#[test]
fn a_call_lasts_until_the_end_of_its_answer_and_not_until_the_next_call() {
    let first = [sent(100, &mysql("SELECT 'a'")), received(130), received(131)];
    let second = [sent(500, &mysql("SELECT 2")), received(502)];
    assert_eq!(calls(&decoded([&first[..], &second].concat())), ["SELECT ? in 31 ms", "SELECT ? in 2 ms"]);
}

#[test]
fn work_between_two_reads_of_an_answer_is_not_the_calls() {
    let ring = decoded([sent(100, &mysql("SELECT a FROM t")), received(110), received(900)]);
    assert_eq!(calls(&ring), ["SELECT a FROM t in 10 ms"]);
}

#[test]
fn commands_with_no_answer_between_them_are_one_pipeline() {
    let ring = decoded([sent(1, &redis("GET", "user:1")), sent(2, &redis("DEL", "cart:2")), received(9)]);
    assert_eq!(calls(&ring), ["pipeline: GET user:{n}; DEL cart:{n} in 8 ms"]);
}

#[test]
fn an_unknown_protocol_shows_only_its_peer() {
    assert_eq!(calls(&decoded([sent(1, b"LOGIN ann secret\n"), received(2)])), ["10.0.0.5:9000 in 1 ms"]);
}

#[test]
fn a_body_is_no_command() {
    let head = b"PUT /log HTTP/1.1\r\nHost: example.com\r\nContent-Length: 44\r\nExpect: 100-continue\r\n\r\n";
    let body = [sent(3, b"GET /ann HTTP/1.1\r\n\r\n"), sent(4, &redis("GET", "anna"))];
    let next = [received(20), sent(30, b"GET /next HTTP/1.1\r\nHost: example.com\r\n\r\n"), received(35)];
    let ring = decoded([&[sent(1, head), received(2)][..], &body, &next].concat());
    assert_eq!(calls(&ring), ["PUT example.com/log in 19 ms", "GET example.com/next in 5 ms"]);
}

#[test]
fn a_connection_that_began_in_an_unknown_protocol_stays_unknown() {
    let mut connecting = sent(1, b"");
    connecting[..size_of::<Tag>()].copy_from_slice(bytemuck::bytes_of(&Tag::Connecting));
    let ring = decoded([connecting, received(2), sent(3, b"DATA\r\n"), sent(4, b"GET /ann HTTP/1.1\r\n"), received(5)]);
    assert_eq!(calls(&ring), ["[connect] in 1 ms", "10.0.0.5:9000 in 0 ms", "10.0.0.5:9000 in 1 ms"]);
}

#[test]
fn statements_past_the_limit_are_merged_and_counted() {
    let call = |index: u64| [sent(2 * index, &mysql(&format!("SELECT a FROM t{index}"))), received(2 * index + 1)];
    let ring = decoded((0..5003).flat_map(call));
    let calls = calls(&ring);
    assert_eq!(calls.len(), 5003);
    assert_eq!(calls[4999..5001], ["SELECT a FROM t4999 in 1 ms", "[other statements] in 1 ms"]);
    assert_eq!(Vec::from_iter(ring.decoder.losses.iter()), [(Loss::StatementMerged, 3)]);
}
