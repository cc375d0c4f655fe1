//! The sampling clock of each CPU. It is the software clock, which works in any virtual machine.
//!
//! A CPU that goes offline loses its clock for good (`perf_event_exit_cpu`), and a new one has none.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{host, perf};

/// Without a stable TSC, a clock that runs can read the same until the kernel's next tick.
const LONGEST_STANDSTILL: Duration = Duration::from_millis(25);

pub struct Clocks {
    program: OwnedFd,
    /// In nanoseconds.
    period: u64,
    by_cpu: BTreeMap<u32, OwnedFd>,
    /// The kernel's count of changes to devices, CPUs among them, and what it last read.
    changes: Option<File>,
    seen: [u8; 24],
}

impl Clocks {
    pub fn start(program: OwnedFd, period: u64) -> Result<Self> {
        let changes = File::open("/sys/kernel/uevent_seqnum").ok();
        let mut clocks = Self { program, period, by_cpu: BTreeMap::new(), changes, seen: [0; 24] };
        clocks.may_have_changed();
        clocks.open_missing()?;
        Ok(clocks)
    }

    /// Gives a clock to each CPU that has come online, and says how many have.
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
        let read = |(&cpu, clock)| (cpu, perf::count(clock));
        let mut still: Vec<_> = self.by_cpu.iter().map(read).collect();
        for pause in [Duration::ZERO, LONGEST_STANDSTILL] {
            thread::sleep(if still.is_empty() { Duration::ZERO } else { pause });
            still.retain(|(cpu, count)| self.by_cpu.get(cpu).and_then(perf::count) == *count);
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
            let clock = perf::open_on_cpu(&mut perf::cpu_clock(self.period), cpu);
            // It has just gone offline.
            if clock.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV)) {
                continue;
            }
            let clock =
                clock.and_then(|clock| perf::run_program(clock, self.program.as_raw_fd())).with_context(|| {
                    let fix = host::perf_restriction().unwrap_or("allow perf_event_open in the seccomp profile");
                    format!("can't open a sampling clock on CPU {cpu}; {fix}")
                })?;
            self.by_cpu.insert(cpu, clock);
            opened.push(cpu);
        }
        Ok(opened)
    }
}
