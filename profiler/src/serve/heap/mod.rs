//! Heap profiles on request. A second capture traces requests, on a thread of its own, and exists only while it does.

mod requests;
mod state;
mod tracing;

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use self::state::Command;
pub use self::state::{TraceOptions, TracingState};
use super::lock;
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

    /// Ends the tracing that is under way, and starts anew if there are `options`.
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
