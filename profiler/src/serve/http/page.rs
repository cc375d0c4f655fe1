//! `/`: the HTML report of the last minutes.

use std::sync::Arc;

use super::ServerState;
use super::exchange::{HttpReply, HttpResult, Parameters};
use crate::analysis::select::TimeRange;
use crate::analysis::shape::{Shape, Shaper};
use crate::model::{Dictionary, Sink, Time};
use crate::render::html::HtmlReport;
use crate::serve::recent::RecentRecordings;

pub async fn report(state: &Arc<ServerState>, query: &Parameters) -> HttpResult {
    let longest = RecentRecordings::LENGTH.as_secs() as u32;
    let seconds = query.number("seconds", 1..=longest)?.unwrap_or(longest);
    let (until, _) = state.progress()?;
    let since = Time(until.0.saturating_sub(u64::from(seconds) * 1_000_000));
    let page = state.render(move |state| {
        let mut shaper = Shaper::new(Shape::default(), TimeRange::default());
        let mut report = HtmlReport::new();
        state.recent.replay(since, until, &mut |names: &Dictionary, event| {
            shaper.shape(names, event).map_or(Ok(()), |shaped| report.accept(shaper.names(), shaped))
        })?;
        let mut page = Vec::new();
        report.finish(shaper.names(), &mut page)?;
        Ok(page)
    });
    Ok(HttpReply::new("text/html; charset=utf-8", page.await?))
}
