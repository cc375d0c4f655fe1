//! The samples of the last few seconds, or the blocks that are live.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use crate::analysis::allocations::ledger::{Ledger, UnknownStacks};
use crate::model::{
    AllocChange, AllocEvent, Capture, CaptureSummary, CompletedRequest, Dictionary, Event, Metric, Sample, Sink, Time,
};

#[derive(Default)]
pub struct Window {
    length: Duration,
    samples: VecDeque<Sample>,
    completed: VecDeque<CompletedRequest>,
    heaps: Option<Heaps>,
    /// Of the whole capture.
    pub summary: CaptureSummary,
}

struct Heaps {
    ledger: Ledger,
    labels: UnknownStacks,
    /// What the last trace held at its end. A worker has nothing else to show between requests.
    last: Vec<Sample>,
}

/// The window as it was at one time.
pub struct WindowCosts {
    pub metric: Metric,
    pub capture: Capture,
    pub samples: Vec<Sample>,
    /// The requests that ended in it.
    pub completed: Vec<CompletedRequest>,
    /// So did these calls to other servers.
    pub calls: Vec<Sample>,
    pub length: Duration,
    /// Since the capture began.
    pub losses: String,
}

impl Window {
    pub fn new(length: Duration) -> Self {
        Self { length, ..Self::default() }
    }

    /// Shows live memory instead of time.
    pub fn follow_heaps(&mut self, names: &mut Dictionary) {
        self.heaps = Some(Heaps { ledger: Ledger::default(), labels: UnknownStacks::new(names), last: Vec::new() });
    }

    pub(super) fn costs(&mut self, now: Time) -> WindowCosts {
        self.expire(now);
        let capture = self.summary.captures.last().cloned().unwrap_or_default();
        let length = now.since(capture.start).min(self.length);
        let (metric, samples) = match &self.heaps {
            Some(Heaps { ledger, labels, last }) => {
                let live = ledger.live(*labels);
                (Metric::Live, if live.is_empty() { last.clone() } else { live })
            }
            None => {
                let metric = if capture.marks_waits { Metric::Wall } else { Metric::Cpu };
                (metric, self.samples.iter().copied().filter(|sample| sample.metric == metric).collect())
            }
        };
        let completed = self.completed.iter().copied().collect();
        // A call comes a while after its end, so it can be behind later samples.
        let is_recent_call = |sample: &Sample| sample.metric == Metric::Io && now.since(sample.time) <= self.length;
        let calls = self.samples.iter().copied().filter(is_recent_call).collect();
        WindowCosts { metric, capture, samples, completed, calls, length, losses: self.summary.losses.to_string() }
    }

    /// Gives the samples, whose ids are those of `old`, ids in the dictionary that has replaced it.
    pub(super) fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        let mut copies = foldhash::HashMap::default();
        for sample in &mut self.samples {
            sample.stack = *copies.entry(sample.stack).or_insert_with(|| names.copy_stack(old, sample.stack));
            names.copy_owner(old, &mut sample.thread, &mut sample.request);
        }
        for completed in &mut self.completed {
            names.copy_owner(old, &mut completed.thread, &mut completed.request);
        }
    }

    fn expire(&mut self, now: Time) {
        while self.samples.pop_front_if(|sample| now.since(sample.time) > self.length).is_some() {}
        while self.completed.pop_front_if(|completed| now.since(completed.end) > self.length).is_some() {}
    }
}

impl Sink for Window {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        self.summary.add_event(names, event);
        if let Event::Sample(sample) = event {
            self.expire(sample.time);
            self.samples.push_back(sample);
        } else if let Event::Completed(completed) = event {
            self.expire(completed.end);
            self.completed.push_back(completed);
        }
        if let Some(Heaps { ledger, labels, last }) = &mut self.heaps {
            if let Event::Alloc(AllocEvent { change: AllocChange::End, .. }) = event {
                *last = ledger.live(*labels);
            }
            ledger.add(names, &event, &mut ());
        }
        Ok(())
    }
}
