//! Decides which processes get probes, and when.

mod attach;
mod stops;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};

use super::picker::RequestPicker;
use super::{AllocOptions, Budget, Probed, has_process_per_request};
use crate::capture::intake::Intake;
use crate::linux::host;
use crate::linux::ptrace::{PtraceEvent, PtraceHandle, Ptracer, StopTrigger};
use crate::linux::task::Task;
use crate::model::{Loss, Sink};
use crate::php::PhpProcess;
use crate::php::allocator::ProbePlanner;
use crate::snapshot::file::{AllocationSites, Snapshot};
use crate::snapshot::take::TraceSnapshots;
use crate::target::Target;
use crate::target::survey::TargetProcess;

/// How often a process is looked at while its last snapshot is waited for.
const RETRY: Duration = Duration::from_millis(1);
/// How long a process has to reach a moment at which its heap can be copied.
const SAFEPOINT_TIMEOUT: Duration = Duration::from_secs(5);

const NO_REQUESTS: &str = "--url, --requests and --one-in need a server with a process for each request, \
    such as php-fpm; without them, phpbpf traces the whole process";

pub struct Tracer {
    options: AllocOptions,
    target: Target,
    planner: ProbePlanner,
    probed: Probed,
    ptracer: Ptracer,
    triggers: HashMap<u32, StopTrigger>,
    /// The scripts that were left out for want of room. Each is a loss, unless it goes on to exec another program.
    untraced: HashSet<u32>,
    /// The processes that have been found untraceable.
    refused: HashSet<u32>,
    picker: RequestPicker,
    /// Why the last process that couldn't be traced couldn't.
    pub refusal: Option<String>,
    said_full: bool,
    snapshots: Option<TraceSnapshots>,
    /// Once tracing has finished, if one was asked for and could be taken.
    pub snapshot: Option<Snapshot>,
}

impl Tracer {
    /// Fails if there are `members`, and none of them can be traced.
    pub fn new(options: AllocOptions, target: Target, probed: Probed, members: &[TargetProcess]) -> Result<Self> {
        let mut planner = ProbePlanner::new(options.malloc);
        let members: Vec<_> = members.iter().filter(|member| !options.passes_over(member)).collect();
        ensure!(
            !members.is_empty() || options.budget.is_none() || options.requests.is_none(),
            "there is no request to trace: the target has no server with a process for each, such as php-fpm"
        );
        let mut checks = members.iter().map(|member| {
            ensure!(!options.picks_requests() || has_process_per_request(member), NO_REQUESTS);
            planner.plan(&member.php).map(drop).with_context(|| cannot_trace(&member.php))
        });
        if let Some(Err(error)) = checks.next().filter(|first| first.is_ok() || checks.all(|other| other.is_err())) {
            return Err(error);
        }
        if !probed.detach_quickly(options.malloc || members.iter().any(|member| member.php.binary.threaded)) {
            let old = format!("Linux {} takes seconds to detach the probes", host::release());
            let needed = if probed.detach_quickly(false) { "6.10" } else { "6.6" };
            ensure!(
                options.one_in.is_none(),
                "{old}, which would slow the requests in between; --one-in needs {needed}"
            );
            if let Some(budget) = &options.budget {
                budget.account().expect_slow_removal()?;
            }
            log::warn!("{old}, so a traced process stays slow for that long afterwards");
        }
        Ok(Self {
            snapshots: options.snapshot.then(TraceSnapshots::default),
            snapshot: None,
            options,
            target,
            planner,
            probed,
            ptracer: Ptracer::new()?,
            untraced: HashSet::default(),
            triggers: HashMap::default(),
            refused: HashSet::default(),
            picker: RequestPicker::default(),
            refusal: None,
            said_full: false,
        })
    }

    pub fn ptrace(&self) -> &PtraceHandle {
        self.ptracer.handle()
    }

    pub fn start(&mut self, members: Vec<TargetProcess>, intake: &mut Intake) -> Result<()> {
        log::info!("Code runs up to 30 times slower while its allocations are traced");
        self.add_members(members, intake);
        match self.refusal.take() {
            Some(refusal) if self.triggers.is_empty() && self.probed.len() == 0 => bail!(refusal),
            _ => Ok(()),
        }
    }

    /// Finds what no fork or exec shows: a process that has come to match, or a host that has loaded PHP.
    pub fn look_for_more(&mut self, command: Option<u32>, intake: &mut Intake) {
        if !self.options.can_afford() {
            // No request need stop until one can be traced.
            if self.probed.len() == 0 {
                self.triggers.clear();
            }
        } else if self.has_room() {
            let pids = command.map_or_else(|| self.target.pids.clone(), |pid| vec![pid]);
            let members = intake.tracker.members(&Target { pids, ..self.target.clone() });
            self.add_members(members, intake);
        }
    }

    pub fn is_done(&self) -> bool {
        let has_nothing_left = self.probed.len() == 0 && self.triggers.is_empty();
        let all_refused = !self.target.pids.is_empty() && self.target.pids.iter().all(|pid| self.refused.contains(pid));
        self.picker.is_done(&self.options) || has_nothing_left && all_refused
    }

