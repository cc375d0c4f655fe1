//! Sends CPU profiles to Grafana Pyroscope and over OTLP. The capture's thread sums and encodes, and each
//! receiver has a queue and a thread of its own for the network.

mod client;
mod credentials;
mod labels;
mod otlp;
mod period;
mod protocol;
mod pyroscope;
mod queue;
mod sender;
mod split;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use client::{Client, Connection};
pub use credentials::Credentials;
pub use labels::{UserLabel, UserLabels};
pub use protocol::Protocol;
pub use queue::PushStats;

use crate::model::{Capture, Dictionary, Event, Metric, Sample, Time};
use period::Period;
use queue::{Payload, Queue};

/// How long the end of a run waits for the receivers.
const FINAL_WAIT: Duration = Duration::from_secs(5);

pub struct Pusher {
    queues: Vec<(Protocol, Arc<Queue>)>,
    labels: UserLabels,
    interval: Duration,
    /// Its start is that of the open period.
    capture: Capture,
    period: Period,
}

impl Pusher {
    /// With no client it does nothing. Each one's queue holds at most `queue_bytes`.
    pub fn start(clients: Vec<Client>, labels: UserLabels, interval: Duration, queue_bytes: usize) -> Result<Self> {
        let mut queues = Vec::new();
        for client in clients {
            let queue = Arc::new(Queue::new(queue_bytes));
            queues.push((client.protocol, queue.clone()));
            let thread = std::thread::Builder::new().name("phpbpf-push".into());
            thread.spawn(move || sender::run(client, &queue)).context("can't start a thread to push from")?;
        }
        Ok(Self { queues, labels, interval, capture: Capture::default(), period: Period::default() })
    }

    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        match event {
            _ if self.queues.is_empty() => {}
            Event::Start(capture) => self.capture = names.captures[capture].clone(),
            Event::Sample(sample) if self.is_cpu(names, &sample) => self.period.add(names, &sample),
            Event::End { time, .. } => self.close_period(names, time),
            _ => {}
        }
    }

    fn is_cpu(&self, names: &Dictionary, sample: &Sample) -> bool {
        let is_split = sample.metric == Metric::Wall && self.capture.marks_waits;
        Metric::Cpu == if is_split { names.part_of_wall(sample.stack) } else { sample.metric }
    }

    /// Closes the period if it is due. Call it when the ring buffer has been drained.
    pub fn tick(&mut self, names: &Dictionary, now: Time) {
        // Without the slack, a tick that comes a moment early would stretch every other period.
        if now.since(self.capture.start) + Duration::from_millis(100) >= self.interval || self.period.is_large() {
            self.close_period(names, now);
        }
    }

    /// Queues what has been noted. This must precede any change in the meaning of `names`' ids.
    pub fn close_period(&mut self, names: &Dictionary, now: Time) {
        for (series, stacks) in std::mem::take(&mut self.period).into_series() {
            let labels = self.labels.of(&self.capture.host, &series);
            for (part, mut profile) in split::parts(names, &stacks).enumerate() {
                // Pyroscope takes profiles of one series and one millisecond for replicas, and keeps one.
                let start = Time(self.capture.start.0 + 1000 * part as u64);
                profile.summary.captures = vec![Capture { start, ..self.capture.clone() }];
                profile.summary.duration = now.since(start);
                profile.summary.end = now;
                profile.summary.samples = profile.total().count;
                for (protocol, queue) in &self.queues {
                    queue.push(Payload::new(protocol.encode(&profile, &labels), profile.summary.samples));
                }
            }
        }
        self.capture.start = now;
    }

    pub fn counts(&self) -> Vec<(Protocol, PushStats)> {
        self.queues.iter().map(|(protocol, queue)| (*protocol, queue.counts())).collect()
    }

    /// Gives what is queued a last chance, and says what became of it all.
    pub fn finish(self) {
        let deadline = Instant::now() + FINAL_WAIT;
        self.queues.iter().for_each(|(_, queue)| queue.close());
        for (protocol, queue) in &self.queues {
            log::info!("Pushed to {protocol}: {}", queue.settle(deadline));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Frame, FrameKind, Process, Request, Thread};

    #[test]
    fn of_wall_time_only_that_on_a_cpu_is_pushed() {
        let mut pusher = Pusher::start(Vec::new(), UserLabels::new([]).unwrap(), Duration::MAX, 0).unwrap();
        pusher.queues.push((Protocol::Pyroscope, Arc::new(Queue::new(0))));
        let mut names = Dictionary::default();
        let capture = names.captures.intern(Capture { marks_waits: true, ..Capture::default() });
        pusher.add_event(&names, Event::Start(capture));
        let thread = Thread::new(names.processes.intern(Process::default()), 1);
        for (kind, value) in [(FrameKind::Function, 10), (FrameKind::Wait, 300)] {
            let stack = names.stacks.intern([names.frames.intern(Frame::bare(kind, "leaf")).into()]);
            let sample = Sample {
                time: Time(1),
                thread,
                request: Request::default(),
                stack,
                metric: Metric::Wall,
                value,
                count: 1,
            };
            pusher.add_event(&names, Event::Sample(sample));
        }
        let weights = pusher.period.into_series().flat_map(|(_, stacks)| stacks);
        assert_eq!(Vec::from_iter(weights.map(|(_, weight)| weight.value)), [10]);
    }
}
