//! Sums samples by stack. Memory follows distinct stacks, not samples.

use foldhash::HashMap;

use crate::model::{CaptureSummary, Dictionary, Event, Frame, FrameKind, Metric, Profile, Site, StackId, Weight};

#[derive(Debug)]
pub struct Aggregator {
    metric: Metric,
    summary: CaptureSummary,
    weights: HashMap<StackId, Weight>,
}

impl Aggregator {
    pub fn new(metric: Metric) -> Self {
        Self::after(CaptureSummary::default(), metric)
    }

    /// Joins a stream part of the way through.
    pub fn after(summary: CaptureSummary, metric: Metric) -> Self {
        Self { metric, summary, weights: HashMap::default() }
    }

    pub fn add(&mut self, names: &Dictionary, event: Event) {
        if let Event::Sample(sample) = event {
            if sample.metric != self.metric {
                return;
            }
            *self.weights.entry(sample.stack).or_default() += Weight::of(&sample);
        }
        self.summary.add_event(names, event);
    }

    /// The sums of events as they were captured, with each opcode and statement charged to its function.
    pub fn profile(&self, names: &Dictionary) -> Profile {
        self.copy(names, |frame| !matches!(frame.kind, FrameKind::Opcode | FrameKind::Statement(_)))
    }

    /// The sums of events that have been shaped, and so hold only the frames that are wanted.
    pub fn shaped_profile(&self, names: &Dictionary) -> Profile {
        self.copy(names, |_| true)
    }

    fn copy(&self, names: &Dictionary, keep: impl Fn(&Frame) -> bool) -> Profile {
        let mut profile = Profile::new(self.metric);
        profile.summary = self.summary.clone();
        // Sorted, so that the same input gives the same ids, and so the same bytes in every format.
        let mut weights: Vec<_> = self.weights.iter().collect();
        weights.sort_unstable_by_key(|&(&stack, _)| stack);
        let mut frames = vec![None; names.frames.len()];
        let mut copies = vec![None; weights.last().map_or(0, |(stack, _)| stack.index()) + 1];
        let mut uncopied = Vec::new();
        for (&(mut stack), &weight) in weights {
            while let (None, Some((caller, site))) = (copies[stack.index()], names.stacks.pop(stack)) {
                uncopied.push((stack, site));
                stack = caller;
            }
            let mut copy = copies[stack.index()].unwrap_or(StackId::EMPTY);
            for (stack, site) in uncopied.drain(..).rev() {
                let frame = &names.frames[site.frame];
                if keep(frame) {
                    let frame = *frames[site.frame.index()].get_or_insert_with(|| profile.frames.intern(frame.clone()));
                    copy = profile.stacks.push(copy, Site { frame, ..site });
                }
                copies[stack.index()] = Some(copy);
            }
            profile.add(copy, weight);
        }
        profile
    }
}
