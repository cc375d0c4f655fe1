//! Counts and times a server's requests, with breakpoints at their ends.

use std::io;

use anyhow::Result;
use profiler_common::maps::Counter;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::model::{Loss, Sink, Time};
use crate::target::survey::TargetProcess;

const PROGRAM: &str = "on_breakpoint";

/// In nanoseconds of CPU. Counting a request takes a few hundredths of this.
const SHORTEST_COUNTED: u64 = 2_000_000;

pub struct RequestOptions {
    /// Between two CPU samples, in nanoseconds.
    pub period: u64,
    /// Counting stops if requests are so short that it would show.
    pub is_optional: bool,
    /// Nothing is counted. The one breakpoint gives the routes of the requests that are sampled.
    pub only_routes: bool,
}

pub struct RequestSource {
    options: RequestOptions,
    cpu_samples: u64,
}

impl Source for RequestSource {
    type Options = RequestOptions;

    fn require(options: &RequestOptions, requirements: &mut Requirements) -> Result<()> {
        requirements.bpf.perf_programs.push(PROGRAM);
        requirements.hooks.requests = Some(PROGRAM);
        requirements.hooks.only_headers = options.only_routes;
        requirements.hooks.must_count = !options.is_optional;
        Ok(())
    }

    fn attach(options: RequestOptions, _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self::new(options))
    }

    /// Says if requests can't be counted, and stops counting those that are too short for it to be cheap.
    fn tick(&mut self, Context { decoder, tracker, ring, .. }: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        let Some(hooks) = &mut tracker.hooks else { return Ok(()) };
        let counted = if self.options.only_routes { ring.total(Counter::Headers) } else { decoder.requests.counted };
        let is_costly = counted >= 2000 && self.cpu_samples * self.options.period / counted < SHORTEST_COUNTED;
        if self.options.only_routes {
            if is_costly {
                tracker.unhook(&mut decoder.losses);
            }
        } else if let Some(error) = hooks.take_uncounted() {
            decoder.losses.add(Loss::Uncounted, 1);
            let level = if self.options.is_optional { log::Level::Info } else { log::Level::Warn };
            log::log!(
                level,
                "requests can't be counted with hardware breakpoints ({error}), so their counts are estimates, and a \
                 short one may be listed by its path"
            );
        } else if self.options.is_optional && is_costly {
            tracker.unhook(&mut decoder.losses);
            decoder.requests.stop_counting();
            decoder.losses.add(Loss::Uncounted, 1);
            log::info!("Requests take under 2 ms of CPU, so they are no longer counted; --count-requests keeps on");
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        self.tick(context, sink)
    }
}

impl RequestSource {
    pub fn new(options: RequestOptions) -> Self {
        Self { options, cpu_samples: 0 }
    }
}

impl Decode for RequestSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        match record {
            RingRecord::CpuSample(raw) if decoder.members.thread(raw.header.pid, raw.header.tid).is_some() => {
                self.cpu_samples += 1;
            }
            RingRecord::Boundary(boundary) if boundary.is_too_early => decoder.losses.add(Loss::Uncounted, 1),
            RingRecord::Boundary(boundary) => {
                let Some(thread) = decoder.members.thread(boundary.pid, boundary.tid) else { return };
                let event = decoder.requests.on_boundary(boundary, thread, decoder.time(boundary.time));
                if let Some(event) = event.filter(|_| !decoder.was_slowed(boundary.pid, boundary.time)) {
                    decoder.emit(event);
                }
            }
            _ => {}
        }
    }
}
