//! Writes a live capture as a recording.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::Writer;
use super::spool::Spool;
use crate::capture::Session;
use crate::model::{CaptureSummary, Dictionary, Event, Sink};
use crate::output::background::BackgroundWriter;
use crate::output::stderr;

/// Runs the session to its end.
pub async fn record(session: &mut Session, spool: &mut Spool, is_tracing: bool) -> Result<CaptureSummary> {
    spool.review(session.has_seen_php(), false);
    let mut recorder = Recorder { writer: Writer::new(spool)?, summary: CaptureSummary::default() };
    session.start(&mut recorder)?;
    let mut progress = Progress(io::stderr().is_terminal() && !session.has_command());
    while session.advance(&mut recorder).await?.is_none() {
        let has_data = !recorder.summary.is_empty();
        recorder.spool().review(session.has_seen_php(), has_data);
        recorder.writer.flush()?;
        if recorder.spool().has_failed() {
            break;
        }
        if session.forget_if_large().is_some() {
            recorder.writer.forget()?;
        }
        // A trace with gaps is of no use, and PHP would go on being slowed for it.
        if is_tracing && recorder.spool().stream().is_some_and(BackgroundWriter::has_stalled) {
            log::warn!("the output isn't being read, so the trace ends here");
            break;
        }
        progress.show(&recorder.summary);
    }
    drop(progress);
    session.finish(&mut recorder)?;
    recorder.spool().drain();
    Ok(recorder.summary)
}

struct Recorder<'a> {
    writer: Writer<&'a mut Spool>,
    summary: CaptureSummary,
}

impl Recorder<'_> {
    fn spool(&mut self) -> &mut Spool {
        self.writer.get_mut()
    }
}

impl Sink for Recorder<'_> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        let event = self.spool().stream().map_or(event, |stream| stream.drop_if_stalled(event));
        self.summary.add_event(names, event);
        self.writer.accept(names, event)
    }
}

/// A line on the terminal that is rewritten in place.
struct Progress(bool);

impl Progress {
    fn show(&mut self, summary: &CaptureSummary) {
        if self.0 {
            // With wrapping on, a line wider than the terminal would scroll.
            stderr::write_if_idle(format!("\x1b[K\x1b[?7l{summary}\x1b[?7h\r"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.0 {
            stderr::write("\r\x1b[K".to_owned());
        }
    }
}
