//! What one sample of busy WordPress costs in CPU and on disk, and whether its stack is whole.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Bench, DEFAULT_RATE, memory_row};
use crate::folded::Stacks;
use crate::profilers::{EmptyProgram, Phpspy, Target};
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::usage::{Cpu, Memory};
use crate::wait::pause;
use crate::workloads::{Extension, Load, Workload};

/// As many clients as workers, since phpspy would be charged for polling an idle worker.
const WORKERS: usize = 2;
/// Stacks must have time to repeat, which at the default rate would take many minutes.
const LONG_RUN_RATE: u32 = 999;

const TIMES_CHEAPER_THAN_PHPSPY: f64 = 20.0;
const PERCENT_COMPLETE: f64 = 99.5;
const BYTES_A_SAMPLE: f64 = 16.0;
/// What counts as flat memory.
const PERCENT_GROWTH: f64 = 5.0;

/// One profiler's steady window.
struct Window {
    cpu: Cpu,
    samples: u64,
    stacks: Stacks,
    bytes: u64,
    memory_after: Memory,
}

impl Window {
    fn micros_a_sample(&self, part: fn(Cpu) -> Duration) -> f64 {
        part(self.cpu).as_secs_f64() * 1e6 / self.samples as f64
    }

    fn bytes_a_sample(&self) -> f64 {
        self.bytes as f64 / self.samples as f64
    }
}

#[derive(Default)]
struct Rounds {
    ours: Vec<Window>,
    phpspy: Vec<Window>,
    empty_micros: Vec<f64>,
}

pub fn run(bench: &Bench) -> Result<Table> {
    let (count, seconds) = bench.full_or_quick((5, 2..8), (2, 1..3));
    let long_seconds = bench.full_or_quick(30..40, 4..6);
    let pool = bench.wordpress(WORKERS, Extension::None)?;
    let target = pool.target();

    let mut rounds = Rounds::default();
    let (long, memory) = pool.under(Load::flat_out(WORKERS), || {
        for round in 0..count {
            let spy = |phpspy| phpspy_window(phpspy, target, &seconds);
            let ((ours, _), phpspy) = stats::pair(
                round,
                || our_window(bench, target, DEFAULT_RATE, &seconds),
                || bench.phpspy.as_ref().map(spy).transpose(),
            )?;
            rounds.ours.push(ours);
            rounds.phpspy.extend(phpspy);
            rounds.empty_micros.push(empty_micros_a_run()?);
        }
        our_window(bench, target, LONG_RUN_RATE, &long_seconds)
    })?;

    let mut table = Table::new(
        "Cost of a sample",
        format!(
            "WordPress, {WORKERS} busy workers. {count} interleaved rounds at {DEFAULT_RATE} Hz, \
             measured from second {} to {}; then a long run at {LONG_RUN_RATE} Hz, whose window \
             is from second {} to {}.",
            seconds.start, seconds.end, long_seconds.start, long_seconds.end
        ),
    );
    rounds.add_rows(&mut table);
    let bytes = long.bytes_a_sample();
    table
        .row("bytes a sample, window of the long run", format!("{bytes:.1}"))
        .target(format!("≤ {BYTES_A_SAMPLE}"), bytes <= BYTES_A_SAMPLE);
    let phpspy_memory = rounds.phpspy.last().map(|window| window.memory_after);
    memory_row(&mut table, "memory, start of the long run", memory.attached, None);
    memory_row(&mut table, "memory, end of the long run", long.memory_after, phpspy_memory);
    let growth = 100.0 * (long.memory_after.total() / memory.warm.total() - 1.0);
    table
        .row("memory growth, window of the long run", format!("{growth:+.1}%"))
        .target(format!("flat (≤ {PERCENT_GROWTH}%)"), growth <= PERCENT_GROWTH);
    Ok(table)
}

