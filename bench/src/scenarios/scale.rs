//! Ten times the usual size: whether memory and descriptors stay bounded, and what is lost.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Bench, DEFAULT_RATE};
use crate::process::Process;
use crate::profilers::Target;
use crate::table::Table;
use crate::usage::{Cpu, Memory, count_descriptors};
use crate::wait::pause;
use crate::workloads::{Extension, Load, Script, Workload};

const FAST: u32 = 4999;

pub fn run(bench: &Bench) -> Result<Table> {
    let (workers, steps) = bench.full_or_quick((2000, 10), (200, 2));
    let mut table = Table::new(
        "Ten times the usual size",
        format!("Each case has {steps} steps. Memory and descriptors are the highest of each half of them."),
    );
    let second = || pause(Duration::from_secs(1));
    let mut row = |measure: String, target: &Target, rate, flags: &[&str], step: &dyn Fn() -> Result<()>| {
        let recorder = bench.phpbpf.record_with(target, rate, flags)?;
        let startup = recorder.startup;
        let used = watch(recorder.pid(), steps, step)?;
        let closing = recorder.finish()?.closing;
        table.row(measure, format!("{used}; attached in {:.2} s; {closing}", startup.as_secs_f64()));
        anyhow::Ok(())
    };

    let pool = bench.wordpress(workers, Extension::None)?;
    pool.under(Load::flat_out(2), || {
        row(format!("{workers} workers, `-e wall`"), pool.target(), DEFAULT_RATE, &["-e", "wall"], &second)
    })?;
    drop(pool);
    let starts = Script::starts(&bench.php)?;
    row("1,000 starts a minute".into(), starts.target(), DEFAULT_RATE, &[], &|| starts.batch(None).map(drop))?;
    let names = Script::names(&bench.php)?;
    row(format!("{} names at {FAST} Hz", steps * 100_000), names.target(), FAST, &[], &|| names.batch(None).map(drop))?;
    drop(names);

    let pool = bench.wordpress(4, Extension::None)?;
    let stalled = pool.under(Load::flat_out(2), || {
        row(format!("WordPress at {FAST} Hz"), pool.target(), FAST, &[], &|| pause(Duration::from_secs(3)))?;
        let mut trace = bench.phpbpf.command();
        trace.args(["trace", "-F", &FAST.to_string(), "-p", &pool.target().pid.to_string()]);
        let mut trace = Process::spawn(trace.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let _unread = trace.take_pipes();
        watch(trace.pid(), steps, &second)
    })?;
    table.row("the same, with `trace` into a pipe that isn't read", stalled);
    Ok(table)
}

fn watch(pid: u32, steps: usize, step: &dyn Fn() -> Result<()>) -> Result<String> {
    let before = Cpu::of(pid)?;
    let start = Instant::now();
    let highest = || -> Result<(f64, usize)> {
        (0..steps / 2).try_fold((0.0, 0), |(memory, descriptors): (f64, usize), _| {
            step()?;
            Ok((memory.max(Memory::of(pid)?.total()), descriptors.max(count_descriptors(pid)?)))
        })
    };
    let early = highest()?;
    let late = highest()?;
    let share = 100.0 * (Cpu::of(pid)? - before).total().div_duration_f64(start.elapsed());
    Ok(format!("{:.0} then {:.0} MB; {} then {} descriptors; {share:.1}% of a core", early.0, late.0, early.1, late.1))
}
