//! Works out which call each send begins or belongs to.

use foldhash::HashMap;
use profiler_common::io::{Encryption, Sent, SocketChange, SocketEvent};
use profiler_common::waits::{Wait, WaitKind};
use profiler_common::wire::{LoopSite, RawSite, Tag};

use super::databases::Databases;
use super::protocols::cache;
use super::repeats::RepeatFinder;
use super::statements::Statements;
use super::steps::{Send, Step};
use crate::analysis::masking::Dialect;
use crate::bpf::record::{RawSend, RawStack, RingRecord};
use crate::capture::calls::{Call, Role, Timing};
use crate::capture::decoder::{Decode, Decoder};
use crate::model::{CallKind, Dictionary, Event, FrameKind, Metric, Pseudo, Request, SQLITE, Sample, StackId, Text};
use crate::php::drivers::{Purpose, purpose_of};

pub struct CallDecoder {
    /// Between two samples, in nanoseconds.
    period: u64,
    /// The time of the latest record.
    pub latest: u64,
    statements: Statements,
    databases: Databases,
    repeats: RepeatFinder,
    /// By pid, the threads that have looked up a name for curl.
    resolvers: HashMap<u32, Vec<u32>>,
    /// Each thread's latest wait for a socket. A database can speak first.
    waits: HashMap<u32, Wait>,
    /// The time of each thread's next send, and what has come ahead of it of a long statement.
    pieces: HashMap<u32, (u64, Vec<u8>)>,
}

impl Decode for CallDecoder {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.latest = record.time().unwrap_or(self.latest);
        match record {
            RingRecord::StatementPiece(raw) => self.on_piece(raw),
            RingRecord::Sent(raw) => match self.pieces.remove(&raw.sent.tid).filter(|(time, _)| *time == raw.sent.time)
            {
                Some((_, rest)) => {
                    self.on_send(&RawSend { statement: &[raw.statement, &rest].concat(), ..*raw }, decoder)
                }
                None => self.on_send(raw, decoder),
            },
            RingRecord::Socket(event) => self.on_socket(event, decoder),
            RingRecord::Wait(wait) if wait.kind == WaitKind::Network as u8 => drop(self.waits.insert(wait.tid, *wait)),
            RingRecord::SqliteStatement(raw) => {
                let Some(text) = self.databases.masked.held(raw, Dialect::Sqlite) else { return };
                let statement = self.statements.frame(CallKind::Sql, text, Text::new(SQLITE), &mut decoder.losses);
                decoder.calls.enter_sqlite(raw.sent.tid, raw.sent.time, statement);
            }
            RingRecord::LoopSite(LoopSite { name, line, .. }) => {
                let site = decoder.site(RawSite { name: *name, line: *line, delegating: 0, top: 0 });
                decoder.emit(Event::InLoop(site));
            }
            RingRecord::CpuSample(raw) => self.on_sample(raw, decoder),
            _ => {}
        }
        decoder.emit_ended_calls();
    }
}

impl CallDecoder {
    pub fn new(period: u64) -> Self {
        Self {
            period,
            latest: 0,
            statements: Statements::default(),
            databases: Databases::default(),
            repeats: RepeatFinder::default(),
            resolvers: HashMap::default(),
            waits: HashMap::default(),
            pieces: HashMap::default(),
        }
    }

    /// For when the dictionary is started afresh.
    pub fn forget(&mut self) {
        self.statements = Statements::default();
        self.databases.forget_ended();
        self.repeats.forget_ended();
        self.resolvers.clear();
        self.waits.clear();
    }

    fn on_piece(&mut self, raw: &RawSend<'_>) {
        let (time, rest) = self.pieces.entry(raw.sent.tid).or_default();
        if std::mem::replace(time, raw.sent.time) != raw.sent.time {
            rest.clear();
        }
        rest.extend(raw.statement);
    }

    fn on_sample(&self, raw: &RawStack<'_>, decoder: &mut Decoder) {
        if let Some(statement) = decoder.calls.sqlite_statement(raw.header.tid, raw.header.time).cloned()
            && let Some(owner) = decoder.owner_of(raw)
        {
            let sample = decoder.sample(raw, owner, Metric::Io, self.period);
            decoder.emit_statement(Sample { count: 0, ..sample }, statement);
        }
    }

    fn on_socket(
        &mut self,
        &SocketEvent { change, tid, length, time, socket, .. }: &SocketEvent,
        decoder: &mut Decoder,
    ) {
        match change {
            SocketChange::SentMore => decoder.calls.sent_more(tid, socket, time, length, false),
            SocketChange::Received | SocketChange::Connected => decoder.calls.received(tid, socket, time, length),
            SocketChange::Closed => {
                decoder.calls.closed(tid, socket, time);
                self.databases.reset(tid, socket);
            }
        }
    }

