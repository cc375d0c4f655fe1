//! `phpbpf trace`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use profiler_common::extras::{MAX_NAME, MAX_PEEKS};

use super::capture::{CaptureArgs, hide_access_flags, with_session};
use super::private::PrivateArgs;
use super::shaping::one_of;
use crate::capture::{ExtrasOptions, Session};
use crate::model::{CaptureSummary, Dictionary, Event, Sink, Time};
use crate::output::background::BackgroundWriter;
use crate::output::file::{self, GrowingFile};
use crate::render::formats::trace::{LiveTrace, Template};
use crate::usage::UsageError;

/// Traces are written when this many bytes of them wait, and at each tick.
const BATCH: usize = 64 << 10;

/// Stream each stack as text, in the format of phpspy and reli
#[derive(Debug, clap::Args)]
#[group(id = "trace")]
#[command(mut_args = hide_access_flags)]
#[command(mut_arg("event", |arg| arg.default_value("wall")), mut_arg("depth", |arg| arg.short('d')))]
pub struct Args {
    /// Write to FILE; `-` is stdout
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// How each stack is written
    #[arg(short, long, value_parser = one_of::<Template>(), default_value_t)]
    template: Template,

    /// Nanoseconds between samples, in place of --rate
    #[arg(short, long, value_name = "NS", conflicts_with = "rate")]
    #[arg(value_parser = clap::value_parser!(u32).range(100_000..=1_000_000_000))]
    sleep_ns: Option<u32>,

    /// Only requests whose path matches
    #[arg(long, value_name = "RE")]
    url: Vec<regex::Regex>,

    /// Show a variable, such as '$id': that of the innermost call that has it, or else the global. Repeatable
    #[arg(long, value_name = "$NAME", value_parser = variable, help_heading = "Private data")]
    peek: Vec<String>,

    #[command(flatten)]
    private: PrivateArgs,

    /// These three are reli's, and have no job under BPF.
    #[arg(short = 'T', long, hide = true)]
    threads: Option<u32>,
    #[arg(short = 'r', long, hide = true)]
    max_retries: Option<u32>,
    #[arg(short = 'S', long, hide = true)]
    stop_process: Option<Option<String>>,

    #[command(flatten)]
    capture: CaptureArgs,
}

fn variable(text: &str) -> Result<String, String> {
    let name = text.strip_prefix('$').unwrap_or(text);
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_name || !(1..=MAX_NAME).contains(&name.len()) {
        return Err(format!("give a name of up to {MAX_NAME} ASCII letters and digits, in single quotes: '$id'"));
    }
    Ok(name.to_owned())
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut options = args.capture.options(&args.url, file::is_stdout(&args.output))?;
    if options.tracing.is_some() {
        bail!(UsageError("trace shows samples, not allocations; use `phpbpf record` for those".to_owned()));
    }
    args.capture.refuse_access("trace")?;
    if args.peek.len() > MAX_PEEKS {
        bail!(UsageError(format!("--peek takes at most {MAX_PEEKS} variables; `phpbpf dump --locals` shows all")));
    }
    file::check(&args.output)?;
    options.rate = args.sleep_ns.map_or(options.rate, |period| (1e9 / f64::from(period)).round() as u32);
    options.extras = Some(ExtrasOptions { private: args.private.private(), peeks: args.peek.clone() });

    with_session(options, async |session| {
        let cannot_write = || file::cannot_write(&args.output);
        let (file, mut growing) = GrowingFile::begin(&args.output)?;
        growing.review(session.has_seen_php(), false).with_context(cannot_write)?;
        let out = BackgroundWriter::new(file)?;
        let mut printer =
            Printer { out, template: args.template, waiting: String::new(), summary: CaptureSummary::default() };
        session.start(&mut printer)?;
        print(session, &mut printer, &mut growing).await.with_context(cannot_write)?;
        if printer.summary.is_empty() {
            session.require_php()?;
            log::warn!("no samples: {}", session.explain_silence());
        }
        growing.place().with_context(cannot_write)?;
        let written = if file::is_stdout(&args.output) { "to stdout".into() } else { args.output.to_string_lossy() };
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

impl Printer {
    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(std::mem::take(&mut self.waiting).as_bytes())?;
        self.out.flush()
    }
}

impl Sink for Printer {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        let event = self.out.admit(event);
        self.summary.note(names, event);
        let Event::Sample(sample) = event else { return Ok(()) };
        let trace = LiveTrace::new(names, &sample);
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
}
