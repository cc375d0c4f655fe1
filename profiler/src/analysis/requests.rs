//! Counts requests from their samples, and says whether the count can be trusted.

use foldhash::HashMap;

use crate::model::{Sample, Thread, Time};

/// Samples outside requests, or in ones that began before the capture, may be one part in this many.
const STRAY_SAMPLES: u64 = 5;
/// Requests seen in a single sample may be one part in this many. More of them mean that others were missed.
const GLIMPSED_REQUESTS: u64 = 50;

/// Why a cost per request would be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncountable {
    #[error("its samples are not in known requests")]
    Unknown,
    #[error("its requests are too short to count from samples at this rate")]
    TooShort,
}

/// Memory follows threads, since each serves one request at a time.
#[derive(Debug, Default)]
pub struct RequestCount {
    /// The start of each thread's latest request, and whether it has had a second sample.
    latest: HashMap<Thread, (Time, bool)>,
    requests: u64,
    seen_twice: u64,
    samples: u64,
    stray: u64,
}

impl RequestCount {
    /// A request under way at the start is not counted, which makes up for those unfinished at the end.
    pub fn add(&mut self, sample: &Sample, capture_start: Time) {
        self.samples += 1;
        let start = sample.request.start;
        if start.0 == 0 || start < capture_start {
            self.stray += 1;
            return;
        }
        let latest = self.latest.entry(sample.thread).or_default();
        if latest.0 == start {
            self.seen_twice += u64::from(!std::mem::replace(&mut latest.1, true));
        } else {
            self.requests += 1;
            *latest = (start, false);
        }
    }

    /// `counted` is their true number, where the capture counted them.
    pub fn get(&self, counted: Option<u64>) -> Result<u64, Uncountable> {
        if counted.unwrap_or(self.requests) == 0 || self.stray * STRAY_SAMPLES > self.samples {
            Err(Uncountable::Unknown)
        } else if let Some(counted) = counted {
            Ok(counted)
        } else if (self.requests - self.seen_twice) * GLIMPSED_REQUESTS > self.requests {
            Err(Uncountable::TooShort)
        } else {
            Ok(self.requests)
        }
    }
}
