//! `phpbpf heap`: a snapshot now, or when a command ends, `memory_limit` is hit or a threshold is passed.

use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::linux::user::GET_ACCESS;
use crate::output::messages;
use crate::php::{Finder, Overrides};
use crate::render::views::incident;
use crate::report::{Plan, keep};
use crate::snapshot::file::Snapshot;
use crate::snapshot::take::{Caught, SnapshotConditions, SnapshotWatch, take_now};
use crate::target::Target;
use crate::target::survey::survey;

/// The flags of the same names describe these.
pub struct WatchOptions {
    pub conditions: SnapshotConditions,
    pub max_snapshots: u32,
    pub cooldown: Duration,
    pub max_disk: u64,
    pub no_snapshot: bool,
    pub duration: Option<Duration>,
}

pub fn take(target: &Target, overrides: Overrides, tid: Option<u32>) -> Result<Snapshot> {
    let survey = survey(target, &mut Finder::new(overrides))?;
    match (survey.members.is_empty(), survey.denied.is_empty()) {
        (true, true) => bail!("no PHP process matches ({}); `phpbpf ps` lists what is running", target.describe()),
        (true, false) => bail!("the target can't be looked into; {GET_ACCESS}"),
        _ => {}
    }
    take_now(&survey.members, target, tid)
}

/// `plan` gives the outputs for each snapshot.
pub fn watch(
    target: Target,
    overrides: Overrides,
    options: &WatchOptions,
    stdout_is_taken: bool,
    plan: impl Fn() -> Result<Plan>,
) -> Result<ExitCode> {
    let conditions = options.conditions;
    let has_command = !target.command.is_empty();
    let finder = Finder::new(overrides);
    let subject = target.describe();

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut watch = SnapshotWatch::start(target, finder, conditions, options.duration, stdout_is_taken)?;
        let mut snapshots = SnapshotWriter { disk_left: options.max_disk, count: 0, writer: None };
        let watched = collect(&mut watch, &mut snapshots, options, plan).await;
        let refusal = watch.refusal.take();
        let has_seen_php = watch.has_seen_php;
        let released = watch.release();
        let outcome = snapshots.wait().and(watched).and_then(|()| match refusal {
            _ if snapshots.count > 0 => Ok(()),
            Some(refusal) => bail!("no snapshot was taken: {refusal}"),
            None if conditions.teardown => bail!("no snapshot was taken: no script of {subject} came to its end"),
            None if !has_seen_php && has_command => bail!("no snapshot was taken: {subject} ran no PHP"),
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
    snapshots: &mut SnapshotWriter,
    options: &WatchOptions,
    plan: impl Fn() -> Result<Plan>,
) -> Result<()> {
    let mut last: Option<Instant> = None;
    while snapshots.count < options.max_snapshots {
        let is_due = move || last.is_none_or(|last| last.elapsed() >= options.cooldown);
        let caught = tokio::select! {
            caught = watch.next(|| is_due() && !options.no_snapshot) => caught?,
            // A full disk ends the watch now, not at the next snapshot.
            () = snapshots.until_written() => {
                snapshots.wait()?;
                continue;
            }
        };
        match caught {
            None => break,
            Some(Caught::Stack(taken)) if !(options.no_snapshot && is_due()) => {
                log::info!("{}; passed over for --cooldown", incident::headline(&taken));
            }
            Some(caught) => {
                last = Some(Instant::now());
                snapshots.keep(caught, plan()?)?;
            }
        }
    }
    Ok(())
}

/// Writes on a thread of its own, so that no process waits for a snapshot to be compressed or analysed.
struct SnapshotWriter {
    /// What is left of `--max-disk`, when there is no writer.
    disk_left: u64,
    count: u32,
    /// The latest, which first waits for the one before it. It gives the room that is left.
    writer: Option<JoinHandle<Result<u64>>>,
}

impl SnapshotWriter {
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
