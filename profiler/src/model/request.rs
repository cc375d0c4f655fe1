//! Requests, and the threads that serve them.

use std::time::Duration;

use super::{Dictionary, ProcessId, Text, Time, UrlId};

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
    /// Its bounds were caught as they happened. Those of a call of a `--request-function` are only
    /// inferred from samples and waits, so two calls with nothing seen between them count as one.
    pub is_exact: bool,
}

impl CompletedRequest {
    /// How long the client waited for PHP.
    pub fn length(&self) -> Duration {
        self.responded.unwrap_or(self.end).since(self.request.start)
    }
}

/// A request has sent its whole response, as by `fastcgi_finish_request()`. Its later samples keep no client waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Responded {
    pub thread: Thread,
    pub request: Request,
    pub time: Time,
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

    pub fn text(self) -> Text {
        Text::new(self.0.split(|&byte| byte == 0).next().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
}

/// The request that a thread is serving. A thread and a start time identify one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: Option<UrlId>,
    /// Zero outside a request, or where it isn't known.
    pub start: Time,
}

impl Dictionary {
    /// Gives another dictionary's thread and request the ids that they have in this one.
    pub fn copy_owner(&mut self, from: &Self, thread: &mut Thread, request: &mut Request) {
        thread.process = self.processes.intern(from.processes[thread.process].clone());
        request.url = request.url.map(|url| self.urls.intern(from.urls[url].clone()));
    }
}
