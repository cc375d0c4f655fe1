//! Carries out a plan for a heap snapshot.

use std::fs::File;
use std::io::BufWriter;

use anyhow::{Context, anyhow};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Input, Plan};
use crate::model::{CaptureSummary, Dictionary, Event, Metric};
use crate::output::file;
use crate::output::outcomes::Outcomes;
use crate::recording::Writer;
use crate::render::{self, Format, RenderOptions, View};
use crate::snapshot::file::Snapshot;
use crate::snapshot::retention::{Analysis, Digest};
use crate::snapshot::walk::walk;
use crate::usage::UsageError;

impl Plan {
    /// Fails now if the reports could not be drawn from a snapshot.
    pub fn expect_snapshot(&self) -> Result<(), UsageError> {
        let view = self.snapshot_options().view;
        let query = &self.query;
        let shape = &self.query.shape;
        let refuse = |cause: String| Err(UsageError(cause));
        if let Some(metric) = query.metric.filter(|&metric| metric != Metric::Retained) {
            return refuse(format!("a snapshot has no {metric} metric; its only one is retained"));
        }
        if !view.is_of_snapshot() && ![View::Functions, View::Tree].contains(&view) {
            let views = "summary, classes, retainers, cycles, graph, functions and tree";
            return refuse(format!("--view {view} needs a recording; a snapshot's views are {views}"));
        }
        if !self.limits.is_empty() {
            return refuse(
                "--fail-if judges requests and scripts, and a snapshot has none; give a recording".to_owned(),
            );
        }
        if !self.checkouts.is_empty() {
            return refuse("--source shows what each line of code costs, and needs a recording".to_owned());
        }
        if query.selection.needs_times() || shape.opcodes {
            let flags = "--from, --to, --since, --until, --slower-than and --opcodes";
            return refuse(format!("a snapshot is one moment's data; leave out {flags}"));
        }
        let shaping = [
            ("--lines", shape.lines),
            ("--group-by", !shape.group_by.is_empty()),
            ("--focus", !shape.focus.is_empty()),
            ("--ignore", !shape.ignore.is_empty()),
            ("--show", !shape.show.is_empty()),
            ("--hide", !shape.hide.is_empty()),
        ];
        if let Some((flag, _)) = shaping.into_iter().find(|&(_, is_given)| is_given)
            && self.outputs.iter().all(|&(_, format)| !format.draws_retained(view))
        {
            return refuse(format!(
                "--view {view} covers the whole heap and takes no {flag}; that shapes `--view tree`, or an output \
                 such as `-o heap.svg`"
            ));
        }
        let has_sheet = self.outputs.iter().any(|&(_, format)| format.shows(view));
        if query.object.is_some() && !(view == View::Retainers && has_sheet) {
            return refuse(
                "--object narrows the retainers view, in text or JSON; drop --view, or add `-o -`".to_owned(),
            );
        }
        self.check_metric(Metric::Retained)
    }

    /// Analyses a snapshot and writes every output.
    pub fn explain(&self, snapshot: &Snapshot) -> anyhow::Result<CaptureSummary> {
        self.expect_snapshot()?;
        let options = self.snapshot_options();
        self.analyse(snapshot, |analysis| {
            let missing = |id| anyhow!("the snapshot has no object #{id}; `--view retainers` shows some ids");
            let inspected = self.query.object.map(|id| analysis.inspect(id).ok_or_else(|| missing(id))).transpose()?;
            let digest = &analysis.digest;
            let (profiles, sheets): (Vec<_>, Vec<_>) =
                self.files_first().into_iter().partition(|(_, format)| format.draws_retained(options.view));
            let mut outcomes = Outcomes::default();
            if !profiles.is_empty() {
                let outputs = profiles.into_iter().map(|(path, format)| (path.to_owned(), format)).collect();
                let view = if options.view.is_of_snapshot() { View::Functions } else { options.view };
                let plan = Self::unchecked(outputs, self.query.clone(), RenderOptions { view, ..options });
                outcomes.keep(plan.merge(&[self.retained(digest, "the snapshot")?], Some(digest)));
            }
            for (path, format) in sheets.into_iter().filter(|&(_, format)| format.shows(options.view)) {
                let written = file::write(path, self.mode(format, true), |out| {
                    render::views::snapshot::write(&analysis, inspected.as_ref(), format, &options, out)
                });
                outcomes.add(path, written);
            }
            outcomes.finish()?;

            let mut summary = CaptureSummary::default();
            digest.replay(false, &mut |names: &Dictionary, event: Event| {
                summary.add_event(names, event);
                Ok(())
            })?;
            Ok(summary)
        })
    }

    /// Checks the flags first, since a snapshot can take seconds to read.
    pub(super) fn read_snapshot(&self, input: &Input) -> anyhow::Result<Snapshot> {
        self.expect_snapshot()?;
        if !self.query.selection.url.is_empty() {
            return Err(UsageError("a snapshot is of one request at most; leave out --url".to_owned()).into());
        }
        input.snapshot()
    }

    pub(super) fn analyse<T>(
        &self,
        snapshot: &Snapshot,
        finish: impl FnOnce(Analysis<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        if self.query.shape.lines && snapshot.sites.is_none() {
            let cause = "--lines needs a snapshot that knows what allocated each block: `record -e alloc -o x.phpsnap`";
            return Err(UsageError(cause.to_owned()).into());
        }
        let graph = walk(snapshot);
        finish(Analysis::new(&graph, snapshot, self.query.values))
    }

    /// The `retained` metric as a recording, which is small enough to stay in memory.
    pub(super) fn retained(&self, digest: &Digest, name: &str) -> anyhow::Result<Input> {
        let file = File::from(memfd_create("retained", MemfdFlags::CLOEXEC).context("cannot make a file in memory")?);
        let mut writer = Writer::new(BufWriter::new(&file))?;
        digest.replay(self.query.shape.lines, &mut writer)?;
        writer.flush()?;
        drop(writer);
        Ok(Input::from_file(file, name))
    }

    pub(super) fn snapshot_options(&self) -> RenderOptions {
        RenderOptions {
            view: if self.options.is_view_named { self.options.view } else { View::Summary },
            ..self.options
        }
    }

    /// The first flag that asks for what only a snapshot has.
    fn snapshot_flag(&self) -> Option<String> {
        match self.options.view {
            _ if self.query.object.is_some() => Some("--object".to_owned()),
            _ if self.query.values => Some("--values".to_owned()),
            view => view.is_of_snapshot().then(|| format!("--view {view}")),
        }
    }

    /// Whether the reports of a trace that ends with a snapshot are to be of that snapshot.
    pub fn asks_about_snapshot(&self) -> bool {
        self.snapshot_flag().is_some() || self.query.metric == Some(Metric::Retained)
    }

    pub(super) fn refuse_snapshot_flags(&self) -> Result<(), UsageError> {
        let advice = "take one with `phpbpf heap`, or report on a .phpsnap file";
        self.snapshot_flag().map_or(Ok(()), |flag| Err(UsageError(format!("{flag} needs a heap snapshot; {advice}"))))
    }
}

impl Format {
    /// Whether it is drawn from the profile of the `retained` metric, and not from a snapshot's own views.
    fn draws_retained(self, view: View) -> bool {
        !(view.is_of_snapshot() && self.shows(view))
    }
}
