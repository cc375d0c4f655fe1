//! `-e wall`: the waits between a thread's times on a CPU, from the scheduler's tracepoints.

pub(super) mod decoder;
mod requests;
mod sleepers;
mod waits;

use std::io;

use anyhow::Result;
use profiler_common::maps::MAX_PROCESSES;

use self::decoder::WaitDecoder;
use self::requests::SleepingRoutes;
use self::sleepers::Sleepers;
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source, TICK};
use crate::linux::host;
use crate::model::{Sink, Time};
use crate::target::survey::TargetProcess;

pub struct WallOptions {
    /// Between two samples, in nanoseconds.
    pub period: u64,
    /// Waits become samples. If not, they are followed only as part of the calls to other servers.
    pub is_sampled: bool,
}

pub struct WallSource {
    waits: WaitDecoder,
    sleepers: Sleepers,
    routes: SleepingRoutes,
}

impl Source for WallSource {
    type Options = WallOptions;

    fn require(_: &WallOptions, Requirements { bpf, .. }: &mut Requirements) -> Result<()> {
        bpf.settings.wall = 1;
        bpf.map_sizes.push(("WAITS", MAX_PROCESSES));
        // Wake-ups are followed first, so that no wait misses its own.
        bpf.tracepoints.extend([("on_wakeup", "sched_wakeup"), ("on_switch", "sched_switch")]);
        Ok(())
    }

    fn attach(options: WallOptions, _: &[TargetProcess], context: &mut Context) -> Result<Self> {
        let sleepers = Sleepers(context.programs.take_map("WAITS")?);
        Ok(Self {
            waits: WaitDecoder::new(options.period, options.is_sampled),
            sleepers,
            routes: SleepingRoutes::default(),
        })
    }

    fn start(&mut self, members: &[TargetProcess], since: u64, context: &mut Context) -> Result<()> {
        self.sleepers.enter(members, since, &mut self.waits, context);
        Ok(())
    }

    fn tick(&mut self, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        // Shorter waits will soon be reported whole.
        self.sample_sleepers(TICK.as_nanos() as u64 / 2, context, sink)
    }

    fn forget_ended(&mut self) {
        self.waits.forget_ended();
    }

    fn finish(&mut self, _: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        self.sample_sleepers(0, context, sink)
    }
}

impl WallSource {
    /// Samples the waits that are going on, and have been for at least `least` nanoseconds.
    fn sample_sleepers(&mut self, least: u64, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        let now = host::monotonic();
        let waits = self.sleepers.waiting_since(now.saturating_sub(least));
        // This brings their stacks, and the ends of any that have ended.
        context.drain(&mut self.waits, sink)?;
        self.routes.keep_only(&waits);
        for wait in &waits {
            self.routes.read(wait, context);
            self.waits.still_waiting(wait, now, &mut context.decoder);
        }
        Ok(())
    }
}

impl Decode for WallSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.waits.decode(record, decoder);
    }
}