    fn on_send(&mut self, raw: &RawSend<'_>, decoder: &mut Decoder) {
        let sent = &raw.sent;
        let Some(thread) = decoder.members.thread(sent.pid, sent.tid) else { return };
        let (stack, owner) = if sent.stack == 0 {
            (decoder.pseudo_stack(Pseudo::OutsidePhp), Some((thread, Request::default())))
        } else {
            (decoder.defined_stack(sent.stack), decoder.owner(sent.pid, sent.tid, sent.has_url, sent.request_time))
        };

        let function = built_in_of(stack, &decoder.names);
        let open = decoder.calls.on(sent.tid, sent.socket).map(|open| &*open);
        let peer = self.statements.peer(&sent.peer);
        let send = Send {
            raw,
            purpose: purpose_of(&function),
            function,
            is_same_caller: open.is_some_and(|open| open.stack == stack),
            // The kernel reuses a socket's memory at once.
            open: open.filter(|open| open.descriptor == sent.descriptor && open.peer == peer),
            peer,
        };
        let step = send.step(&mut self.databases);
        let Send { peer, purpose, .. } = send;
        let (kind, text, role, expected) = match step {
            Step::Begin(kind, text, role, expected) => (kind, text, role, expected),
            Step::More(is_continuous) => {
                if let Some(open) = decoder.calls.on(sent.tid, sent.socket) {
                    open.is_encrypted |= sent.encryption != Encryption::None;
                }
                return decoder.calls.sent_more(sent.tid, sent.socket, sent.time, sent.length, is_continuous);
            }
            Step::Nothing => return,
        };
        let Some((thread, request)) = owner else {
            return decoder.calls.end_where(sent.tid, |open| open.socket == sent.socket);
        };

        if kind == CallKind::Redis
            && let Some(open) = decoder.calls.on(sent.tid, sent.socket)
            && open.statement.call_kind() == Some(kind)
            && open.request == request
            && !open.timing.is_answered
        {
            let text = Text::new(cache::pipeline(&open.statement.name, &text));
            open.statement = self.statements.frame(kind, text, peer, &mut decoder.losses);
            open.is_repeat = self.repeats.is_repeat(open, raw, purpose);
            return decoder.calls.sent_more(sent.tid, sent.socket, sent.time, sent.length, true);
        }
        let mut call = Call {
            thread,
            request,
            stack,
            statement: self.statements.frame(kind, text, peer.clone(), &mut decoder.losses),
            peer,
            role,
            socket: sent.socket,
            descriptor: sent.descriptor,
            is_concurrent: purpose == Purpose::CurlMulti,
            is_encrypted: sent.encryption != Encryption::None,
            is_repeat: false,
            expected,
            timing: Timing::starting(if role == Role::Connect { self.start_of_connect(sent) } else { sent.time }),
        };
        call.is_repeat = self.repeats.is_repeat(&call, raw, purpose);
        self.begin(sent, purpose, call, decoder);
    }

    fn begin(&mut self, sent: &Sent, purpose: Purpose, call: Call, decoder: &mut Decoder) {
        if call.role == Role::Connect {
            self.databases.reset(sent.tid, sent.socket);
        }
        if sent.stack == 0 {
            self.resolvers.entry(sent.pid).or_default().push(sent.tid);
            // It stays open until the thread that it is for connects.
            decoder.calls.on(sent.tid, sent.socket).into_iter().for_each(|earlier| earlier.socket = 0);
        } else if matches!(purpose, Purpose::Curl | Purpose::CurlMulti) && sent.tid == sent.pid {
            for resolver in self.resolvers.remove(&sent.pid).unwrap_or_default() {
                decoder.calls.hand_over(resolver, &call);
            }
        }
        decoder.calls.begin(call, sent.handle as usize);
    }

    /// A unix socket has no event as it connects, but PHP may have waited for a greeting.
    fn start_of_connect(&self, sent: &Sent) -> u64 {
        let is_greeting = |wait: &&Wait| {
            sent.tag == Tag::Sent
                && wait.descriptor == sent.descriptor
                && sent.time.saturating_sub(wait.ended) < 200_000
        };
        self.waits.get(&sent.tid).filter(is_greeting).map_or(sent.time, |wait| wait.since)
    }
}

fn built_in_of(stack: StackId, names: &Dictionary) -> Text {
    names.leaf(stack).filter(|leaf| leaf.kind == FrameKind::Internal).map(|leaf| leaf.name.clone()).unwrap_or_default()
}
