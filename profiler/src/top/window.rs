//! The samples of the last few seconds, or the blocks that are live.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use crate::analysis::allocations::ledger::{Labels, Ledger};
use crate::model::{About, Capture, Change, Dictionary, Event, HeapEvent, Metric, Sample, Served, Sink, Time};

pub struct Window {
    length: Duration,
    samples: VecDeque<Sample>,
    served: VecDeque<Served>,
    heaps: Option<Heaps>,
    /// Of the whole capture.
    pub about: About,
}

struct Heaps {
    ledger: Ledger,
    labels: Labels,
    /// What the last trace held at its end. A worker has nothing else to show between requests.
    last: Vec<Sample>,
}

/// The window as it was at one time.
pub struct Moment {
    pub metric: Metric,
    pub capture: Capture,
    pub samples: Vec<Sample>,
    /// The requests that ended in it.
    pub served: Vec<Served>,
    pub length: Duration,
    /// Since the capture began.
    pub losses: String,
}

impl Window {
    pub fn new(length: Duration) -> Self {
        Self { length, samples: VecDeque::new(), served: VecDeque::new(), heaps: None, about: About::default() }
    }

    /// Shows live memory instead of time.
    pub fn follow_heaps(&mut self, names: &mut Dictionary) {
        self.heaps = Some(Heaps { ledger: Ledger::default(), labels: Labels::new(names), last: Vec::new() });
    }

    pub(super) fn moment(&mut self, now: Time) -> Moment {
        self.expire(now);
        let capture = self.about.captures.last().cloned().unwrap_or_default();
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
        let served = self.served.iter().copied().collect();
        Moment { metric, capture, samples, served, length, losses: self.about.losses.to_string() }
    }

    /// Gives the samples, whose ids are those of `old`, ids in the dictionary that has replaced it.
    pub(super) fn carry_over(&mut self, old: &Dictionary, names: &mut Dictionary) {
        let mut copies = foldhash::HashMap::default();
        for sample in &mut self.samples {
            sample.stack = *copies.entry(sample.stack).or_insert_with(|| names.copy_stack(old, sample.stack));
            sample.thread.process = names.processes.intern(old.processes[sample.thread.process].clone());
            sample.request.url = sample.request.url.map(|url| names.urls.intern(old.urls[url].clone()));
        }
        for served in &mut self.served {
            served.thread.process = names.processes.intern(old.processes[served.thread.process].clone());
            served.request.url = served.request.url.map(|url| names.urls.intern(old.urls[url].clone()));
        }
    }

    fn expire(&mut self, now: Time) {
        while self.samples.pop_front_if(|sample| now.since(sample.time) > self.length).is_some() {}
        while self.served.pop_front_if(|served| now.since(served.end) > self.length).is_some() {}
    }
}

impl Sink for Window {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        self.about.note(names, event);
        if let Event::Sample(sample) = event {
            self.expire(sample.time);
            self.samples.push_back(sample);
        } else if let Event::Served(served) = event {
            self.expire(served.end);
            self.served.push_back(served);
        }
        if let Some(Heaps { ledger, labels, last }) = &mut self.heaps {
            if let Event::Heap(HeapEvent { change: Change::End, .. }) = event {
                *last = ledger.live(*labels);
            }
            ledger.add(names, &event, &mut ());
        }
        Ok(())
    }
}
