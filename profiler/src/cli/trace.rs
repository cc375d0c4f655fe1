//! `phpbpf trace`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use profiler_common::extras::MAX_PEEKS;
use profiler_common::key::MAX_NAME;

use super::capture::{CaptureArgs, Purpose, hide_memory_flags};
use super::private::PrivateArgs;
use super::values::one_of;
use crate::capture::ExtrasOptions;
use crate::output::file::{self};
use crate::render::formats::trace::Template;
use crate::trace;
use crate::usage::UsageError;

const AFTER_HELP: &str = "\
Examples:
  sudo phpbpf trace --pid 1234               Print the stacks of one process
  sudo phpbpf trace --pool www --peek '$id'  Show a variable with each stack";

/// Stream each stack as text, in the format of phpspy and reli
#[derive(Debug, clap::Args)]
#[group(id = "trace")]
#[command(after_help = AFTER_HELP)]
#[command(mut_args = hide_memory_flags)]
#[command(
    mut_arg("event", |arg| arg.default_value("wall").help("What to capture: cpu, wall (waits too), io (each query, cache or HTTP call), exception or gc (the cycle collector)")),
    mut_arg("duration", |arg| arg.help("Stop after this long, such as 30s; otherwise at Ctrl-C, or when the --pid or the command ends")),
    mut_arg("depth", |arg| arg.short('d'))
)]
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
    let purpose = Purpose::Trace {
        extras: ExtrasOptions { private: args.private.private(), peeks: args.peek.clone() },
        rate: args.sleep_ns.map(|period| (1e9 / f64::from(period)).round() as u32),
    };
    let options = args.capture.options(purpose, &args.url, file::is_stdout(&args.output))?;
    if args.peek.len() > MAX_PEEKS {
        bail!(UsageError(format!("--peek takes at most {MAX_PEEKS} variables; `phpbpf dump --locals` shows all")));
    }
    file::check(&args.output)?;
    trace::run(options, &args.output, args.template)
}
