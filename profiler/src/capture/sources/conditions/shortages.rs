//! Tells from the kernel's running totals when CPU time was short.

use std::time::Duration;

use foldhash::HashMap;

use crate::linux::cpu_quota::CpuQuota;
use crate::linux::host;
use crate::model::{CpuShortage, ProcessId, ShortageCause, Time};

/// A host has no free CPU if its CPUs are idle for less than this share of the time.
const LEAST_IDLE: f64 = 0.1;
/// The kernel gives idle time in hundredths of a second, which says little of a shorter stretch.
const SHORTEST: Duration = Duration::from_millis(100);

/// The totals at the last look.
#[derive(Default)]
pub struct Shortages {
    time: Time,
    cpus: u32,
    idle: Option<Duration>,
    throttled: HashMap<CpuQuota, u64>,
}

impl Shortages {
    /// `limited` has the quotas to look at, each with a process that it applies to.
    pub fn since_last(&mut self, end: Time, limited: HashMap<CpuQuota, ProcessId>) -> Vec<CpuShortage> {
        let start = std::mem::replace(&mut self.time, end);
        let mut causes = Vec::from_iter(self.of_host(end.since(start)));
        let before = std::mem::take(&mut self.throttled);
        for (limit, process) in limited {
            let Some(total) = limit.throttled() else { continue };
            let micros = before.get(&limit).map_or(0, |&earlier| total.saturating_sub(earlier));
            causes.extend((micros > 0).then_some(ShortageCause::Quota { process, quota: limit.quota, micros }));
            self.throttled.insert(limit, total);
        }
        causes.into_iter().map(|cause| CpuShortage { start, end, cause }).collect()
    }

    fn of_host(&mut self, elapsed: Duration) -> Option<ShortageCause> {
        if self.cpus == 0 {
            self.cpus = host::online_cpus().ok()?.len() as u32;
        }
        let total = host::idle_time()?;
        let idle = total.saturating_sub(self.idle.replace(total)?);
        let is_busy = elapsed >= SHORTEST && idle < elapsed.mul_f64(LEAST_IDLE) * self.cpus;
        is_busy.then_some(ShortageCause::Host { cpus: self.cpus })
    }
}
