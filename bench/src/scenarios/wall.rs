//! What `-e wall` costs: on WordPress, on a script that does little but block, on one that calls Redis, and on an
//! idle pool.
//!
//! As in `slowdown`, the verdict rests on an estimate, the programs' runs times their cost, and the
//! paired figure overrules it when its whole interval is above the target.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Bench, DEFAULT_RATE};
use crate::interrupt_cost;
use crate::profilers::Recorder;
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::usage::{self, Cpu};
use crate::wait::{self, pause};
use crate::workloads::{Extension, Redis, Script, Workload};

const FLAGS: [&str; 2] = ["-e", "wall"];
const IDLE_WORKERS: usize = 200;

/// The slowdowns allowed, and the share of a core, in percent.
const WORDPRESS: f64 = 1.5;
const BLOCKER: f64 = 5.0;
const REDIS: f64 = 8.0;
const IDLE: f64 = 0.5;
/// What a call may take in a recording.
const BYTES_A_CALL: f64 = 16.0;

pub fn run(bench: &Bench) -> Result<Table> {
    let pairs = bench.pairs.unwrap_or(bench.full_or_quick(20, 3));
    let interrupt = interrupt_cost::measure(bench.full_or_quick(50, 10))?.value.max(0.0);
    let mut table = Table::new(
        "Wall time",
        format!(
            "`-e wall` at {DEFAULT_RATE} Hz, with {pairs} pairs for each figure. Estimates charge a batch's \
             elapsed time with all BPF run time, other tasks' switches included, and {:.1} µs for each \
             sampling interrupt. The traps of a request's two breakpoints show only in the paired figure.",
            interrupt * 1e6
        ),
    );
    let mut add = |name, workload: &dyn Workload, limit| {
        let attach = || bench.phpbpf.record_with(Workload::target(workload), DEFAULT_RATE, &FLAGS);
        slowdown(workload, pairs, interrupt, attach).map(|measured| measured.add_rows(&mut table, name, limit))
    };
    add("WordPress", &bench.wordpress(1, Extension::None)?, WORDPRESS)?;
    add("20,000 blocks a second", &Script::blocker(&bench.php)?, BLOCKER)?;
    let redis = Redis::start()?;
    add("Redis on another CPU", &Script::redis(&bench.php, &redis, false)?, REDIS)?;
    add("Redis on PHP's CPU", &Script::redis(&bench.php, &redis, true)?, REDIS)?;
    drop(redis);

    let pool = bench.wordpress(IDLE_WORKERS, Extension::None)?;
    let recorder = bench.phpbpf.record_with(pool.target(), DEFAULT_RATE, &FLAGS)?;
    pause(Duration::from_secs(1))?;
    let before = recorder.cpu()?;
    let start = Instant::now();
    pause(Duration::from_secs(bench.full_or_quick(15, 3)))?;
    let cpu = recorder.cpu()? - before;
    let elapsed = start.elapsed();
    recorder.finish()?;
    let [total, bpf, user] = [cpu.total(), cpu.bpf, cpu.process].map(|part| 100.0 * part.div_duration_f64(elapsed));
    table
        .row(
            format!("{IDLE_WORKERS} idle workers, share of a core"),
            format!("{total:.3}% ({bpf:.3} BPF, {user:.3} user space)"),
        )
        .target(format!("≤ {IDLE}%"), total <= IDLE);
    Ok(table)
}

/// A phpbpf that is following wall time.
pub trait Attached {
    fn cpu(&self) -> Result<Cpu>;

    /// Gives the number of calls that it recorded, and their size, if it knows those.
    fn detach(self) -> Result<(u64, u64)>;
}

impl Attached for Recorder {
    fn cpu(&self) -> Result<Cpu> {
        Recorder::cpu(self)
    }

    fn detach(self) -> Result<(u64, u64)> {
        let recording = self.finish()?;
        ensure!(recording.samples > 0, "phpbpf kept no sample of busy PHP; try `phpbpf doctor`");
        Ok((recording.calls(), recording.size()?))
    }
}

pub struct Slowdown {
    /// Both in percent.
    estimated: f64,
    paired: Estimate,
    profiler: Cpu,
    elapsed: Duration,
    /// The calls to other servers, and the size of the recordings that hold them.
    calls: u64,
    bytes: u64,
    recordings: u64,
}

pub fn slowdown<A: Attached>(
    workload: &dyn Workload,
    pairs: u32,
    interrupt: f64,
    attach: impl Fn() -> Result<A>,
) -> Result<Slowdown> {
    let target = workload.target();
    let php_cpu = || target.runners().iter().map(|&pid| usage::process_time(pid)).sum::<Result<Duration>>();
    let mut profiler = Cpu::default();
    let mut php = Duration::ZERO;
    let mut calls = 0;
    let mut bytes = 0;
    let mut times = Vec::new();
    for round in 0..pairs {
        wait::check()?;
        // Attaching and detaching lie outside the time.
        let profiled = || {
            let recorder = attach()?;
            let before = (recorder.cpu()?, php_cpu()?);
            let time = workload.batch(None)?;
            profiler = profiler + (recorder.cpu()? - before.0);
            php += php_cpu()? - before.1;
            let (recorded, size) = recorder.detach()?;
            calls += recorded;
            bytes += size;
            Ok(time)
        };
        times.push(stats::pair(round, profiled, || workload.batch(None))?);
    }
    let elapsed: Duration = times.iter().map(|&(profiled, _)| profiled).sum();
    let cost = profiler.bpf + php.mul_f64(f64::from(DEFAULT_RATE) * interrupt);
    let ratio = Estimate::ratio(times.iter().map(|(profiled, plain)| (profiled.as_secs_f64(), plain.as_secs_f64())));
    let estimated = 100.0 * cost.div_duration_f64(elapsed);
    let paired = ratio.map(|ratio| 100.0 * (ratio - 1.0));
    Ok(Slowdown { estimated, paired, profiler, elapsed, calls, bytes, recordings: pairs.into() })
}

impl Slowdown {
    pub fn add_rows(&self, table: &mut Table, name: &str, limit: f64) {
        let Self { estimated, paired, profiler, elapsed, calls, bytes, recordings } = self;
        let runs = profiler.bpf_runs.max(1) as f64;
        let rate = runs / elapsed.as_secs_f64();
        let each = 1e6 * profiler.bpf.as_secs_f64() / runs;
        table
            .row(format!("{name}: estimated"), format!("{estimated:.2}% ({rate:.0} runs a second of {each:.2} µs)"))
            .target(format!("≤ {limit}%"), *estimated <= limit && paired.low <= limit);
        table.row("… paired", paired.show(1, "%"));
        if *calls > 0 {
            table.row("… calls a second", format!("{:.0}", *calls as f64 / elapsed.as_secs_f64()));
        }
        // In a shorter recording, names and stacks take most of the room.
        if calls / recordings >= 5_000 {
            let each = *bytes as f64 / *calls as f64;
            table.row("… bytes a call", format!("{each:.1}")).target(format!("≤ {BYTES_A_CALL}"), each <= BYTES_A_CALL);
        }
    }
}
