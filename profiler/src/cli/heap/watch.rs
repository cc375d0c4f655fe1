//! The flags with which `heap` waits: for a command's end, for `memory_limit`, or for a threshold.

use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, value_parser};

use crate::cli::values::{duration, size};
use crate::heap::WatchOptions;
use crate::snapshot::take::{SnapshotConditions, Threshold};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Watching the whole target")]
#[command(group = ArgGroup::new("trigger").args(["on_limit", "above"]).multiple(true))]
pub struct WatchArgs {
    /// Take a snapshot when memory_limit is hit; PHP then fails as it would have
    #[arg(long)]
    on_limit: bool,

    /// Take one when a heap passes SIZE, such as 200M, or 80% of the lower of memory_limit and the cgroup's limit
    #[arg(long, value_name = "SIZE", value_parser = threshold)]
    above: Option<Threshold>,

    /// Stop after N; those after the first are numbered, as in app-2.phpsnap
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..), requires = "trigger")]
    max_snapshots: u32,

    /// After one, only log the others for this long
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = cooldown, requires = "trigger")]
    cooldown: Duration,

    /// Stop rather than let the snapshots take more than this in all
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = size, requires = "trigger")]
    max_disk: u64,

    /// Report only the URL, the stack and the sizes, as text or JSON
    #[arg(long, requires = "trigger")]
    no_snapshot: bool,

    /// Stop watching after this long, such as 1h
    #[arg(long, value_parser = duration, requires = "trigger")]
    duration: Option<Duration>,
}

impl WatchArgs {
    pub fn is_asked(&self) -> bool {
        self.on_limit || self.above.is_some()
    }

    pub fn options(&self) -> WatchOptions {
        let Self { on_limit, above, max_snapshots, cooldown, max_disk, no_snapshot, duration } = *self;
        let conditions = SnapshotConditions { teardown: !self.is_asked(), limit: on_limit, above };
        WatchOptions { conditions, max_snapshots, cooldown, max_disk, no_snapshot, duration }
    }
}

fn threshold(text: &str) -> Result<Threshold, String> {
    let Some(percent) = text.strip_suffix('%') else { return size(text).map(Threshold::Bytes) };
    let percent = percent.parse::<f64>().ok().filter(|&percent| percent > 0.0 && percent < 100.0);
    percent.map(|percent| Threshold::Share(percent / 100.0)).ok_or_else(|| "give a share between 0% and 100%".into())
}

fn cooldown(text: &str) -> Result<Duration, String> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { duration(text) }
}
