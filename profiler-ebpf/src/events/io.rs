//! Reports what PHP sends to other servers, with its stack, and when an answer comes.
//!
//! Linux 6.3 has tracepoints that only sockets reach. Before that, `on_system_call` looks at every system call.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::io::driver::Driver;
use profiler_common::io::plaintext::LONG_MESSAGE;
use profiler_common::io::{DNS_PORT, Encryption, MESSAGE_HEAD, ReceiveCall, SendCall, SocketChange, SocketEvent};
use profiler_common::maps::Counter;
use profiler_common::wire::{Phase, Tag};

use super::wall::end_unseen_wait;
use crate::calls::SEND;
use crate::calls::loops::report_loops;
use crate::calls::message::{copy_message, destination};
use crate::calls::statement::{copy_whole_statement, find_driver, note_handle, note_transfers};
use crate::globals::status;
use crate::kernel::current_ids;
use crate::maps::{ENGINES, Slot, count, send};
use crate::php_thread::PhpThread;
use crate::registers::Registers;
use crate::socket::Socket;
use crate::thread::Thread;
use crate::work::WORK;
use crate::{request, stack};

/// `MSG_PEEK`
const PEEK: u64 = 2;
/// `-EAGAIN` and `-EINTR`
const TRY_AGAIN: [i32; 2] = [-11, -4];
/// TCP's states.
const SYN_SENT: u32 = 2;
const FIN_WAIT: u32 = 4;

/// The thread of each socket that is connecting. The answer comes in an interrupt. User space sets its size.
#[map]
static CONNECTING: LruHashMap<u64, u32> = LruHashMap::with_max_entries(1, 0);

#[raw_tracepoint(tracepoint = "sock_send_length")]
fn on_send(ctx: RawTracePointContext) -> i32 {
    let result = ctx.arg::<u64>(1) as i32;
    if result > 0 {
        report_send(Tag::Sent, Socket(ctx.arg(0)), result as u32);
    }
    0
}

#[raw_tracepoint(tracepoint = "sock_recv_length")]
fn on_receive(ctx: RawTracePointContext) -> i32 {
    if ctx.arg::<u64>(2) & PEEK == 0 {
        report_receive(ctx.arg(0), ctx.arg::<u64>(1) as i32);
    }
    0
}

#[raw_tracepoint(tracepoint = "sys_exit")]
fn on_system_call(ctx: RawTracePointContext) -> i32 {
    if ENGINES.get_ptr(current_ids().0).is_none() {
        return 0;
    }
    let result = ctx.arg::<u64>(1) as i32;
    let socket = sending_socket(result);
    if socket != 0 {
        report_send(Tag::Sent, Socket(socket), result as u32);
    }
    0
}

/// The socket that the current system call has sent on, or 0. It reports a receive itself.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn sending_socket(result: i32) -> u64 {
    let registers = Registers::current();
    let (number, [descriptor, _]) = registers.system_call();
    let flags = match ReceiveCall::of(number) {
        Some(ReceiveCall::WithoutFlags) => 0,
        Some(ReceiveCall::FlagsThird) => registers.later_arguments()[0],
        Some(ReceiveCall::FlagsFourth) => registers.later_arguments()[1],
        None if result > 0 && SendCall::of(number).is_some() => {
            return Socket::of(descriptor as u32).map_or(0, |socket| socket.0);
        }
        None => return 0,
    };
    if let Some(socket) = Socket::of(descriptor as u32).filter(|_| flags & PEEK == 0) {
        report_receive(socket.0, result);
    }
    0
}

