//! `phpbpf heap` that waits: for a command's end, for `memory_limit`, or for a threshold.

use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{ArgGroup, value_parser};

use super::Args;
use crate::cli::capture::{duration, size};
use crate::output::messages;
use crate::php::Finder;
use crate::render::views::incident;
use crate::report::{Plan, keep};
use crate::snapshot::take::{Caught, SnapshotConditions, SnapshotWatch, Threshold};
use crate::target::Target;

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
}

fn threshold(text: &str) -> Result<Threshold, String> {
    let Some(percent) = text.strip_suffix('%') else { return size(text).map(Threshold::Bytes) };
    let percent = percent.parse::<f64>().ok().filter(|&percent| percent > 0.0 && percent < 100.0);
    percent.map(|percent| Threshold::Share(percent / 100.0)).ok_or_else(|| "give a share between 0% and 100%".into())
}

fn cooldown(text: &str) -> Result<Duration, String> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { duration(text) }
}

pub fn run(args: &Args, target: Target, stem: &str) -> Result<ExitCode> {
    let flags = &args.watch;
    let conditions = SnapshotConditions { teardown: !flags.is_asked(), limit: flags.on_limit, above: flags.above };
    let plan = || match flags.no_snapshot {
        true => args.output.plan(&["-".into()]).and_then(|plan| Ok(plan.expect_incident().map(|()| plan)?)),
        false => args.plan(stem),
    };
    let stdout_is_taken = plan()?.uses_stdout() && !args.output.is_default();
    let finder = Finder::new(args.target.overrides());
    let subject = target.describe();

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut watch = SnapshotWatch::start(target, finder, conditions, flags.duration, stdout_is_taken)?;
        let mut keeper = Keeper { disk_left: flags.max_disk, count: 0, writer: None };
        let watched = collect(&mut watch, &mut keeper, flags, plan).await;
        let refusal = watch.refusal.take();
        let has_seen_php = watch.has_seen_php;
        let released = watch.release();
        let outcome = keeper.wait().and(watched).and_then(|()| match refusal {
            _ if keeper.count > 0 => Ok(()),
            Some(refusal) => bail!("no snapshot was taken: {refusal}"),
            None if conditions.teardown => bail!("no snapshot was taken: no script of {subject} came to its end"),
            None if !has_seen_php && !args.command.is_empty() => bail!("no snapshot was taken: {subject} ran no PHP"),
            None if !has_seen_php => {
                bail!("no snapshot was taken: no process matched ({subject}); `phpbpf ps` lists what is running")
            }
            None => {
                log::info!("No snapshot was taken: no heap grew that far");
                Ok(())
            }
        });
        let failure =
            outcome.err().filter(|error| !messages::is_closed_pipe(error)).map(|error| messages::fail(&error));
        let status = released.wait().await?;
        Ok(failure.unwrap_or(status))
    })
}

async fn collect(
    watch: &mut SnapshotWatch,
    keeper: &mut Keeper,
    flags: &WatchArgs,
    plan: impl Fn() -> Result<Plan>,
) -> Result<()> {
    let mut last: Option<Instant> = None;
    while keeper.count < flags.max_snapshots {
        let is_due = move || last.is_none_or(|last| last.elapsed() >= flags.cooldown);
        let caught = tokio::select! {
            caught = watch.next(|| is_due() && !flags.no_snapshot) => caught?,
            // A full disk ends the watch now, not at the next snapshot.
            () = keeper.until_written() => {
                keeper.wait()?;
                continue;
            }
        };
        match caught {
            None => break,
            Some(Caught::Stack(taken)) if !(flags.no_snapshot && is_due()) => {
                log::info!("{}; passed over for --cooldown", incident::headline(&taken));
            }
            Some(caught) => {
                last = Some(Instant::now());
                keeper.keep(caught, plan()?)?;
            }
        }
    }
    Ok(())
}

/// Writes on a thread of its own, so that no process waits for a snapshot to be compressed or analysed.
struct Keeper {
    /// What is left of `--max-disk`, when there is no writer.
    disk_left: u64,
    count: u32,
    /// The latest, which first waits for the one before it. It gives the room that is left.
    writer: Option<JoinHandle<Result<u64>>>,
}

impl Keeper {
    fn keep(&mut self, caught: Caught, mut plan: Plan) -> Result<()> {
        self.count += 1;
        plan.number(self.count);
        let disk_left = self.disk_left;
        let previous = self.writer.take();
        self.writer = Some(thread::Builder::new().spawn(move || {
            let disk_left = previous.map_or(Ok(disk_left), join)?;
            match caught {
                Caught::Snapshot(snapshot) => keep::deliver(&snapshot, plan, disk_left).map(|size| disk_left - size),
                Caught::Stack(taken) => keep::deliver_incident(&taken, &plan).map(|()| disk_left),
            }
        })?);
        Ok(())
    }

    async fn until_written(&self) {
        let Some(writer) = &self.writer else { return std::future::pending().await };
        while !writer.is_finished() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    fn wait(&mut self) -> Result<()> {
        self.disk_left = self.writer.take().map_or(Ok(self.disk_left), join)?;
        Ok(())
    }
}

fn join(writer: JoinHandle<Result<u64>>) -> Result<u64> {
    writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
