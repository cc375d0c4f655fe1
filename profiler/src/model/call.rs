//! Calls to other servers. One is a [`Sample`](super::Sample) of [`Metric::Io`](super::Metric::Io), whose time is its
//! end, whose value is its length, and whose leaf is its statement. A count of 0 adds time to a statement, but no call.

use strum::{Display, VariantArray};

use super::{CallKind, Frame, FrameKind, Text};

/// The peer of a statement whose time is drawn from samples, and whose count is unknown.
pub const SQLITE: &str = "SQLite";
pub const CONNECT: &str = "[connect]";
pub const TLS_HANDSHAKE: &str = "[TLS handshake]";
/// Ends the statement of a call that shared its connection with another at the same time.
pub const MULTIPLEXED: &str = " [multiplexed]";

/// What a request's calls are counted as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum CallClass {
    Queries,
    Cache,
    Http,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallTotal {
    pub count: u64,
    /// In nanoseconds.
    pub time: u64,
    /// The time has statements of SQLite's, which the count lacks.
    pub has_uncounted: bool,
}

/// The parts of a statement such as `GET api.example.com/users/{n}`.
pub struct HttpCall<'a> {
    pub method: &'a str,
    /// It may have a port.
    pub host: &'a str,
    pub path: &'a str,
}

impl CallTotal {
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.time = self.time.saturating_add(other.time);
        self.has_uncounted |= other.has_uncounted;
    }
}

impl std::iter::Sum for CallTotal {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        let mut sum = Self::default();
        totals.for_each(|total| sum.add(total));
        sum
    }
}

impl CallKind {
    pub fn class(self) -> Option<CallClass> {
        match self {
            Self::Sql => Some(CallClass::Queries),
            Self::Redis | Self::Memcached => Some(CallClass::Cache),
            Self::Http => Some(CallClass::Http),
            Self::Other => None,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Sql => "SQL",
            Self::Redis => "Redis",
            Self::Memcached => "Memcached",
            Self::Http => "HTTP",
            Self::Other => "other",
        }
    }
}

impl CallClass {
    pub fn title(self) -> &'static str {
        match self {
            Self::Queries => "Queries",
            Self::Cache => "Cache calls",
            Self::Http => "HTTP calls",
        }
    }
}

impl Frame {
    /// `text` has been masked.
    pub fn statement(kind: CallKind, text: Text, peer: Text) -> Self {
        Self { kind: FrameKind::Statement(kind), name: text, file: peer, line: 0 }
    }

    pub fn mark_multiplexed(&mut self) {
        if !self.name.ends_with(MULTIPLEXED) {
            self.name = Text::new(format!("{}{MULTIPLEXED}", self.name));
        }
    }

    /// `None` unless it is a statement.
    pub fn call_kind(&self) -> Option<CallKind> {
        if let FrameKind::Statement(kind) = self.kind { Some(kind) } else { None }
    }

    /// Whether it is SQL that begins with this word.
    pub fn is_sql(&self, verb: &str) -> bool {
        let start = self.name.get(..verb.len());
        self.call_kind() == Some(CallKind::Sql) && start.is_some_and(|start| start.eq_ignore_ascii_case(verb))
    }

    /// `None` unless it is one, and has kept its text.
    pub fn http_call(&self) -> Option<HttpCall<'_>> {
        let text = self.name.trim_end_matches(MULTIPLEXED);
        let (method, url) = text.split_once(' ').filter(|_| self.call_kind() == Some(CallKind::Http))?;
        let (host, path) = url.split_at(url.find('/').unwrap_or(url.len()));
        (!text.starts_with('[')).then_some(HttpCall { method, host, path })
    }

    pub fn is_connecting(&self) -> bool {
        [CONNECT, TLS_HANDSHAKE].contains(&&*self.name)
    }
}
