//! What the endpoints draw on, and their limits.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::exchange::HttpError;
use super::symbols::SymbolTable;
use crate::linux::host::release_free_memory;
use crate::model::{Metric, Time};
use crate::serve::HeapProfiler;
use crate::serve::history::HistorySettings;
use crate::serve::metrics::SamplingStats;
use crate::serve::recent::RecentRecordings;

/// A capture that has delivered nothing for this long, not even an empty tick, is stuck.
const STALL: Duration = Duration::from_secs(10);

/// What the endpoints draw on.
pub struct ServerState {
    pub recent: RecentRecordings,
    pub history: HistorySettings,
    /// Those that are captured.
    pub metrics: Vec<Metric>,
    pub counts: Mutex<SamplingStats>,
    /// Under `--allow-alloc`.
    pub heap: Option<HeapProfiler>,
    pub symbols: Mutex<SymbolTable>,
    /// One report is drawn at a time.
    render_permit: Arc<Semaphore>,
    /// For those who wait for a profile, who mustn't take every connection.
    waiter_permits: Semaphore,
}

impl ServerState {
    pub fn new(history: HistorySettings, metrics: Vec<Metric>, heap: Option<HeapProfiler>) -> Self {
        Self {
            recent: RecentRecordings::default(),
            history,
            metrics,
            counts: Mutex::default(),
            heap,
            symbols: Mutex::default(),
            render_permit: Arc::new(Semaphore::new(1)),
            waiter_permits: Semaphore::new(8),
        }
    }

    /// The time up to which every sample can be had, and how long ago that was.
    pub fn progress(&self) -> Result<(Time, Duration), HttpError> {
        let progress = self.recent.progress().filter(|&(_, age)| age < STALL);
        progress.ok_or_else(|| HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the capture has stalled"))
    }

    pub fn waiter_permit(&self) -> Result<SemaphorePermit<'_>, HttpError> {
        let full = "too many clients are waiting for a profile; try again when one has finished";
        self.waiter_permits.try_acquire().map_err(|_| HttpError::new(StatusCode::TOO_MANY_REQUESTS, full))
    }

    /// Does what takes time and memory, on another thread.
    pub async fn render<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, HttpError> {
        let turn = Arc::clone(&self.render_permit).acquire_owned().await;
        let state = Arc::clone(self);
        let drawn = tokio::task::spawn_blocking(move || {
            // A client that hangs up doesn't end the work, so neither does it end the turn.
            let _turn = turn;
            let drawn = work(&state);
            release_free_memory();
            drawn
        });
        Ok(drawn.await.map_err(anyhow::Error::from)??)
    }
}
