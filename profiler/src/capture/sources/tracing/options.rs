//! What to trace.

use regex::Regex;

use crate::capture::Budget;
use crate::target::survey::TargetProcess;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    Php,
    Libc,
}

#[derive(Clone, Debug)]
pub struct TracingOptions {
    pub allocator: Option<Allocator>,
    /// Count the calls of PHP's functions.
    pub counts_calls: bool,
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

impl TracingOptions {
    pub fn is_of_libc(&self) -> bool {
        self.allocator == Some(Allocator::Libc)
    }

    /// What is traced, as in "the allocations of process 7".
    pub fn subject(&self) -> &'static str {
        match (self.allocator, self.counts_calls) {
            (Some(_), true) => "allocations and function calls",
            (Some(_), false) => "allocations",
            (None, _) => "function calls",
        }
    }

    /// Probes are attached for a request at a time.
    pub fn picks_requests(&self) -> bool {
        !self.urls.is_empty() || self.requests.or(self.one_in).is_some() || self.budget.is_some()
    }

    /// Whether the budget, if there is one, lets a trace begin.
    pub(super) fn can_afford(&self) -> bool {
        self.budget.as_ref().is_none_or(|budget| budget.account().is_open(Budget::now(), self.requests.is_none()))
    }

    /// Under a budget, a process whose requests can't be picked is left alone.
    pub(super) fn passes_over(&self, member: &TargetProcess) -> bool {
        self.budget.is_some() && !has_process_per_request(member)
    }
}

pub fn has_process_per_request(member: &TargetProcess) -> bool {
    member.serves_requests() && !member.php.binary.threaded
}
