//! The calls to other servers that each thread has under way, and how long each has taken.
//!
//! Nothing marks a call's end. So it is timed up to the last that was read of its answer, and becomes a sample once
//! the socket is used again or closed, the request ends, or the call has been quiet for a while.

use foldhash::HashMap;
use profiler_common::io::plaintext::USUAL_OVERHEADS;
use profiler_common::waits::{Wait, WaitKind};

use crate::linux::process;
use crate::model::{CallKind, Dictionary, Frame, Request, StackId, Text, Thread};

/// In nanoseconds, as all times here are. After a longer gap, PHP has been doing something else.
const GAP: u64 = 1_000_000;
/// How long a call is quiet before it is taken to be over: one that has been answered, and any other.
const QUIET: u64 = 1_000_000_000;
const LONG_QUIET: u64 = 60 * QUIET;
/// A busy pool always has a call under way as a capture ends. One that has lasted this long is worth a warning.
const STUCK: u64 = QUIET / 10;
/// No more is read as a TLS connection is closed.
const CLOSING_BYTES: u32 = 40;
/// For each thread. Past this, the oldest is taken to be over.
const MAX_OPEN: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its protocol says that an answer will come, so all the time until then is the call's.
    Request,
    /// The same, but its time goes to the execution that follows, and it isn't counted.
    Prepare,
    Connect,
    /// Nothing may come back, so only the time that PHP waits on it is the call's.
    Write,
}

/// What is to be sent next on a call's socket. A body can look like anything, so it mustn't be read as a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Any,
    /// Its connection began in a protocol that isn't known.
    Opaque,
    /// This many bytes of a request's body.
    Body(u64),
    BodyUntilAnswered,
    Http2Frames,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub thread: Thread,
    pub request: Request,
    /// That of its caller.
    pub stack: StackId,
    pub statement: Frame,
    pub peer: Text,
    pub role: Role,
    pub socket: u64,
    pub descriptor: u32,
    /// It is one of `curl_multi`'s, which go on while PHP waits on other sockets.
    pub is_concurrent: bool,
    pub is_encrypted: bool,
    /// Its request has asked the same before.
    pub is_repeat: bool,
    pub expected: Expected,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The latest moment that is known to be part of the call.
    pub end: u64,
    pub length: u64,
    pub is_answered: bool,
    /// It has become a sample, and this is time that has been added since.
    pub is_counted: bool,
    /// How long the thread has waited for a CPU since `end`.
    queued: u64,
}

#[derive(Default)]
pub struct OpenCalls {
    threads: HashMap<u32, Vec<Call>>,
    /// Those that have yet to become samples.
    pub ended: Vec<Call>,
    /// Each thread's latest statement in SQLite, and the time of the sample or the wait that it is for.
    in_sqlite: HashMap<u32, (u64, Frame)>,
}

impl Timing {
    pub fn starting(time: u64) -> Self {
        Self { end: time, ..Self::default() }
    }

    fn is_busy_at(&self, time: u64) -> bool {
        time.saturating_sub(self.end).saturating_sub(self.queued) <= GAP
    }

    /// Adds the time from `from`, or from its end if that is later, to `to`.
    fn add(&mut self, from: u64, to: u64) {
        self.length += to.saturating_sub(from.max(self.end));
        self.end = self.end.max(to);
        self.queued = 0;
    }
}

impl Call {
    fn awaits_answer(&self) -> bool {
        !self.timing.is_answered && self.role != Role::Write
    }

    /// Something has happened on its socket. Unless the time before that is known to be the call's, it must be short.
    fn touch(&mut self, time: u64, is_continuous: bool) {
        if is_continuous || self.awaits_answer() || self.timing.is_busy_at(time) {
            self.timing.add(0, time);
        }
    }

    fn is_waited_for(&self, wait: &Wait) -> bool {
        wait.kind == WaitKind::Network as u8 && wait.descriptor == self.descriptor
    }
}

