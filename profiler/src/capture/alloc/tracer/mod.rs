//! Decides which processes get probes, and when.

mod enlist;
mod stops;

use std::collections::VecDeque;
use std::io;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc::UnboundedReceiver;

use super::picker::Picker;
use super::{Budget, Options, Probed, has_process_per_request};
use crate::capture::hold::{Gate, Held, Holder};
use crate::capture::intake::Intake;
use crate::capture::outside::Task;
use crate::capture::snapshot::Traced;
use crate::capture::survey::Member;
use crate::capture::{Target, host};
use crate::heap::snapshot::{Sites, Snapshot};
use crate::php::Found;
use crate::php::allocator::Planner;
use crate::profile::Sink;

/// How often a process that waits for its probes to be out is looked at.
const RETRY: Duration = Duration::from_millis(1);
/// How long a process has to reach a moment at which its heap can be copied.
const SETTLING: Duration = Duration::from_secs(5);

const NO_REQUESTS: &str = "--url, --requests and --one-in need a server with a process for each request, \
    such as php-fpm; without them, phpbpf traces the whole process";

pub struct Tracer {
    options: Options,
    target: Target,
    planner: Planner,
    probed: Probed,
    holder: Holder,
    held: UnboundedReceiver<Held>,
    holder_thread: Option<JoinHandle<()>>,
    /// Stopped until the probes that they had are out.
    waiting: VecDeque<Held>,
    released: bool,
    gates: HashMap<u32, Gate>,
    /// The processes that have been found untraceable.
    refused: HashSet<u32>,
    picker: Picker,
    /// Why the last process that couldn't be traced couldn't.
    pub refusal: Option<String>,
    said_full: bool,
    snapshots: Option<Traced>,
    /// Once tracing has finished, if one was asked for and could be taken.
    pub snapshot: Option<Snapshot>,
}

impl Tracer {
    /// Fails if there are `members`, and none of them can be traced.
    pub fn new(options: Options, target: Target, probed: Probed, members: &[Member]) -> Result<Self> {
        let mut planner = Planner::new(options.malloc);
        let members: Vec<_> = members.iter().filter(|member| !options.passes_over(member)).collect();
        ensure!(
            !members.is_empty() || options.budget.is_none() || options.requests.is_none(),
            "there is no request to trace: the target has no server with a process for each, such as php-fpm"
        );
        let mut checks = members.iter().map(|member| {
            ensure!(!options.picks_requests() || has_process_per_request(member), NO_REQUESTS);
            planner.plan(&member.found).map(drop).with_context(|| cannot_trace(&member.found))
        });
        if let Some(Err(error)) = checks.next().filter(|first| first.is_ok() || checks.all(|other| other.is_err())) {
            return Err(error);
        }
        if !probed.detach_quickly(options.malloc || members.iter().any(|member| member.found.binary.threaded)) {
            let old = format!("Linux {} takes seconds to detach the probes", host::release());
            let needed = if probed.detach_quickly(false) { "6.10" } else { "6.6" };
            ensure!(
                options.one_in.is_none(),
                "{old}, which would slow the requests in between; --one-in needs {needed}"
            );
            options.budget.iter().try_for_each(|budget| budget.account().expect_slow_removal())?;
            log::warn!("{old}, so a traced process stays slow for that long afterwards");
        }
        let (holder, held, thread) = Holder::spawn()?;
        Ok(Self {
            snapshots: options.snapshot.then(Traced::default),
            snapshot: None,
            options,
            target,
            planner,
            probed,
            holder,
            held,
            holder_thread: Some(thread),
            waiting: VecDeque::new(),
            released: false,
            gates: HashMap::default(),
            refused: HashSet::default(),
            picker: Picker::default(),
            refusal: None,
            said_full: false,
        })
    }

    pub fn holder(&self) -> Holder {
        self.holder.clone()
    }

    pub fn start(&mut self, members: Vec<Member>, intake: &mut Intake) -> Result<()> {
        log::info!("Code runs up to 30 times slower while its allocations are traced");
        self.enlist(members, intake);
        match self.refusal.take() {
            Some(refusal) if self.gates.is_empty() && self.probed.len() == 0 => bail!(refusal),
            _ => Ok(()),
        }
    }

    /// Finds what no fork or exec shows: a process that has come to match, or a host that has loaded PHP.
    pub fn look_for_more(&mut self, command: Option<u32>, intake: &mut Intake) {
        if !self.options.can_afford() {
            // No request need stop until one can be traced.
            if self.probed.len() == 0 && self.probed.are_all_clear() {
                self.gates.clear();
            }
        } else if self.has_room() {
            let pids = command.map_or_else(|| self.target.pids.clone(), |pid| vec![pid]);
            let members = intake.follower.members(&Target { pids, ..self.target.clone() });
            self.enlist(members, intake);
        }
    }

    pub fn is_done(&self) -> bool {
        let has_nothing_left = self.probed.len() == 0 && self.gates.is_empty();
        let all_refused = !self.target.pids.is_empty() && self.target.pids.iter().all(|pid| self.refused.contains(pid));
        // Until the last probes are out, gates keep the next request from meeting them.
        let is_tidy = self.probed.are_all_clear() || !self.probed.detach_quickly(self.options.malloc);
        self.picker.is_done(&self.options) && is_tidy || has_nothing_left && all_refused
    }

