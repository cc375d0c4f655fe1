//! Carries out a plan for two inputs that are compared, not merged.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{anyhow, bail};

use super::query::{EventOrigin, MetricSums, Needs, Scan};
use super::{Input, Plan, Query};
use crate::analysis::calls::CallMeter;
use crate::analysis::diff::{Diff, Per, RunCounts, Side};
use crate::analysis::requests::{RequestCount, Uncountable};
use crate::analysis::runs::RunMeter;
use crate::analysis::shape::Shaper;
use crate::analysis::traffic::{Costs, TrafficMeter};
use crate::model::words::count;
use crate::model::{Dictionary, Event, Loss, Metric, Profile, Text, Weight};
use crate::output::file;
use crate::output::messages::is_closed_pipe;
use crate::output::outcomes::Outcomes;
use crate::recording::import;
use crate::render::views::{diff, diff_flamegraph, snapshot};
use crate::render::{Format, RenderOptions, View, html};
use crate::snapshot::retention::Digest;
use crate::usage::UsageError;

/// One side of a comparison: a file, or a directory's recordings.
struct Files {
    name: Text,
    inputs: Vec<Input>,
}

impl Files {
    fn one(input: Input) -> Self {
        Self { name: input.name.clone(), inputs: vec![input] }
    }

    fn snapshot(&self) -> Option<&Input> {
        self.inputs.first().filter(|input| self.inputs.len() == 1 && input.is_snapshot())
    }
}

impl Plan {
    /// Writes what changed from the first input to the second.
    pub fn compare(self, paths: [&Path; 2], per: Option<Per>) -> anyhow::Result<Diff> {
        if !self.checkouts.is_empty() || self.options.paths {
            let cause = "a comparison shows no code and no paths; give --source and --paths to `report`";
            return Err(UsageError(cause.to_owned()).into());
        }
        let inputs = [self.open_side(paths[0])?, self.open_side(paths[1])?];
        let outputs = self.files_first();
        let can_compare = |format| matches!(format, Format::Html | Format::Flamegraph | Format::Text | Format::Json);
        if let Some((_, format)) = outputs.iter().find(|&&(_, format)| !can_compare(format)) {
            let cause = format!("{format} can't show a comparison; use html, flamegraph, text or json");
            return Err(UsageError(cause).into());
        }

        let digests = self.digests(&inputs, per)?;
        let inputs = match &digests {
            Some([old, new]) => {
                [Files::one(self.retained(old, &inputs[0].name)?), Files::one(self.retained(new, &inputs[1].name)?)]
            }
            None => inputs,
        };
        let metric = self.query.metric.or((self.options.view == View::Io).then_some(Metric::Io));
        let mut query = Query { metric, ..self.query.clone() };
        query.selection.only_whole_counts = true;
        let needs = Needs { metric: false, routes: true };
        let mut before = Scan::new(&query, &inputs[0].inputs, needs)?;
        let mut after = Scan::new(&query, &inputs[1].inputs, needs)?;
        Scan::fold_routes(&mut [&mut before, &mut after])?;
        let before = side(&query, before, &inputs[0])?;
        let after = side(&query, after, &inputs[1])?;
        [&before, &after].into_iter().try_for_each(|side| self.check_calls(side.calls.were_recorded()))?;
        let [old, new] = [&before, &after].map(|side| side.profile.metric);
        if old != new {
            bail!("{} measures {old} and {} measures {new}; choose one with --metric", before.name, after.name);
        }
        import::check_factors(before.profile.summary.captures.iter().chain(&after.profile.summary.captures))?;
        let mut diff = Diff::new([before, after], per).map_err(|cause| anyhow!(cause))?;
        if per.is_none() && diff.per == Per::Second && !diff.is_at_fixed_mix() {
            diff.notes.push("If both did the same work, `--per run` compares their totals.".to_owned());
        }

        let options = RenderOptions { reversed: self.query.reversed(), ..self.options };
        let of_snapshots = self.snapshot_options();
        let mut outcomes = Outcomes::default();
        for (path, format) in outputs {
            let fill = |out: &mut dyn Write| match &digests {
                Some(digests) if format.shows(of_snapshots.view) && of_snapshots.view.is_of_snapshot() => {
                    snapshot::diff::write(&diff, digests, format, &of_snapshots, out)
                }
                _ if format == Format::Html => html::write_comparison(&diff, digests.as_ref(), &options, out),
                _ if format == Format::Flamegraph => diff_flamegraph::write(&diff, &options, out),
                _ if format == Format::Json => diff::data(&diff, out),
                _ => diff::text(&diff, &options, out),
            };
            match file::write(path, self.mode(format, digests.is_some()), fill) {
                // The verdict still has to reach the exit status.
                Err(error) if is_closed_pipe(&error) => {}
                written => outcomes.add(path, written),
            }
        }
        outcomes.finish().map(|()| diff)
    }

