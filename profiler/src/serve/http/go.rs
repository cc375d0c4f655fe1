//! `/debug/pprof/`: the endpoints of Go's `net/http/pprof`, for `go tool pprof` and for agents that scrape.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use tokio::time::sleep;

use super::exchange::{Answer, Query, Refusal, Reply};
use super::{Served, hhprof};
use crate::analysis::aggregate::Aggregator;
use crate::model::{Dictionary, Metric, Time};
use crate::render::Options;
use crate::render::formats::pprof;

const PPROF: &str = "application/octet-stream";
const POLL: Duration = Duration::from_millis(50);

/// The CPU profile of the seconds to come.
pub async fn profile(served: &Arc<Served>, query: &Query) -> Answer {
    let seconds = u64::from(query.number("seconds", 1..=300)?.unwrap_or(30));
    let (_seat, (flushed, age)) = (served.seat()?, served.progress()?);
    let since = served.recent.bookmark(Time(flushed.0 + age.as_micros() as u64));
    let until = Time(since.0 + seconds * 1_000_000);
    sleep(Duration::from_secs(seconds)).await;
    while served.progress()?.0 < until {
        if served.progress()?.0 < *since {
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the clock was set back meanwhile; try again"));
        }
        sleep(POLL).await;
    }
    let profile = served.draw(move |served| {
        let (mut sums, mut bytes) = (Aggregator::new(Metric::Cpu), Vec::new());
        let names = served.recent.replay(*since, until, &mut |names: &Dictionary, event| {
            sums.add(names, event);
            Ok(())
        })?;
        pprof::write(&sums.profile(&names), &Options::default(), &mut bytes)?;
        Ok(bytes)
    });
    Ok(Reply::new(PPROF, profile.await?))
}

/// `heap`, or `allocs`, which differs only in the figure that it opens on.
pub async fn heap(served: &Arc<Served>, query: &Query, allocated: bool) -> Answer {
    if query.get("seconds").is_some() {
        return Err(Refusal::bad("a heap profile takes no seconds; fetch two, and compare them with `pprof -base`"));
    }
    let (order, sums) = hhprof::latest(served).await?;
    if allocated && !order.cumulative {
        let fix = "run with --alloc-accumulate, and start with profileType=cumulative";
        return Err(Refusal::new(StatusCode::CONFLICT, format!("this profile has only what is in use; {fix}")));
    }
    let profile = served.draw(move |_| {
        let mut bytes = Vec::new();
        pprof::write_heap(&sums.profile(), allocated, &mut bytes)?;
        Ok(bytes)
    });
    Ok(Reply::new(PPROF, profile.await?))
}
