//! The thread that traces.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use super::requests::TracedRequests;
use super::state::{Command, TraceOptions, TracingState};
use crate::analysis::allocations::heap_profile::HeapSums;
use crate::capture::sources::tracing::{Allocator, TracingOptions};
use crate::capture::{Budget, CaptureOptions, Mode, Session};
use crate::linux::host::release_free_memory;
use crate::model::Dictionary;
use crate::serve::lock;

/// While the next request is waited for, each one stops briefly to show its path.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Tracing {
    pub sampling: CaptureOptions,
    pub budget: Budget,
    pub state: Arc<Mutex<TracingState>>,
    pub inbox: mpsc::Receiver<Command>,
}

impl Tracing {
    pub async fn run(mut self) {
        let mut next = None;
        while let Some((options, reply)) = if next.is_some() { next.take() } else { self.inbox.recv().await } {
            // If it can't start, the last profile stays.
            let started = options.map(|options| Ok((self.attach(&options)?, options))).transpose();
            let Ok(Some((session, options))) = started else {
                let _ = reply.send(started.map(drop));
                continue;
            };
            let profile = Some((options.clone(), HeapSums::new(options.sample_bytes(), options.cumulative)));
            self.update(|state| {
                state.profile = profile;
                state.is_active = true;
                state.trouble = None;
            });
            let _ = reply.send(Ok(()));

            if let Err(error) = self.trace(session, &options, &mut next).await {
                log::warn!("allocation tracing has stopped: {error:#}");
                self.update(|state| state.trouble = Some(format!("{error:#}")));
            }
            self.update(|state| state.is_active = false);
            release_free_memory();
        }
    }

    fn attach(&self, options: &TraceOptions) -> Result<Session> {
        let tracing = TracingOptions {
            allocator: Some(Allocator::Php),
            counts_calls: false,
            sample_bytes: options.sample_bytes(),
            max_processes: 1,
            urls: options.url.iter().cloned().collect(),
            requests: (!options.all).then_some(1),
            one_in: None,
            snapshot: false,
            budget: Some(self.budget.clone()),
        };
        let mut session = Session::attach(CaptureOptions {
            mode: Mode::Trace(tracing),
            duration: (!options.all).then_some(PATIENCE),
            ..self.sampling.clone()
        })?;
        session.start(&mut TracedRequests::default())?;
        Ok(session)
    }

    /// Goes on until all that was asked for is traced, or the `next` comes.
    async fn trace(&mut self, mut session: Session, options: &TraceOptions, next: &mut Option<Command>) -> Result<()> {
        let mut requests = TracedRequests::default();
        loop {
            tokio::select! {
                stop = session.advance(&mut requests) => if stop?.is_some() { break },
                command = self.inbox.recv() => break *next = command,
            }
            self.publish(&mut session, &mut requests);
            if is_large(session.names()) && self.budget.account().is_idle() {
                drop(session);
                session = self.attach(options)?;
            }
        }
        session.finish(&mut requests)?;
        self.publish(&mut session, &mut requests);
        Ok(())
    }

    fn publish(&self, session: &mut Session, requests: &mut TracedRequests) {
        for [live, allocated] in requests.take(session.names_mut()) {
            // The sums grow outside the lock, which HTTP's thread takes.
            let mut grown = lock(&self.state).clone();
            *(if live.summary.cut { &mut grown.cut } else { &mut grown.whole }) += 1;
            if let Some((_, sums)) = &mut grown.profile {
                sums.add(&live, &allocated);
            }
            self.update(|state| *state = grown);
        }
        self.update(|state| state.trouble = session.refusal());
    }

    fn update(&self, change: impl FnOnce(&mut TracingState)) {
        change(&mut lock(&self.state));
    }
}

/// A capture that traces forgets nothing, so it is replaced. These are just under the sizes at which tables double.
fn is_large(names: &Dictionary) -> bool {
    names.stacks.len() + 4 * names.frames.len() > 400_000 || names.processes.len() + names.urls.len() > 7_000
}
