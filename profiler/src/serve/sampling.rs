//! The loop that never ends, and where its events go.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::history::HistorySettings;
use super::http::ServerState;
use super::metrics::SamplingStats;
use super::push::Pusher;
use super::requests::RequestTracker;
use super::rolling::RollingRecorder;
use super::{Archive, HeapProfiler, Listener, lock};
use crate::analysis::route::RoutePattern;
use crate::capture::Session;
use crate::model::words::count;
use crate::model::{Dictionary, Event, Metric, Sink};

/// Where a capture goes, and what they need to know of it.
pub struct Outputs {
    pub listener: Listener,
    pub archive: Option<Archive>,
    pub heap: Option<HeapProfiler>,
    pub pusher: Pusher,
    pub metrics: Vec<Metric>,
    pub routes: Vec<RoutePattern>,
    /// A request that takes longer is slow.
    pub slower_than: Duration,
}

/// Serves until a signal comes, or the target ends.
pub async fn run(session: &mut Session, outputs: Outputs) -> Result<()> {
    let Outputs { listener, archive, heap, pusher, metrics, routes, slower_than } = outputs;
    let history = HistorySettings { directory: archive.as_ref().map(|archive| archive.directory.clone()), slower_than };
    let state = Arc::new(ServerState::new(history, metrics, heap));
    if let Some(heap) = &state.heap {
        session.exclude_traced(heap.budget.clone());
        heap.activate().await?;
    }
    let mut sinks = Sinks {
        recorder: RollingRecorder::new(&state.recent, archive),
        requests: RequestTracker::new(routes, pusher.wants_traces().then_some(slower_than)),
        pusher,
        counts: SamplingStats::default(),
    };
    session.start(&mut sinks)?;
    sinks.publish(session, &state)?;
    let server = listener.serve(Arc::clone(&state))?;

    let sampled = sample(session, &mut sinks, &state).await;
    let finished = sampled.and_then(|()| session.finish(&mut sinks));
    drop(server);
    let SamplingStats { samples, losses, .. } = &sinks.counts;
    let losses = if losses.is_empty() { String::new() } else { format!("; {losses}") };
    log::info!("Stopped after {}{losses}", count(*samples, "sample"));
    sinks.pusher.finish();
    finished
}

async fn sample(session: &mut Session, sinks: &mut Sinks<'_>, state: &ServerState) -> Result<()> {
    let mut ticks = 0u32;
    while session.advance(sinks).await?.is_none() {
        ticks = ticks.wrapping_add(1);
        if ticks.is_multiple_of(10) {
            sinks.counts.program_time = session.program_time();
        }
        session.follow_clock(sinks)?;
        sinks.pusher.tick(session.names(), session.now());
        sinks.publish(session, state)?;
        if let Some(forgotten) = session.forget_if_large() {
            sinks.pusher.close_period(&forgotten, session.now());
            sinks.requests.carry_over(&forgotten, session.names_mut());
            sinks.recorder.forget()?;
        }
    }
    Ok(())
}

struct Sinks<'a> {
    recorder: RollingRecorder<'a>,
    requests: RequestTracker,
    pusher: Pusher,
    counts: SamplingStats,
}

impl Sinks<'_> {
    /// Makes all that has been accepted visible, and safe from a crash.
    fn publish(&mut self, session: &Session, state: &ServerState) -> io::Result<()> {
        self.recorder.flush(session.now())?;
        self.counts.archive = self.recorder.archive.as_ref().map(|archive| (archive.size(), archive.failures));
        self.counts.pushes = self.pusher.counts();
        *lock(&state.counts) = SamplingStats { requests: self.requests.totals.clone(), ..self.counts.clone() };
        Ok(())
    }
}

impl Sink for Sinks<'_> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            Event::Sample(sample) if sample.metric != Metric::Io => self.counts.samples += sample.count,
            Event::Lost(loss, n) => self.counts.losses.add(loss, n),
            _ => {}
        }
        if let Some(routed) = self.requests.route_to_repeat(event, self.recorder.start()) {
            self.recorder.accept(names, routed)?;
        }
        if let Some(trace) = self.requests.add_event(names, event) {
            self.pusher.add_trace(names, &trace);
        }
        self.pusher.add_event(names, event);
        self.recorder.accept(names, event)
    }
}
