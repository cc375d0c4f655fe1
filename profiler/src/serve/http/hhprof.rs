//! `/hhprof/`: starting and stopping allocation tracing, as HHVM's admin server does.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use regex::Regex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::ServerState;
use super::exchange::{self, HttpError, HttpReply, HttpResult, Parameters};
use crate::analysis::allocations::heap_profile::HeapSums;
use crate::capture::Budget;
use crate::model::words::count;
use crate::serve::HeapProfiler;
use crate::serve::heap::TraceOptions;

/// How long a client that asks for a profile waits for the first request to be traced.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

fn heap(server: &ServerState) -> Result<&HeapProfiler, HttpError> {
    let off = "allocation tracing is off, since it slows the traced request; run `phpbpf serve --allow-alloc`";
    server.heap.as_ref().ok_or_else(|| HttpError::new(StatusCode::FORBIDDEN, off))
}

pub async fn start(State(server): State<Arc<ServerState>>, query: Parameters, body: Body) -> HttpResult {
    let query = query.with_form(&exchange::read(body).await?);
    let heap = heap(&server)?;
    query.allow_only(&["requestType", "url", "lgSample", "profileType"])?;
    let options = TraceOptions {
        all: query.either("requestType", ["next", "all"])?,
        url: query.pattern("url")?,
        lg_sample: query.number("lgSample", 0..=40)?.unwrap_or(TraceOptions::LG_SAMPLE),
        cumulative: query.either("profileType", ["current", "cumulative"])?,
    };
    if options.all && options.url.is_some() {
        return Err(HttpError::bad("url picks the next request; leave it out, or use requestType=next"));
    }
    if options.cumulative && !heap.limits.accumulates {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "a cumulative profile needs `phpbpf serve --alloc-accumulate`",
        ));
    }
    let what = match &options.url {
        _ if options.all => "as many requests as the budget allows".to_owned(),
        Some(url) => format!("the next request whose path matches {url}"),
        None => "the next request".to_owned(),
    };
    let waits = !options.all && !heap.budget.account().is_open(Budget::now(), false);
    let _waiter_permit = server.waiter_permit()?;
    heap.set_tracing(Some(options))
        .await
        .map_err(|error| HttpError::new(StatusCode::CONFLICT, format!("{error:#}")))?;
    Ok(HttpReply::text(format!("OK: tracing {what}{}\n", if waits { ", once the budget has room" } else { "" })))
}

pub async fn stop(State(server): State<Arc<ServerState>>) -> HttpResult {
    let heap = heap(&server)?;
    heap.set_tracing(None).await?;
    let requests = heap.state().profile.map_or(0, |(_, sums)| sums.requests);
    Ok(HttpReply::text(format!("OK: stopped, with a profile of {}\n", count(requests, "request"))))
}

pub async fn status(State(server): State<Arc<ServerState>>) -> HttpResult {
    let status = server.heap.as_ref().map_or(json!({"enabled": false, "state": "off"}), |heap| {
        let state = heap.state();
        let account = heap.budget.account();
        let now = Budget::now();
        let (options, sums) = state.profile.unzip();
        let word = |is: fn(&TraceOptions) -> bool, words: [&'static str; 2]| {
            options.as_ref().map(|o| words[usize::from(is(o))])
        };
        json!({
            "enabled": true,
            "active": heap.limits.active,
            "accumulate": heap.limits.accumulates,
            "state": match &options {
                None => "idle",
                Some(_) if !state.is_active => "stopped",
                Some(_) if !account.is_idle() => "tracing",
                Some(options) if account.is_open(now, options.all) => "waiting for a request",
                Some(_) => "waiting for the budget",
            },
            "requestType": word(|options| options.all, ["next", "all"]),
            "profileType": word(|options| options.cumulative, ["current", "cumulative"]),
            "url": options.as_ref().and_then(|options| options.url.as_ref().map(Regex::as_str)),
            "lgSample": options.as_ref().map(|options| options.lg_sample),
            "requests": sums.as_ref().map_or(0, |sums| sums.requests),
            "requestsCut": sums.as_ref().map_or(0, |sums| sums.cut),
            "budgetSeconds": account.allowed().as_secs_f64(),
            "budgetSecondsLeft": account.left(now).as_millis() as f64 / 1e3,
            "error": state.trouble,
        })
    });
    Ok(HttpReply::new("application/json", format!("{status:#}\n")))
}

/// The profile so far. If its first request is still to come, that is waited for.
pub async fn latest(server: &ServerState) -> Result<(TraceOptions, HeapSums), HttpError> {
    let heap = heap(server)?;
    let deadline = Instant::now() + PATIENCE;
    let mut waiter_permit = None;
    loop {
        let state = heap.state();
        let cause = match (state.profile, state.trouble) {
            (Some((options, sums)), _) if sums.requests > 0 => return Ok((options, sums)),
            _ if state.is_active && Instant::now() < deadline => None,
            (_, Some(trouble)) => Some(trouble),
            _ if state.is_active => Some("no request has been traced so far; see /hhprof/status".to_owned()),
            _ => Some("ask for one with /hhprof/start, or run with --alloc-active".to_owned()),
        };
        if let Some(cause) = cause {
            return Err(HttpError::new(StatusCode::NOT_FOUND, format!("there is no heap profile yet: {cause}")));
        }
        if waiter_permit.is_none() {
            waiter_permit = Some(server.waiter_permit()?);
        }
        sleep(POLL).await;
    }
}
