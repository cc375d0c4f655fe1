//! One request in time order: its calls to other servers, and between them what PHP was doing.

mod between;
mod repeats;
mod step;
#[cfg(test)]
mod tests;

use self::between::Sighting;
use self::step::Span;
pub use self::step::{Step, StepKind};
use crate::model::{Dictionary, Event, Metric, SQLITE, Sample, Time};

/// A long wait is placed by up to this many of its periods.
const MAX_PARTS: u64 = 256;

/// Takes the shaped events of one request.
#[derive(Default)]
pub struct WaterfallMeter {
    samples: Vec<Sample>,
    has_wall_time: bool,
    start: Option<Time>,
    responded: Option<Time>,
    end: Time,
    is_thinned: bool,
}

impl WaterfallMeter {
    pub fn add(&mut self, event: Event) {
        let Some((_, request)) = event.owner() else { return };
        self.start = Some(request.start);
        match event {
            Event::Sample(sample) if matches!(sample.metric, Metric::Wall | Metric::Cpu | Metric::Io) => {
                self.has_wall_time |= sample.metric == Metric::Wall;
                self.end = self.end.max(sample.time);
                self.samples.push(sample);
            }
            Event::Responded(responded) => self.responded = Some(responded.time),
            Event::Completed(completed) => {
                self.end = completed.end;
                self.is_thinned = completed.is_thinned;
            }
            _ => {}
        }
    }

    /// `seen_from` is when the capture began.
    pub fn finish(self, names: &Dictionary, seen_from: Time) -> Vec<Step> {
        let Some(start) = self.start else { return Vec::new() };
        let since_start = |time: Time| time.0.saturating_sub(start.0);
        if self.is_thinned {
            return vec![Step::mark(StepKind::Thinned, Span { start: 0, end: since_start(self.end) })];
        }
        let timed = if self.has_wall_time { Metric::Wall } else { Metric::Cpu };
        let mut calls = Vec::new();
        let mut sightings = Vec::new();
        for sample in &self.samples {
            let is_sampled = names.leaf(sample.stack).is_some_and(|leaf| &*leaf.file == SQLITE);
            if sample.metric == Metric::Io && !is_sampled {
                let end = since_start(sample.time);
                calls.push((Span { start: end.saturating_sub(sample.value / 1000), end }, sample.stack, sample.count));
            } else if sample.metric == timed {
                let stride = sample.periods().div_ceil(MAX_PARTS);
                let parts = (0..sample.periods()).step_by(stride as usize).map(|first| sample.part(first..first + 1));
                sightings.extend(parts.map(|part| Sighting { time: since_start(part.time), stack: sample.stack }));
            }
        }
        calls.sort_by_key(|&(span, ..)| span);
        sightings.sort_by_key(|sighting| sighting.time);

        let whole = Span { start: since_start(seen_from), end: since_start(self.end) };
        let mut steps = Vec::from_iter(
            (whole.start > 0).then(|| Step::mark(StepKind::Unseen, Span { start: 0, end: whole.start })),
        );
        let Some(responded) = self.responded.map(since_start) else {
            steps.extend(repeats::steps(whole, &calls, &sightings, names));
            return steps;
        };
        let (before, after) = calls.split_at(calls.partition_point(|(span, ..)| span.start < responded));
        steps.extend(repeats::steps(Span { end: responded, ..whole }, before, &sightings, names));
        steps.push(Step::mark(StepKind::Response, Span { start: responded, end: responded }));
        steps.extend(repeats::steps(Span { start: responded, ..whole }, after, &sightings, names));
        steps
    }
}
