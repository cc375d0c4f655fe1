//! Tells what a send is: the start of a call, a part of the one that is under way, or neither.

use profiler_common::io::plaintext::USUAL_OVERHEADS;
use profiler_common::io::{DNS_PORT, Encryption, MAX_MESSAGE};
use profiler_common::wire::Tag;

use super::databases::{Databases, SqlStep};
use super::protocols::cache::{self, MemcachedMessage};
use super::protocols::sql::{self, WireSize};
use super::protocols::{dns, http};
use crate::bpf::record::RawSend;
use crate::capture::calls::{Call, Expected, Role};
use crate::model::{CONNECT, CallKind, TLS_HANDSHAKE, Text};
use crate::php::drivers::Purpose;

const MEMCACHED_PORT: u16 = 11211;

pub enum Step {
    Begin(CallKind, Text, Role, Expected),
    /// A part of the call that is under way. The flag says that all the time since its last part was the call's.
    More(bool),
    Nothing,
}

/// A send, and what is known around it.
pub struct Send<'a> {
    pub raw: &'a RawSend<'a>,
    pub peer: Text,
    /// The built-in function that is running, or nothing.
    pub function: Text,
    pub purpose: Purpose,
    /// The call that is under way on the socket.
    pub open: Option<&'a Call>,
    /// That call was made from the same place.
    pub is_same_caller: bool,
}

fn begin(kind: CallKind, text: impl AsRef<[u8]>, role: Role) -> Step {
    Step::Begin(kind, Text::new(text), role, Expected::Any)
}

