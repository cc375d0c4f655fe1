//! The phpbpf benchmark: measures it on WordPress and a CLI workload, beside other profilers,
//! and prints Markdown tables. docs/performance.md has the method and the figures.

mod folded;
mod interrupt_cost;
mod process;
mod profilers;
mod scenarios;
mod stats;
mod table;
mod timed;
mod usage;
mod wait;
mod workloads;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use procfs::{CpuInfo, Current, LoadAverage};

use scenarios::{Bench, Scenario};

/// Measures phpbpf against its targets and prints Markdown tables. Needs root.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true)]
struct Args {
    /// The binary to measure; use a release build
    #[arg(long, value_name = "PATH", required = true)]
    phpbpf: Option<PathBuf>,

    /// For `alloc`: the same, built with the feature empty-probes
    #[arg(long, value_name = "PATH")]
    empty_probes: Option<PathBuf>,

    /// Short runs, about three minutes in all: a check of the set-up, too noisy to publish
    #[arg(long)]
    quick: bool,

    /// Pairs for each row of `slowdown` [default: 20, or 3 with --quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    pairs: Option<u32>,

    /// The length of `serve` [default: 1200, or 20 with --quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(20..))]
    serve_seconds: Option<u64>,

    /// What to measure [default: everything]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,

    #[command(subcommand)]
    helper: Option<timed::Helper>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(helper) = args.helper {
        return helper.run();
    }
    ensure!(
        nix::unistd::geteuid().is_root(),
        "the benchmark loads BPF programs and needs root; run `cargo xtask bench`, or use sudo"
    );
    wait::catch_signals()?;
    let phpbpf = args.phpbpf.context("--phpbpf is required")?;
    let bench = Bench::new(
        &phpbpf,
        args.empty_probes.as_deref(),
        args.quick,
        args.pairs,
        args.serve_seconds.map(Duration::from_secs),
    )?;
    print_conditions(&bench)?;

    let chosen = match args.scenarios.as_slice() {
        [] => Scenario::value_variants(),
        chosen => chosen,
    };
    for scenario in chosen {
        let start = Instant::now();
        eprintln!("Running {scenario}");
        let table = scenario.run(&bench);
        println!("{}", table.with_context(|| format!("{scenario} failed"))?);
        eprintln!("{scenario} took {:.0?}", start.elapsed());
    }
    Ok(())
}

/// What a reader needs in order to compare these figures with others.
fn print_conditions(bench: &Bench) -> Result<()> {
    let cpus = CpuInfo::current()?;
    println!(
        "{} CPUs ({}), Linux {}, PHP {}; load average {:.2} at the start. \
         Brackets hold 95% intervals.",
        cpus.num_cores(),
        cpus.model_name(0).unwrap_or(std::env::consts::ARCH),
        std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        bench.php.version,
        LoadAverage::current()?.one,
    );
    if bench.phpspy.is_none() {
        println!("phpspy is not on PATH, so its figures are left out.");
    }
    if bench.quick {
        println!("This is a quick run: its figures are rough.");
    }
    println!();
    Ok(())
}
