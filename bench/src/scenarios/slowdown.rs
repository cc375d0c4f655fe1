//! How much longer the same work takes while it is profiled.
//!
//! A few dozen pairs can't resolve half a percent, so the verdict rests on an estimate: the
//! interrupts that land on PHP times their measured cost, plus the BPF programs' run time. The
//! paired figure stands beside it, and overrules it when its whole interval is above the target.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Bench;
use crate::interrupt_cost;
use crate::profilers::EmptyProgram;
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::usage::{self, Cpu};
use crate::wait;
use crate::workloads::{Extension, Script, Workload};

/// Each rate, and the slowdown allowed at it in percent.
const RATES: [(u32, f64); 2] = [(99, 0.5), (999, 3.0)];
/// The rate at which `--native` is measured, and the slowdown allowed.
const NATIVE: (u32, f64) = (99, 2.0);

#[derive(Clone, Copy, PartialEq)]
enum Profiler {
    Phpbpf,
    Native,
    Empty,
    Excimer,
    Phpspy,
}

/// One profiled batch.
struct Batch {
    wall: Duration,
    php_cpu: Duration,
    profiler_cpu: Cpu,
}

/// One profiler's pairs, on one workload at one rate.
struct Series {
    profiler: Profiler,
    /// Each profiled batch, and the wall time of the plain one next to it.
    pairs: Vec<(Batch, Duration)>,
}

pub fn run(bench: &Bench) -> Result<Table> {
    bench.php.require("excimer", "php-excimer")?;
    let pairs = bench.pairs.unwrap_or(bench.full_or_quick(20, 3));
    let interrupt = interrupt_cost::measure(bench.full_or_quick(50, 10))?;
    let mut table = Table::new(
        "Slowdown",
        format!(
            "{pairs} pairs for each figure: a batch of work with the profiler and one without, in \
             the same PHP process. Estimates charge PHP with all BPF run time, and {} for each \
             interrupt. A profiler's own process can run on another CPU, and isn't charged.",
            interrupt.map(|seconds| seconds * 1e6).show(1, " µs")
        ),
    );

    let wordpress = bench.wordpress(1, Extension::Excimer)?;
    let parser = Script::parser(&bench.php, Extension::Excimer)?;
    let workloads: [(&str, &dyn Workload); 2] = [("WordPress", &wordpress), ("PHP-Parser", &parser)];
    for (name, workload) in workloads {
        for (rate, limit) in RATES {
            let label = format!("{name}, {rate} Hz");
            eprintln!("  {label}");
            let all = interleave(bench, workload, rate, pairs)?;
            add_rows(&mut table, &label, &all, f64::from(rate) * interrupt.value.max(0.0), limit)?;
        }
    }
    Ok(table)
}

/// Every round gives each profiler one pair, so that all meet the same drift.
fn interleave(bench: &Bench, workload: &dyn Workload, rate: u32, pairs: u32) -> Result<Vec<Series>> {
    let mut all: Vec<Series> = [Profiler::Phpbpf, Profiler::Empty, Profiler::Excimer]
        .into_iter()
        .chain((rate == NATIVE.0).then_some(Profiler::Native))
        .chain(bench.phpspy.is_some().then_some(Profiler::Phpspy))
        .map(|profiler| Series { profiler, pairs: Vec::new() })
        .collect();
    for round in 0..pairs {
        for series in &mut all {
            wait::check()?;
            let profiled = || profiled_batch(bench, workload, series.profiler, rate);
            let plain = || workload.batch(None).and_then(|_| workload.batch(None));
            series.pairs.push(stats::pair(round, profiled, plain)?);
        }
    }
    Ok(all)
}

