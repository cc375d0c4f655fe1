//! One capture, from attaching to the last event.

mod plan;
mod silence;

use std::any::Any;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tokio::time::{Interval, MissedTickBehavior};

use self::plan::SourcePlan;
use super::source::{Context, TICK};
use super::sources::jobs::is_known_worker;
use super::sources::tracing::TracingSource;
use super::tracker::ProcessTracker;
use super::tracker::hooks::{Hooks, has_requests};
use super::{Budget, CaptureOptions, Timing};
use crate::bpf::programs::Programs;
use crate::bpf::ring::{Amount, RingReader};
use crate::linux::host;
use crate::linux::ptrace::{PtraceEvent, PtraceHandle};
use crate::model::{Capture, Dictionary, Event, Sink, Text, Time};
use crate::parallel::both;
use crate::snapshot::file::Snapshot;
use crate::target::launch::{self, Launched};
use crate::target::stop::{EndConditions, EndReason};
use crate::target::survey::{TargetProcess, find_members};

pub struct Session {
    options: CaptureOptions,
    context: Context,
    end_conditions: EndConditions,
    tick: Interval,
    /// The PHP processes that were in the target at the start, and how many of them can be profiled.
    members: Vec<TargetProcess>,
    attached: usize,
    /// The dictionary's size at the first look after it was started afresh.
    kept: Option<(usize, usize)>,
    command: Option<Launched>,
    stopped_by: Option<EndReason>,
}

impl Session {
    /// Does all that can fail for want of privileges or a target. It needs a tokio runtime.
    pub fn attach(options: CaptureOptions) -> Result<Self> {
        host::require_capture()?;
        let target = &options.target;
        launch::check(&target.command)?;
        let plan = SourcePlan::new(&options)?;
        let requirements = &plan.requirements;
        // Each takes about a tenth of a second.
        let (programs, found) =
            both(|| Programs::load(&requirements.bpf), || find_members(target, options.overrides.clone()));
        let (finder, members) = found?;
        let mut programs = programs?;
        let hooks = Hooks::new(&requirements.hooks, target, &programs)?;
        let mut tracker = ProcessTracker::new(&mut programs, finder, hooks)?;
        let mut end_conditions = EndConditions::new()?;
        if !target.pids.is_empty() {
            tracker.selected.add_families(&target.pids)?;
            target.pids.iter().try_for_each(|&pid| end_conditions.watch(pid))?;
        } else if target.command.is_empty() && host::pid_namespace().is_some() {
            log::warn!("{}", host::IN_PID_NAMESPACE);
        }
        tracker.binaries.learn_installed(&target.command);
        let attached = tracker.attach(target, &members)?;
        if options.sampling().is_some_and(|sampling| sampling.requests.is_some() && sampling.jobs.functions.is_empty())
        {
            let has_any = |member| has_requests(member) || is_known_worker(member, &tracker);
            ensure!(
                members.is_empty() || members.iter().any(has_any),
                "the target serves no requests; name what makes one with --request-function"
            );
        }

        let mut context = Context {
            sources: Vec::new(),
            ring: RingReader::new(&mut programs)?,
            programs,
            decoder: plan::decoder(&options),
            tracker,
            target: target.clone(),
            depth: options.depth,
            command: None,
        };
        plan.attach(&members, &mut context)?;
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        host::release_free_memory();
        Ok(Self {
            options,
            context,
            end_conditions,
            tick,
            members,
            attached,
            kept: None,
            command: None,
            stopped_by: None,
        })
    }

    /// Starts capturing, says so, and launches the command.
    pub fn start(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let capture = self.describe();
        let since = host::monotonic();
        let members = std::mem::take(&mut self.members);
        if let Some(hooks) = &mut self.context.tracker.hooks {
            hooks.is_capturing = true;
        }
        self.context.programs.start()?;
        self.context.each_source(sink, |source, context, _| source.start(&members, since, context))?;
        let capture = self.names_mut().captures.intern(capture);
        sink.accept(self.names(), Event::Start(capture))?;
        log::info!("{}", self.options.announcement(self.attached));

        if let Some(duration) = self.options.duration {
            self.end_conditions.stop_after(duration);
        }
        if self.has_command() { self.launch() } else { Ok(()) }
    }

