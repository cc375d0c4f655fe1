//! `-e cpu`: a sample at each tick of a CPU's clock.

use std::io;

use anyhow::Result;
use profiler_common::wire::MAX_DEPTH;

use crate::bpf::programs::{BpfConfig, Programs};
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::host;
use crate::model::{Event, Loss, Metric, Sink};
use crate::target::survey::TargetProcess;

#[derive(Clone, Copy)]
pub struct CpuOptions {
    /// Ticks a second, on each CPU.
    pub rate: u32,
    /// `None` if the clock runs only so that new processes are noticed.
    pub metric: Option<Metric>,
    pub native: bool,
}

impl CpuOptions {
    /// In nanoseconds.
    pub fn period(&self) -> u64 {
        1_000_000_000 / u64::from(self.rate.max(1))
    }
}

pub struct CpuSource(pub CpuOptions);

impl Source for CpuSource {
    type Options = CpuOptions;

    fn require(options: &CpuOptions, Requirements { bpf, .. }: &mut Requirements) -> Result<()> {
        bpf.settings.period = options.period();
        // Room for a second of deep stacks from every CPU, within bounds.
        let samples = u64::from(options.rate) * host::online_cpus()?.len() as u64;
        let mut ring_size = (samples << 10).clamp(1 << 20, 8 << 20);
        if options.native {
            bpf.settings.native = 1;
            bpf.map_sizes.extend([("NATIVE_STACK", host::possible_cpus()?), ("SPACES", 4096)]);
            ring_size = (samples << 14).clamp(8 << 20, 64 << 20);
        }
        bpf.ring_size = ring_size.next_power_of_two() as u32;
        Ok(())
    }

    fn attach(options: CpuOptions, _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self(options))
    }

    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        match context.programs.follow_hotplug() {
            Ok(added) => context.decoder.losses.add(Loss::CpuAdded, added),
            Err(error) => log::warn!("a CPU that has come online isn't sampled: {error:#}"),
        }
        Ok(())
    }
}

impl Decode for CpuSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        if let RingRecord::CpuSample(raw) = record
            && let Some(owner) = decoder.owner_of(raw)
            && let Some(metric) = self.0.metric
        {
            let sample = decoder.sample(raw, owner, metric, self.0.period());
            if let Some(responded) = decoder.requests.on_sample(&sample, raw.header.has_responded) {
                decoder.emit(Event::Responded(responded));
            }
            decoder.emit_sample(sample, raw.header.time);
        }
    }
}

/// For `doctor`: whether the kernel accepts the programs and gives out a clock.
pub fn try_loading() -> Result<()> {
    let mut config = BpfConfig::new(MAX_DEPTH as u32, true);
    config.settings.period = 1_000_000_000;
    Programs::load(&config)?.start()
}
