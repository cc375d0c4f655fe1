//! `/`: the HTML report of the last minutes.

use std::sync::Arc;

use super::Served;
use super::exchange::{Answer, Query, Reply};
use crate::analysis::select::Window;
use crate::analysis::shape::{Shape, Shaper};
use crate::model::{Dictionary, Sink, Time};
use crate::render::html::Report;
use crate::serve::recent::Recent;

pub async fn report(served: &Arc<Served>, query: &Query) -> Answer {
    let longest = Recent::LENGTH.as_secs() as u32;
    let seconds = query.number("seconds", 1..=longest)?.unwrap_or(longest);
    let (until, _) = served.progress()?;
    let since = Time(until.0.saturating_sub(u64::from(seconds) * 1_000_000));
    let page = served.draw(move |served| {
        let (mut shaper, mut report) = (Shaper::new(Shape::default(), Window::default()), Report::new());
        served.recent.replay(since, until, &mut |names: &Dictionary, event| {
            shaper.shape(names, event).map_or(Ok(()), |shaped| report.accept(shaper.names(), shaped))
        })?;
        let mut page = Vec::new();
        report.finish(shaper.names(), &mut page)?;
        Ok(page)
    });
    Ok(Reply::new("text/html; charset=utf-8", page.await?))
}
