//! Requests, and the threads that serve them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use profiler_common::hash::mix;
use strum::{Display, FromRepr};

use super::{Id, ProcessId, RouteId, RouteNameId, Text, Time};

pub type UrlId = Id<Text>;

/// One that was seen from its start to its end. It follows the request's samples, which have the same thread and [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompletedRequest {
    pub thread: Thread,
    pub request: Request,
    pub end: Time,
    /// When the client had its response, if the script then went on working.
    pub responded: Option<Time>,
    pub method: Method,
    /// As `memory_get_peak_usage()`, or 0 where it isn't known.
    pub peak: u64,
    /// Its `memory_limit`, or 0 where it had none or that isn't known.
    pub limit: u64,
    pub outcome: Outcome,
    /// Its bounds were caught as they happened. An early release inferred those of a job from samples.
    pub is_exact: bool,
    /// To save room, its samples and its calls have been summed under [`Pseudo::Thinned`](super::Pseudo::Thinned).
    pub is_thinned: bool,
}

/// A request or a script whose function calls were counted from its start to its end. It follows their samples, and
/// has no length, since counting distorts time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountedRun {
    pub thread: Thread,
    pub request: Request,
    pub method: Method,
}

/// A script that serves no request has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptEnd {
    pub thread: Thread,
    /// It has no URL, and the start is that of the process.
    pub request: Request,
    pub end: Time,
    /// As in a [`CompletedRequest`].
    pub peak: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Outcome {
    /// The HTTP status that PHP sent.
    pub status: Option<u16>,
    pub failure: Option<Failure>,
}

/// The numbers are stored in recordings, and the names appear in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, FromRepr)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Failure {
    FatalError = 1,
    /// `max_execution_time`
    Timeout = 2,
    /// Its process ended.
    Killed = 3,
    /// Of a job.
    Exception = 4,
}

impl Outcome {
    pub fn is_error(self) -> bool {
        self.failure.is_some() || self.status.is_some_and(|status| status >= 500)
    }

    /// An error, a client's included.
    pub fn is_refusal(self) -> bool {
        self.is_error() || self.status >= Some(400)
    }
}

/// "200", "500, fatal error" or "killed"; "-" where nothing is known.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.map(|status| status.to_string());
        let failure = self.failure.map(|failure| failure.to_string().replace('_', " "));
        let parts: Vec<_> = status.into_iter().chain(failure).collect();
        if parts.is_empty() { f.pad("-") } else { f.pad(&parts.join(", ")) }
    }
}

impl CompletedRequest {
    /// How long the client waited for PHP.
    pub fn length(&self) -> Duration {
        self.responded.unwrap_or(self.end).since(self.request.start)
    }

    pub fn is_slow_or_failed(&self, slower_than: Duration) -> bool {
        self.length() > slower_than || self.outcome.is_error()
    }
}

/// A request has sent its whole response, as by `fastcgi_finish_request()`. Its later samples keep no client waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Responded {
    pub thread: Thread,
    pub request: Request,
    pub time: Time,
}

/// What has been read of a request's route. It can come several times among the request's samples, and the last counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routed {
    pub thread: Thread,
    pub request: Request,
    pub name: RouteNameId,
}

/// A stretch of time in which every worker of a pool was busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saturation {
    /// One of the workers.
    pub process: ProcessId,
    pub start: Time,
    pub end: Time,
    pub workers: u32,
}

/// An HTTP method, padded with NULs; empty where there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Method([u8; Self::ROOM]);

impl Method {
    /// The longest that is registered has 17 letters.
    const ROOM: usize = 20;

    /// From a C string. One that is too long ends in `…`.
    pub fn new(bytes: &[u8]) -> Self {
        const MARK: &[u8] = "…".as_bytes();
        let whole = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let (kept, mark) =
            if whole.len() > Self::ROOM { (&whole[..Self::ROOM - MARK.len()], MARK) } else { (whole, &[][..]) };
        let mut method = Self::default();
        method.0.iter_mut().zip(kept.iter().chain(mark)).for_each(|(to, &from)| *to = from);
        method
    }

    /// A client can make up any, so one that isn't HTTP's own is `_OTHER`, as OpenTelemetry has it.
    pub fn standard(self) -> Text {
        const KNOWN: [&str; 10] = ["", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];
        Some(self.text()).filter(|text| KNOWN.contains(&&**text)).unwrap_or_else(|| Text::new("_OTHER"))
    }

    pub fn text(self) -> Text {
        Text::new(self.0.split(|&byte| byte == 0).next().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
    /// 0, except for a job in a Fiber. Jobs that are under way together have different lanes, so that each
    /// `Thread` serves one request at a time.
    pub lane: u32,
}

impl Thread {
    pub fn new(process: ProcessId, tid: u32) -> Self {
        Self { process, tid, lane: 0 }
    }
}

/// The request that a thread is serving. A thread and a start time identify one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: Option<UrlId>,
    /// Zero outside a request, or where it isn't known.
    pub start: Time,
    /// Only a report fills this in, once it has seen all the requests.
    pub route: Option<RouteId>,
}

impl Request {
    pub fn new(url: Option<UrlId>, start: Time) -> Self {
        Self { url, start, route: None }
    }
}

/// What a user calls one request. It is the same in every report of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(u64);

impl RequestId {
    const DIGITS: usize = 10;

    pub fn new(thread: Thread, request: Request) -> Self {
        Self::of(thread.tid, request.start)
    }

    pub fn of(tid: u32, start: Time) -> Self {
        Self(mix(start.0, tid.into()) >> (64 - 4 * Self::DIGITS))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$x}", self.0, Self::DIGITS)
    }
}

impl FromStr for RequestId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == Self::DIGITS);
        id.map(Self).ok_or("a request's id has 10 letters and digits; `--view slowest` lists them")
    }
}
