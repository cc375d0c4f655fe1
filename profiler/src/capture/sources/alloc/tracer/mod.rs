//! Decides which processes get probes, and when.

mod attach;
mod stops;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};

use super::AllocOptions;
use super::calls::CallDecoder;
use super::options::has_process_per_request;
use super::picker::RequestPicker;
use super::probed::Probed;
use crate::bpf::record::RingRecord;
use crate::capture::Budget;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::host;
use crate::linux::ptrace::{PtraceEvent, Ptracer, StopTrigger};
use crate::linux::task::Task;
use crate::model::{Loss, Sink, Time};
use crate::php::PhpProcess;
use crate::php::allocator::ProbePlanner;
use crate::snapshot::file::Snapshot;
use crate::snapshot::take::TraceSnapshots;
use crate::target::Target;
use crate::target::survey::TargetProcess;

/// How often a process is looked at while its last snapshot is waited for.
const RETRY: Duration = Duration::from_millis(1);
/// How long a process has to reach a moment at which its heap can be copied.
const SAFEPOINT_TIMEOUT: Duration = Duration::from_secs(5);

const NO_REQUESTS: &str = "--url, --requests and --one-in need a server with a process for each request, \
    such as php-fpm; without them, phpbpf traces the whole process";

pub struct AllocSource {
    options: AllocOptions,
    target: Target,
    planner: ProbePlanner,
    probed: Probed,
    calls: CallDecoder,
    ptracer: Ptracer,
    triggers: HashMap<u32, StopTrigger>,
    /// The scripts that were left out for want of room. Each is a loss, unless it goes on to exec another program.
    untraced: HashSet<u32>,
    /// The processes that have been found untraceable.
    refused: HashSet<u32>,
    picker: RequestPicker,
    /// Why the last process that couldn't be traced couldn't.
    refusal: Option<String>,
    said_full: bool,
    snapshots: Option<TraceSnapshots>,
    /// Once tracing has finished, if one was asked for and could be taken.
    pub snapshot: Option<Snapshot>,
}

impl Source for AllocSource {
    type Options = AllocOptions;

    fn require(options: &AllocOptions, requirements: &mut Requirements) -> Result<()> {
        Probed::require(options.max_processes as u32, &mut requirements.bpf);
        Ok(())
    }

    /// Fails if there are `members`, and none of them can be traced.
    fn attach(options: AllocOptions, members: &[TargetProcess], context: &mut Context) -> Result<Self> {
        let probed = Probed::new(&mut context.programs)?;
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
            calls: CallDecoder::new(&options),
            options,
            target: context.target.clone(),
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

    fn start(&mut self, members: &[TargetProcess], _: u64, context: &mut Context) -> Result<()> {
        log::info!("Code runs up to 30 times slower while its allocations are traced");
        self.add_members(members, context);
        match self.refusal.take() {
            Some(refusal) if self.triggers.is_empty() && self.probed.len() == 0 => bail!(refusal),
            _ => Ok(()),
        }
    }

    /// How long the budget has left for the trace that is under way.
    fn due_in(&self) -> Option<Duration> {
        self.deadline().map(|(_, deadline)| deadline.saturating_sub(Budget::now()))
    }

    fn ptracer(&mut self) -> Option<&mut Ptracer> {
        Some(&mut self.ptracer)
    }

    /// Deals with a process that has stopped, and with what its calls have shown.
    fn act(&mut self, event: Option<PtraceEvent>, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        if let Some((pid, _)) = self.deadline().filter(|&(_, deadline)| deadline <= Budget::now()) {
            self.take_out(pid, false);
            context.drain(&mut self.calls, sink)?;
            self.detach(pid, context);
        }
        // All that a stopped process did has to be known before anything is decided about it.
        if matches!(&event, Some(PtraceEvent::Stopped(stopped)) if self.probed.has(stopped.tid)) {
            context.drain(&mut self.calls, sink)?;
        }
        for pid in std::mem::take(&mut self.calls.custom_heaps) {
            self.detach(pid, context);
            let error = anyhow!("it doesn't use PHP's allocator (USE_ZEND_ALLOC=0); use -e malloc");
            self.refuse(pid, error.context(format!("can't trace the allocations of process {pid}")));
        }
        for pid in std::mem::take(&mut self.calls.finished) {
            self.detach(pid, context);
        }
        match (event, &mut self.snapshots) {
            (Some(PtraceEvent::Stopped(stopped)), Some(snapshots)) if snapshots.has_stopped(&stopped) => {
                snapshots.on_stop(stopped, |tid| self.calls.sites(tid, &context.decoder.names))
            }
            (Some(PtraceEvent::Stopped(stopped)), _) => self.on_stop(&stopped, context),
            (Some(PtraceEvent::LetGo), _) => self.on_let_go(context, sink)?,
            (None, _) => {}
        }
        self.calls.flush(&mut context.decoder);
        Ok(())
    }

    /// Finds what no fork or exec shows: a process that has come to match, or a host that has loaded PHP.
    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        if !self.options.can_afford() {
            // No request need stop until one can be traced.
            if self.probed.len() == 0 {
                self.triggers.clear();
            }
        } else if self.has_room() {
            self.add_members(&context.find_members(), context);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        let has_nothing_left = self.probed.len() == 0 && self.triggers.is_empty();
        let all_refused = !self.target.pids.is_empty() && self.target.pids.iter().all(|pid| self.refused.contains(pid));
        self.picker.is_done(&self.options) || has_nothing_left && all_refused
    }

    /// Ends every trace. The probes are detached in the background, and then the processes are let go.
    fn finish(&mut self, _: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        self.take_last_snapshot(context, sink)?;
        let losses = &mut context.decoder.losses;
        losses.add(Loss::LetGo, self.ptracer.handle().has_let_go().into());
        losses.add(Loss::Untraced, self.untraced.drain().count() as u64);
        let pids = self.probed.pids();
        self.let_go();
        context.drain(&mut self.calls, sink)?;
        for pid in pids {
            self.calls.remove(pid, &mut context.decoder);
        }
        Ok(())
    }

    fn refusal(&self, other: Option<String>) -> Option<String> {
        self.refusal.clone().or(other)
    }
}

impl Decode for AllocSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.calls.decode(record, decoder);
    }
}

impl AllocSource {
    fn deadline(&self) -> Option<(u32, Duration)> {
        self.options.budget.as_ref()?.account().deadline()
    }

    fn take_last_snapshot(&mut self, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        let start = Instant::now();
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.begin_last(self.ptracer.handle());
        }
        while let Some(snapshots) = &mut self.snapshots
            && snapshots.awaits_last(|tid| {
                context.drain(&mut self.calls, sink).ok()?;
                self.calls.sites(tid, &context.decoder.names)
            })
            && start.elapsed() < SAFEPOINT_TIMEOUT
        {
            match self.ptracer.try_next()? {
                None => std::thread::sleep(RETRY),
                event => self.act(event, context, sink)?,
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

    fn detach(&mut self, pid: u32, context: &mut Context) {
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.remove(pid);
        }
        self.take_out(pid, true);
        self.calls.remove(pid, &mut context.decoder);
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
    fn refuse_on_error(&mut self, php: &PhpProcess, result: Result<()>) {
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
impl Drop for AllocSource {
    fn drop(&mut self) {
        self.let_go();
    }
}

fn cannot_trace(php: &PhpProcess) -> String {
    format!("can't trace the allocations of {}", php.binary.describe())
}