    fn open_side(&self, path: &Path) -> anyhow::Result<Files> {
        let inputs = self.open_inputs(&[path.to_owned()])?;
        self.refuse_to_overwrite(&inputs)?;
        let name = inputs.first().filter(|_| !path.is_dir()).map(|input| input.name.clone());
        Ok(Files { name: name.unwrap_or_else(|| Text::new(path.as_os_str().as_encoded_bytes())), inputs })
    }

    /// Of two snapshots, which are read in turn so that only one is ever in memory. `None` for other inputs.
    fn digests(&self, inputs: &[Files; 2], per: Option<Per>) -> anyhow::Result<Option<[Digest; 2]>> {
        let [old, new] = match inputs.each_ref().map(Files::snapshot) {
            [None, None] => return Ok(self.refuse_snapshot_flags().map(|()| None)?),
            [Some(old), Some(new)] => [old, new],
            _ => bail!("only one of {} and {} is a snapshot; compare two of a kind", inputs[0].name, inputs[1].name),
        };
        if self.query.object.is_some() || per.is_some_and(|per| per != Per::Run) {
            return Err(UsageError("snapshots are compared whole; leave out --object and --per".to_owned()).into());
        }
        let digest = |input| self.analyse(&self.read_snapshot(input)?, |analysis| Ok(analysis.digest));
        Ok(Some([digest(old)?, digest(new)?]))
    }
}

fn side(query: &Query, scan: Scan<'_>, input: &Files) -> anyhow::Result<Side> {
    let window = scan.window();
    let mut shaper = Shaper::new(query.shape.clone(), window);
    let mut sums = MetricSums::default();
    let mut requests = BTreeMap::<Metric, RequestCount>::new();
    let mut start = Default::default();
    let mut meter = TrafficMeter::default();
    let mut calls = CallMeter::default();
    let mut runs = RunMeter::default();
    let mut counts = RunCounts::default();
    let mut has_ended_script = false;
    let mut outside = Costs::default();
    let scanned = scan.run(&mut (), |names, event, origin| {
        if origin == EventOrigin::Trace {
            return Ok(());
        }
        // Counted before shaping: a request that never enters the focused function is still a request.
        if let Event::Start(capture) = event {
            start = window.clamp(names.captures[capture].start);
        } else if let Event::Sample(sample) = event {
            requests.entry(sample.metric).or_default().add(&sample, start);
        }
        if let Some(shaped) = shaper.shape(names, event) {
            sums.add(shaper.names(), shaped);
            meter.add(shaper.names(), shaped);
            calls.add(shaper.names(), shaped);
            runs.add(shaper.names(), shaped, &mut |run| counts.add(&run, shaper.names()));
            counts.add_event(shaper.names(), shaped);
            has_ended_script |= matches!(shaped, Event::ScriptEnded(_));
            if let Event::Sample(sample) = shaped
                && sample.request.url.is_none()
            {
                outside.add(sample.metric, sample.stack, Weight::of(&sample));
            }
        }
        Ok(())
    })?;
    let profile = sums.profile(&shaper, &scanned);
    let calls = calls.finish(shaper.names());
    let made_no_call = has_ended_script && scanned.metric == Metric::Io;
    if profile.summary.is_empty() && calls.statements.is_empty() && !made_no_call {
        bail!("{} has no samples to compare, or the filters keep none", input.name);
    }
    if let Some((_, thinned)) = profile.summary.losses.iter().find(|&(loss, _)| loss == Loss::Thinned) {
        bail!(
            "{} has only the totals of {}, so its functions and statements can't be compared; choose a later time \
             with --since, or give `serve` a larger --max-disk",
            input.name,
            count(thinned, "request")
        );
    }
    let traffic = meter.finish(scanned.metric);
    let counted = if scanned.metric == Metric::Calls { profile.summary.counted } else { 0 };
    let requests = match profile.summary.alloc.requests.max(counted) {
        0 if scanned.metric == Metric::Calls => Err(Uncountable::Unknown),
        0 => requests.entry(scanned.metric).or_default().get(traffic.begun),
        traced => Ok(traced),
    };
    let outside = (!traffic.whole.is_empty()).then(|| profile_of(&outside, scanned.metric, shaper.names()));
    Ok(Side { name: input.name.to_string(), profile, requests, traffic, calls, counts, outside })
}

fn profile_of(costs: &Costs, metric: Metric, names: &Dictionary) -> Profile {
    let mut profile = Profile::over(names, metric);
    costs.of(metric).for_each(|(stack, weight)| profile.add(stack, weight));
    profile
}
