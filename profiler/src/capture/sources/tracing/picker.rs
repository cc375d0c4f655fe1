//! Counts requests, and says which to trace under `--url`, `--requests` and `--one-in`.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::Result;
use aya::maps::{Array, MapData};
use profiler_common::probes::one_in::{DUE, NEVER};

use super::options::TracingOptions;
use crate::bpf::programs::{BpfConfig, Programs};

const PROGRAM: &str = "on_counted_request";

pub struct RequestPicker {
    /// Matching requests that have stopped, those of them that were given probes, and those that have ended.
    seen: u64,
    pub begun: u64,
    pub ended: u64,
    counter: Option<KernelCounter>,
}

/// Counts requests without stopping them. It stops one that is due, and then none until it is told again.
struct KernelCounter {
    program: OwnedFd,
    counts: Array<MapData, u64>,
    /// The last that it stopped found no room, and so would the next.
    awaits_room: bool,
}

impl RequestPicker {
    pub fn require(options: &TracingOptions, config: &mut BpfConfig) {
        config.perf_programs.extend(counts_in_kernel(options).then_some(PROGRAM));
    }

    pub fn new(options: &TracingOptions, programs: &mut Programs) -> Result<Self> {
        let counter = counts_in_kernel(options).then(|| {
            let program = programs.descriptor(PROGRAM)?;
            anyhow::Ok(KernelCounter { program, counts: programs.take_map("ONE_IN")?, awaits_room: false })
        });
        Ok(Self { seen: 0, begun: 0, ended: 0, counter: counter.transpose()? })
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

    /// Of a request that has stopped. If this one can't be traced, the next is due.
    pub fn picks(&mut self, options: &TracingOptions, path: &str, has_room: bool) -> bool {
        if let Some(counter) = &mut self.counter {
            counter.awaits_room = !has_room;
            return has_room;
        }
        if !options.urls.is_empty() && !options.urls.iter().any(|pattern| pattern.is_match(path)) {
            return false;
        }
        let is_due = self.seen >= self.due(options);
        self.seen += 1;
        is_due && has_room
    }

    /// Tells the kernel which request to stop next.
    pub fn arm(&mut self, options: &TracingOptions, has_room: bool) {
        let due = if self.wants_more(options) { self.due(options) } else { NEVER };
        let Some(counter) = &mut self.counter else { return };
        counter.awaits_room &= !has_room;
        if let Err(error) = counter.counts.set(DUE, if counter.awaits_room { NEVER } else { due }, 0) {
            log::warn!("the next request can't be picked: {error}");
        }
    }

    /// How many requests come before the next that is to be traced.
    fn due(&self, options: &TracingOptions) -> u64 {
        self.begun.saturating_mul(options.one_in.unwrap_or(0))
    }
}

/// Only phpbpf can match a URL, so under `--url` each request has to stop.
fn counts_in_kernel(options: &TracingOptions) -> bool {
    options.one_in.is_some_and(|one_in| one_in > 1) && options.urls.is_empty()
}
