//! `phpbpf record`: a capture into a recording, and then the reports of it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::capture::{CaptureOptions, Mode, with_session};
use crate::output::file;
use crate::output::outcomes::Outcomes;
use crate::recording::recorder::record;
use crate::recording::spool::Spool;
use crate::render::views::findings;
use crate::report::{Input, Plan, keep};

/// `snapshot` is where the snapshot goes, if one is among the outputs.
pub fn run(options: CaptureOptions, mut plan: Plan, snapshot: Option<PathBuf>) -> Result<ExitCode> {
    let uses_stdout = plan.uses_stdout();
    let written: Vec<_> = plan.paths().iter().map(|path| path.display().to_string()).collect();
    let explains = snapshot.is_some() && plan.asks_about_snapshot();
    if explains { plan.expect_snapshot() } else { plan.expect(&options.metrics()) }?;
    let recording = plan.take_recording();
    let is_tracing = matches!(options.mode, Mode::Trace(_));
    let has_reports = plan.uses_stdout() || !plan.paths().is_empty();
    // A recording that only goes down a pipe is given no copy just for its findings.
    let has_source = has_reports || recording.as_deref().is_some_and(|path| !file::is_stream(path));
    let tells_findings = options.sampling().is_some() && has_source && !plan.prints_findings();
    plan.gives_findings = tells_findings;
    let mut verdict = ExitCode::SUCCESS;

    let status = with_session(options, async |session| {
        // Reports are drawn from the recording at the end, so memory stays flat however long this runs.
        let needs_replay = (has_reports || !plan.limits.is_empty()) && !explains;
        let mut spool = Spool::open(recording.as_deref(), needs_replay)?;
        let summary = record(session, &mut spool, is_tracing).await?;
        // Where a failure to write has ended the capture, PHP may have been yet to come.
        if summary.is_empty() && !spool.has_failed() {
            session.require_php()?;
        }
        let mut outcomes = Outcomes::default();
        let source = spool.finish(&mut outcomes).filter(|_| needs_replay || tells_findings);
        if let Some(path) = &snapshot {
            let taken = session.take_snapshot().context("no snapshot was taken: no script ran on a traced main thread");
            if let Some(taken) = outcomes.keep(taken) {
                outcomes.keep(keep::save(&taken, path, u64::MAX));
                if explains && has_reports {
                    outcomes.keep(plan.explain(&taken));
                }
            }
        }
        let paths = plan.paths();
        let reported =
            source.and_then(|source| outcomes.keep(plan.run(vec![Input::from_file(source, "the recording")])));
        if reported.is_some() {
            paths.iter().for_each(|path| outcomes.add(path, Ok(())));
        }
        outcomes.finish()?;

        let reported = reported.unwrap_or_default();
        let found = reported.findings.iter().filter(|_| tells_findings);
        found.flat_map(findings::first_few).for_each(|line| log::info!("{line}"));
        if summary.is_empty() && reported.verdicts.is_empty() {
            log::warn!("no samples: {}", session.explain_silence());
        }
        match written.is_empty() {
            true if snapshot.is_some() && !uses_stdout => log::info!("Traced {summary}"),
            true if !uses_stdout => log::info!("Recorded {summary}"),
            true => log::info!("Wrote to stdout: {summary}"),
            false => log::info!("Wrote {}: {summary}", written.join(", ")),
        }
        verdict = reported.judge()?;
        Ok(())
    })?;
    // A command that has failed has done only a part of its work.
    Ok(if status == ExitCode::SUCCESS { verdict } else { status })
}
