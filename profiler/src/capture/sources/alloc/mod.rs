//! Allocation tracing: which processes get probes, and when.
//!
//! A probe must never be in a PHP that is starting: with `opcache.huge_code_pages` it would copy the
//! breakpoint, and die. So probes go in only once a request has begun, and since they survive an exec,
//! every process that has them is held at its exec until they are out.

mod addresses;
mod budget;
mod calls;
mod check;
mod live_blocks;
mod picker;
mod probed;
mod tracer;
mod uprobes;

use regex::Regex;

pub use self::budget::Budget;
pub use self::calls::{CallDecoder, Context as CallContext};
pub use self::check::support;
pub use self::probed::{MAX_PROBES, Probed};
pub use self::tracer::Tracer;
use crate::target::survey::TargetProcess;

#[derive(Clone, Debug)]
pub struct AllocOptions {
    /// libc's allocator, not PHP's.
    pub malloc: bool,
    pub sample_bytes: u64,
    pub max_processes: usize,
    /// Trace only requests whose path matches one of these.
    pub urls: Vec<Regex>,
    /// Stop after this many requests.
    pub requests: Option<u64>,
    pub one_in: Option<u64>,
    /// Take a snapshot of a traced heap too.
    pub snapshot: bool,
    /// Trace whole requests, one at a time, as this allows.
    pub budget: Option<Budget>,
}

impl AllocOptions {
    /// Probes are attached for a request at a time.
    pub fn picks_requests(&self) -> bool {
        !self.urls.is_empty() || self.requests.or(self.one_in).is_some() || self.budget.is_some()
    }

    /// Whether the budget, if there is one, lets a trace begin.
    fn can_afford(&self) -> bool {
        self.budget.as_ref().is_none_or(|budget| budget.account().is_open(Budget::now(), self.requests.is_none()))
    }

    /// Under a budget, a process whose requests can't be picked is left alone.
    fn passes_over(&self, member: &TargetProcess) -> bool {
        self.budget.is_some() && !has_process_per_request(member)
    }
}

fn has_process_per_request(member: &TargetProcess) -> bool {
    member.serves_requests() && !member.php.binary.threaded
}
