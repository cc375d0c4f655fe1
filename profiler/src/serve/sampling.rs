//! The loop that never ends, and where its events go.

use std::io;
use std::sync::Arc;

use anyhow::Result;

use super::http::Served;
use super::metrics::Counts;
use super::push::Pusher;
use super::rolling::Reel;
use super::{Archive, Heap, Listener, lock};
use crate::capture::Session;
use crate::model::words::count;
use crate::model::{Dictionary, Event, Sink};

/// Serves until a signal comes, or the target ends.
pub async fn run(
    session: &mut Session,
    listener: Listener,
    archive: Option<Archive>,
    heap: Option<Heap>,
    pusher: Pusher,
) -> Result<()> {
    let served = Arc::new(Served::new(heap));
    if let Some(heap) = &served.heap {
        session.run_beside(heap.budget.clone());
        heap.activate().await?;
    }
    let mut outlets = Outlets { reel: Reel::new(&served.recent, archive), pusher, counts: Counts::default() };
    session.start(&mut outlets)?;
    outlets.publish(session, &served)?;
    let server = listener.serve(Arc::clone(&served))?;

    let sampled = sample(session, &mut outlets, &served).await;
    let finished = sampled.and_then(|()| session.finish(&mut outlets));
    drop(server);
    let Counts { samples, losses, .. } = &outlets.counts;
    let losses = if losses.is_empty() { String::new() } else { format!("; {losses}") };
    log::info!("Stopped after {}{losses}", count(*samples, "sample"));
    outlets.pusher.finish();
    finished
}

async fn sample(session: &mut Session, outlets: &mut Outlets<'_>, served: &Served) -> Result<()> {
    let mut ticks = 0u32;
    while session.advance(outlets).await?.is_none() {
        ticks = ticks.wrapping_add(1);
        if ticks.is_multiple_of(10) {
            outlets.counts.program_time = session.program_time();
        }
        session.follow_clock(outlets)?;
        outlets.pusher.tick(session.names(), session.now());
        outlets.publish(session, served)?;
        if let Some(forgotten) = session.forget_if_large() {
            outlets.pusher.close_period(&forgotten, session.now());
            outlets.reel.forget()?;
        }
    }
    Ok(())
}

struct Outlets<'a> {
    reel: Reel<'a>,
    pusher: Pusher,
    counts: Counts,
}

impl Outlets<'_> {
    /// Makes all that has been accepted visible, and safe from a crash.
    fn publish(&mut self, session: &Session, served: &Served) -> io::Result<()> {
        self.reel.flush(session.now())?;
        self.counts.archive = self.reel.archive.as_ref().map(|archive| (archive.size, archive.failures));
        self.counts.pushes = self.pusher.counts();
        lock(&served.counts).clone_from(&self.counts);
        Ok(())
    }
}

impl Sink for Outlets<'_> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            Event::Sample(_) => self.counts.samples += 1,
            Event::Lost(loss, n) => self.counts.losses.add(loss, n),
            _ => {}
        }
        self.pusher.note(names, event);
        self.reel.accept(names, event)
    }
}
