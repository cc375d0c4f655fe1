//! From a large recording to a flamegraph, beside inferno on the same samples as folded text.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Bench;
use crate::profilers::Recording;
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::timed::{self, Timed};
use crate::wait::pause;
use crate::workloads::{Extension, Load, Workload};

/// High, to gather many real samples; and a whole number of microseconds, to count them exactly.
const RATE: u32 = 5000;
const WORKERS: usize = 2;
/// The large recording is this many parts, and the small one is the first of them.
const PARTS: usize = 10;

const SHARE_OF_INFERNO: f64 = 1.0 / 3.0;

pub fn run(bench: &Bench) -> Result<Table> {
    let fair = !cfg!(debug_assertions);
    if !fair {
        eprintln!("warning: this inferno is unoptimised; build the benchmark with --release");
    }
    let (part_samples, rounds) = bench.full_or_quick((100_000, 4), (10_000, 2));
    let budget = Duration::from_secs(bench.full_or_quick(90, 8));
    let parts = record_parts(bench, part_samples, budget)?;
    let small = &parts[0];
    let large = bench.phpbpf.merge(&parts.iter().cycle().take(PARTS).collect::<Vec<_>>())?;

    let directory = TempDir::with_prefix("phpbpf-bench-")?;
    let text = directory.path().join("all.folded");
    let svg = directory.path().join("out.svg");
    let folded = bench.phpbpf.folded(&large, None)?;
    ensure!(
        folded.samples() == large.samples,
        "the parts hold {} samples, but their merged report has {}",
        large.samples,
        folded.samples()
    );
    let file = File::create(&text)?;
    folded
        .write_unmerged(BufWriter::new(&file))
        .context("can't write the folded text; point TMPDIR at 3 GB of free space")?;
    // Otherwise the kernel would be writing it out during the first rounds.
    file.sync_all()?;

    let draw = |recording| timed::run(&bench.phpbpf.report(&[recording], &svg));
    let inferno = timed::inferno(&text, &svg)?;
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut ours_small = Vec::new();
    for round in 0..rounds {
        let pair = stats::pair(round, || draw(&large), || timed::run(&inferno))?;
        ours.push(pair.0);
        theirs.push(pair.1);
        ours_small.push(draw(small)?);
    }

    let mut table = Table::new(
        "Drawing a flamegraph",
        format!(
            "The large recording has {} WordPress samples in {} distinct stacks; {} were recorded, \
             and the rest repeat them. inferno reads them as {:.0} MB of folded text, a line a \
             sample. The small recording has {} samples in {} stacks. {rounds} interleaved rounds.",
            large.samples,
            folded.distinct(),
            parts.iter().map(|part| part.samples).sum::<u64>(),
            file.metadata()?.len() as f64 / 1e6,
            small.samples,
            bench.phpbpf.folded(small, None)?.distinct(),
        ),
    );
    table.row("time, large", time(&ours)).peer("inferno", time(&theirs));
    let share = ratio(&ours, &theirs);
    table
        .row("… as a share of inferno's", share.show(3, ""))
        .target(format!("≤ {SHARE_OF_INFERNO:.3}"), fair.then_some(share.value <= SHARE_OF_INFERNO));
    table.row("time, small", time(&ours_small));
    let growth = ratio(&ours, &ours_small);
    let size_ratio = large.samples as f64 / small.samples as f64;
    table
        .row("time, large over small", growth.show(1, "×"))
        .target(format!("≤ {size_ratio:.1}×, as the samples"), growth.value <= size_ratio);
    table.row("peak memory, large", peak(&ours)).peer("inferno", peak(&theirs));
    table.row("peak memory, small", peak(&ours_small));
    add_unlike_stacks(&mut table, bench, directory.path(), rounds)?;
    Ok(table)
}

/// The worst case of another profiler's file: no two stacks share a caller.
fn add_unlike_stacks(table: &mut Table, bench: &Bench, directory: &Path, rounds: u32) -> Result<()> {
    let megabytes = bench.full_or_quick(52, 5);
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = String::new();
    while text.len() < megabytes * 1_000_000 {
        let frames = [(); 36].map(|()| format!("f{}", random.u32(..100_000)));
        writeln!(text, "{} 1", frames.join(";"))?;
    }
    let file = directory.join("unlike.folded");
    fs::write(&file, text)?;
    let mut command = bench.phpbpf.command();
    command.arg("report").arg(file).arg("-o").arg(directory.join("unlike.svg"));
    let runs = (0..rounds).map(|_| timed::run(&command)).collect::<Result<Vec<_>>>()?;
    let measure = format!("{megabytes} MB of folded stacks that share nothing");
    table.row(measure, format!("{}, {}", time(&runs), peak(&runs)));
    Ok(())
}

/// Records parts of about `samples` each: at least one, then as many as the budget has time for.
fn record_parts(bench: &Bench, samples: u32, budget: Duration) -> Result<Vec<Recording>> {
    let pool = bench.wordpress(WORKERS, Extension::None)?;
    pool.under(Load::flat_out(WORKERS), || {
        // Each recording's yield sets the length of the next; the first is only a trial.
        let mut length = Duration::from_secs(1);
        let mut record = || -> Result<Recording> {
            let recorder = bench.phpbpf.record(pool.target(), RATE)?;
            pause(length)?;
            let part = recorder.finish()?;
            ensure!(part.samples > 0, "phpbpf kept no sample of busy PHP; try `phpbpf doctor`");
            length = length.mul_f64(f64::from(samples) / part.samples as f64).min(budget);
            Ok(part)
        };
        record()?;
        let start = Instant::now();
        let mut parts = vec![record()?];
        while parts.len() < PARTS && start.elapsed() < budget {
            parts.push(record()?);
        }
        Ok(parts)
    })
}

fn time(runs: &[Timed]) -> String {
    Estimate::mean(runs.iter().map(|run| run.seconds)).show(3, " s")
}

fn ratio(a: &[Timed], b: &[Timed]) -> Estimate {
    Estimate::ratio(a.iter().zip(b).map(|(a, b)| (a.seconds, b.seconds)))
}

fn peak(runs: &[Timed]) -> String {
    let peak = runs.iter().map(|run| run.peak_megabytes).fold(0.0, f64::max);
    format!("{peak:.0} MB")
}