    fn launch(&mut self) -> Result<()> {
        let ptrace = self.ptrace();
        let tracker = &mut self.context.tracker;
        // The child inherits the selection at the fork, so it is followed from its first instruction.
        tracker.selected.add(std::process::id())?;
        let launched = launch::launch(&self.options.target.command, self.options.stdout_is_taken, ptrace);
        tracker.selected.remove(std::process::id());
        let pid = self.command.insert(launched?).pid();
        self.context.command = Some(pid);
        self.end_conditions.watch(pid)?;
        // PHP's built-in server is known by its arguments, not its executable, and needs its hooks at once.
        if tracker.hooks.is_some() {
            tracker.look_at(pid, None);
        }
        Ok(())
    }

    /// Feeds events to `sink` until the next tick, or until the capture should stop. It is safe to cancel.
    pub async fn advance(&mut self, sink: &mut dyn Sink) -> io::Result<Option<EndReason>> {
        loop {
            let Context { sources, tracker, ring, .. } = &mut self.context;
            let due_in = sources.iter().filter_map(|source| source.due_in()).chain(tracker.next_look()).min();
            let event = async { Some(sources.iter_mut().find_map(|source| source.ptracer())?.next().await) };
            let (mut event, is_tick) = tokio::select! {
                biased;
                stop = self.end_conditions.wait() => return Ok(Some(*self.stopped_by.insert(stop))),
                _ = self.tick.tick() => (None, true),
                Some(event) = event => (Some(event?), false),
                () = tokio::time::sleep(due_in.unwrap_or_default()), if due_in.is_some() => (None, false),
                ready = ring.ready() => ready.map(|()| (None, false))?,
            };
            self.context.read(Amount::Batch, None, sink)?;
            self.context.tracker.hook_new_servers();
            // The command is seized again, so that its next exec is seen.
            if let (Some(PtraceEvent::LetGo), Some(ptrace), Some(command)) = (&event, self.ptrace(), &self.command) {
                command.seize_again(&ptrace);
            }
            self.context.each_source(sink, |source, context, sink| {
                let event = source.ptracer().and_then(|_| event.take());
                source.act(event, context, sink)
            })?;
            if is_tick {
                self.context.each_source(sink, |source, context, sink| source.tick(context, sink))?;
            }
            if self.context.decoder.requests.is_done() || self.context.sources.iter().any(|source| source.is_done()) {
                return Ok(Some(*self.stopped_by.insert(EndReason::Done)));
            }
            if is_tick {
                return self.report(sink).map(|()| None);
            }
        }
    }

