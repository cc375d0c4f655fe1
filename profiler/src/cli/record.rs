//! `phpbpf record`

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::capture::{CaptureArgs, with_session};
use super::output::OutputArgs;
use crate::capture::{Counting, Options, Session};
use crate::profile::{About, Dictionary, Event, Metric, Sink};
use crate::recording::Writer;
use crate::render::View;
use crate::report::{Input, Outlet, default_stem, keep, output};
use crate::usage::Usage;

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
        tracing.ok_or(Usage("a snapshot needs -e alloc; `phpbpf heap` takes one without tracing".into()))?.snapshot =
            true;
    }
    options.native |= args.output.view() == View::Runtime;
    let explains = snapshot.is_some() && plan.asks_about_snapshot();
    if explains { plan.expect_snapshot() } else { plan.expect(&metrics(&options)) }?;
    if plan.needs_requests() && options.counting == Counting::IfCheap {
        options.counting = Counting::Always;
    }
    let (recording, is_tracing) = (plan.take_recording(), options.tracing.is_some());

    with_session(options, async |session| {
        // Reports are drawn from the recording at the end, so memory stays flat however long this runs.
        let has_reports = plan.uses_stdout() || !plan.paths().is_empty();
        let replays = has_reports && !explains;
        let mut spool = Spool::open(recording.as_deref(), replays)?;
        let about = record(session, &mut spool, is_tracing).await?;
        if let Some(refusal) = session.refusal().filter(|_| about.is_empty()) {
            bail!("nothing was captured: {refusal}");
        }
        let saved = snapshot.as_deref().map(|path| {
            let taken =
                session.take_snapshot().context("no snapshot was taken: no script ran on a traced main thread")?;
            let saved = keep::save(&taken, path, u64::MAX);
            if explains && has_reports {
                plan.explain(&taken)?;
            }
            saved
        });
        if let Some(file) = spool.file.filter(|_| replays) {
            plan.run(vec![Input::from_file(file, "the recording")])?;
        }

        if about.is_empty() {
            log::warn!("no samples: {}", session.explain_silence());
        }
        match written.is_empty() {
            true if snapshot.is_some() && !uses_stdout => log::info!("Traced {about}"),
            true => log::info!("Wrote to stdout: {about}"),
            false => log::info!("Wrote {}: {about}", written.join(", ")),
        }
        saved.transpose().map(drop)
    })
}

/// What a capture will hold, the default first.
fn metrics(options: &Options) -> Vec<Metric> {
    if options.tracing.is_some() {
        return Metric::OF_HEAP.to_vec();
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

async fn record(session: &mut Session, spool: &mut Spool, is_tracing: bool) -> Result<About> {
    let failure = format!("{}; what was written before can still be read", spool.cannot_write);
    let failed = || failure.clone();
    let mut recorder = Recorder { writer: Writer::new(spool).with_context(failed)?, about: About::default() };
    session.start(&mut recorder)?;
    let mut progress = Progress(io::stderr().is_terminal() && !session.has_command());
    while session.advance(&mut recorder).await.with_context(failed)?.is_none() {
        recorder.writer.flush().with_context(failed)?;
        if session.forget_if_large().is_some() {
            recorder.writer.forget().with_context(failed)?;
        }
        // A trace with gaps is of no use, and PHP would go on being slowed for it.
        if is_tracing && recorder.stream().is_some_and(Outlet::has_stalled) {
            log::warn!("the output isn't being read, so the trace ends here");
            break;
        }
        progress.show(&recorder.about);
    }
    drop(progress);
    session.finish(&mut recorder).with_context(failed)?;
    recorder.stream().map_or(Ok(()), Outlet::finish).with_context(failed)?;
    Ok(recorder.about)
}

struct Recorder<'a> {
    writer: Writer<&'a mut Spool>,
    about: About,
}

impl Recorder<'_> {
    fn stream(&mut self) -> Option<&mut Outlet> {
        self.writer.get_mut().stream.as_mut()
    }
}

impl Sink for Recorder<'_> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        let event = self.stream().map_or(event, |stream| stream.admit(event));
        self.about.note(names, event);
        self.writer.accept(names, event)
    }
}

/// Where the recording goes as it is made.
struct Spool {
    /// A pipe or device that was asked for.
    stream: Option<Outlet>,
    /// The file that was asked for, or else a temporary one, where reports are to be drawn from it.
    file: Option<File>,
    cannot_write: String,
}

impl Spool {
    fn open(path: Option<&Path>, has_reports: bool) -> Result<Self> {
        let asked = path.map(output::create_recording).transpose()?;
        let cannot_write = output::cannot_write(&path.map_or_else(std::env::temp_dir, PathBuf::from));
        if path.is_some_and(|path| !output::is_stream(path)) {
            return Ok(Self { stream: None, file: asked, cannot_write });
        }
        let temporary = has_reports.then(tempfile::tempfile).transpose();
        let file = temporary.context("can't make a temporary file; set TMPDIR to a writable directory")?;
        Ok(Self { stream: asked.map(Outlet::new).transpose()?, file, cannot_write })
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.iter_mut().try_for_each(|stream| stream.write_all(bytes))?;
        self.file.iter_mut().try_for_each(|file| file.write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.iter_mut().try_for_each(Outlet::flush)
    }
}

/// A line on the terminal that is rewritten in place.
struct Progress(bool);

impl Progress {
    fn show(&mut self, about: &About) {
        if self.0 {
            // With wrapping on, a line wider than the terminal would scroll.
            let _ = io::stderr().write_all(format!("\x1b[K\x1b[?7l{about}\x1b[?7h\r").as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.0 {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