/// Attaching and detaching lie outside the time. PHP idles through both, so every batch follows one that isn't timed.
fn profiled_batch(bench: &Bench, workload: &dyn Workload, profiler: Profiler, rate: u32) -> Result<Batch> {
    let target = workload.target();
    let php_cpu = || target.runners().iter().map(|&pid| usage::process_time(pid)).sum::<Result<Duration>>();
    let measure = |excimer_rate, profiler_cpu: &dyn Fn() -> Result<Cpu>| -> Result<Batch> {
        workload.batch(excimer_rate)?;
        let php_before = php_cpu()?;
        let profiler_before = profiler_cpu()?;
        Ok(Batch {
            wall: workload.batch(excimer_rate)?,
            php_cpu: php_cpu()? - php_before,
            profiler_cpu: profiler_cpu()? - profiler_before,
        })
    };
    match profiler {
        Profiler::Phpbpf | Profiler::Native => {
            let flags: &[_] = if profiler == Profiler::Native { &["--native"] } else { &[] };
            let recorder = bench.phpbpf.record_with(target, rate, flags)?;
            if profiler == Profiler::Native {
                // Each binary's tables are read once, at its first sample, which is part of attaching.
                workload.batch(None)?;
                std::thread::sleep(Duration::from_secs(1));
            }
            let batch = measure(None, &|| recorder.cpu())?;
            let samples = recorder.finish()?.samples;
            ensure!(samples > 0, "phpbpf kept no sample of busy PHP; try `phpbpf doctor`");
            Ok(batch)
        }
        Profiler::Empty => {
            let program = EmptyProgram::attach(rate)?;
            measure(None, &|| program.cpu())
        }
        Profiler::Excimer => measure(Some(rate), &|| Ok(Cpu::default())),
        Profiler::Phpspy => {
            let phpspy = bench.phpspy.as_ref().context("phpspy is not on PATH")?;
            let mut spy = phpspy.attach(target, rate)?;
            let batch = measure(None, &|| spy.cpu())?;
            spy.wait_for_a_trace()?;
            Ok(batch)
        }
    }
}

impl Series {
    /// The slowdown in percent.
    fn paired(&self) -> Estimate {
        let seconds = |(batch, plain): &(Batch, Duration)| (batch.wall.as_secs_f64(), plain.as_secs_f64());
        Estimate::ratio(self.pairs.iter().map(seconds)).map(|ratio| 100.0 * (ratio - 1.0))
    }

    /// The time in BPF programs, in percent of PHP's CPU.
    fn in_bpf(&self) -> f64 {
        let batches = || self.pairs.iter().map(|(batch, _)| batch);
        let profiler = batches().fold(Cpu::default(), |sum, batch| sum + batch.profiler_cpu);
        100.0 * profiler.bpf.div_duration_f64(batches().map(|batch| batch.php_cpu).sum())
    }
}

/// `interrupted` is the share of a CPU that the interrupts take at this rate.
fn add_rows(table: &mut Table, label: &str, all: &[Series], interrupted: f64, limit: f64) -> Result<()> {
    let of = |profiler| all.iter().find(|series| series.profiler == profiler);
    let ours = of(Profiler::Phpbpf).context("phpbpf wasn't measured")?;
    let estimate = |series: &Series| 100.0 * interrupted + series.in_bpf();
    let estimated = |series: &Series| format!("{:.2}%", estimate(series));
    let paired = |series: &Series| series.paired().show(1, "%");

    table
        .row(format!("{label}: estimated"), estimated(ours))
        .peer("empty program", of(Profiler::Empty).map(estimated))
        .target(format!("≤ {limit}%"), estimate(ours) <= limit && ours.paired().low <= limit);
    table
        .row("… paired", paired(ours))
        .peer("empty program", of(Profiler::Empty).map(paired))
        .peer("Excimer", of(Profiler::Excimer).map(paired))
        .peer("phpspy", of(Profiler::Phpspy).map(paired));
    if let Some(native) = of(Profiler::Native) {
        let (_, limit) = NATIVE;
        table
            .row("… with --native: estimated", estimated(native))
            .target(format!("≤ {limit}%"), estimate(native) <= limit && native.paired().low <= limit);
        table.row("… with --native: paired", paired(native));
    }
    Ok(())
}
