//! Carries out a plan: one pass over the inputs feeds every output.

use std::collections::BTreeSet;
use std::io::{self, BufWriter};
use std::path::Path;

use anyhow::{Context, ensure};

use super::meters::{Measured, Meters};
use super::query::{EventOrigin, MetricSums, Needs, Scan, list};
use super::{Input, Plan, Query, Reported, counts};
use crate::analysis::allocations::behaviour::{AllocAnalysis, AllocResults};
use crate::analysis::budgets::TracedPeaks;
use crate::analysis::shape::{Shape, Shaper};
use crate::model::{CaptureSummary, Dictionary, Event, Metric, Profile};
use crate::output::file::{self, Commit};
use crate::output::messages::is_closed_pipe;
use crate::output::outcomes::Outcomes;
use crate::render::views::memory::MemoryView;
use crate::render::{Format, RenderOptions, Renderer, Results, Stream};
use crate::snapshot::retention::Digest;
use crate::usage::UsageError;

impl Plan {
    /// Merges the inputs into every output, and says what the reports cover.
    pub fn run(self, inputs: Vec<Input>) -> anyhow::Result<Reported> {
        self.refuse_to_overwrite(&inputs)?;
        match (inputs.iter().find(|input| input.is_snapshot()), inputs.len()) {
            (Some(input), 1) => {
                Ok(Reported { summary: self.explain(&self.read_snapshot(input)?)?, ..Reported::default() })
            }
            (Some(input), _) => {
                let name = &input.name;
                Err(UsageError(format!("{name} is a snapshot, which can't be merged; give it alone, or use `diff`"))
                    .into())
            }
            (None, _) => {
                self.refuse_snapshot_flags()?;
                self.merge(&inputs, None)
            }
        }
    }

    /// `digest` is of the snapshot that the inputs were drawn from, if they were.
    pub(super) fn merge(&self, inputs: &[Input], digest: Option<&Digest>) -> anyhow::Result<Reported> {
        let mut outcomes = Outcomes::default();
        let merged = self.write_merged(inputs, digest, &mut outcomes);
        let reported = outcomes.keep(merged).unwrap_or_default();
        match outcomes.finish() {
            // The verdicts still have to reach the exit status.
            Err(error) if !reported.verdicts.is_empty() && is_closed_pipe(&error) => Ok(reported),
            finished => finished.map(|()| reported),
        }
    }