    /// How long the budget has left for the trace that is under way. [`Self::act`] is due then.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline().map(|(_, deadline)| deadline.saturating_sub(Budget::now()))
    }

    fn deadline(&self) -> Option<(u32, Duration)> {
        self.options.budget.as_ref()?.account().deadline()
    }

    /// It is safe to cancel.
    pub async fn next(&mut self) -> io::Result<PtraceEvent> {
        self.ptracer.next().await
    }

    /// Deals with a process that has stopped, and with what the tracker has seen.
    pub fn act(&mut self, notice: Option<PtraceEvent>, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        if let Some((pid, _)) = self.deadline().filter(|&(_, deadline)| deadline <= Budget::now()) {
            self.take_out(pid, false);
            intake.drain(sink)?;
            self.detach(pid, intake, sink)?;
        }
        // All that a stopped process did has to be known before anything is decided about it.
        if matches!(&notice, Some(PtraceEvent::Stopped(stopped)) if self.probed.has(stopped.tid)) {
            intake.drain(sink)?;
        }
        for pid in std::mem::take(&mut intake.decoder.calls.custom_heaps) {
            self.detach(pid, intake, sink)?;
            let error = anyhow!("it doesn't use PHP's allocator (USE_ZEND_ALLOC=0); use -e malloc");
            self.refuse(pid, error.context(format!("can't trace the allocations of process {pid}")));
        }
        for pid in std::mem::take(&mut intake.decoder.calls.finished) {
            self.detach(pid, intake, sink)?;
        }
        match (notice, &mut self.snapshots) {
            (Some(PtraceEvent::Stopped(stopped)), Some(snapshots)) if snapshots.has_stopped(&stopped) => {
                snapshots.on_stop(stopped, |tid| sites(intake, tid))
            }
            (Some(PtraceEvent::Stopped(stopped)), _) => self.on_stop(&stopped, intake, sink)?,
            (Some(PtraceEvent::LetGo), _) => self.on_let_go(intake, sink)?,
            (None, _) => {}
        }
        intake.decoder.calls.flush(&intake.decoder.names, sink)
    }

    /// Ends every trace. The probes are detached in the background, and then the processes are let go.
    pub fn finish(&mut self, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        self.take_last_snapshot(intake, sink)?;
        let losses = &mut intake.decoder.losses;
        losses.add(Loss::LetGo, self.ptracer.handle().has_let_go().into());
        losses.add(Loss::Untraced, self.untraced.drain().count() as u64);
        let pids = self.probed.pids();
        self.let_go();
        intake.drain(sink)?;
        pids.into_iter().try_for_each(|pid| intake.decoder.calls.remove(pid, &intake.decoder.names, sink))
    }

    fn take_last_snapshot(&mut self, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        let start = Instant::now();
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.begin_last(self.ptracer.handle());
        }
        while let Some(snapshots) = &mut self.snapshots
            && snapshots.awaits_last(|tid| intake.drain(sink).ok().and_then(|()| sites(intake, tid)))
            && start.elapsed() < SAFEPOINT_TIMEOUT
        {
            match self.ptracer.try_next()? {
                None => std::thread::sleep(RETRY),
                notice => self.act(notice, intake, sink)?,
            }
        }
        self.snapshot = self.snapshots.take().and_then(TraceSnapshots::into_snapshot);
        Ok(())
    }

    fn let_go(&mut self) {
        self.ptracer.release();
        self.triggers.clear();
        for pid in self.probed.pids() {
            self.take_out(pid, false);
        }
    }

    fn has_room(&self) -> bool {
        self.probed.len() < self.options.max_processes
    }

    fn detach(&mut self, pid: u32, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.remove(pid);
        }
        self.take_out(pid, true);
        intake.decoder.calls.remove(pid, &intake.decoder.names, sink)
    }

    fn take_out(&mut self, pid: u32, between_requests: bool) {
        if self.probed.detach(self.ptracer.handle(), pid) {
            self.picker.ended += 1;
            self.close_account(between_requests);
        }
    }

    fn close_account(&self, between_requests: bool) {
        if let Some(budget) = &self.options.budget {
            budget.account().end(Budget::now(), between_requests);
        }
    }

    /// A process that has just ended is no failure, nor is one that has been let go.
    fn note(&mut self, php: &PhpProcess, result: Result<()>) {
        if let Err(error) = result
            && !Task::of(php.pid).has_ended()
            && !self.ptracer.handle().has_let_go()
        {
            self.refuse(php.pid, error.context(cannot_trace(php)));
        }
    }

    fn refuse(&mut self, pid: u32, error: anyhow::Error) {
        self.triggers.remove(&pid);
        self.refused.insert(pid);
        let message = format!("{error:#}");
        if self.refusal.as_ref() != Some(&message) {
            log::warn!("{message}");
            self.refusal = Some(message);
        }
    }
}

/// After a failure too, the budget must learn that the probes are out.
impl Drop for Tracer {
    fn drop(&mut self) {
        self.let_go();
    }
}

fn sites(Intake { decoder, .. }: &mut Intake, tid: u32) -> Option<AllocationSites> {
    decoder.calls.sites(tid, &decoder.names)
}

fn cannot_trace(php: &PhpProcess) -> String {
    format!("can't trace the allocations of {}", php.binary.describe())
}
