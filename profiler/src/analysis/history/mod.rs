//! Latency and errors over a long time. It is drawn from logs of requests, which are far smaller than recordings.

mod log;
mod sums;

pub use self::log::{LoggedRequest, RequestLog, RequestLogger};
pub use self::sums::{History, HistoryMeter, ListedRequest, RequestSums};
