//! The outputs of a run, checked before any work is done.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::{Input, Query};
use crate::analysis::budgets::Limit;
use crate::analysis::runtime::has_native_frames;
use crate::model::{Metric, Profile};
use crate::output::file;
use crate::render::{Format, HistoryView, RenderOptions, View};
use crate::source::Checkout;
use crate::usage::UsageError;

#[derive(Debug)]
pub struct Plan {
    pub(super) outputs: Vec<(PathBuf, Format)>,
    pub(super) query: Query,
    pub(super) options: RenderOptions,
    /// Those of `--fail-if`.
    pub limits: Vec<Limit>,
    /// The caller wants the findings, whatever the outputs.
    pub gives_findings: bool,
    /// Those of `--source`.
    pub(super) checkouts: Vec<Checkout>,
    pub(super) history: Option<HistoryView>,
}

impl Plan {
    pub fn new(
        paths: &[PathBuf],
        format: Option<Format>,
        query: Query,
        options: RenderOptions,
    ) -> Result<Self, UsageError> {
        if format.is_some() && paths.len() > 1 {
            return Err(UsageError(
                "--format needs a single -o; with several, each extension picks its format".to_owned(),
            ));
        }
        let mut outputs = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            if paths[..index].iter().any(|earlier| std::path::absolute(earlier).ok() == std::path::absolute(path).ok())
            {
                return Err(UsageError(format!("-o {} is given twice; give each output its own path", path.display())));
            }
            file::check(path)?;
            let format = format.map_or_else(|| format_of(path), Ok)?;
            if format.is_binary() && file::is_stdout(path) && io::stdout().is_terminal() {
                return Err(UsageError(format!("{format} is binary and stdout is a terminal; name a file with -o")));
            }
            outputs.push((path.clone(), format));
        }

