//! The HTTP endpoints.

mod exchange;
mod go;
mod guard;
mod hhprof;
mod jeprof;
mod listener;
mod page;
mod peer;
mod server;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::{Method, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};

use self::exchange::{HttpError, HttpReply, HttpRequest, HttpResult, Parameters};
use self::guard::Guard;
pub use self::guard::Token;
pub use self::listener::{Address, Listener};
use self::peer::Peer;
use super::HeapProfiler;
use super::metrics::{self, SamplingStats};
use super::recent::RecentRecordings;
use crate::linux::host::release_free_memory;
use crate::model::Time;

/// A capture that has delivered nothing for this long, not even an empty tick, is stuck.
const STALL: Duration = Duration::from_secs(10);

/// What the endpoints draw on.
pub struct ServerState {
    pub recent: RecentRecordings,
    pub counts: Mutex<SamplingStats>,
    /// Under `--allow-alloc`.
    pub heap: Option<HeapProfiler>,
    symbols: Mutex<jeprof::SymbolTable>,
    /// One report is drawn at a time.
    render_permit: Arc<Semaphore>,
    /// For those who wait for a profile, who mustn't take every connection.
    waiter_permits: Semaphore,
}

impl ServerState {
    pub fn new(heap: Option<HeapProfiler>) -> Self {
        let (recent, counts, symbols) = Default::default();
        Self {
            recent,
            counts,
            heap,
            symbols,
            render_permit: Arc::new(Semaphore::new(1)),
            waiter_permits: Semaphore::new(8),
        }
    }

    /// The time up to which every sample can be had, and how long ago that was.
    fn progress(&self) -> Result<(Time, Duration), HttpError> {
        let progress = self.recent.progress().filter(|&(_, age)| age < STALL);
        progress.ok_or_else(|| HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the capture has stalled"))
    }

    fn waiter_permit(&self) -> Result<SemaphorePermit<'_>, HttpError> {
        let full = "too many clients are waiting for a profile; try again when one has finished";
        self.waiter_permits.try_acquire().map_err(|_| HttpError::new(StatusCode::TOO_MANY_REQUESTS, full))
    }

    /// Does what takes time and memory, on another thread.
    async fn render<T: Send + 'static>(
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

async fn route(state: &Arc<ServerState>, guard: &Guard, peer: &Peer, request: HttpRequest) -> HttpResult {
    let (head, body) = request.into_parts();
    guard.admit(&head, peer)?;
    let path = head.uri.path();
    let takes_post = ["/hhprof/start", "/hhprof/stop", "/pprof/symbol"].contains(&path);
    let changes = ["/hhprof/start", "/hhprof/stop"].contains(&path);
    if !(head.method == Method::GET
        || head.method == Method::HEAD && !changes
        || head.method == Method::POST && takes_post)
    {
        return Err(HttpError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("{} isn't served here; use GET", head.method),
        ));
    }
    if changes {
        guard::refuse_browsers(&head)?;
    }
    let query = Parameters::new(head.uri.query());
    match path {
        "/" => page::report(state, &query).await,
        "/healthz" => state.progress().map(|_| HttpReply::text("ok\n")),
        "/metrics" => Ok(HttpReply::new("text/plain; version=0.0.4; charset=utf-8", metrics::render(state))),
        "/debug/pprof/profile" => go::profile(state, &query).await,
        "/debug/pprof/heap" => go::heap(state, &query, false).await,
        "/debug/pprof/allocs" => go::heap(state, &query, true).await,
        "/hhprof/start" => hhprof::start(state, query.with_form(&exchange::read(body).await?)).await,
        "/hhprof/status" => hhprof::status(state),
        "/hhprof/stop" => hhprof::stop(state).await,
        "/pprof/cmdline" => Ok(HttpReply::text("php\n")),
        "/pprof/heap" => jeprof::heap(state).await,
        "/pprof/symbol" if head.method == Method::POST => jeprof::symbols(state, &query, body).await,
        "/pprof/symbol" => Ok(jeprof::count(state)),
        _ => Err(HttpError::new(
            StatusCode::NOT_FOUND,
            "no such page; there are /, /metrics, /healthz, /debug/pprof/{profile,heap,allocs}, \
             /hhprof/{start,status,stop} and /pprof/{heap,symbol,cmdline}",
        )),
    }
}