    /// How long the budget has left for the trace that is under way. [`Self::act`] is due then.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline().map(|(_, deadline)| deadline.saturating_sub(Budget::now()))
    }

    fn deadline(&self) -> Option<(u32, Duration)> {
        self.options.budget.as_ref()?.account().deadline()
    }

    /// The next process that has stopped. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Held> {
        tokio::select! {
            held = self.held.recv() => held,
            () = tokio::time::sleep(RETRY), if !self.waiting.is_empty() => self.waiting.pop_front(),
        }
    }

    /// Deals with a process that has stopped, and with what the tracker has seen.
    pub fn act(&mut self, held: Option<Held>, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        if let Some((pid, _)) = self.deadline().filter(|&(_, deadline)| deadline <= Budget::now()) {
            self.take_out(pid, false);
            intake.drain(sink)?;
            self.detach(pid, intake, sink)?;
        }
        // All that a stopped process did has to be known before anything is decided about it.
        if held.as_ref().is_some_and(|held| self.probed.has(held.pid)) {
            intake.drain(sink)?;
        }
        for pid in std::mem::take(&mut intake.decoder.tracker.custom_heaps) {
            self.detach(pid, intake, sink)?;
            let error = anyhow!("it doesn't use PHP's allocator (USE_ZEND_ALLOC=0); use -e malloc");
            self.refuse(pid, error.context(format!("can't trace the allocations of process {pid}")));
        }
        for pid in std::mem::take(&mut intake.decoder.tracker.finished) {
            self.detach(pid, intake, sink)?;
        }
        match (held, &mut self.snapshots) {
            (Some(held), Some(snapshots)) if snapshots.has_stopped(&held) => {
                snapshots.on_stop(held, |tid| sites(intake, tid))
            }
            (Some(held), _) => self.on_held(held, intake, sink)?,
            (None, _) => {}
        }
        intake.decoder.tracker.flush(&intake.decoder.names, sink)
    }

    /// Ends every trace. The probes are detached in the background, and then the processes are let go.
    pub fn finish(&mut self, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        self.take_last_snapshot(intake, sink)?;
        let pids = self.probed.pids();
        self.let_go();
        intake.drain(sink)?;
        pids.into_iter().try_for_each(|pid| intake.decoder.tracker.remove(pid, &intake.decoder.names, sink))
    }

    fn take_last_snapshot(&mut self, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        let start = Instant::now();
        self.snapshots.iter_mut().for_each(Traced::begin_last);
        while let Some(snapshots) = &mut self.snapshots
            && snapshots.awaits_last(|tid| intake.drain(sink).ok().and_then(|()| sites(intake, tid)))
            && start.elapsed() < SETTLING
        {
            match self.held.try_recv() {
                Ok(held) => self.act(Some(held), intake, sink)?,
                Err(_) => std::thread::sleep(RETRY),
            }
        }
        self.snapshot = self.snapshots.take().and_then(Traced::into_snapshot);
        Ok(())
    }

    fn let_go(&mut self) {
        if std::mem::replace(&mut self.released, true) {
            return;
        }
        self.gates.clear();
        for pid in self.probed.pids() {
            self.take_out(pid, false);
        }
        self.holder.release(self.probed.take_detaching());
    }

    fn has_room(&self) -> bool {
        self.probed.len() < self.options.max_processes
    }

    fn detach(&mut self, pid: u32, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.remove(pid));
        self.take_out(pid, true);
        intake.decoder.tracker.remove(pid, &intake.decoder.names, sink)
    }

    fn take_out(&mut self, pid: u32, between_requests: bool) {
        if self.probed.detach(pid) {
            self.picker.ended += 1;
            self.close_account(between_requests);
        }
    }

    fn close_account(&self, between_requests: bool) {
        self.options.budget.iter().for_each(|budget| budget.account().end(Budget::now(), between_requests));
    }

    /// A process that has just ended is no failure.
    fn note(&mut self, found: &Found, result: Result<()>) {
        if let Err(error) = result
            && !Task::of(found.pid).has_ended()
        {
            self.refuse(found.pid, error.context(cannot_trace(found)));
        }
    }

    fn refuse(&mut self, pid: u32, error: anyhow::Error) {
        self.gates.remove(&pid);
        self.refused.insert(pid);
        let message = format!("{error:#}");
        if self.refusal.as_ref() != Some(&message) {
            log::warn!("{message}");
            self.refusal = Some(message);
        }
    }
}

/// After a failure too, no process may be let go while it has probes.
impl Drop for Tracer {
    fn drop(&mut self) {
        self.let_go();
        self.holder_thread.take().map(JoinHandle::join);
    }
}

fn sites(Intake { decoder, .. }: &mut Intake, tid: u32) -> Option<Sites> {
    decoder.tracker.sites(tid, &decoder.names)
}

fn cannot_trace(found: &Found) -> String {
    format!("can't trace the allocations of {}", found.binary.describe())
}
