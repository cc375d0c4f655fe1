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

use self::exchange::{Answer, Query, Refusal, Reply, Request};
use self::guard::Guard;
pub use self::guard::Token;
pub use self::listener::{Address, Listener};
use self::peer::Peer;
use super::Heap;
use super::metrics::{self, Counts};
use super::recent::Recent;
use crate::capture::release_free_memory;
use crate::model::Time;

/// A capture that has delivered nothing for this long, not even an empty tick, is stuck.
const STALL: Duration = Duration::from_secs(10);

/// What the endpoints draw on.
pub struct Served {
    pub recent: Recent,
    pub counts: Mutex<Counts>,
    /// Under `--allow-alloc`.
    pub heap: Option<Heap>,
    symbols: Mutex<jeprof::Symbols>,
    /// One report is drawn at a time.
    easel: Arc<Semaphore>,
    /// For those who wait for a profile, who mustn't take every connection.
    seats: Semaphore,
}

impl Served {
    pub fn new(heap: Option<Heap>) -> Self {
        let (recent, counts, symbols) = Default::default();
        Self { recent, counts, heap, symbols, easel: Arc::new(Semaphore::new(1)), seats: Semaphore::new(8) }
    }

    /// The time up to which every sample can be had, and how long ago that was.
    fn progress(&self) -> Result<(Time, Duration), Refusal> {
        let progress = self.recent.progress().filter(|&(_, age)| age < STALL);
        progress.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the capture has stalled"))
    }

    fn seat(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        let full = "too many clients are waiting for a profile; try again when one has finished";
        self.seats.try_acquire().map_err(|_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, full))
    }

    /// Does what takes time and memory, on another thread.
    async fn draw<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (turn, served) = (Arc::clone(&self.easel).acquire_owned().await, Arc::clone(self));
        let drawn = tokio::task::spawn_blocking(move || {
            // A client that hangs up doesn't end the work, so neither does it end the turn.
            let (_turn, drawn) = (turn, work(&served));
            release_free_memory();
            drawn
        });
        Ok(drawn.await.map_err(anyhow::Error::from)??)
    }
}

async fn route(served: &Arc<Served>, guard: &Guard, peer: &Peer, request: Request) -> Answer {
    let (head, body) = request.into_parts();
    guard.admit(&head, peer)?;
    let path = head.uri.path();
    let takes_post = ["/hhprof/start", "/hhprof/stop", "/pprof/symbol"].contains(&path);
    let changes = ["/hhprof/start", "/hhprof/stop"].contains(&path);
    if !(head.method == Method::GET
        || head.method == Method::HEAD && !changes
        || head.method == Method::POST && takes_post)
    {
        return Err(Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("{} isn't served here; use GET", head.method),
        ));
    }
    if changes {
        guard::refuse_browsers(&head)?;
    }
    let query = Query::new(head.uri.query());
    match path {
        "/" => page::report(served, &query).await,
        "/healthz" => served.progress().map(|_| Reply::text("ok\n")),
        "/metrics" => Ok(Reply::new("text/plain; version=0.0.4; charset=utf-8", metrics::render(served))),
        "/debug/pprof/profile" => go::profile(served, &query).await,
        "/debug/pprof/heap" => go::heap(served, &query, false).await,
        "/debug/pprof/allocs" => go::heap(served, &query, true).await,
        "/hhprof/start" => hhprof::start(served, query.with_form(&exchange::read(body).await?)).await,
        "/hhprof/status" => hhprof::status(served),
        "/hhprof/stop" => hhprof::stop(served).await,
        "/pprof/cmdline" => Ok(Reply::text("php\n")),
        "/pprof/heap" => jeprof::heap(served).await,
        "/pprof/symbol" if head.method == Method::POST => jeprof::symbols(served, &query, body).await,
        "/pprof/symbol" => Ok(jeprof::count(served)),
        _ => Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "no such page; there are /, /metrics, /healthz, /debug/pprof/{profile,heap,allocs}, \
             /hhprof/{start,status,stop} and /pprof/{heap,symbol,cmdline}",
        )),
    }
}
