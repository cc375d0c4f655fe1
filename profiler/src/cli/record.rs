//! `phpbpf record`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::capture::{CaptureArgs, with_session};
use super::output::OutputArgs;
use crate::capture::{CaptureOptions, Counting, Session};
use crate::model::{CaptureSummary, Dictionary, Event, Metric, Sink};
use crate::output::background::BackgroundWriter;
use crate::output::outcomes::Outcomes;
use crate::output::stderr;
use crate::recording::Writer;
use crate::recording::spool::Spool;
use crate::render::View;
use crate::report::{default_stem, keep};
use crate::usage::UsageError;

/// Profile CPU time, waits or allocations, into a recording, a flamegraph or other reports
///
/// With no -o, it writes phpbpf-<time>.pbpf and .svg, and prints the ten costliest functions.
#[derive(Debug, clap::Args)]
#[group(id = "record")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let stem = default_stem();
    let mut plan = args.output.plan(&[format!("{stem}.pbpf").into(), format!("{stem}.svg").into(), "-".into()])?;
    if args.output.is_default() {
        plan.only_costliest(10);
    }
    let uses_stdout = plan.uses_stdout();
    let snapshot = plan.take_snapshot();
    let written: Vec<_> = plan.paths().iter().map(|path| path.display().to_string()).collect();
    let mut options = args.capture.options(&args.output.shaping.url, uses_stdout && !args.output.is_default())?;
    if snapshot.is_some() {
        let tracing = options.tracing.as_mut().filter(|tracing| !tracing.malloc);
        tracing
            .ok_or(UsageError("a snapshot needs -e alloc; `phpbpf heap` takes one without tracing".into()))?
            .snapshot = true;
    }
    options.native |= args.output.view() == View::Runtime;
    let explains = snapshot.is_some() && plan.asks_about_snapshot();
    if explains { plan.expect_snapshot() } else { plan.expect(&metrics(&options)) }?;
    if plan.needs_requests() && options.counting == Counting::IfCheap {
        options.counting = Counting::Always;
    }
    let recording = plan.take_recording();
    let is_tracing = options.tracing.is_some();

    with_session(options, async |session| {
        // Reports are drawn from the recording at the end, so memory stays flat however long this runs.
        let has_reports = plan.uses_stdout() || !plan.paths().is_empty();
        let replays = has_reports && !explains;
        let mut spool = Spool::open(recording.as_deref(), replays)?;
        let summary = record(session, &mut spool, is_tracing).await?;
        // Where a failure to write has ended the capture, PHP may have been yet to come.
        if summary.is_empty() && !spool.has_failed() {
            session.require_php()?;
        }
        let mut outcomes = Outcomes::default();
        let source = spool.finish(&mut outcomes);
        if let Some(path) = &snapshot {
            let taken = session.take_snapshot().context("no snapshot was taken: no script ran on a traced main thread");
            if let Some(taken) = outcomes.keep(taken) {
                outcomes.keep(keep::save(&taken, path, u64::MAX));
                if explains && has_reports {
                    outcomes.keep(plan.explain(&taken));
                }
            }
        }
        if let Some(source) = source {
            let paths = plan.paths();
            if outcomes.keep(plan.run(vec![source])).is_some() {
                paths.iter().for_each(|path| outcomes.note(path, Ok(())));
            }
        }
        outcomes.finish()?;

        if summary.is_empty() {
            log::warn!("no samples: {}", session.explain_silence());
        }
        match written.is_empty() {
            true if snapshot.is_some() && !uses_stdout => log::info!("Traced {summary}"),
            true => log::info!("Wrote to stdout: {summary}"),
            false => log::info!("Wrote {}: {summary}", written.join(", ")),
        }
        Ok(())
    })
}

/// What a capture will hold, the default first.
fn metrics(options: &CaptureOptions) -> Vec<Metric> {
    if options.tracing.is_some() {
        return Metric::OF_ALLOC_TRACE.to_vec();
    }
    let held = [
        (options.wall, Metric::Wall),
        (options.cpu, Metric::Cpu),
        (options.wall, Metric::Wait),
        (options.collections, Metric::Gc),
        (options.exceptions, Metric::Exceptions),
        (options.watching.is_some(), Metric::Accesses),
    ];
    held.into_iter().filter_map(|(is_held, metric)| is_held.then_some(metric)).collect()
}

async fn record(session: &mut Session, spool: &mut Spool, is_tracing: bool) -> Result<CaptureSummary> {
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
        let event = self.spool().stream().map_or(event, |stream| stream.admit(event));
        self.summary.note(names, event);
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