impl OpenCalls {
    /// The latest on a socket.
    pub fn on(&mut self, tid: u32, socket: u64) -> Option<&mut Call> {
        self.all_on(tid, socket).last()
    }

    fn all_on(&mut self, tid: u32, socket: u64) -> impl Iterator<Item = &mut Call> {
        self.threads.get_mut(&tid).into_iter().flatten().filter(move |call| call.socket == socket)
    }

    /// Ends what was on its socket, unless that goes on beside it. `transfers` is how many `curl_multi` has, if known.
    pub fn begin(&mut self, mut call: Call, transfers: usize) {
        self.end_others(call.thread, call.request);
        let calls = self.threads.entry(call.thread.tid).or_default();
        let is_prepared =
            |open: &Call| open.role == Role::Prepare && open.socket == call.socket && open.statement == call.statement;
        if let Some(index) = calls.iter().position(is_prepared) {
            call.timing.length = calls.remove(index).timing.length;
        }
        // HTTP/2's answers can't be told apart. So once curl has no room for them all, the oldest is taken to be over.
        let can_share = |call: &Call| call.is_concurrent && call.expected == Expected::Http2Frames;
        let under_way = calls.iter().filter(|open| open.is_concurrent && open.role == Role::Request).count();
        let mut surplus = (under_way + 1).saturating_sub(transfers);
        let is_over = |open: &mut Call| {
            let goes_on = can_share(open) && can_share(&call) && (surplus == 0 || open.awaits_answer());
            let is_over = open.socket == call.socket && !goes_on;
            surplus = surplus.saturating_sub(is_over.into());
            is_over
        };
        self.ended.extend(calls.extract_if(.., is_over));
        if calls.len() == MAX_OPEN {
            self.ended.push(calls.remove(0));
        }
        for open in calls.iter_mut() {
            if open.socket == call.socket {
                open.statement.mark_multiplexed();
                call.statement.mark_multiplexed();
            } else if open.descriptor == call.descriptor {
                // The descriptor's earlier socket has been closed.
                open.descriptor = Wait::NO_DESCRIPTOR;
            }
        }
        calls.push(call);
    }

    /// More has been sent. `is_continuous` says that the time since the last was the call's, however long.
    pub fn sent_more(&mut self, tid: u32, socket: u64, time: u64, bytes: u32, is_continuous: bool) {
        for call in self.all_on(tid, socket) {
            if let Expected::Body(left @ 1..) = &mut call.expected {
                let overhead = if call.is_encrypted { USUAL_OVERHEADS[0] } else { 0 };
                *left = left.saturating_sub(bytes.saturating_sub(overhead).into());
                // What has come so far was only the server's leave to go on.
                call.timing.is_answered = false;
            }
            call.touch(time, is_continuous);
        }
    }

    pub fn received(&mut self, tid: u32, socket: u64, time: u64, bytes: u32) {
        for call in self.all_on(tid, socket) {
            // curl reads a socket only for a transfer, or to close it.
            call.touch(time, call.is_concurrent && (!call.is_encrypted || bytes > CLOSING_BYTES));
            call.timing.is_answered = true;
        }
    }

    pub fn closed(&mut self, tid: u32, socket: u64, time: u64) {
        // curl has given up on it. Any other call that timed out has had a wait to show for it.
        for call in self.all_on(tid, socket).filter(|call| call.is_concurrent && call.awaits_answer()) {
            call.touch(time, true);
        }
        self.end_where(tid, |call| call.socket == socket);
    }

