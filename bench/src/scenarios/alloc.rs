//! What tracing allocations costs: the traced process, a pool under `--one-in`, and phpbpf itself.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Bench;
use crate::profilers::{Phpbpf, Trace, Tracer};
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::usage::Cpu;
use crate::workloads::{Extension, PAGES, Script, Workload};
use crate::{timed, wait};

const ONE_IN: u32 = 1000;
const SAMPLED: [&str; 2] = ["--sample-bytes", "512KiB"];

/// The most that a trace may take, as a multiple of the empty program's time.
const EXACT_TO_EMPTY: f64 = 1.5;
const SAMPLED_TO_EMPTY: f64 = 1.2;
const PERCENT_UNDER_ONE_IN: f64 = 2.5;

/// The seconds of one batch each way, taken close together.
struct Round {
    plain: f64,
    exact: f64,
    sampled: f64,
    empty: f64,
}

struct Measured {
    rounds: Vec<Round>,
    /// Of the exact batches.
    cpu: Cpu,
    traces: Vec<Trace>,
}

pub fn run(bench: &Bench) -> Result<Table> {
    let rounds = bench.full_or_quick(6, 2);
    let mut table = Table::new(
        "Allocation tracing",
        format!(
            "{rounds} rounds, each a batch of work in the same PHP process with no probes, traced exactly, sampled, \
             and with an empty program on the same probes. A call is an allocation, a free or a return that is probed."
        ),
    );
    let composer = Script::composer(&bench.php)?;
    let parser = Script::parser(&bench.php, Extension::None)?;
    let wordpress = bench.wordpress(1, Extension::None)?;
    let workloads: [(&str, &dyn Workload); 3] =
        [("Composer", &composer), ("PHP-Parser", &parser), ("WordPress", &wordpress)];
    let mut last = None;
    for (name, workload) in workloads {
        eprintln!("  {name}");
        let measured = last.insert(measure(bench, workload, rounds)?);
        add_costs(&mut table, name, measured);
    }
    if let Some(measured) = last {
        add_one_in(&mut table, bench, &wordpress, &measured)?;
    }
    add_recording(&mut table, bench, &parser)?;
    add_memory(&mut table, bench)?;
    Ok(table)
}

/// Attaching and detaching lie outside the time.
fn traced_batches(
    phpbpf: &Phpbpf,
    workload: &dyn Workload,
    batches: u32,
    flags: &[&str],
) -> Result<(Duration, Cpu, Trace)> {
    wait::check()?;
    let pid = workload.target().runners()[0];
    let tracer = Tracer::attach(phpbpf, "alloc", pid, flags)?;
    let before = tracer.cpu()?;
    let wall = (0..batches).map(|_| workload.batch(None)).sum::<Result<_>>()?;
    let cpu = tracer.cpu()? - before;
    let trace = tracer.finish()?;
    ensure!(cpu.bpf_runs > 0, "no probe fired; try `phpbpf doctor`");
    Ok((wall, cpu, trace))
}

fn measure(bench: &Bench, workload: &dyn Workload, rounds: u32) -> Result<Measured> {
    let empty = bench.empty_probes.as_ref().context("it needs --empty-probes; use `cargo xtask bench`")?;
    let mut measured = Measured { rounds: Vec::new(), cpu: Cpu::default(), traces: Vec::new() };
    for round in 0..rounds {
        let batch = |phpbpf, flags| traced_batches(phpbpf, workload, 1, flags);
        // The empty program's batch lies between the two that it is compared with.
        let others = || stats::pair(round, || batch(empty, &[]), || batch(&bench.phpbpf, &SAMPLED));
        let ((exact, cpu, trace), ((empty, ..), (sampled, ..))) =
            stats::pair(round, || batch(&bench.phpbpf, &[]), others)?;
        let [plain, exact, sampled, empty] =
            [workload.batch(None)?, exact, sampled, empty].map(|wall| wall.as_secs_f64());
        measured.rounds.push(Round { plain, exact, sampled, empty });
        measured.cpu = measured.cpu + cpu;
        measured.traces.push(trace);
    }
    Ok(measured)
}