    /// Its own failure is that of every output that `outcomes` doesn't have.
    fn write_merged(
        &self,
        inputs: &[Input],
        digest: Option<&Digest>,
        outcomes: &mut Outcomes,
    ) -> anyhow::Result<Reported> {
        let needs_metric = self.outputs.iter().any(|(_, format)| matches!(format.renderer(), Renderer::OneMetric(_)));
        let has = |format| self.has(format);
        let routes = self.options.view.has_routes() || self.judges_runs();
        let mut scan = Scan::new(&self.query, inputs, Needs { metric: needs_metric, routes })?;
        Scan::fold_routes(&mut [&mut scan])?;
        scan.metric.map_or(Ok(()), |metric| self.check_metric(metric))?;
        let mut streams = Vec::new();
        for (path, format) in &self.outputs {
            let opened = self.open(path, *format, self.mode(*format, digest.is_some()), &scan);
            streams.extend(outcomes.keep(opened.with_context(|| file::cannot_write(path))).flatten());
        }
        let has_sums = self.outputs.iter().any(|(_, format)| matches!(format.renderer(), Renderer::Sums(_)));

        let mut shaper = Shaper::new(self.query.shape.clone(), scan.window());
        let mut sums = MetricSums::default();
        let analysis =
            (self.options.view.needs_alloc_trace() || has(Format::Html)).then(|| AllocAnalysis::new(&self.query.shape));
        let mut observers = (analysis, (!self.limits.is_empty()).then(TracedPeaks::default));
        let mut meters = Meters::new(self, scan.window());
        let any_has_calls = scan.has_calls;
        let mut lacks_calls = false;
        let mut scanned = scan.run(&mut observers, |names, event, origin| {
            if let Event::Start(capture) = event {
                lacks_calls = any_has_calls && !names.captures[capture].has_calls;
            }
            // Beside requests whose calls were recorded, this one would seem to have made none.
            let is_unlike = lacks_calls && matches!(event, Event::Completed(_));
            let shaped = if origin == EventOrigin::Trace || is_unlike { None } else { shaper.shape(names, event) };
            if let Some(shaped) = shaped {
                sums.add(shaper.names(), shaped);
                meters.add((names, event), shaper.names(), shaped);
            }
            let mut index = 0;
            while let Some(stream) = streams.get_mut(index) {
                let accepted = match origin == EventOrigin::Derived && stream.shaper.is_some() {
                    true => Ok(()),
                    false => stream.accept((names, event), shaped.map(|shaped| (shaper.names(), shaped))),
                };
                if accepted.is_ok() {
                    index += 1;
                    continue;
                }
                let path = streams.remove(index).path;
                let failure = accepted.with_context(|| file::cannot_write(path));
                // With no output left, the rest of the input isn't read.
                if streams.is_empty() && !has_sums && self.limits.is_empty() {
                    return failure;
                }
                outcomes.add(path, failure);
            }
            Ok(())
        })?;
        ensure!(!inputs.iter().all(Input::is_unreadable), "no recording can be read; the warnings say why");

        // A recording keeps every metric.
        let only_records = self.outputs.iter().all(|&(_, format)| format == Format::Recording);
        // Lines are no functions, so they have no calls.
        let counted = sums.counted_beside(scanned.metric, &shaper).filter(|_| !self.query.shape.lines);
        let is_used =
            |metrics: &BTreeSet<Metric>| only_records || counted.is_some() && metrics.contains(&Metric::Calls);
        for (name, metrics) in scanned.left_out.iter().filter(|(_, metrics)| !is_used(metrics)) {
            let metric = scanned.metric;
            let metrics = list(metrics);
            log::warn!("{name} adds nothing to a report of {metric}, since its metric is {metrics}; see --metric");
        }
        self.check_calls(sums.has_calls())?;
        self.check_view(scanned.has_traces)?;
        self.check_metric(scanned.metric)?;
        let Query { selection, shape, .. } = &self.query;
        let narrows = selection.cuts_time() || !shape.focus.is_empty() || !shape.ignore.is_empty();
        ensure!(
            self.limits.is_empty() || shape.focus.is_empty() || sums.has_samples(),
            "--fail-if can't be judged: --focus matches no function that was recorded"
        );
        if (scanned.has_traces || scanned.metric == Metric::Accesses) && narrows && has(Format::Recording) {
            log::warn!(
                "a recording keeps each trace whole; give --from, --to, --focus and the like when reporting on it"
            );
        }

        let (analysis, peaks) = observers;
        let accesses = std::mem::take(&mut scanned.accesses);
        let results = AllocResults { accesses, ..analysis.map(AllocAnalysis::finish).unwrap_or_default() };
        let recorded = streams.first().filter(|_| only_records && !scanned.left_out.is_empty());
        let recorded = recorded.map(|stream| stream.written.clone());
        let measured = meters.finish(&scanned, &peaks.unwrap_or_default(), shaper.names());
        // It can be large, and nothing needs it from here on.
        scanned.names = Dictionary::default();
        let mut profile = sums.profile(&shaper, &scanned);
        let counts = counted.map(|counted| counts::beside(scanned.metric, counted, &self.query, inputs));
        profile.counts = counts.transpose()?.map(Box::new);
        let has_alloc = scanned.alloc.traces > 0 || !results.accesses.classes.is_empty();
        let beside = Results {
            profile: &profile,
            alloc: has_alloc.then_some((&scanned.alloc, &results)),
            owners: measured.owners.as_ref(),
            owners_by_route: &measured.owners_by_route,
            findings: measured.findings.as_ref(),
            digest,
            checkouts: &self.checkouts,
            history: self.history.as_ref(),
            hides_frames: !shape.show.is_empty() || !shape.hide.is_empty(),
            options: &self.options,
        };
        for stream in streams {
            let path = stream.path;
            outcomes.add(path, stream.finish(shaper.names(), &beside).with_context(|| file::cannot_write(path)));
        }
        self.check_frames(&profile)?;
        // So can the shaper's tables.
        let shaper = Measured::has(self.options.view).then_some(shaper);
        self.write_sums(&profile, &results, shaper.as_ref().map(|shaper| (&measured, shaper.names())), outcomes);
        let Measured { findings, verdicts, .. } = measured;
        Ok(Reported { summary: recorded.unwrap_or(profile.summary), findings, verdicts })
    }

