//! The scenarios, one a file, and what they share.

mod alloc;
mod calls;
mod heap;
mod idle;
mod pause;
mod report;
mod sample_cost;
mod scale;
mod serve;
mod slowdown;
mod wall;

use std::cell::OnceCell;
use std::fmt;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::sys::{Stats, enable_stats};
use clap::ValueEnum;
use nix::sys::stat::{Mode, umask};

use crate::profilers::{Phpbpf, Phpspy};
use crate::table::Table;
use crate::usage::Memory;
use crate::workloads::{Extension, Php, Pool, Site};

/// phpbpf's default.
const DEFAULT_RATE: u32 = 99;

#[derive(Clone, Copy, ValueEnum)]
pub enum Scenario {
    /// CPU and bytes a sample, complete stacks and memory, on busy WordPress
    SampleCost,
    /// How much slower WordPress and a CLI workload run while profiled
    Slowdown,
    /// Own CPU and time to the first sample, with 200 workers
    Idle,
    /// What `-e wall` costs WordPress, a script that blocks often, one that calls Redis often, and an idle pool
    Wall,
    /// The pause of a heap snapshot, and what waiting for memory_limit costs WordPress
    Pause,
    /// A million samples to a flamegraph, beside inferno
    Report,
    /// Allocation tracing, beside an empty program
    Alloc,
    /// Counting calls, beside a bare watchpoint and Xdebug's profiler
    Calls,
    /// 2,000 workers, 1,000 starts a minute, a million names, 4,999 Hz and a stalled pipe
    Scale,
    /// Own CPU and memory of `serve`, as it records and pushes for 20 minutes
    Serve,
    /// Time and memory to analyse a heap of 100 MB and of 1 GB, and the share reached in real applications
    Heap,
}

impl Scenario {
    pub fn run(self, bench: &Bench) -> Result<Table> {
        match self {
            Self::SampleCost => sample_cost::run(bench),
            Self::Slowdown => slowdown::run(bench),
            Self::Idle => idle::run(bench),
            Self::Wall => wall::run(bench),
            Self::Pause => pause::run(bench),
            Self::Report => report::run(bench),
            Self::Alloc => alloc::run(bench),
            Self::Calls => calls::run(bench),
            Self::Scale => scale::run(bench),
            Self::Serve => serve::run(bench),
            Self::Heap => heap::run(bench),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub struct Bench {
    site: OnceCell<Site>,
    pub php: Php,
    pub phpbpf: Phpbpf,
    /// A build whose probes on the allocator run a program that returns at once.
    pub empty_probes: Option<Phpbpf>,
    pub phpspy: Option<Phpspy>,
    pub quick: bool,
    pairs: Option<u32>,
    serve_for: Option<Duration>,
    /// The kernel times BPF programs while this is open.
    _statistics: OwnedFd,
}

impl Bench {
    pub fn new(
        phpbpf: &Path,
        empty_probes: Option<&Path>,
        quick: bool,
        pairs: Option<u32>,
        serve_for: Option<Duration>,
    ) -> Result<Self> {
        // The servers run as another user, who must be able to read what is set up for them.
        umask(Mode::S_IWGRP | Mode::S_IWOTH);
        let php = Php::find()?;
        Ok(Self {
            site: OnceCell::new(),
            phpbpf: Phpbpf::new(phpbpf)?,
            empty_probes: empty_probes.map(Phpbpf::new).transpose()?,
            phpspy: Phpspy::on_path(&php.version),
            php,
            quick,
            pairs,
            serve_for,
            _statistics: enable_stats(Stats::RunTime)
                .context("can't turn on BPF statistics; they need Linux 5.8 and CAP_SYS_ADMIN")?,
        })
    }

    /// Picks by the length of run that was asked for.
    fn full_or_quick<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// It is installed on first use.
    fn site(&self) -> Result<&Site> {
        if let Some(site) = self.site.get() {
            return Ok(site);
        }
        let site = Site::start(&self.php).context("can't set up WordPress")?;
        Ok(self.site.get_or_init(|| site))
    }

    /// WordPress under a new php-fpm.
    fn wordpress(&self, workers: usize, extension: Extension) -> Result<Pool> {
        self.site()?.pool(&self.php, workers, extension)
    }
}

/// Adds a row that judges phpbpf's memory.
fn memory_row(table: &mut Table, measure: &str, ours: Memory, phpspy: Option<Memory>) {
    const LIMIT: f64 = 40.0;
    let Memory { resident, maps } = ours;
    let total = ours.total();
    table
        .row(measure, format!("{total:.1} MB ({resident:.1} resident, {maps:.1} BPF maps)"))
        .peer("phpspy", phpspy.map(|memory| format!("{:.1} MB", memory.total())))
        .target(format!("≤ {LIMIT} MB"), total <= LIMIT);
}