fn add_costs(table: &mut Table, name: &str, Measured { rounds, cpu, traces }: &Measured) {
    let ratio = |pair: &dyn Fn(&Round) -> (f64, f64)| Estimate::ratio(rounds.iter().map(pair));
    let times = |estimate: Estimate| format!("{:.1}×", estimate.value);
    table
        .row(format!("{name}: slowdown"), times(ratio(&|round| (round.exact, round.plain))))
        .peer("empty program", times(ratio(&|round| (round.empty, round.plain))));
    let of_empty = ratio(&|round| (round.exact, round.empty));
    table
        .row("… against the empty program", of_empty.show(2, "×"))
        .target(format!("≤ {EXACT_TO_EMPTY}×"), of_empty.value <= EXACT_TO_EMPTY);
    let sampled = ratio(&|round| (round.sampled, round.empty));
    table
        .row(format!("… the same under `{}`", SAMPLED.join(" ")), sampled.show(2, "×"))
        .target(format!("≤ {SAMPLED_TO_EMPTY}×"), sampled.value <= SAMPLED_TO_EMPTY);
    let each = |time: Duration| time.as_nanos() as f64 / cpu.bpf_runs as f64;
    table.row("… CPU a call", format!("{:.0} ns in BPF, {:.0} ns in phpbpf", each(cpu.bpf), each(cpu.process)));
    let inexact = traces.iter().filter(|trace| !trace.exact).count();
    let allocations: u64 = traces.iter().map(|trace| trace.allocations).sum();
    table
        .row(
            "… traces that lost a call or drifted",
            format!("{inexact} of {}, {allocations} allocations", traces.len()),
        )
        .target("0", inexact == 0 && allocations > 0);
}

/// A thousand requests would hold one that is traced, and noise would drown it. So the cost of a request
/// that is only counted and that of one that is picked are measured apart, and weighted.
fn add_one_in(table: &mut Table, bench: &Bench, pool: &dyn Workload, measured: &Measured) -> Result<()> {
    eprintln!("  --one-in {ONE_IN}");
    let batches = |n: u32| (0..n).map(|_| Ok(pool.batch(None)?.as_secs_f64())).sum::<Result<f64>>();
    let attach = |n: u32| Tracer::attach(&bench.phpbpf, "alloc", pool.target().pid, &["--one-in", &n.to_string()]);
    let counted = || {
        let tracer = attach(ONE_IN)?;
        // This holds the request that is traced.
        batches(1)?;
        let seconds = batches(4)?;
        ensure!(tracer.finish()?.requests == 1, "--one-in didn't trace one request");
        Ok(seconds)
    };
    let pairs = (0..bench.full_or_quick(16, 3)).map(|round| stats::pair(round, counted, || batches(4)));
    let counted = Estimate::ratio(pairs.collect::<Result<Vec<_>>>()?).map(|ratio| 100.0 * (ratio - 1.0));

    // Here each request pays for an attach and a detach too.
    let tracer = attach(1)?;
    let picked = batches(2)? / 2.0;
    ensure!(tracer.finish()?.requests == 2 * PAGES.len() as u64, "--one-in 1 passed over a request");
    let plain = measured.rounds.iter().map(|round| round.plain).sum::<f64>() / measured.rounds.len() as f64;
    let total = counted.map(|percent| percent + 100.0 * (picked / plain - 1.0) / f64::from(ONE_IN));
    table
        .row(format!("WordPress, `--one-in {ONE_IN}`"), total.show(1, "%"))
        .target(format!("≤ {PERCENT_UNDER_ONE_IN}%"), total.value <= PERCENT_UNDER_ONE_IN);
    table.row("… a request that is only counted", counted.show(1, "%"));
    table.row("… a request that is picked", format!("{:.1}×", picked / plain));
    Ok(())
}

fn add_recording(table: &mut Table, bench: &Bench, workload: &dyn Workload) -> Result<()> {
    const REPLAYS: usize = 10;
    eprintln!("  recording");
    let (_, cpu, trace) = traced_batches(&bench.phpbpf, workload, bench.full_or_quick(3, 1), &[])?;
    // A resize is two events and two calls. The few other returns, about 2%, are no event.
    let events = cpu.bpf_runs.min(2 * trace.allocations) as f64;
    let bytes = trace.bytes()? as f64 / events;
    table.row("Recording of PHP-Parser", format!("{bytes:.2} bytes an event")).target("≤ 8", bytes <= 8.0);
    let rate = REPLAYS as f64 * events / timed::run(&trace.replay(&bench.phpbpf, REPLAYS))?.seconds / 1e6;
    table.row("… replayed", format!("{rate:.1} million events a second")).target("≥ 5 million", rate >= 5.0);
    Ok(())
}

fn add_memory(table: &mut Table, bench: &Bench) -> Result<()> {
    let blocks = bench.full_or_quick(10_000_000, 1_000_000);
    eprintln!("  {blocks} blocks");
    let script = Script::blocks(&bench.php, blocks)?;
    let tracer = Tracer::attach(&bench.phpbpf, "alloc", script.target().pid, &[])?;
    script.batch(None)?;
    // The last of the ring is emptied at phpbpf's next tick.
    wait::pause(Duration::from_secs(1))?;
    let capture = tracer.peak_megabytes()?;
    let trace = tracer.finish()?;
    let report = timed::run(&trace.replay(&bench.phpbpf, 1))?.peak_megabytes;
    let met = trace.exact && trace.allocations >= blocks && capture.max(report) <= 1000.0;
    table
        .row(format!("{blocks} live blocks"), format!("{capture:.0} MB to record, {report:.0} MB to report"))
        .target("10 million in 1 GB", (!bench.quick).then_some(met));
    Ok(())
}
