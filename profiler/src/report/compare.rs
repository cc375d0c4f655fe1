//! Carries out a plan for two inputs that are compared, not merged.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{anyhow, bail};

use super::query::{Scan, Source, Sums};
use super::{Input, Outcomes, Plan, Query, output};
use crate::heap::analysis::Digest;
use crate::profile::{
    Costs, Dictionary, Diff, Event, Metric, Per, Profile, RequestCount, Shaper, Side, TrafficMeter, Weight,
};
use crate::recording::import;
use crate::render::{Options, diff, snapshot};
use crate::usage::Usage;

impl Plan {
    /// Writes what changed from the first input to the second.
    pub fn compare(self, inputs: [Input; 2], per: Option<Per>) -> anyhow::Result<Diff> {
        self.refuse_to_overwrite(&inputs)?;
        let mut outputs = Vec::new();
        for (path, format) in self.files_first() {
            let cause = || Usage(format!("{format} can't show a comparison; use flamegraph, text or json"));
            outputs.push((path, format, diff::writer(format).ok_or_else(cause)?));
        }

        let digests = self.digests(&inputs, per)?;
        let inputs = match &digests {
            Some([old, new]) => [self.retained(old, &inputs[0].name)?, self.retained(new, &inputs[1].name)?],
            None => inputs,
        };
        let before = side(&self.query, &inputs[0])?;
        let after = side(&self.query, &inputs[1])?;
        let [old, new] = [&before, &after].map(|side| side.profile.metric);
        if old != new {
            bail!("{} measures {old} and {} measures {new}; choose one with --metric", before.name, after.name);
        }
        import::check_factors(before.profile.about.captures.iter().chain(&after.profile.about.captures))?;
        let mut diff = Diff::new([before, after], per).map_err(|cause| anyhow!(cause))?;
        if per.is_none() && diff.per == Per::Second && !diff.is_at_fixed_mix() {
            diff.notes.push("If both did the same work, `--per run` compares their totals.".to_owned());
        }

        let options = Options { reversed: self.query.reversed(), ..self.options };
        let of_snapshots = self.snapshot_options();
        let mut outcomes = Outcomes::default();
        for (path, format, write) in outputs {
            let fill = |out: &mut dyn Write| match &digests {
                Some(digests) if format.shows(of_snapshots.view) && of_snapshots.view.is_of_snapshot() => {
                    snapshot::diff::write(&diff, digests, format, &of_snapshots, out)
                }
                _ => write(&diff, &options, out),
            };
            match output::write(path, self.mode(format, digests.is_some()), fill) {
                // The verdict still has to reach the exit status.
                Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => {}
                written => outcomes.note(path, written),
            }
        }
        outcomes.finish().map(|()| diff)
    }

    /// Of two snapshots, which are read in turn so that only one is ever in memory. `None` for other inputs.
    fn digests(&self, inputs: &[Input; 2], per: Option<Per>) -> anyhow::Result<Option<[Digest; 2]>> {
        match inputs.each_ref().map(Input::is_snapshot) {
            [false, false] => return Ok(self.refuse_snapshot_flags().map(|()| None)?),
            [true, true] => {}
            _ => bail!("only one of {} and {} is a snapshot; compare two of a kind", inputs[0].name, inputs[1].name),
        }
        if self.query.object.is_some() || per.is_some_and(|per| per != Per::Run) {
            return Err(Usage("snapshots are compared whole; leave out --object and --per".to_owned()).into());
        }
        let digest = |input| self.analyse(&self.read_snapshot(input)?, |analysis| Ok(analysis.digest));
        Ok(Some([digest(&inputs[0])?, digest(&inputs[1])?]))
    }
}

fn is_closed_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}

fn side(query: &Query, input: &Input) -> anyhow::Result<Side> {
    let scan = Scan::new(query, std::slice::from_ref(input), false)?;
    let window = scan.window();
    let (mut shaper, mut sums) = (Shaper::new(query.shape.clone(), window), Sums::default());
    let (mut requests, mut start) = (BTreeMap::<Metric, RequestCount>::new(), Default::default());
    let mut meter = TrafficMeter::default();
    let mut outside = Costs::default();
    let found = scan.run(&mut (), |names, event, source| {
        if source == Source::Trace {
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
            if let Event::Sample(sample) = shaped
                && sample.request.url.is_none()
            {
                outside.add(sample.metric, sample.stack, Weight::of(&sample));
            }
        }
        Ok(())
    })?;
    let profile = sums.profile(&shaper, &found);
    if profile.about.is_empty() {
        bail!("{} has no samples to compare, or the filters keep none", input.name);
    }
    let traffic = meter.finish(found.metric);
    let requests = match profile.about.heap.requests {
        0 => requests.entry(found.metric).or_default().get(traffic.begun),
        traced => Ok(traced),
    };
    let outside = (!traffic.whole.is_empty()).then(|| profile_of(&outside, found.metric, shaper.names()));
    Ok(Side { name: input.name.to_string(), profile, requests, traffic, outside })
}

/// With every stack in `names`, under the same ids.
fn profile_of(costs: &Costs, metric: Metric, names: &Dictionary) -> Profile {
    let mut profile = Profile::new(metric);
    profile.frames = names.frames.clone();
    profile.stacks = names.stacks.clone();
    for (_, stack, weight) in costs.iter().filter(|&(own, ..)| own == metric) {
        profile.add(stack, weight);
    }
    profile
}
