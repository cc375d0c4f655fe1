//! Heap profiles on request. A second capture traces requests, on a thread of its own, and exists only while it does.

mod requests;
mod tracing;

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use regex::Regex;
use tokio::sync::{mpsc, oneshot};

use super::lock;
use crate::analysis::allocations::heap_profile::HeapSums;
use crate::capture::{Budget, CaptureOptions};

#[derive(Clone, Copy, Debug)]
pub struct TracingLimits {
    /// The percentage of the time that one worker may have probes.
    pub budget: f64,
    /// Requests are traced from the start.
    pub active: bool,
    /// What was allocated may be summed too.
    pub accumulates: bool,
}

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

    fn sample_bytes(&self) -> u64 {
        if self.lg_sample == 0 { 0 } else { 1 << self.lg_sample }
    }
}

#[derive(Clone, Default)]
pub struct TracingState {
    /// The last order that was taken up, and what has come of it.
    pub profile: Option<(TraceOptions, HeapSums)>,
    pub is_active: bool,
    /// Why it ended early, or why some process can't be traced.
    pub trouble: Option<String>,
    /// Under any order.
    whole: u64,
    cut: u64,
}

/// No order stops the tracing. The answer comes once it has started, or every process has been let go.
type Command = (Option<TraceOptions>, oneshot::Sender<Result<()>>);

pub struct HeapProfiler {
    pub limits: TracingLimits,
    pub budget: Budget,
    state: Arc<Mutex<TracingState>>,
    commands: Option<mpsc::Sender<Command>>,
    thread: Option<JoinHandle<()>>,
}

impl HeapProfiler {
    /// `sampling` gives the target.
    pub fn new(limits: TracingLimits, sampling: &CaptureOptions) -> Result<Self> {
        let budget = Budget::new(limits.budget);
        let state = Arc::<Mutex<TracingState>>::default();
        let (commands, inbox) = mpsc::channel(1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let tracing =
            tracing::Tracing { sampling: sampling.clone(), budget: budget.clone(), state: Arc::clone(&state), inbox };
        let thread = thread::Builder::new().name("heap".into()).spawn(move || runtime.block_on(tracing.run()))?;
        Ok(Self { limits, budget, state, commands: Some(commands), thread: Some(thread) })
    }

    /// Starts the tracing of `--alloc-active`.
    pub async fn activate(&self) -> Result<()> {
        let TracingLimits { active, accumulates, .. } = self.limits;
        self.set_tracing(active.then_some(TraceOptions {
            all: true,
            url: None,
            lg_sample: TraceOptions::LG_SAMPLE,
            cumulative: accumulates,
        }))
        .await
    }

    /// Ends the tracing that is under way, and takes up the order if there is one.
    pub async fn set_tracing(&self, options: Option<TraceOptions>) -> Result<()> {
        const GONE: &str = "allocation tracing has ended; restart phpbpf";
        let (reply, answer) = oneshot::channel();
        self.commands.as_ref().context(GONE)?.send((options, reply)).await.ok().context(GONE)?;
        answer.await.context(GONE)?
    }

    pub fn state(&self) -> TracingState {
        lock(&self.state).clone()
    }

    /// How many requests have been traced whole, and how many were cut short.
    pub fn traces(&self) -> (u64, u64) {
        let state = lock(&self.state);
        (state.whole, state.cut)
    }
}

/// No process is left with probes.
impl Drop for HeapProfiler {
    fn drop(&mut self) {
        self.commands = None;
        self.thread.take().map(JoinHandle::join);
    }
}