    /// Stops capturing, and delivers the rest.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        // It may tell of a process that has yet to be hooked.
        self.context.read(Amount::AllSoFar, None, sink)?;
        let time = self.now();
        self.context.each_source(sink, |source, context, sink| source.finish(time, context, sink))?;
        self.context.tracker.unhook(&mut self.context.decoder.losses);
        self.context.programs.stop()?;
        self.context.read(Amount::AllSoFar, None, sink)?;
        self.context.each_source(sink, |source, context, _| {
            source.flush(&mut context.decoder);
            io::Result::Ok(())
        })?;
        self.report(sink)?;
        Ok(sink.accept(self.names(), Event::End { time, cut: false })?)
    }

    /// Waits for the probes to be detached, and for the launched command, whose exit status becomes phpbpf's.
    pub async fn close(mut self) -> io::Result<ExitCode> {
        self.context.sources.clear();
        let Some(command) = self.command else { return Ok(ExitCode::SUCCESS) };
        command.see_out(&mut self.end_conditions, self.stopped_by).await
    }

    /// Passes on the programs' diagnostics, and all losses.
    fn report(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.context.programs.flush_diagnostics();
        self.context.tracker.count_losses(&mut self.context.decoder.losses);
        self.context.report_losses(sink)
    }

    fn ptrace(&mut self) -> Option<PtraceHandle> {
        self.context.sources.iter_mut().find_map(|source| Some(source.ptracer()?.handle().clone()))
    }

    /// Keeps memory flat over a long capture. If it returns a dictionary, the frame, stack, process and URL
    /// ids of earlier events have their meaning only there. Live blocks keep their stacks in use, so
    /// it never happens while PHP is traced, nor while objects are watched.
    pub fn forget_if_large(&mut self) -> Option<Dictionary> {
        self.options.sampling()?;
        let names = self.names();
        // A name takes several times the room of a stack.
        let stacks = names.stacks.len() + 4 * self.context.decoder.name_count();
        let others = names.processes.len() + names.urls.len() + names.route_names.len();
        // What was carried over the last time doesn't count, or this could happen at every tick.
        let (kept_stacks, kept_others) = *self.kept.get_or_insert((stacks, others));
        // Just under the sizes at which the tables would double.
        self.kept.take_if(|_| stacks > kept_stacks + 220_000 || others > kept_others + 7_000)?;
        let forgotten = self.context.programs.forget_names();
        forgotten.inspect_err(|error| log::warn!("memory will go on growing: {error:#}")).ok()?;
        log::debug!("the dictionary is started afresh");
        self.context.sources.iter_mut().for_each(|source| source.forget_ended());
        Some(self.context.decoder.forget())
    }

    /// Leaves out what a process does while another capture traces it under this budget.
    pub fn exclude_traced(&mut self, budget: Budget) {
        self.context.decoder.other_trace = Some(budget);
    }

    /// If the time of day has been set, as it may be soon after a host boots, ends the capture and starts another.
    pub fn follow_clock(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let boot = host::boot_time();
        if (boot.wrapping_sub(self.context.decoder.boot.0) as i64).unsigned_abs() < 2_000_000 {
            return Ok(());
        }
        sink.accept(self.names(), Event::End { time: self.now(), cut: false })?;
        self.context.decoder.boot = Time(boot);
        self.context.decoder.requests.forget_starts();
        let capture = self.describe();
        let capture = self.names_mut().captures.intern(capture);
        sink.accept(self.names(), Event::Start(capture))
    }

    fn describe(&self) -> Capture {
        Capture {
            start: self.now(),
            host: Text::new(host::name()),
            subject: Text::new(self.options.target.describe()),
            rate: self.options.timing().map_or(0, |_| self.options.rate),
            marks_waits: self.options.timing() == Some(Timing::Wall),
            has_calls: self.options.sampling().is_some_and(|sampling| sampling.io),
            has_command: self.has_command(),
            routes: self.options.routes.clone(),
        }
    }

    /// How long the BPF programs have run, which the kernel counts only while its BPF statistics are on.
    pub fn program_time(&self) -> Duration {
        self.context.programs.run_time()
    }

    /// The snapshot that a trace of the allocator has ended with.
    pub fn take_snapshot(&mut self) -> Option<Snapshot> {
        let mut sources = self.context.sources.iter_mut().map(|source| &mut **source as &mut dyn Any);
        sources.find_map(|source| source.downcast_mut::<TracingSource>())?.snapshot.take()
    }

    pub fn has_command(&self) -> bool {
        !self.options.target.command.is_empty()
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_by.is_some()
    }

    /// Does to the launched command what Ctrl-C would, where the terminal doesn't.
    pub fn interrupt_command(&self) {
        if let Some(command) = &self.command {
            command.signal(Signal::INT);
        }
    }

    pub fn names(&self) -> &Dictionary {
        &self.context.decoder.names
    }

    pub fn names_mut(&mut self) -> &mut Dictionary {
        &mut self.context.decoder.names
    }

    pub fn now(&self) -> Time {
        self.context.decoder.now()
    }
}
