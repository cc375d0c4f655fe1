//! Everything that goes to stderr, and the exit status of a failure.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::stderr;
pub use crate::usage::UsageError;

/// `info!` is a plain line for the user, `warn!` a warning, and `debug!` appears under `-v`.
struct Stderr;

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        ["phpbpf", "profiler_ebpf"].iter().any(|ours| metadata.target().starts_with(ours))
    }

    fn log(&self, record: &Record<'_>) {
        let prefix = match record.level() {
            _ if !self.enabled(record.metadata()) => return,
            _ if record.target().starts_with("profiler_ebpf") => "bpf: ",
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info => "",
            Level::Debug | Level::Trace => "debug: ",
        };
        let line = format!("{prefix}{}\n", record.args());
        match HELD.lock().as_deref_mut() {
            Ok(Some(held)) if held.len() < MAX_HELD => held.push_str(&line),
            Ok(Some(_)) => {}
            _ => stderr::write(line),
        }
    }

    fn flush(&self) {}
}

static HELD: Mutex<Option<String>> = Mutex::new(None);
const MAX_HELD: usize = 1 << 20;

/// Keeps messages off the terminal, while something else draws on it, until it is dropped.
pub struct HeldMessages(());

pub fn hold() -> HeldMessages {
    if let Ok(mut held) = HELD.lock() {
        *held = io::stderr().is_terminal().then(String::new);
    }
    HeldMessages(())
}

impl Drop for HeldMessages {
    fn drop(&mut self) {
        let held = HELD.lock().ok().and_then(|mut held| held.take());
        stderr::write(held.unwrap_or_default());
    }
}

pub fn init(verbose: bool) {
    let _ = log::set_logger(&Stderr);
    log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Info });
}

/// Reports a failure. A closed pipe is the reader's choice, and ends the run quietly.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    log::error!("{error:#}");
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
