//! Analysing a heap: time and memory as it grows, and how much of a real application's is explained.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::Bench;
use crate::process;
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::timed::{self, Timed};
use crate::workloads::{Extension, Script, Workload};

const OBJECTS: u64 = 10_000_000;
const SECONDS: f64 = 20.0;
const MEMORY_OVER_HEAP: f64 = 2.0;
/// Ten times the heap may take this many times as long, since the processor's caches hold less of it.
const GROWTH: f64 = 12.5;
const REACHED_PERCENT: f64 = 99.0;

struct Snapshot {
    directory: TempDir,
}

impl Snapshot {
    fn take(bench: &Bench, script: &Script) -> Result<Self> {
        let snapshot = Self { directory: TempDir::with_prefix("phpbpf-bench-")? };
        let pid = script.target().pid.to_string();
        process::output(bench.phpbpf.command().args(["heap", "-p", &pid, "-o"]).arg(snapshot.path("heap.phpsnap")))?;
        Ok(snapshot)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// From reading the file to writing the summary, which needs the dominators and the paths.
    fn analyse(&self, bench: &Bench) -> Result<Timed> {
        let mut report = bench.phpbpf.command();
        timed::run(report.arg("report").arg(self.path("heap.phpsnap")).arg("-o").arg(self.path("summary.json")))
    }

    /// From the last analysis.
    fn figure(&self, key: &str) -> Result<f64> {
        let report: Value = serde_json::from_slice(&fs::read(self.path("summary.json"))?)?;
        report["summary"][key].as_f64().with_context(|| format!("the summary has no {key}"))
    }

    fn megabytes(&self) -> Result<f64> {
        Ok(self.figure("memory_get_usage")? / 1e6)
    }
}

pub fn run(bench: &Bench) -> Result<Table> {
    let (objects, rounds) = bench.full_or_quick((OBJECTS, 3), (OBJECTS / 10, 2));
    let large = Snapshot::take(bench, &Script::orders(&bench.php, objects)?)?;
    let small = Snapshot::take(bench, &Script::orders(&bench.php, objects / 10)?)?;
    let pairs = (0..rounds).map(|round| stats::pair(round, || large.analyse(bench), || small.analyse(bench)));
    let (large_runs, small_runs): (Vec<_>, Vec<_>) = pairs.collect::<Result<Vec<_>>>()?.into_iter().unzip();

    let mut table = Table::new(
        "Analysing a heap",
        format!(
            "The large heap has {objects} objects in {:.0} MB, and the small one a tenth as many in {:.0} MB. \
             Each time is from the snapshot's file to its summary. {rounds} interleaved rounds.",
            large.megabytes()?,
            small.megabytes()?,
        ),
    );
    let judged = |met| (objects == OBJECTS).then_some(met);
    let time = |runs: &[Timed]| Estimate::mean(runs.iter().map(|run| run.seconds));
    let seconds = time(&large_runs);
    table.row("time, large", seconds.show(2, " s")).target(format!("< {SECONDS} s"), judged(seconds.value < SECONDS));
    table.row("time, small", time(&small_runs).show(2, " s"));
    let growth = Estimate::ratio(large_runs.iter().zip(&small_runs).map(|(a, b)| (a.seconds, b.seconds)));
    table
        .row("time, large over small", growth.show(1, "×"))
        .target(format!("≤ {GROWTH}×, about linear"), judged(growth.value <= GROWTH));
    for (size, snapshot, runs) in [("large", &large, &large_runs), ("small", &small, &small_runs)] {
        let peak = runs.iter().map(|run| run.peak_megabytes).fold(0.0, f64::max);
        let times = peak / snapshot.megabytes()?;
        let row = table.row(format!("peak memory, {size}"), format!("{peak:.0} MB, {times:.2}× the heap"));
        if size == "large" {
            row.target(format!("< {MEMORY_OVER_HEAP}×"), judged(times < MEMORY_OVER_HEAP));
        }
    }

    let applications = [
        ("php-parser", Script::parser(&bench.php, Extension::None)?),
        ("composer", Script::composer(&bench.php)?),
        ("WordPress", Script::page(&bench.php, bench.site()?)?),
    ];
    for (name, script) in applications {
        let snapshot = Snapshot::take(bench, &script)?;
        snapshot.analyse(bench)?;
        let share = snapshot.figure("heap_memory_analyzed_percentage")?;
        let heap = snapshot.megabytes()?;
        let scanned = snapshot.figure("scanned")? / 1e4 / heap;
        table
            .row(format!("heap reached, {name}"), format!("{share:.2}% of {heap:.1} MB, {scanned:.2}% by scanning"))
            .target(format!("≥ {REACHED_PERCENT}%"), share >= REACHED_PERCENT);
    }
    Ok(table)
}