impl Send<'_> {
    pub fn step(&self, databases: &mut Databases) -> Step {
        let sent = &self.raw.sent;
        let is_unanswered = self.is_same_caller && !self.is_answered();
        match sent.encryption {
            _ if sent.tag == Tag::Connecting => return begin(CallKind::Other, CONNECT, Role::Connect),
            _ if sent.peer.port == DNS_PORT && is_unanswered => return Step::More(true),
            _ if sent.peer.port == DNS_PORT => {
                return begin(CallKind::Other, dns::query(self.message(), sent.peer.is_datagram != 0), Role::Request);
            }
            Encryption::Handshake if self.is_connecting() => return Step::More(self.is_same_caller),
            Encryption::Handshake => return begin(CallKind::Other, TLS_HANDSHAKE, Role::Connect),
            Encryption::Alert => return Step::Nothing,
            // A database takes no second statement before it has answered the first.
            _ if is_unanswered && self.open_kind() == Some(CallKind::Sql) => return Step::More(true),
            _ if self.is_rows_of_file() => return Step::More(true),
            Encryption::None | Encryption::Data => {}
        }
        let known = match self.expected() {
            Expected::Body(1..) => Some(Step::More(self.is_same_caller)),
            Expected::BodyUntilAnswered if !self.is_answered() => Some(Step::More(self.is_same_caller)),
            Expected::Body(0) | Expected::BodyUntilAnswered | Expected::Http2Frames => self.http_step(),
            // An extension's method has a protocol of its own, and a database's message gives its own length.
            Expected::Opaque if !self.function.contains("::") => self.sql_step(databases),
            Expected::Opaque | Expected::Any => self
                .sql_step(databases)
                .or_else(|| cache::redis(self.message()).map(|text| begin(CallKind::Redis, text, Role::Request)))
                .or_else(|| self.http_step())
                .or_else(|| self.memcached_step()),
        };
        known.unwrap_or_else(|| self.unknown_step(is_unanswered))
    }

    fn sql_step(&self, databases: &mut Databases) -> Option<Step> {
        Some(match databases.step(self.raw, self.purpose)? {
            SqlStep::Query(text) => Step::Begin(CallKind::Sql, text, Role::Request, Expected::Any),
            SqlStep::Prepare(text) => Step::Begin(CallKind::Sql, text, Role::Prepare, Expected::Any),
            SqlStep::Other(label) => begin(CallKind::Other, label, Role::Request),
            SqlStep::Unanswered => Step::Nothing,
        })
    }

    fn http_step(&self) -> Option<Step> {
        let request = http::request(self.raw.message, self.raw.message.len() == MAX_MESSAGE, &self.peer)?;
        let expected = match request.length {
            _ if request.is_http2 => Expected::Http2Frames,
            _ if self.expected() == Expected::Http2Frames => return None,
            Some(length) => Expected::Body(length.saturating_sub(self.plain_length().into())),
            None => Expected::BodyUntilAnswered,
        };
        Some(Step::Begin(CallKind::Http, Text::new(request.text), Role::Request, expected))
    }

    fn memcached_step(&self) -> Option<Step> {
        // A session is read and written with no function of the extension's on the stack.
        let is_likely = self.raw.sent.peer.port == MEMCACHED_PORT
            || self.function.is_empty()
            || ["Memcache", "memcache_", "session_", "SessionHandler"]
                .iter()
                .any(|start| self.function.starts_with(start))
            || self.open_kind() == Some(CallKind::Memcached);
        Some(match cache::memcached(self.message()).filter(|_| is_likely)? {
            MemcachedMessage::Command(text) => begin(CallKind::Memcached, text, Role::Request),
            MemcachedMessage::Ending => Step::Nothing,
        })
    }

    fn unknown_step(&self, is_unanswered: bool) -> Step {
        let sent = &self.raw.sent;
        let is_curl = matches!(self.purpose, Purpose::Curl | Purpose::CurlMulti);
        let is_encrypted = sent.encryption != Encryption::None;
        let is_setup = self.purpose == Purpose::Connect || is_curl && (is_encrypted || http::is_setup(self.message()));
        match self.open_kind() {
            _ if self.is_connecting() && is_setup => Step::More(true),
            // mysqli logs in again over a persistent connection.
            _ if is_setup && self.open.is_some_and(|open| &*open.statement.name == sql::RESET) => Step::More(true),
            _ if self.purpose == Purpose::Connect => begin(CallKind::Other, CONNECT, Role::Connect),
            // A request's body, or the upkeep of HTTP/2 or of TLS.
            Some(CallKind::Http) if self.is_answered() => Step::Nothing,
            Some(CallKind::Http) => Step::More(false),
            Some(CallKind::Redis | CallKind::Memcached) if is_unanswered => Step::More(false),
            // TLS 1.3 hides that it is an alert, but PHP sends nothing else that is so short.
            _ if is_encrypted && (sent.length <= 24 || is_curl && sent.length <= 64) => Step::Nothing,
            // Output that goes to a socket, as it does under systemd.
            _ if (1..=2).contains(&sent.descriptor) && sent.peer.port == 0 => Step::Nothing,
            _ => {
                // A proxy's tunnel can hold any protocol.
                let is_first = self.is_connecting() && !self.message().is_empty() && !http::is_setup(self.message());
                let is_opaque = is_first || self.expected() == Expected::Opaque;
                let expected = if is_opaque { Expected::Opaque } else { Expected::Any };
                Step::Begin(CallKind::Other, self.peer.clone(), Role::Write, expected)
            }
        }
    }

    fn open_kind(&self) -> Option<CallKind> {
        self.open?.statement.call_kind()
    }

    fn expected(&self) -> Expected {
        self.open.map_or(Expected::Any, |open| open.expected)
    }

    fn is_connecting(&self) -> bool {
        self.open.is_some_and(|open| open.role == Role::Connect)
    }

    /// It is so if no call is under way.
    fn is_answered(&self) -> bool {
        self.open.is_none_or(|open| open.timing.is_answered)
    }

    /// `LOAD DATA LOCAL` and `COPY` are answered first, and then send their rows.
    fn is_rows_of_file(&self) -> bool {
        let sends_rows = |open: &Call| {
            let verb = open.statement.name.get(..5).unwrap_or_default();
            open.role == Role::Request && (verb.eq_ignore_ascii_case("LOAD ") || verb.eq_ignore_ascii_case("COPY "))
        };
        let is_command = || sql::read(self.raw.message, WireSize::of(&self.raw.sent)).is_some();
        self.open.is_some_and(sends_rows) && self.purpose == Purpose::Database && !is_command()
    }

    /// Under TLS it can be a few bytes less.
    fn plain_length(&self) -> u32 {
        let overhead = if self.raw.sent.encryption == Encryption::None { 0 } else { USUAL_OVERHEADS[0] };
        self.raw.sent.length.saturating_sub(overhead)
    }

    /// Its plain text, as far as that is known. Under TLS, the copy runs on past the message's end.
    fn message(&self) -> &[u8] {
        self.raw.message.get(..self.plain_length() as usize).unwrap_or(self.raw.message)
    }
}
