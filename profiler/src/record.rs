//! `phpbpf record`: a capture into a recording, and then the reports of it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::capture::{CaptureOptions, with_session};
use crate::output::outcomes::Outcomes;
use crate::recording::recorder::record;
use crate::recording::spool::Spool;
use crate::report::{Input, Plan, keep};

/// `snapshot` is where the snapshot goes, if one is among the outputs.
pub fn run(options: CaptureOptions, mut plan: Plan, snapshot: Option<PathBuf>) -> Result<ExitCode> {
    let uses_stdout = plan.uses_stdout();
    let written: Vec<_> = plan.paths().iter().map(|path| path.display().to_string()).collect();
    let explains = snapshot.is_some() && plan.asks_about_snapshot();
    if explains { plan.expect_snapshot() } else { plan.expect(&options.metrics()) }?;
    let recording = plan.take_recording();
    let is_tracing = options.traces_allocations();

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
            if outcomes.keep(plan.run(vec![Input::from_file(source, "the recording")])).is_some() {
                paths.iter().for_each(|path| outcomes.add(path, Ok(())));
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
