//! What taking a heap snapshot costs PHP: the pause, and waiting for `memory_limit`.

use std::io::IoSliceMut;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath};
use tempfile::TempDir;

use super::Bench;
use crate::process::Process;
use crate::profilers::EmptyProgram;
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::usage;
use crate::workloads::{Extension, PAGES, Workload};

const MOST_OF_BARE: f64 = 2.0;
const MOST_PERCENT: f64 = 0.5;

pub fn run(bench: &Bench) -> Result<Table> {
    let pairs = bench.pairs.unwrap_or(bench.full_or_quick(20, 3));
    let mut table = Table::new(
        "Taking a heap snapshot",
        format!(
            "{pairs} pairs for each figure. The pause is that of a busy script with 50 MB of objects, as phpbpf \
             reports it. The bare copy is one process_vm_readv of the script's heap and malloc's, into memory that \
             is already mapped."
        ),
    );
    add_pause(&mut table, bench, pairs)?;
    add_waiting(&mut table, bench, pairs)?;
    Ok(table)
}

fn add_pause(table: &mut Table, bench: &Bench, pairs: u32) -> Result<()> {
    let code = include_str!("../../assets/hoard.php").trim_start_matches("<?php");
    let mut script = Process::spawn(bench.php.cli(Extension::None).args(["-r", code]))?;
    script.wait_for("the script to fill its heap", |script| Ok(script.stderr()?.contains("ready")))?;
    let pid = script.pid();
    let files = TempDir::with_prefix("phpbpf-bench-")?;

    let snapshot = |flags: &[&str]| {
        let mut heap = bench.phpbpf.command();
        heap.args(["heap", "-p", &pid.to_string()]).args(flags).arg("-o").arg(files.path().join("x.phpsnap"));
        let output = heap.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let pause = said.split_once("in a pause of ").and_then(|(_, rest)| rest.split_once(" ms")?.0.parse().ok());
        pause.with_context(|| format!("no pause in milliseconds in:\n{said}"))
    };
    for (name, flags) in [("pause", &[][..]), ("pause at a hook (`--above`)", &["--above", "40M"])] {
        let times = (0..pairs).map(|round| stats::pair(round, || snapshot(flags), || bare_copy(pid)));
        let times: Vec<(f64, f64)> = times.collect::<Result<_>>()?;
        let ratio = Estimate::ratio(times.iter().copied());
        table
            .row(name, Estimate::mean(times.iter().map(|time| time.0)).show(1, " ms"))
            .peer("bare copy", Estimate::mean(times.iter().map(|time| time.1)).show(1, " ms"));
        table
            .row("… against the bare copy", ratio.show(2, "×"))
            .target(format!("≤ {MOST_OF_BARE}×"), ratio.value <= MOST_OF_BARE);
    }
    Ok(())
}

/// In milliseconds.
fn bare_copy(pid: u32) -> Result<f64> {
    let maps = procfs::process::Process::new(pid.cast_signed())?.maps()?.into_iter();
    let private = MMPermissions::READ | MMPermissions::WRITE | MMPermissions::PRIVATE;
    let heaps = maps.filter(|map| match &map.pathname {
        MMapPath::Other(name) => name.contains("zend_alloc"),
        path => map.perms == private && matches!(path, MMapPath::Anonymous | MMapPath::Heap),
    });
    let parts: Vec<_> = heaps
        .map(|map| RemoteIoVec { base: map.address.0 as usize, len: (map.address.1 - map.address.0) as usize })
        .collect();
    let mut buffer = vec![1; parts.iter().map(|part| part.len).sum()];
    let start = Instant::now();
    let copied = process_vm_readv(Pid::from_raw(pid.cast_signed()), &mut [IoSliceMut::new(&mut buffer)], &parts)?;
    let elapsed = start.elapsed();
    ensure!(copied == buffer.len() && copied >= 50 << 20, "the bare copy got only {copied} bytes");
    Ok(elapsed.as_secs_f64() * 1e3)
}

/// A few dozen pairs can't resolve half a percent. So the verdict rests on all of phpbpf's CPU, which
/// includes dealing with every stop of a worker, and the paired figure can only overrule it.
fn add_waiting(table: &mut Table, bench: &Bench, pairs: u32) -> Result<()> {
    const BATCHES: u32 = 4;
    let pool = bench.wordpress(1, Extension::None)?;
    let batches = || (0..BATCHES).map(|_| pool.batch(None)).sum::<Result<Duration>>().map(|time| time.as_secs_f64());
    let watch = || {
        let mut heap = bench.phpbpf.command();
        heap.args(["heap", "--on-limit", "--no-snapshot", "-p", &pool.target().pid.to_string()]);
        let mut watch = Process::spawn(heap.stdin(Stdio::null()).stdout(Stdio::null()))?;
        watch.wait_for("phpbpf's `Profiling` line", |watch| Ok(watch.stderr()?.contains("Profiling")))?;
        anyhow::Ok(watch)
    };
    // A pair is over before phpbpf's first search for new processes, so its CPU gets a longer window.
    let share = {
        let mut watch = watch()?;
        let window = Duration::from_secs(bench.full_or_quick(30, 5));
        let start = Instant::now();
        let before = usage::process_time(watch.pid())?;
        while start.elapsed() < window {
            batches()?;
        }
        watch.ensure_running()?;
        100.0 * (usage::process_time(watch.pid())? - before).div_duration_f64(start.elapsed())
    };
    let mut times = Vec::new();
    let mut floor = Vec::new();
    for round in 0..pairs {
        let with_watch = || {
            let mut watch = watch()?;
            let seconds = batches()?;
            watch.ensure_running().map(|()| seconds)
        };
        times.push(stats::pair(round, with_watch, batches)?);
        let with_breakpoint = || {
            let _attached = EmptyProgram::attach_unreached(pool.target().runners())?;
            batches()
        };
        floor.push(stats::pair(round, with_breakpoint, batches)?);
    }
    let [paired, floor] = [times, floor].map(|times| Estimate::ratio(times).map(|ratio| 100.0 * (ratio - 1.0)));
    table
        .row("WordPress under `--on-limit`: phpbpf's CPU, against the time", format!("{share:.2}%"))
        .target(format!("≤ {MOST_PERCENT}%"), share <= MOST_PERCENT && paired.low <= MOST_PERCENT);
    table
        .row(format!("… paired, {} requests each", BATCHES as usize * PAGES.len()), paired.show(1, "%"))
        .peer("a breakpoint that is never reached", floor.show(1, "%"));
    Ok(())
}
