//! What the HTTP thread and the tracing thread say to each other.

use anyhow::Result;
use regex::Regex;
use tokio::sync::oneshot;

use crate::analysis::allocations::heap_profile::HeapSums;

/// What to trace.
#[derive(Clone)]
pub struct TraceOptions {
    /// Request after request, and not only the next.
    pub all: bool,
    pub url: Option<Regex>,
    /// A block is kept for about every two to the power of this many bytes.
    pub lg_sample: u32,
    pub cumulative: bool,
}

impl TraceOptions {
    /// Probes cost the same at any rate, and few requests are traced, so it is finer than jemalloc's 19.
    pub const LG_SAMPLE: u32 = 12;

    pub fn sample_bytes(&self) -> u64 {
        if self.lg_sample == 0 { 0 } else { 1 << self.lg_sample }
    }
}

#[derive(Clone, Default)]
pub struct TracingState {
    /// The options of the last trace, and its sums.
    pub profile: Option<(TraceOptions, HeapSums)>,
    pub is_active: bool,
    /// Why it ended early, or why some process can't be traced.
    pub trouble: Option<String>,
    /// Under any options.
    pub whole: u64,
    pub cut: u64,
}

/// `None` stops the tracing. The answer comes once it has started, or every process has been let go.
pub type Command = (Option<TraceOptions>, oneshot::Sender<Result<()>>);
