//! `-e wall`: the waits between a thread's times on a CPU, from the scheduler's tracepoints.

pub(super) mod decoder;
mod sleepers;
mod waits;

use std::io;

use anyhow::Result;
use profiler_common::maps::MAX_PROCESSES;

use self::decoder::WaitDecoder;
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
    /// Waits become samples.
    pub is_sampled: bool,
    /// A worker that sleeps between calls of a request function has no CPU sample to show that one has ended. So the
    /// stack of every wait is wanted, however short.
    pub ends_calls: bool,
    /// Waits are part of the calls to other servers.
    pub times_calls: bool,
}

pub struct WallSource {
    waits: WaitDecoder,
    /// Unless waits serve only to end the calls of a request function.
    sleepers: Option<Sleepers>,
}

impl Source for WallSource {
    type Options = WallOptions;

    fn require(options: &WallOptions, Requirements { bpf, .. }: &mut Requirements) -> Result<()> {
        bpf.settings.wall = 1;
        bpf.settings.every_wait = options.ends_calls.into();
        bpf.map_sizes.push(("WAITS", MAX_PROCESSES));
        // Wake-ups are followed first, so that no wait misses its own.
        bpf.tracepoints.extend([("on_wakeup", "sched_wakeup"), ("on_switch", "sched_switch")]);
        Ok(())
    }

    fn attach(options: WallOptions, _: &[TargetProcess], context: &mut Context) -> Result<Self> {
        let sleepers = Sleepers(context.programs.take_map("WAITS")?);
        let sleepers = (options.is_sampled || options.times_calls).then_some(sleepers);
        Ok(Self { waits: WaitDecoder::new(options.period, options.is_sampled), sleepers })
    }

    fn start(&mut self, members: &[TargetProcess], since: u64, context: &mut Context) -> Result<()> {
        if let Some(sleepers) = &mut self.sleepers {
            sleepers.enter(members, since, &mut self.waits, context);
        }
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
        let Some(sleepers) = &self.sleepers else { return Ok(()) };
        let now = host::monotonic();
        let waits = sleepers.waiting_since(now.saturating_sub(least));
        // This brings their stacks, and the ends of any that have ended.
        context.drain(&mut self.waits, sink)?;
        for wait in &waits {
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
