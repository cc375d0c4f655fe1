//! Counts requests, and says which to trace under `--url`, `--requests` and `--one-in`.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::Result;
use aya::maps::{Array, MapData};
use profiler_common::probes::one_in::{DUE, NEVER, SEEN};

use super::options::TracingOptions;
use crate::bpf::programs::{BpfConfig, Programs};

const PROGRAM: &str = "on_counted_request";

#[derive(Default)]
pub struct RequestPicker {
    /// The requests that were given probes, and those of them that have ended.
    begun: u64,
    pub ended: u64,
    /// The matching requests that were counted here, and not by the kernel.
    counted: u64,
    counter: Option<KernelCounter>,
    /// How many requests come before the next that is to be traced.
    due: u64,
    /// How many were due, and found no room.
    passed_over: u64,
}

/// Counts requests without stopping them. It stops one that is due, and then none until it is told again.
struct KernelCounter {
    program: OwnedFd,
    counts: Array<MapData, u64>,
}

impl RequestPicker {
    pub fn require(options: &TracingOptions, config: &mut BpfConfig) {
        config.perf_programs.extend(counts_in_kernel(options).then_some(PROGRAM));
    }

    pub fn new(options: &TracingOptions, programs: &mut Programs) -> Result<Self> {
        let counter = counts_in_kernel(options).then(|| {
            anyhow::Ok(KernelCounter { program: programs.descriptor(PROGRAM)?, counts: programs.take_map("ONE_IN")? })
        });
        Ok(Self { counter: counter.transpose()?, ..Self::default() })
    }

    /// The program that decides whether a request stops. With none, each does.
    pub fn program(&self) -> Option<BorrowedFd<'_>> {
        self.counter.as_ref().map(|counter| counter.program.as_fd())
    }

    pub fn is_done(&self, options: &TracingOptions) -> bool {
        options.requests.is_some_and(|requests| self.ended >= requests)
    }

    pub fn wants_more(&self, options: &TracingOptions) -> bool {
        options.requests.is_none_or(|requests| self.begun < requests)
    }

    /// Whether a request that has stopped is due. It `is_counted` already if the program stopped it.
    pub fn picks(&mut self, options: &TracingOptions, path: &str, is_counted: bool) -> bool {
        if !options.urls.is_empty() && !options.urls.iter().any(|pattern| pattern.is_match(path)) {
            return false;
        }
        self.counted += u64::from(!is_counted);
        self.seen() > self.due
    }

    /// Notes that a request has its probes. The gap to the next is random, or traffic that repeats could hide a route.
    pub fn begin(&mut self, options: &TracingOptions) {
        self.begun += 1;
        let Some(mean) = options.one_in else { return };
        let before = self.seen().saturating_sub(1);
        self.passed_over += before.saturating_sub(self.due);
        self.due = before.saturating_add(fastrand::u64(mean - mean / 2..=mean.saturating_add(mean / 2)));
    }

    /// Tells the kernel which request to stop next.
    pub fn arm(&mut self, options: &TracingOptions, has_room: bool) {
        let due = if has_room && self.wants_more(options) { self.due.saturating_sub(self.counted) } else { NEVER };
        if let Some(Err(error)) = self.counter.as_mut().map(|counter| counter.counts.set(DUE, due, 0)) {
            log::warn!("the next request can't be picked: {error}");
        }
    }

    /// What to tell the user, if `--one-in` has traced clearly fewer than it was asked to.
    pub fn shortfall(&self, options: &TracingOptions) -> Option<String> {
        let mean = options.one_in?;
        let seen = self.seen();
        let waiting = if self.wants_more(options) { seen.saturating_sub(self.due) } else { 0 };
        (self.passed_over + waiting > mean.max(seen / 5)).then(|| {
            let cause = "the others began while one was being traced; --max-processes traces more at once";
            format!("{} of {seen} requests were traced, which is fewer than one in {mean}: {cause}", self.begun)
        })
    }

    fn seen(&self) -> u64 {
        self.counted + self.counter.as_ref().and_then(|counter| counter.counts.get(&SEEN, 0).ok()).unwrap_or(0)
    }
}

/// Only phpbpf can match a URL, so under `--url` each request has to stop.
fn counts_in_kernel(options: &TracingOptions) -> bool {
    options.one_in.is_some_and(|one_in| one_in > 1) && options.urls.is_empty()
}
