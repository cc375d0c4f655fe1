//! `/`: the page of any range of time.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use jiff::tz::TimeZone;

use super::ServerState;
use super::exchange::{HttpError, HttpReply, HttpResult, Parameters};
use crate::model::Time;
use crate::serve::history::{self, PageQuery};
use crate::serve::recent::RecentRecordings;

pub async fn report(State(state): State<Arc<ServerState>>, query: Parameters) -> HttpResult {
    let (now, _) = state.progress()?;
    let query = parse(&query, now)?;
    let page = state.render(move |state| history::page(&query, now, &state.recent, &state.history)).await?;
    let gone = "that request is no longer held, or isn't in that range; --keep and --max-disk say how much is";
    let page = page.ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, gone))?;
    Ok(HttpReply::new("text/html; charset=utf-8", page))
}

fn parse(query: &Parameters, now: Time) -> Result<PageQuery, HttpError> {
    query.allow_only(&["since", "until", "seconds", "route", "request", "details"])?;
    // The page shows UTC.
    let clock = now.timestamp().unwrap_or_default().to_zoned_datetime(TimeZone::UTC);
    let time = |key| {
        let time = query.get(key).map(|text| Time::parse(text, &clock)).transpose();
        time.map_err(|fix| HttpError::bad(format!("{key} is no time; {fix}")))
    };
    let until = time("until")?.unwrap_or(now);
    let seconds = query.number("seconds", 1..=u32::MAX)?;
    let length = seconds.map_or(RecentRecordings::LENGTH, |seconds| Duration::from_secs(seconds.into()));
    let since = time("since")?.unwrap_or(until.minus(length));
    if since >= until {
        return Err(HttpError::bad("since must come before until, which is now unless it is given"));
    }
    Ok(PageQuery {
        range: since..until,
        route: query.get("route").map(str::to_owned),
        request: query.get("request").map(str::parse).transpose().map_err(HttpError::bad)?,
        wants_details: query.either("details", ["0", "1"])?,
    })
}
