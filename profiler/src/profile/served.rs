//! A request that was seen from its start to its end.

use super::{Request, Text, Thread, Time};

/// It follows the request's samples, which have the same thread and [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub thread: Thread,
    pub request: Request,
    pub end: Time,
    pub method: Method,
    /// As `memory_get_peak_usage()`, or 0 where it isn't known.
    pub peak: u64,
    /// Its bounds were caught as they happened. Those of a call of a `--request-function` are only
    /// inferred from samples and waits, so two calls with nothing seen between them count as one.
    pub is_exact: bool,
}

/// An HTTP method, padded with NULs; empty where there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Method(pub [u8; 8]);

impl Method {
    /// From a C string.
    pub fn new(bytes: &[u8]) -> Self {
        let mut method = Self::default();
        method.0.iter_mut().zip(bytes.iter().take_while(|&&byte| byte != 0)).for_each(|(to, &from)| *to = from);
        method
    }

    pub fn text(self) -> Text {
        Text::new(self.0.split(|&byte| byte == 0).next().unwrap_or_default())
    }
}