    fn open<'a>(
        &self,
        path: &'a Path,
        format: Format,
        mode: u32,
        scan: &Scan<'_>,
    ) -> io::Result<Option<Streaming<'a>>> {
        let is_recording = format == Format::Recording;
        let begin = || file::begin(path, mode);
        let (stream, commit, only) = match format.renderer() {
            Renderer::Sums(_) => return Ok(None),
            Renderer::OneMetric(new) => {
                let (file, commit) = begin()?;
                let metric = scan.metric.unwrap_or(Metric::Cpu);
                (new(BufWriter::new(file), metric)?, commit, Some(metric))
            }
            Renderer::Everything(new) => {
                let (file, commit) = begin()?;
                (new(BufWriter::new(file), self.query.metric)?, commit, None)
            }
        };
        let lossless = Shape { lines: false, opcodes: true, ..self.query.shape.clone() };
        let shaper = is_recording.then(|| Shaper::new(lossless, scan.window()).keeping_waits());
        Ok(Some(Streaming { path, stream, commit, only, shaper, written: CaptureSummary::default() }))
    }

    fn write_sums(
        &self,
        profile: &Profile,
        results: &AllocResults,
        measured: Option<(&Measured, &Dictionary)>,
        outcomes: &mut Outcomes,
    ) {
        let reversed = self.query.reversed().map(|groups| profile.reversed(groups));
        for (path, format) in self.files_first() {
            let mode = self.mode(format, profile.summary.is_snapshot());
            let written = if let Some(view) = MemoryView::of(self.options.view).filter(|view| format.shows(view.view)) {
                file::write(path, mode, |out| view.write(format, (profile, results), &self.options, out))
            } else if let Some((measured, names)) = measured.filter(|_| format.shows(self.options.view)) {
                file::write(path, mode, |out| measured.write(format, (profile, names), &self.options, out))
            } else if let Renderer::Sums(write) = format.renderer() {
                let reversed = reversed.as_ref().filter(|_| format.can_reverse(self.options.view));
                let options = RenderOptions { reversed: reversed.and(self.query.reversed()), ..self.options };
                file::write(path, mode, |out| write(reversed.unwrap_or(profile), &options, out))
            } else {
                continue;
            };
            outcomes.add(path, written);
        }
    }

    /// A reader who is slow, or has stopped, should delay no file.
    pub(super) fn files_first(&self) -> Vec<(&Path, Format)> {
        let mut outputs: Vec<_> = self.outputs.iter().map(|(path, format)| (path.as_path(), *format)).collect();
        outputs.sort_by_key(|(path, _)| file::is_stream(path));
        outputs
    }
}

/// An output that is written as events arrive.
struct Streaming<'a> {
    path: &'a Path,
    stream: Box<dyn Stream>,
    commit: Commit,
    only: Option<Metric>,
    /// A recording has its own, which keeps opcodes and plain names for later reports to choose from.
    shaper: Option<Shaper>,
    written: CaptureSummary,
}

impl Streaming<'_> {
    fn accept(&mut self, unshaped: (&Dictionary, Event), shaped: Option<(&Dictionary, Event)>) -> io::Result<()> {
        let shaped = match &mut self.shaper {
            Some(shaper) => shaper.shape(unshaped.0, unshaped.1).map(|event| (shaper.names(), event)),
            None => shaped,
        };
        match shaped {
            Some((_, Event::Sample(sample))) if self.only.is_some_and(|only| only != sample.metric) => Ok(()),
            Some((names, event)) => {
                self.written.add_event(names, event);
                self.stream.accept(names, event)
            }
            None => Ok(()),
        }
    }

    fn finish(self, names: &Dictionary, results: &Results<'_>) -> io::Result<()> {
        self.stream.finish(self.shaper.as_ref().map_or(names, Shaper::names), results)?;
        self.commit.finish()
    }
}
