//! `/`: the HTML report of the last minutes.

use std::sync::Arc;

use axum::extract::State;

use super::ServerState;
use super::exchange::{HttpReply, HttpResult, Parameters};
use crate::model::Time;
use crate::render::Format;
use crate::report::{self, Query};
use crate::serve::recent::RecentRecordings;

pub async fn report(State(state): State<Arc<ServerState>>, query: Parameters) -> HttpResult {
    let longest = RecentRecordings::LENGTH.as_secs() as u32;
    let seconds = query.number("seconds", 1..=longest)?.unwrap_or(longest);
    let (until, _) = state.progress()?;
    let since = Time(until.0.saturating_sub(u64::from(seconds) * 1_000_000));
    let page =
        state.render(move |state| report::to_bytes(state.recent.input(since, until)?, Query::default(), Format::Html));
    Ok(HttpReply::new("text/html; charset=utf-8", page.await?))
}
