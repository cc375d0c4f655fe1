//! `/hhprof/`: starting and stopping allocation tracing, as HHVM's admin server does.

use std::time::Duration;

use hyper::StatusCode;
use regex::Regex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::Served;
use super::exchange::{Answer, Query, Refusal, Reply};
use crate::analysis::allocations::heap_profile::HeapSums;
use crate::capture::sources::alloc::Budget;
use crate::model::words::count;
use crate::serve::Heap;
use crate::serve::heap::Order;

/// How long a client that asks for a profile waits for the first request to be traced.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

fn heap(served: &Served) -> Result<&Heap, Refusal> {
    let off = "allocation tracing is off, since it slows the traced request; run `phpbpf serve --allow-alloc`";
    served.heap.as_ref().ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, off))
}

pub async fn start(served: &Served, query: Query) -> Answer {
    let heap = heap(served)?;
    query.allow_only(&["requestType", "url", "lgSample", "profileType"])?;
    let order = Order {
        all: query.either("requestType", ["next", "all"])?,
        url: query.pattern("url")?,
        lg_sample: query.number("lgSample", 0..=40)?.unwrap_or(Order::LG_SAMPLE),
        cumulative: query.either("profileType", ["current", "cumulative"])?,
    };
    if order.all && order.url.is_some() {
        return Err(Refusal::bad("url picks the next request; leave it out, or use requestType=next"));
    }
    if order.cumulative && !heap.permissions.accumulates {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "a cumulative profile needs `phpbpf serve --alloc-accumulate`",
        ));
    }
    let what = match &order.url {
        _ if order.all => "as many requests as the budget allows".to_owned(),
        Some(url) => format!("the next request whose path matches {url}"),
        None => "the next request".to_owned(),
    };
    let waits = !order.all && !heap.budget.account().is_open(Budget::now(), false);
    let _seat = served.seat()?;
    heap.obey(Some(order)).await.map_err(|error| Refusal::new(StatusCode::CONFLICT, format!("{error:#}")))?;
    Ok(Reply::text(format!("OK: tracing {what}{}\n", if waits { ", once the budget has room" } else { "" })))
}

pub async fn stop(served: &Served) -> Answer {
    let heap = heap(served)?;
    heap.obey(None).await?;
    let requests = heap.state().profile.map_or(0, |(_, sums)| sums.requests);
    Ok(Reply::text(format!("OK: stopped, with a profile of {}\n", count(requests, "request"))))
}

pub fn status(served: &Served) -> Answer {
    let status = served.heap.as_ref().map_or(json!({"enabled": false, "state": "off"}), |heap| {
        let (state, account, now) = (heap.state(), heap.budget.account(), Budget::now());
        let (order, sums) = state.profile.unzip();
        let word = |is: fn(&Order) -> bool, words: [&'static str; 2]| order.as_ref().map(|o| words[usize::from(is(o))]);
        json!({
            "enabled": true,
            "active": heap.permissions.active,
            "accumulate": heap.permissions.accumulates,
            "state": match &order {
                None => "idle",
                Some(_) if !state.is_active => "stopped",
                Some(_) if !account.is_idle() => "tracing",
                Some(order) if account.is_open(now, order.all) => "waiting for a request",
                Some(_) => "waiting for the budget",
            },
            "requestType": word(|order| order.all, ["next", "all"]),
            "profileType": word(|order| order.cumulative, ["current", "cumulative"]),
            "url": order.as_ref().and_then(|order| order.url.as_ref().map(Regex::as_str)),
            "lgSample": order.as_ref().map(|order| order.lg_sample),
            "requests": sums.as_ref().map_or(0, |sums| sums.requests),
            "requestsCut": sums.as_ref().map_or(0, |sums| sums.cut),
            "budgetSeconds": account.allowed().as_secs_f64(),
            "budgetSecondsLeft": account.left(now).as_millis() as f64 / 1e3,
            "error": state.trouble,
        })
    });
    Ok(Reply::new("application/json", format!("{status:#}\n")))
}

/// The profile so far. If its first request is still to come, that is waited for.
pub async fn latest(served: &Served) -> Result<(Order, HeapSums), Refusal> {
    let (heap, deadline) = (heap(served)?, Instant::now() + PATIENCE);
    let mut seat = None;
    loop {
        let state = heap.state();
        let cause = match (state.profile, state.trouble) {
            (Some((order, sums)), _) if sums.requests > 0 => return Ok((order, sums)),
            _ if state.is_active && Instant::now() < deadline => None,
            (_, Some(trouble)) => Some(trouble),
            _ if state.is_active => Some("no request has been traced so far; see /hhprof/status".to_owned()),
            _ => Some("ask for one with /hhprof/start, or run with --alloc-active".to_owned()),
        };
        if let Some(cause) = cause {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no heap profile yet: {cause}")));
        }
        if seat.is_none() {
            seat = Some(served.seat()?);
        }
        sleep(POLL).await;
    }
}