impl Rounds {
    fn add_rows(&self, table: &mut Table) {
        let Self { ours, phpspy, empty_micros } = self;
        let spied = (!phpspy.is_empty()).then_some(phpspy.as_slice());
        let micros =
            |windows: &[Window], part| Estimate::mean(windows.iter().map(|w| w.micros_a_sample(part))).show(1, " µs");
        let total = |window: &Window| window.micros_a_sample(Cpu::total);

        table
            .row("CPU a sample", micros(ours, Cpu::total))
            .peer("phpspy", spied.map(|windows| micros(windows, Cpu::total)));
        let empty = Estimate::mean(empty_micros.iter().copied());
        table.row("… in BPF", micros(ours, |cpu| cpu.bpf)).peer("empty program", empty.show(2, " µs"));
        table.row("… in user space", micros(ours, |cpu| cpu.process));
        let to_empty = Estimate::ratio(ours.iter().map(total).zip(empty_micros.iter().copied()));
        table.row("times dearer than the empty program", to_empty.show(0, "×"));
        let cheaper = spied.map(|theirs| Estimate::ratio(theirs.iter().map(total).zip(ours.iter().map(total))));
        table.row("times cheaper than phpspy", cheaper.map_or(String::new(), |r| r.show(1, "×"))).target(
            format!("≥ {TIMES_CHEAPER_THAN_PHPSPY}×"),
            cheaper.map(|ratio| ratio.value >= TIMES_CHEAPER_THAN_PHPSPY),
        );

        let complete = |windows: &[Window]| Stacks::percent_complete(windows.iter().map(|w| w.stacks));
        let share = |windows: &[Window]| {
            let all: u64 = windows.iter().map(|window| window.stacks.all).sum();
            format!("{:.2}% of {all}", complete(windows))
        };
        table
            .row("complete stacks", share(ours))
            .peer("phpspy", spied.map(share))
            .target(format!("≥ {PERCENT_COMPLETE}%"), complete(ours) >= PERCENT_COMPLETE);

        let bytes = |windows: &[Window]| Estimate::mean(windows.iter().map(Window::bytes_a_sample)).show(0, "");
        table.row("bytes a sample while stacks are new", bytes(ours)).peer("phpspy", spied.map(bytes));
    }
}

/// phpbpf's memory on the way to its window.
struct MemoryBefore {
    attached: Memory,
    warm: Memory,
}

fn our_window(bench: &Bench, target: &Target, rate: u32, seconds: &Range<u64>) -> Result<(Window, MemoryBefore)> {
    let recorder = bench.phpbpf.record(target, rate)?;
    let attached = recorder.memory()?;
    // A quarter second more puts both readings of the size midway between two flushes. The load
    // is steady, so the shift against the recording's clock doesn't bias the count of samples.
    pause(Duration::from_secs(seconds.start) + Duration::from_millis(250))?;
    let warm = recorder.memory()?;
    let size = recorder.bytes_written()?;
    let cpu = recorder.cpu()?;
    pause(Duration::from_secs(seconds.end - seconds.start))?;
    let cpu = recorder.cpu()? - cpu;
    let bytes = recorder.bytes_written()? - size;
    let memory_after = recorder.memory()?;
    // Either would pass for a perfect score.
    ensure!(cpu.bpf_runs > 0, "no BPF run time in phpbpf's /proc/PID/fdinfo");
    ensure!(bytes > 0, "phpbpf's recording didn't grow while it ran");
    let folded = bench.phpbpf.folded(&recorder.finish()?, Some(seconds.clone()))?;
    let window = Window { cpu, samples: folded.samples(), stacks: folded.stacks(), bytes, memory_after };
    Ok((window, MemoryBefore { attached, warm }))
}

fn phpspy_window(phpspy: &Phpspy, target: &Target, seconds: &Range<u64>) -> Result<Window> {
    let spy = phpspy.attach(target, DEFAULT_RATE)?;
    pause(Duration::from_secs(seconds.start))?;
    let first = spy.bytes_written()?;
    let cpu = spy.cpu()?;
    pause(Duration::from_secs(seconds.end - seconds.start))?;
    let cpu = spy.cpu()? - cpu;
    let last = spy.bytes_written()?;
    let stacks = spy.wordpress_stacks(first..last)?;
    Ok(Window { cpu, samples: stacks.all, stacks, bytes: last - first, memory_after: spy.memory()? })
}

fn empty_micros_a_run() -> Result<f64> {
    let program = EmptyProgram::attach(DEFAULT_RATE)?;
    pause(Duration::from_secs(1))?;
    let cpu = program.cpu()?;
    Ok(cpu.bpf.as_secs_f64() * 1e6 / cpu.bpf_runs as f64)
}
