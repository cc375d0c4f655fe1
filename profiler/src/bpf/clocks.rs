//! The sampling clocks of each CPU. They are software clocks, which work in any virtual machine.
//!
//! One steady clock would meet a loop of its own period at the same point every time. So each CPU has two slower
//! ones, whose rates add up to the one asked for. Their periods have no simple ratio, and differ in each capture.
//!
//! A CPU that goes offline loses its clocks for good (`perf_event_exit_cpu`), and a new one has none.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};
use profiler_common::hash::mix;

use crate::linux::{host, perf, refusals};

/// Without a stable TSC, a clock that runs can read the same until the kernel's next tick.
const LONGEST_STANDSTILL: Duration = Duration::from_millis(25);

pub const CLOCKS_PER_CPU: usize = 2;
/// Each clock's share of the rate. The golden ratio is the furthest from any simple one. More clocks would leave longer
/// gaps between samples, in which a short request could hide.
const RATES: [f64; CLOCKS_PER_CPU] = [0.618, 0.382];
/// How far a capture moves each of those at random, as a part of it.
const SPREAD: f64 = 0.01;

pub struct Clocks {
    /// `None` until sampling starts.
    program: Option<OwnedFd>,
    /// In nanoseconds.
    periods: [u64; CLOCKS_PER_CPU],
    by_cpu: BTreeMap<u32, Vec<OwnedFd>>,
    /// The kernel's count of changes to devices, CPUs among them, and what it last read.
    changes: Option<File>,
    seen: [u8; 24],
}

impl Clocks {
    /// Call it well before [`Self::run`]. Each clock begins with a whole period, so their first moments have too few ticks.
    pub fn open(period: u64) -> Result<Self> {
        let changes = File::open("/sys/kernel/uevent_seqnum").ok();
        let periods = periods(period, host::monotonic());
        let mut clocks = Self { program: None, periods, by_cpu: BTreeMap::new(), changes, seen: [0; 24] };
        clocks.may_have_changed();
        clocks.open_missing()?;
        Ok(clocks)
    }

    /// Has each tick run a BPF program.
    pub fn run(&mut self, program: OwnedFd) -> io::Result<()> {
        for clocks in self.by_cpu.values_mut() {
            *clocks = clocks
                .drain(..)
                .map(|clock| perf::run_program(clock, program.as_raw_fd()))
                .collect::<io::Result<_>>()?;
        }
        self.program = Some(program);
        Ok(())
    }

    /// Gives clocks to each CPU that has come online, and says how many have.
    pub fn follow_hotplug(&mut self) -> Result<u64> {
        if !self.may_have_changed() {
            return Ok(0);
        }
        self.drop_stopped();
        let opened = self.open_missing()?;
        opened.iter().for_each(|cpu| log::debug!("CPU {cpu} has a new clock"));
        Ok(opened.len() as u64)
    }

    fn drop_stopped(&mut self) {
        let read = |cpu: &u32| perf::count(self.by_cpu.get(cpu)?.first()?);
        let mut still: Vec<_> = self.by_cpu.keys().map(|cpu| (*cpu, read(cpu))).collect();
        for pause in [Duration::ZERO, LONGEST_STANDSTILL] {
            thread::sleep(if still.is_empty() { Duration::ZERO } else { pause });
            still.retain(|(cpu, count)| read(cpu) == *count);
        }
        still.iter().for_each(|(cpu, _)| drop(self.by_cpu.remove(cpu)));
    }

    fn may_have_changed(&mut self) -> bool {
        let before = self.seen;
        self.changes.as_ref().is_none_or(|changes| changes.read_at(&mut self.seen, 0).is_err() || self.seen != before)
    }

    fn open_missing(&mut self) -> Result<Vec<u32>> {
        let mut opened = Vec::new();
        for cpu in host::online_cpus()? {
            if self.by_cpu.contains_key(&cpu) {
                continue;
            }
            let clocks: io::Result<_> = self.periods.iter().map(|&period| self.open_one(period, cpu)).collect();
            // It has just gone offline.
            if clocks.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV)) {
                continue;
            }
            let clocks = clocks.with_context(|| {
                let fix = refusals::explain().unwrap_or_else(|| "SELinux or AppArmor may be denying it".to_owned());
                format!("can't open a sampling clock on CPU {cpu}; {fix}")
            })?;
            self.by_cpu.insert(cpu, clocks);
            opened.push(cpu);
        }
        Ok(opened)
    }

    fn open_one(&self, period: u64, cpu: u32) -> io::Result<OwnedFd> {
        let clock = perf::open_on_cpu(&mut perf::cpu_clock(period), cpu)?;
        match &self.program {
            Some(program) => perf::run_program(clock, program.as_raw_fd()),
            None => Ok(clock),
        }
    }
}

/// Those of a CPU's clocks, which between them tick once in `period`.
fn periods(period: u64, seed: u64) -> [u64; CLOCKS_PER_CPU] {
    let rates: [f64; CLOCKS_PER_CPU] = std::array::from_fn(|index| {
        let random = mix(seed, index as u64) as i64 as f64 / i64::MAX as f64;
        RATES[index] * (1.0 + SPREAD * random)
    });
    let total: f64 = rates.iter().sum();
    rates.map(|rate| (period as f64 * total / rate).round() as u64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_rates_add_up_to_the_one_asked_for() {
        for seed in 0..100 {
            let rate: f64 = super::periods(1_000_000_000 / 99, seed).map(|period| 1e9 / period as f64).iter().sum();
            assert!((rate - 99.0).abs() < 1e-4, "{rate}");
        }
    }
}
