//! A large pool that is mostly idle: what watching it costs, and how long attaching takes.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Bench, DEFAULT_RATE, memory_row};
use crate::profilers::{Phpspy, Target};
use crate::stats::Estimate;
use crate::table::Table;
use crate::usage::{Cpu, Memory};
use crate::wait::pause;
use crate::workloads::{Extension, Load, Workload};

const WORKERS: usize = 200;
const TRICKLE: Load = Load { pause: Duration::from_millis(500), ..Load::flat_out(1) };
const BUSY: Load = Load::flat_out(4);
/// Lets a profiler finish what it put off while attaching.
const SETTLE: Duration = Duration::from_secs(1);

const PERCENT_OF_A_CORE: f64 = 0.3;
const SECONDS_TO_FIRST_SAMPLE: f64 = 0.5;
const SECONDS_TO_DUMP: f64 = 0.3;

struct Watching {
    cpu: Cpu,
    elapsed: Duration,
    memory: Memory,
}

impl Watching {
    fn percent(&self, part: fn(Cpu) -> Duration) -> f64 {
        100.0 * part(self.cpu).div_duration_f64(self.elapsed)
    }
}

pub fn run(bench: &Bench) -> Result<Table> {
    let (window, starts) = bench.full_or_quick((15, 5), (3, 2));
    let window = Duration::from_secs(window);
    let pool = bench.wordpress(WORKERS, Extension::None)?;
    let target = pool.target();
    let mut table = Table::new(
        "A large, mostly idle pool",
        format!(
            "WordPress with {WORKERS} workers at {DEFAULT_RATE} Hz; one client pauses {:?} between \
             requests, for {window:?}. Under load, {} clients don't pause. phpbpf is started \
             {starts} times and judged by the slowest; phpspy is started once.",
            TRICKLE.pause, BUSY.clients
        ),
    );

    let ours = {
        let recorder = bench.phpbpf.record(target, DEFAULT_RATE)?;
        let watching = pool.under(TRICKLE, || watch(window, || recorder.cpu(), || recorder.memory()))?;
        recorder.finish()?;
        watching
    };
    let watch_with = |phpspy: &Phpspy| -> Result<_> {
        let start = Instant::now();
        let spy = phpspy.attach(target, DEFAULT_RATE)?;
        let attaching = start.elapsed();
        Ok((pool.under(TRICKLE, || watch(window, || spy.cpu(), || spy.memory()))?, attaching))
    };
    let (theirs, attaching) = bench.phpspy.as_ref().map(watch_with).transpose()?.unzip();
    let total = ours.percent(Cpu::total);
    let bpf = ours.percent(|cpu| cpu.bpf);
    let user = ours.percent(|cpu| cpu.process);
    table
        .row("own CPU, share of a core", format!("{total:.3}% ({bpf:.3} BPF, {user:.3} user space)"))
        .peer("phpspy", theirs.as_ref().map(|w| format!("{:.1}%", w.percent(Cpu::total))))
        .target(format!("≤ {PERCENT_OF_A_CORE}%"), total <= PERCENT_OF_A_CORE);
    memory_row(&mut table, "memory", ours.memory, theirs.map(|watching| watching.memory));

    let idle = Starts::measure(bench, target, starts, || pool.batch(None).map(drop))?;
    table
        .row("time to first sample, idle", idle.show())
        .peer("phpspy", attaching.map(|time| format!("{:.1} s to attach to all", time.as_secs_f64())))
        .target(format!("≤ {SECONDS_TO_FIRST_SAMPLE} s"), idle.met());

    let (busy, theirs) = pool.under(BUSY, || {
        let ours = Starts::measure(bench, target, starts, || pause(Duration::from_millis(100)))?;
        let theirs = bench.phpspy.as_ref().map(|phpspy| first_trace(phpspy, target));
        Ok((ours, theirs.transpose()?))
    })?;
    table
        .row("time to first sample, under load", busy.show())
        .peer("phpspy", theirs.map(|time| format!("{:.1} s", time.as_secs_f64())))
        .target(format!("≤ {SECONDS_TO_FIRST_SAMPLE} s"), busy.met());

    let dump = || bench.phpbpf.dump(target, WORKERS);
    let seconds: Vec<_> = pool.under(BUSY, || (0..starts).map(|_| dump().map(|time| time.as_secs_f64())).collect())?;
    let mean = Estimate::mean(seconds.iter().copied()).value;
    let slowest = seconds.into_iter().fold(0.0, f64::max);
    table
        .row("dump, under load", format!("{mean:.2} s, slowest {slowest:.2}"))
        .target(format!("≤ {SECONDS_TO_DUMP} s on average"), mean <= SECONDS_TO_DUMP);
    Ok(table)
}

fn watch(window: Duration, cpu: impl Fn() -> Result<Cpu>, memory: impl Fn() -> Result<Memory>) -> Result<Watching> {
    pause(SETTLE)?;
    let before = cpu()?;
    let start = Instant::now();
    pause(window)?;
    Ok(Watching { cpu: cpu()? - before, elapsed: start.elapsed(), memory: memory()? })
}

/// Times from starting phpbpf to its `Profiling` line.
struct Starts {
    seconds: Vec<f64>,
    /// Starts after which the line proved premature.
    without_samples: u32,
}

impl Starts {
    /// `brief_work` follows the line at once, and has to show in the recording.
    fn measure(bench: &Bench, target: &Target, count: u32, brief_work: impl Fn() -> Result<()>) -> Result<Self> {
        let mut starts = Self { seconds: Vec::new(), without_samples: 0 };
        for _ in 0..count {
            let recorder = bench.phpbpf.record(target, DEFAULT_RATE)?;
            starts.seconds.push(recorder.startup.as_secs_f64());
            brief_work()?;
            starts.without_samples += u32::from(recorder.finish()?.samples == 0);
        }
        Ok(starts)
    }

    fn slowest(&self) -> f64 {
        self.seconds.iter().copied().fold(0.0, f64::max)
    }

    fn met(&self) -> bool {
        self.slowest() <= SECONDS_TO_FIRST_SAMPLE && self.without_samples == 0
    }

    fn show(&self) -> String {
        let mean = Estimate::mean(self.seconds.iter().copied()).value;
        let times = format!("{mean:.2} s, slowest {:.2}", self.slowest());
        match self.without_samples {
            0 => times,
            count => format!("{times}; no sample followed {count} of the starts"),
        }
    }
}

fn first_trace(phpspy: &Phpspy, target: &Target) -> Result<Duration> {
    let start = Instant::now();
    let mut spy = phpspy.start(target, DEFAULT_RATE)?;
    spy.wait_for_a_trace()?;
    Ok(start.elapsed())
}
