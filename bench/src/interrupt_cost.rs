//! What a sampling interrupt takes from the task it lands on.
//!
//! The kernel's BPF statistics time the program alone. The interrupt around it can cost more,
//! above all in a virtual machine, so an estimate of slowdown has to add it.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};

use crate::profilers::EmptyProgram;
use crate::stats::{self, Estimate};
use crate::wait;

const RATE: u32 = 999;

/// Seconds for each interrupt, from a spinning thread's lost time with and without sampling.
pub fn measure(pairs: u32) -> Result<Estimate> {
    let mut costs = Vec::new();
    for round in 0..pairs {
        wait::check()?;
        let sampled = || EmptyProgram::attach(RATE).and_then(|_attached| lost_share());
        let (with, without) = stats::pair(round, sampled, lost_share)?;
        costs.push((with - without) / f64::from(RATE));
    }
    Ok(Estimate::mean(costs))
}

/// Reads the clock in a tight loop, where an interrupt shows as a gap between two readings.
fn lost_share() -> Result<f64> {
    const SPIN: Duration = Duration::from_millis(100);
    const SHORTEST_INTERRUPT: Duration = Duration::from_nanos(500);
    // A longer gap is a hypervisor running something else.
    const LONGEST_INTERRUPT: Duration = Duration::from_micros(200);
    let preemptions = || getrusage(UsageWho::RUSAGE_THREAD).map(|usage| usage.involuntary_context_switches());

    let mut running = Duration::ZERO;
    let mut lost = Duration::ZERO;
    let mut preempted = preemptions()?;
    let mut last = Instant::now();
    while running < SPIN {
        let now = Instant::now();
        let gap = now - last;
        last = now;
        if gap < SHORTEST_INTERRUPT {
            running += gap;
            continue;
        }
        // Another task's turn on the CPU leaves a gap too.
        let before = std::mem::replace(&mut preempted, preemptions()?);
        if preempted == before && gap < LONGEST_INTERRUPT {
            running += gap;
            lost += gap;
        }
        last = Instant::now();
    }
    Ok(lost.div_duration_f64(running))
}
