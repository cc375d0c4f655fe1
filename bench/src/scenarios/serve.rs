//! What the always-on agent costs while it records, pushes and is scraped; and how soon its page opens.

mod agent;
mod backdate;

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use self::agent::{Agent, receive};
use super::{Bench, DEFAULT_RATE, wall};
use crate::interrupt_cost;
use crate::table::Table;
use crate::usage::{Cpu, Memory};
use crate::wait::pause;
use crate::workloads::{Extension, Load, Pool, Workload};

const WORKERS: usize = 2;
/// How often `/metrics` is scraped, and memory is read.
const STEP: Duration = Duration::from_secs(5);
const HOUR: Duration = Duration::from_secs(3600);

const PERCENT_SLOWDOWN: f64 = 1.7;
const PERCENT_OF_A_CORE: f64 = 1.0;
const MEGABYTES: f64 = 60.0;
/// What counts as flat memory, in a run that is long enough to say.
const PERCENT_GROWTH: f64 = 5.0;
const LONG_ENOUGH: Duration = Duration::from_secs(20 * 60);
/// A range of the page in hours, and the seconds in which it must open.
const PAGES: [(u32, f64); 2] = [(1, 2.0), (24, 10.0)];

struct Trial<'a> {
    bench: &'a Bench,
    pool: Pool,
    receiver: SocketAddr,
    table: Table,
}

pub fn run(bench: &Bench) -> Result<Table> {
    let length = bench.serve_for.unwrap_or(bench.full_or_quick(LONG_ENOUGH, Duration::from_secs(20)));
    let pairs = bench.pairs.unwrap_or(bench.full_or_quick(20, 3));
    let (receiver, pushes) = receive()?;
    let mut table = Table::new(
        "Always on",
        format!(
            "`serve --dir --pyroscope` at {DEFAULT_RATE} Hz, for {length:.0?} on WordPress with {WORKERS} busy workers, \
             and then on a quick page at ten times that rate. `/metrics` is scraped every {STEP:?}. The slowdown is that \
             of one worker, from {pairs} pairs. Pages are opened under the same load, on copies of the run's recording."
        ),
    );
    let interrupt = interrupt_cost::measure(bench.full_or_quick(50, 10))?.value.max(0.0);
    let single = bench.wordpress(1, Extension::None)?;
    let directory = TempDir::with_prefix("phpbpf-bench-")?;
    let attach = || Agent::start(bench, single.target().pid, directory.path(), receiver);
    wall::slowdown(&single, pairs, interrupt, attach)?.add_rows(&mut table, "slowdown", PERCENT_SLOWDOWN);
    drop(single);

    let mut trial = Trial { bench, pool: bench.wordpress(WORKERS, Extension::None)?, receiver, table };
    let busy = Load::flat_out(WORKERS);
    let rate = trial.measure("busy", busy, length, &PAGES[..bench.full_or_quick(2, 1)])?;
    let period = Duration::from_secs_f64(WORKERS as f64 / (10.0 * rate));
    trial.measure(
        "ten times",
        Load { period, pages: &["/quick.php"], ..busy },
        length.min(LONG_ENOUGH / 10),
        &PAGES[..1],
    )?;
    ensure!(pushes.load(Ordering::Relaxed) > 0, "nothing was pushed");
    Ok(trial.table)
}