#[raw_tracepoint(tracepoint = "inet_sock_set_state")]
fn on_tcp_state(ctx: RawTracePointContext) -> i32 {
    let socket: u64 = ctx.arg(0);
    let new = ctx.arg::<u64>(2) as u32;
    if new == SYN_SENT {
        report_send(Tag::Connecting, Socket(socket), 0);
    } else {
        report_state(socket, ctx.arg::<u64>(1) as u32, new);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn report_state(socket: u64, old: u32, new: u32) -> u32 {
    if old == SYN_SENT {
        // SAFETY: the value is only copied.
        let Some(&tid) = (unsafe { CONNECTING.get(socket) }) else { return 0 };
        let _ = CONNECTING.remove(socket);
        report(SocketChange::Connected, tid, socket, 0);
    } else if new == FIN_WAIT {
        let (_, tid) = current_ids();
        if Thread::existing(tid).is_some_and(|thread| thread.last_send.time != 0) {
            report(SocketChange::Closed, tid, socket, 0);
        }
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn report_receive(socket: u64, result: i32) -> u32 {
    if result == TRY_AGAIN[0] || result == TRY_AGAIN[1] {
        return 0;
    }
    let (_, tid) = current_ids();
    let Some(thread) = Thread::existing(tid).filter(|thread| thread.last_send.time != 0) else { return 0 };
    thread.last_send.stack = 0;
    thread.last_send.long_message_on = 0;
    end_unseen_wait(tid);
    report(SocketChange::Received, tid, socket, result.max(0) as u32);
    1
}

#[inline(always)]
fn report(change: SocketChange, tid: u32, socket: u64, length: u32) {
    // SAFETY: the helper has no preconditions.
    let time = unsafe { bpf_ktime_get_ns() };
    if !send(bytemuck::bytes_of(&SocketEvent { tag: Tag::Socket, change, tid, length, time, socket })) {
        count(Counter::Socket, 1);
    }
}

#[inline(always)]
fn report_send(tag: Tag, socket: Socket, length: u32) {
    let (pid, tid) = current_ids();
    if ENGINES.get_ptr(pid).is_none() {
        return;
    }
    let Some(slot) = Slot::claim() else { return count(Counter::Socket, 1) };
    if begin_send(slot.index(), tag as u32, socket.0, length) != 0 {
        walk_and_send(slot.index(), pid, tid);
    }
}

/// Starts the slot's record. Returns 0 if there is to be none.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn begin_send(slot: u32, tag: u32, socket: u64, length: u32) -> u32 {
    // SAFETY: this function calls no other user of the map.
    let Some(work) = (unsafe { SEND.get(slot) }) else { return 0 };
    let sent = &mut work.record.sent;
    // SAFETY: the helper has no preconditions.
    sent.time = unsafe { bpf_ktime_get_ns() };
    sent.tag = if tag == Tag::Sent as u32 { Tag::Sent } else { Tag::Connecting };
    sent.socket = socket;
    sent.length = length;
    sent.encryption = Encryption::None;
    sent.descriptor = Registers::current().system_call().1[0] as u32;
    Socket(socket).read_server(destination(), &mut sent.peer).into()
}

#[inline(always)]
fn walk_and_send(slot: u32, pid: u32, tid: u32) -> Option<()> {
    // SAFETY: the reference isn't used after the call below.
    let now = unsafe { SEND.get(slot) }?.record.sent.time;
    let PhpThread { thread, status } = PhpThread::current(slot, Tag::Stack, pid, tid, now)?;
    if status & status::CAN_WALK == 0 || is_more_of_last(slot, tid) != 0 {
        return None;
    }
    // SAFETY: the reference isn't used after the calls below.
    let frame = unsafe { WORK.get(slot) }?.walk.start.frame;
    stack::walk(slot);
    find_driver(slot, frame);
    let has_url = request::refresh(slot, thread, status);
    if finish_send(slot, has_url.into()) != 0 {
        report_loops(slot);
    }
    Some(())
}

/// Reports the next piece of a long message, which needs no walk and no copy. Returns 0 for any other send.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_more_of_last(slot: u32, tid: u32) -> u32 {
    // SAFETY: this function calls no other user of the maps.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(slot), SEND.get(slot)) }) else { return 0 };
    let Some(thread) = Thread::existing(tid) else { return 0 };
    let sent = &send.record.sent;
    let last = &mut thread.last_send;
    let is_same_call = last.enter(work.executor, &work.walk);
    let is_more = is_same_call && last.long_message_on == sent.socket && sent.tag == Tag::Sent;
    let is_long = sent.length >= LONG_MESSAGE && sent.peer.is_datagram == 0;
    last.long_message_on = if is_long { sent.socket } else { 0 };
    last.time = sent.time;
    if is_more {
        report(SocketChange::SentMore, tid, sent.socket, sent.length);
    }
    is_more.into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn finish_send(slot: u32, has_url: u32) -> u32 {
    // SAFETY: neither reference is used after the calls below.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(slot), SEND.get(slot)) }) else { return 0 };
    let is_php = work.record.header.phase != Phase::Outside;
    // curl looks names up on a thread of its own.
    if !is_php && send.record.sent.peer.port != DNS_PORT {
        return 0;
    }
    send.record.sent.pid = work.record.header.pid;
    send.record.sent.tid = work.record.header.tid;
    let driver = send.driver;
    if send.record.sent.tag == Tag::Sent {
        if driver.has(Driver::OF_THIS | Driver::OF_ARGUMENT | Driver::OF_RESULT) {
            note_handle(slot);
        } else if driver.has(Driver::CURL_MULTI) {
            note_transfers(slot);
        }
        if driver.has(Driver::BINDS) {
            send.record.sent.values_room = u64::from(send.record.sent.length).saturating_sub(MESSAGE_HEAD as u64);
        }
        if (driver.argument != 0 || driver.has(Driver::QUERY_STRING)) && !driver.has(Driver::WRITES) {
            copy_whole_statement(slot);
        }
        copy_message(slot);
    }
    let stack = if is_php { stack::send_once(slot) } else { 0 };

    // SAFETY: no other user of the maps is called from here on.
    let (Some(work), Some(send)) = (unsafe { (WORK.get(slot), SEND.get(slot)) }) else { return 0 };
    let header = &work.record.header;
    let sent = &mut send.record.sent;
    sent.stack = stack;
    sent.request_time = header.request_time;
    sent.has_url = has_url != 0;
    if sent.tag == Tag::Connecting {
        let _ = CONNECTING.insert(sent.socket, sent.tid, 0);
    }
    if let Some(thread) = Thread::existing(header.tid) {
        thread.last_send.remember(sent);
    }
    if is_php && stack == 0 || !send.record.send() {
        count(Counter::Socket, 1);
    }
    1
}
