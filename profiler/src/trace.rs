//! `phpbpf trace`: each sample as text, as it comes.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::capture::{CaptureOptions, Session, with_session};
use crate::model::{CaptureSummary, Dictionary, Event, Sample, SampleExtras, Sink, Time};
use crate::output::background::BackgroundWriter;
use crate::output::file::{self, GrowingFile};
use crate::render::formats::trace::{LiveTrace, Template};

/// Traces are written when this many bytes of them wait, and at each tick.
const BATCH: usize = 64 << 10;

pub fn run(options: CaptureOptions, path: &Path, template: Template) -> Result<ExitCode> {
    with_session(options, async |session| {
        let cannot_write = || file::cannot_write(path);
        let (file, mut growing) = GrowingFile::begin(path)?;
        growing.review(session.has_seen_php(), false).with_context(cannot_write)?;
        let out = BackgroundWriter::new(file)?;
        let mut printer = Printer { out, template, waiting: String::new(), summary: CaptureSummary::default() };
        session.start(&mut printer)?;
        print(session, &mut printer, &mut growing).await.with_context(cannot_write)?;
        if printer.summary.is_empty() {
            session.require_php()?;
            log::warn!("no samples: {}", session.explain_silence());
        }
        growing.place().with_context(cannot_write)?;
        let written = if file::is_stdout(path) { "to stdout".into() } else { path.to_string_lossy() };
        log::info!("Wrote {written}: {}", printer.summary);
        Ok(())
    })
}

async fn print(session: &mut Session, printer: &mut Printer, growing: &mut GrowingFile) -> Result<()> {
    while session.advance(printer).await?.is_none() {
        growing.review(session.has_seen_php(), !printer.summary.is_empty())?;
        printer.flush()?;
        session.forget_if_large();
    }
    session.finish(printer)?;
    printer.flush()?;
    Ok(printer.out.finish()?)
}

/// It writes only whole traces, from one thread, so none can interleave.
struct Printer {
    out: BackgroundWriter,
    template: Template,
    waiting: String,
    summary: CaptureSummary,
}

impl Sink for Printer {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        self.print(names, event, &SampleExtras::default())
    }

    fn accept_with_extras(&mut self, names: &Dictionary, sample: Sample, extras: &SampleExtras) -> io::Result<()> {
        self.print(names, Event::Sample(sample), extras)
    }
}

impl Printer {
    fn print(&mut self, names: &Dictionary, event: Event, extras: &SampleExtras) -> io::Result<()> {
        let event = self.out.drop_if_stalled(event);
        self.summary.add_event(names, event);
        let Event::Sample(sample) = event else { return Ok(()) };
        let trace = LiveTrace::new(names, &sample, extras);
        // A wait stands for the periods that lead up to its time.
        for earlier in (0..sample.count).rev() {
            let time = Time(sample.time.0.saturating_sub(sample.value / sample.count * earlier / 1000));
            trace.write(self.template, time, &mut self.waiting).map_err(io::Error::other)?;
            if self.waiting.len() >= BATCH {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(std::mem::take(&mut self.waiting).as_bytes())?;
        self.out.flush()
    }
}