impl Trial<'_> {
    /// Gives the requests a second. Only a load that is flat out has targets for its costs.
    fn measure(&mut self, name: &str, load: Load, length: Duration, pages: &[(u32, f64)]) -> Result<f64> {
        let directory = TempDir::with_prefix("phpbpf-bench-")?;
        let mut agent = self.start(directory.path())?;
        let pid = agent.process.pid();
        let mut memory = Vec::new();
        let (cpu, elapsed) = self.pool.under(load, || {
            let before = Cpu::of(pid)?;
            let start = Instant::now();
            while start.elapsed() < length {
                pause(STEP)?;
                agent.get("/metrics")?;
                memory.push(Memory::of(pid)?);
            }
            Ok((Cpu::of(pid)? - before, start.elapsed()))
        })?;
        let per_second = |metric| agent.metric(metric).map(|total| total / elapsed.as_secs_f64());
        let requests = per_second("phpbpf_requests_total")?;
        let calls = per_second("phpbpf_service_calls_total")?;
        let losses = agent.metric("phpbpf_losses_total")?;
        let verdict = |holds: bool| load.period.is_zero().then_some(holds);
        let table = &mut self.table;
        table.row(
            format!("{name}: a second"),
            format!("{requests:.0} requests, {calls:.0} calls; {losses} losses in all"),
        );

        let [total, bpf, user] = [cpu.total(), cpu.bpf, cpu.process].map(|time| 100.0 * time.div_duration_f64(elapsed));
        table
            .row("… own CPU, share of a core", format!("{total:.2}% ({bpf:.2} BPF, {user:.2} user space)"))
            .target(format!("≤ {PERCENT_OF_A_CORE}%"), verdict(total <= PERCENT_OF_A_CORE));
        let highest = |readings: &[Memory]| readings.iter().map(|memory| memory.total()).fold(0.0, f64::max);
        let peak = highest(&memory);
        table
            .row("… highest memory", format!("{peak:.1} MB ({:.1} of it BPF maps)", memory[0].maps))
            .target(format!("≤ {MEGABYTES} MB"), verdict(peak <= MEGABYTES));
        let (early, late) = memory.split_at(memory.len() / 2);
        let growth = 100.0 * (highest(late) / highest(early) - 1.0);
        table.row("… its growth from the first half to the second", format!("{growth:+.1}%")).target(
            format!("≤ {PERCENT_GROWTH}% in 20 minutes"),
            (length >= LONG_ENOUGH).then_some(growth <= PERCENT_GROWTH),
        );
        table.row("… recordings", format!("{:.0} MB a day", per_second("phpbpf_recordings_bytes")? * 86_400.0 / 1e6));

        let start = Instant::now();
        self.pool.under(load, || agent.get("/"))?;
        let drawn = start.elapsed().as_secs_f64();
        table.row(
            "… the page of five minutes",
            format!("{drawn:.2} s; {:.1} MB of memory after", Memory::of(pid)?.total()),
        );
        agent.process.stop()?;
        self.open_pages(directory.path(), load, pages)?;
        Ok(requests)
    }

    fn open_pages(&mut self, recorded: &Path, load: Load, pages: &[(u32, f64)]) -> Result<()> {
        let directory = TempDir::with_prefix("phpbpf-bench-")?;
        backdate::fill(recorded, directory.path(), HOUR * pages.iter().map(|&(hours, _)| hours).max().unwrap_or(1))?;
        let agent = self.start(directory.path())?;
        let count = |ending: &str| -> Result<usize> {
            let files = fs::read_dir(directory.path())?.flatten();
            Ok(files.filter(|file| file.file_name().as_encoded_bytes().ends_with(ending.as_bytes())).count())
        };
        // One that had been running all that time would have made these already.
        while count(".index")? + 1 < count(".pbpf")? {
            pause(Duration::from_secs(1))?;
        }
        for &(hours, limit) in pages {
            let seconds = self.pool.under(load, || {
                pause(STEP)?;
                let start = Instant::now();
                agent.get(&format!("/?since={hours}h"))?;
                Ok(start.elapsed().as_secs_f64())
            })?;
            self.table
                .row(format!("… the page of {hours} h"), format!("{seconds:.2} s"))
                .target(format!("≤ {limit} s"), seconds <= limit);
        }
        Ok(())
    }

    fn start(&self, directory: &Path) -> Result<Agent> {
        Agent::start(self.bench, self.pool.target().pid, directory, self.receiver)
    }
}
