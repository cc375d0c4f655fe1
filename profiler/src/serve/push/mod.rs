//! Sends profiles to Grafana Pyroscope, and profiles and traces over OTLP. The capture's thread sums and encodes, and each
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
pub use otlp::traces::RequestTrace;
pub use protocol::Protocol;
pub use queue::PushStats;

use crate::model::{Capture, Dictionary, Event, Metric, Time};
use period::{Period, Series};
use queue::{Dropped, Payload, Queue};

/// How long the end of a run waits for the receivers.
const FINAL_WAIT: Duration = Duration::from_secs(5);
/// In an outage every request is slow. This many traces can be sent at once, and then this many a second.
const TRACES_AT_ONCE: f64 = 200.0;
const TRACES_A_SECOND: f64 = 10.0;

pub struct Pusher {
    queues: Vec<(Protocol, Arc<Queue>)>,
    labels: UserLabels,
    interval: Duration,
    /// Its start is that of the open period.
    capture: Capture,
    period: Period,
    /// How many traces may be sent, as of when.
    trace_allowance: (f64, Instant),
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
        let trace_allowance = (TRACES_AT_ONCE, Instant::now());
        Ok(Self { queues, labels, interval, capture: Capture::default(), period: Period::default(), trace_allowance })
    }

    pub fn wants_traces(&self) -> bool {
        self.queues.iter().any(|(protocol, _)| *protocol == Protocol::OtlpTraces)
    }

    pub fn add_trace(&mut self, names: &Dictionary, trace: &RequestTrace) {
        let Some((_, queue)) = self.queues.iter().find(|(protocol, _)| *protocol == Protocol::OtlpTraces) else {
            return;
        };
        let (allowance, since) = &mut self.trace_allowance;
        let earned = std::mem::replace(since, Instant::now()).elapsed().as_secs_f64() * TRACES_A_SECOND;
        *allowance = (*allowance + earned).min(TRACES_AT_ONCE);
        if *allowance < 1.0 {
            return queue.turn_away(Dropped::RateLimit);
        }
        *allowance -= 1.0;
        let labels = self.labels.of(&self.capture.host, &Series::of(&names.processes[trace.completed.thread.process]));
        let body = otlp::traces::encode(trace, names, &labels).expect("writing to memory can't fail");
        queue.push(Payload::new(body, 0));
    }

    pub fn add_event(&mut self, names: &Dictionary, event: Event) {
        match event {
            Event::Start(capture) => self.capture = names.captures[capture].clone(),
            _ if self.queues.iter().all(|(protocol, _)| *protocol == Protocol::OtlpTraces) => {}
            Event::Sample(sample) if matches!(sample.metric, Metric::Cpu | Metric::Wall) => {
                self.period.add(names, sample.metric, &sample);
                if sample.metric == Metric::Wall && !names.is_wait(sample.stack) {
                    self.period.add(names, Metric::Cpu, &sample);
                }
            }
            Event::End { time, .. } => self.close_period(names, time),
            _ => {}
        }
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
        for ((series, metric), stacks) in std::mem::take(&mut self.period).into_series() {
            let labels = self.labels.of(&self.capture.host, &series);
            for (part, mut profile) in split::parts(names, metric, &stacks).enumerate() {
                // Pyroscope takes profiles of one series and one millisecond for replicas, and keeps one.
                let start = Time(self.capture.start.0 + 1000 * part as u64);
                profile.summary.captures = vec![Capture { start, ..self.capture.clone() }];
                profile.summary.duration = now.since(start);
                profile.summary.end = now;
                profile.summary.samples = profile.total().count;
                for (protocol, queue) in &self.queues {
                    if let Some(body) = protocol.encode(&profile, &labels) {
                        queue.push(Payload::new(body, profile.summary.samples));
                    }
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
            log::info!("Pushed to {protocol}: {}", queue.settle(deadline).describe(protocol.noun()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Frame, FrameKind, Process, Request, Sample, Thread};

    #[test]
    fn wall_time_is_pushed_whole_and_its_part_on_a_cpu_apart() {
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
        let totals = pusher
            .period
            .into_series()
            .map(|((_, metric), stacks)| (metric, stacks.iter().map(|(_, weight)| weight.value).sum::<u64>()));
        assert_eq!(std::collections::BTreeMap::from_iter(totals), [(Metric::Cpu, 10), (Metric::Wall, 310)].into());
    }
}
