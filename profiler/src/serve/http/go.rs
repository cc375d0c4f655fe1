//! `/debug/pprof/`: the endpoints of Go's `net/http/pprof`, for `go tool pprof` and for agents that scrape.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use tokio::time::sleep;

use super::exchange::{HttpError, HttpReply, HttpResult, Parameters};
use super::{ServerState, hhprof};
use crate::model::{Metric, Time};
use crate::render::Format;
use crate::render::formats::pprof;
use crate::report::{self, Query};

const PPROF: &str = "application/octet-stream";
const POLL: Duration = Duration::from_millis(50);

/// The CPU profile of the seconds to come.
pub async fn profile(State(state): State<Arc<ServerState>>, query: Parameters) -> HttpResult {
    timed_profile(&state, &query, Metric::Cpu).await
}

/// The same with the waits.
pub async fn wall(State(state): State<Arc<ServerState>>, query: Parameters) -> HttpResult {
    timed_profile(&state, &query, Metric::Wall).await
}

async fn timed_profile(state: &Arc<ServerState>, query: &Parameters, metric: Metric) -> HttpResult {
    if !state.metrics.contains(&metric) {
        let cause = format!("this phpbpf samples no {}; start it with `-e wall`", metric.phrase());
        return Err(HttpError::new(StatusCode::CONFLICT, cause));
    }
    let seconds = u64::from(query.number("seconds", 1..=300)?.unwrap_or(30));
    let _waiter_permit = state.waiter_permit()?;
    let (flushed, age) = state.progress()?;
    let since = state.recent.bookmark(Time(flushed.0 + age.as_micros() as u64));
    let until = Time(since.0 + seconds * 1_000_000);
    sleep(Duration::from_secs(seconds)).await;
    while state.progress()?.0 < until {
        if state.progress()?.0 < *since {
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the clock was set back meanwhile; try again"));
        }
        sleep(POLL).await;
    }
    let profile = state.render(move |state| {
        let query = Query { metric: Some(metric), ..Query::default() };
        report::to_bytes(vec![state.recent.input(*since, until)?], query, Format::Pprof, None)
    });
    Ok(HttpReply::new(PPROF, profile.await?))
}

pub async fn heap(State(state): State<Arc<ServerState>>, query: Parameters) -> HttpResult {
    heap_profile(&state, &query, false).await
}

/// It differs from `heap` only in the figure that it opens on.
pub async fn allocs(State(state): State<Arc<ServerState>>, query: Parameters) -> HttpResult {
    heap_profile(&state, &query, true).await
}

async fn heap_profile(state: &Arc<ServerState>, query: &Parameters, allocated: bool) -> HttpResult {
    if query.get("seconds").is_some() {
        return Err(HttpError::bad("a heap profile takes no seconds; fetch two, and compare them with `pprof -base`"));
    }
    let (options, sums) = hhprof::latest(state).await?;
    if allocated && !options.cumulative {
        let fix = "run with --alloc-accumulate, and start with profileType=cumulative";
        return Err(HttpError::new(StatusCode::CONFLICT, format!("this profile has only what is in use; {fix}")));
    }
    let profile = state.render(move |_| {
        let mut bytes = Vec::new();
        pprof::write_heap(&sums.profile(), allocated, &mut bytes)?;
        Ok(bytes)
    });
    Ok(HttpReply::new(PPROF, profile.await?))
}