    /// Takes in a wait that has lasted until `time`, and gives the statement that it was for. A thread that
    /// `is_listening` to a database that has answered is waiting for a notification.
    pub fn waited(&mut self, wait: &Wait, time: u64, is_listening: bool) -> Option<Frame> {
        let calls = self.threads.get_mut(&wait.tid)?;
        let mut statement = None;
        let is_over =
            |call: &Call| is_listening && call.timing.is_answered && call.statement.call_kind() == Some(CallKind::Sql);
        for call in &mut *calls {
            if wait.kind == WaitKind::RunQueue as u8 {
                call.timing.queued += time.saturating_sub(wait.since.max(call.timing.end));
            } else if call.is_waited_for(wait) && time > call.timing.end && !is_over(call) {
                call.touch(wait.since, call.is_concurrent);
                call.timing.add(wait.since, time);
                statement = Some(call.statement.clone());
            }
        }
        let statement = statement?;
        // A wait names one socket, where `curl_multi_select` waits on several.
        let mut concurrent =
            calls.iter().filter(|call| call.is_concurrent && (call.awaits_answer() || call.is_waited_for(wait)));
        let is_one_of_several = concurrent.clone().any(|call| call.is_waited_for(wait))
            && concurrent.any(|call| call.statement != statement);
        let several = || Frame::statement(CallKind::Http, Text::new("[several HTTP calls]"), Text::default());
        Some(if is_one_of_several { several() } else { statement })
    }

    pub fn enter_sqlite(&mut self, tid: u32, time: u64, statement: Frame) {
        self.in_sqlite.insert(tid, (time, statement));
    }

    /// The statement that a thread was running at a sample, or at the start of a wait.
    pub fn sqlite_statement(&self, tid: u32, time: u64) -> Option<&Frame> {
        self.in_sqlite.get(&tid).filter(|(at, _)| *at == time).map(|(_, statement)| statement)
    }

    /// Makes the calls of one thread those of `owner`'s thread, request and stack.
    pub fn hand_over(&mut self, tid: u32, owner: &Call) {
        let calls = self.threads.remove(&tid).into_iter().flatten();
        self.ended.extend(calls.map(|call| Call {
            thread: owner.thread,
            request: owner.request,
            stack: owner.stack,
            ..call
        }));
    }

    pub fn end_where(&mut self, tid: u32, is_over: impl Fn(&Call) -> bool) {
        if let Some(calls) = self.threads.get_mut(&tid) {
            self.ended.extend(calls.extract_if(.., |call| is_over(call)));
        }
    }

    /// Ends those of the requests that a thread has left, now that it is in this one.
    pub fn end_others(&mut self, thread: Thread, request: Request) {
        self.end_where(thread.tid, |call| call.thread.lane == thread.lane && call.request != request);
    }

    pub fn end_answered(&mut self, tid: u32) {
        self.end_where(tid, |call| !call.awaits_answer());
    }

    /// Ends those that have been quiet until `now`. One that PHP may yet read more of stays, to be given that time.
    pub fn end_quiet(&mut self, now: u64) {
        let quiet = |call: &Call| now.saturating_sub(call.timing.end);
        for calls in self.threads.values_mut() {
            self.ended.extend(calls.extract_if(.., |call| quiet(call) > LONG_QUIET));
            for call in
                calls.iter_mut().filter(|call| quiet(call) > QUIET && !call.awaits_answer() && !call.is_concurrent)
            {
                self.ended.push(call.clone());
                call.timing.length = 0;
                call.timing.is_counted = true;
            }
        }
        self.threads.retain(|_, calls| !calls.is_empty());
    }

    /// Ends them all, and says how many were stuck at `time`.
    pub fn end_all(&mut self, time: u64) -> usize {
        let start = self.ended.len();
        self.ended.extend(self.threads.drain().flat_map(|(_, calls)| calls));
        let is_stuck = |call: &&Call| call.awaits_answer() && call.timing.end >= time && call.timing.length >= STUCK;
        self.ended[start..].iter().filter(is_stuck).count()
    }

    /// Gives them ids in a new dictionary.
    pub fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        self.in_sqlite.retain(|&tid, _| process::exists(tid));
        for call in self.threads.values_mut().flatten() {
            call.stack = names.copy_stack(old, call.stack);
            names.copy_owner(old, &mut call.thread, &mut call.request);
        }
    }
}
