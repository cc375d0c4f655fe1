//! What counting calls costs the counted process.

use anyhow::{Context, Result, ensure};

use super::Bench;
use crate::profilers::{BareWatchpoint, Tracer};
use crate::stats::{self, Estimate};
use crate::table::Table;
use crate::workloads::{Extension, Script, Workload};
use crate::{process, wait};

/// The most that it may cost, as a multiple of the bare watchpoint.
const LIMIT: f64 = 1.5;

/// The seconds of one batch each way, taken close together.
struct Round {
    plain: f64,
    bare: f64,
    counted: f64,
    xdebug: f64,
    calls: u64,
}

pub fn run(bench: &Bench) -> Result<Table> {
    let rounds = bench.full_or_quick(6, 2);
    let mut table = Table::new(
        "Counting calls",
        format!(
            "{rounds} rounds, each a batch of work in the same PHP process with no watchpoint, with one that runs no \
             program, and with `-e calls`; and in another process, under Xdebug's profiler."
        ),
    );
    let offset = bench.php.current_frame_offset()?;
    eprintln!("  PHP-Parser");
    let parser = (0..rounds).map(|round| measure(bench, |with| Script::parser(&bench.php, with), offset, round));
    add_costs(&mut table, "PHP-Parser", &parser.collect::<Result<Vec<_>>>()?);
    eprintln!("  WordPress");
    let wordpress = (0..rounds).map(|round| measure(bench, |with| bench.wordpress(1, with), offset, round));
    add_costs(&mut table, "WordPress", &wordpress.collect::<Result<Vec<_>>>()?);
    Ok(table)
}

/// `offset` is that of the watched word in `executor_globals`. Attaching and detaching lie outside the time.
fn measure<W: Workload>(
    bench: &Bench,
    start: impl Fn(Extension) -> Result<W>,
    offset: u64,
    round: u32,
) -> Result<Round> {
    wait::check()?;
    let seconds = |workload: &W| anyhow::Ok(workload.batch(None)?.as_secs_f64());
    let xdebug = seconds(&start(Extension::Xdebug)?)?;
    ensure!(bench.php.has_xdebug_profile()?, "Xdebug wrote no profile; run `apt-get install php-xdebug`");

    let workload = start(Extension::None)?;
    let plain = seconds(&workload)?;
    let pid = workload.target().runners()[0];
    let address = executor_globals(bench, pid)? + offset;
    let counted = || {
        let tracer = Tracer::attach(&bench.phpbpf, "calls", pid, &[])?;
        let seconds = seconds(&workload)?;
        let trace = tracer.finish()?;
        ensure!(trace.exact, "calls were lost");
        Ok((seconds, trace.function_calls))
    };
    let bare = || {
        let watchpoint = BareWatchpoint::set(pid, address)?;
        Ok((seconds(&workload)?, watchpoint.hits()?))
    };
    let ((counted, calls), (bare, hits)) = stats::pair(round, counted, bare)?;
    ensure!(calls > 0 && hits >= calls, "the watchpoint fired {hits} times for {calls} calls");
    Ok(Round { plain, bare, counted, xdebug, calls })
}

fn executor_globals(bench: &Bench, pid: u32) -> Result<u64> {
    let listing = process::output(bench.phpbpf.command().args(["ps", "--format", "json", "-p", &pid.to_string()]))?;
    let listing: serde_json::Value = serde_json::from_str(&listing)?;
    let address = listing[0]["executor_globals"].as_str().context("phpbpf doesn't find executor_globals")?;
    Ok(u64::from_str_radix(address.trim_start_matches("0x"), 16)?)
}

fn add_costs(table: &mut Table, name: &str, rounds: &[Round]) {
    let ratio = |pair: fn(&Round) -> (f64, f64)| Estimate::ratio(rounds.iter().map(pair));
    let times = |pair| format!("{:.1}×", ratio(pair).value);
    table
        .row(format!("{name}: slowdown"), times(|round| (round.counted, round.plain)))
        .peer("bare watchpoint", times(|round| (round.bare, round.plain)))
        .peer("Xdebug", times(|round| (round.xdebug, round.plain)));
    let of_bare = ratio(|round| (round.counted - round.plain, round.bare - round.plain));
    table
        .row("… added time, against the bare watchpoint's", of_bare.show(2, "×"))
        .target(format!("≤ {LIMIT}×"), of_bare.value <= LIMIT);
    let each = ratio(|round| ((round.counted - round.plain) * 1e6, round.calls as f64));
    table.row("… added to a call", format!("{:.1} µs, over {} calls", each.value, rounds[0].calls));
}