        let view = options.view;
        if view != View::default()
            && !outputs.iter().any(|(_, format)| format.shows(view) || (view.has_tab() && *format == Format::Html))
        {
            let formats = match view {
                _ if view.has_chart() => "text, JSON, SVG or HTML",
                _ if view.has_tab() => "text, JSON or HTML",
                _ => "text or JSON",
            };
            return Err(UsageError(format!("--view {view} needs a {formats} output; add `-o -`")));
        }
        if options.paths && outputs.iter().all(|&(_, format)| format != Format::Html) {
            return Err(UsageError("--paths puts paths into the HTML report; add `-o report.html`".to_owned()));
        }
        if view == View::Waterfall && query.selection.request.is_none() {
            let fix = "add `--request ID` with an id from `--view slowest`, or `--request slowest`";
            return Err(UsageError(format!("--view waterfall shows one request; {fix}")));
        }
        if query.reverse && !outputs.iter().any(|(_, format)| format.can_reverse(view)) {
            return Err(UsageError(
                "--reverse needs an output with call paths: flamegraph, folded, speedscope, or --view tree".to_owned(),
            ));
        }
        let plan = Self::unchecked(outputs, query, options);
        plan.query.metric.map_or(Ok(()), |metric| plan.check_metric(metric))?;
        Ok(plan)
    }

    pub(super) fn unchecked(outputs: Vec<(PathBuf, Format)>, query: Query, options: RenderOptions) -> Self {
        Self {
            outputs,
            query,
            options,
            limits: Vec::new(),
            gives_findings: false,
            checkouts: Vec::new(),
            history: None,
        }
    }

    /// The HTML report is to have the code that is in these directories.
    pub fn with_source(self, directories: &[PathBuf]) -> Result<Self, UsageError> {
        if !directories.is_empty() && !self.has(Format::Html) {
            return Err(UsageError("--source puts code into the HTML report; add `-o report.html`".to_owned()));
        }
        let checkouts = directories.iter().map(|directory| Checkout::open(directory)).collect::<Result<_, _>>()?;
        Ok(Self { checkouts, ..self })
    }

    /// Fails now if the reports could not be drawn from a capture of these metrics, the default first.
    pub fn expect(&self, metrics: &[Metric]) -> Result<(), UsageError> {
        self.refuse_snapshot_flags()?;
        let metric = self.query.metric.or(metrics.first().copied()).unwrap_or(Metric::Cpu);
        if !metrics.contains(&metric) {
            let names: Vec<_> = metrics.iter().map(Metric::to_string).collect();
            let source = metric.source();
            let names = names.join(", ");
            let cause = format!("this event has no {metric} metric, which comes from `phpbpf {source}`");
            return Err(UsageError(format!("{cause}; --metric can be {names}")));
        }
        if let Some(mark) = self.query.selection.marks().next().filter(|_| !metric.needs_alloc_trace()) {
            return Err(UsageError(format!(
                "{mark} is a mark, which only `-e alloc` records; give an offset such as 5s"
            )));
        }
        if let Some(limit) = self.limits.iter().find(|limit| !limit.measure.is_among(metrics)) {
            let Limit { measure, .. } = limit;
            let cause = format!("--fail-if '{limit}' needs {measure}, which this capture wouldn't have");
            let apart = if metrics.iter().any(|metric| metric.distorts_time()) { ", in a run of its own" } else { "" };
            return Err(UsageError(format!("{cause}; {}{apart}", measure.advice())));
        }
        self.check_calls(metrics.contains(&Metric::Io))?;
        self.check_view(metric.needs_alloc_trace())?;
        self.check_metric(metric)
    }

    pub(super) fn check_view(&self, has_traces: bool) -> Result<(), UsageError> {
        match self.options.view {
            view if view.needs_alloc_trace() && !has_traces => {
                Err(UsageError(format!("--view {view} needs a trace of the allocator; record one with `-e alloc`")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_calls(&self, has_calls: bool) -> Result<(), UsageError> {
        let flag = match self.options.view {
            _ if has_calls => return Ok(()),
            View::Io => "--view io",
            _ if self.query.shape.statements => "--statements",
            _ => return Ok(()),
        };
        Err(UsageError(format!("{flag} needs the calls to other servers; record them with `-e wall` or `-e io`")))
    }

    pub(super) fn check_frames(&self, profile: &Profile) -> Result<(), UsageError> {
        if self.options.view == View::Runtime && !profile.total().is_zero() && !has_native_frames(profile) {
            return Err(UsageError(
                "--view runtime needs C frames, and these samples have none; record with --native".into(),
            ));
        }
        Ok(())
    }

    pub(super) fn check_metric(&self, metric: Metric) -> Result<(), UsageError> {
        let view = self.options.view;
        if view == View::Runtime && metric != Metric::Cpu {
            return Err(UsageError(format!("--view runtime splits CPU time, not {metric}; drop --metric")));
        }
        if view == View::Access && metric != Metric::Accesses {
            return Err(UsageError(format!(
                "--view {view} needs accesses, not {metric}; record them with `-e access`"
            )));
        }
        if view.needs_alloc_trace() && !metric.needs_alloc_trace() {
            return Err(UsageError(format!(
                "--view {view} is about memory, not {metric}; record with `-e alloc`, and use `--metric live`"
            )));
        }
        let is_untimed = metric.distorts_time() || metric == Metric::Accesses;
        if view == View::Findings && (is_untimed || metric == Metric::Samples) {
            return Err(UsageError(format!("--view {view} is about time, not {metric}; record with `-e wall`")));
        }
        if view.is_of_requests() && is_untimed {
            return Err(UsageError(format!("--view {view} is about time, not {metric}; use `--group-by url`")));
        }
        self.outputs
            .iter()
            .find_map(|(_, format)| format.objection_to(metric))
            .map_or(Ok(()), |cause| Err(UsageError(cause)))
    }

    /// Removes the first recording, for a caller that writes it as events arrive.
    pub fn take_recording(&mut self) -> Option<PathBuf> {
        self.take(Format::Recording)
    }

    pub(super) fn take(&mut self, wanted: Format) -> Option<PathBuf> {
        let index = self.outputs.iter().position(|&(_, format)| format == wanted)?;
        Some(self.outputs.remove(index).0)
    }

    /// Text shows the `n` costliest functions and nothing else.
    pub fn only_costliest(&mut self, n: usize) {
        self.options.brief = Some(n);
    }

    /// Whether the reports depend on each request's being counted and timed.
    pub fn needs_requests(&self) -> bool {
        let selection = &self.query.selection;
        let is_of_requests = self.options.view.is_of_requests() || self.options.view == View::Findings;
        is_of_requests || selection.slower_than.is_some() || selection.request.is_some() || !self.limits.is_empty()
    }

    pub(super) fn has(&self, wanted: Format) -> bool {
        self.outputs.iter().any(|&(_, format)| format == wanted)
    }

    pub(super) fn needs_findings(&self) -> bool {
        self.gives_findings || self.options.view == View::Findings || self.has(Format::Html)
    }

    /// Whether it looks at each request and script by itself.
    pub fn judges_runs(&self) -> bool {
        self.needs_findings() || !self.limits.is_empty()
    }

    /// Whether the findings are on stdout.
    pub fn prints_findings(&self) -> bool {
        self.options.view == View::Findings && self.uses_stdout()
    }

    pub fn uses_stdout(&self) -> bool {
        self.outputs.iter().any(|(path, _)| file::is_stdout(path))
    }

    /// That of an output's file.
    pub(super) fn mode(&self, format: Format, is_of_snapshot: bool) -> u32 {
        let lists_requests = matches!(format, Format::Text | Format::Json)
            && matches!(self.options.view, View::Slowest | View::Waterfall);
        let is_private_page = format == Format::Html && (self.options.paths || !self.checkouts.is_empty());
        if format.holds_paths(is_of_snapshot) || lists_requests || is_private_page || self.query.values {
            file::PRIVATE
        } else {
            file::PUBLIC
        }
    }

    /// The files that will be written; stdout is not one.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.outputs.iter().map(|(path, _)| path.clone()).filter(|path| !file::is_stdout(path)).collect()
    }

    pub(super) fn refuse_to_overwrite(&self, inputs: &[Input]) -> Result<(), UsageError> {
        match self.paths().iter().find(|path| inputs.iter().any(|input| input.is_at(path))) {
            Some(path) => Err(UsageError(format!("{} is an input too; choose another path with -o", path.display()))),
            None => Ok(()),
        }
    }
}

fn format_of(path: &Path) -> Result<Format, UsageError> {
    Format::of_path(path).or(file::is_stream(path).then_some(Format::Text)).ok_or_else(|| {
        let known: Vec<_> = Format::VARIANTS.iter().map(|format| format.extensions()[0]).collect();
        UsageError(format!("the name {} picks no format; use --format, or one of {}", path.display(), known.join(" ")))
    })
}
