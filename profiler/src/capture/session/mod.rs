//! One capture, from attaching to the last event.

mod silence;

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tokio::time::{Interval, MissedTickBehavior};

use super::decode::Decoder;
use super::intake::Intake;
use super::sources::access::Watcher;
use super::sources::alloc::{Budget, Tracer};
use super::sources::wall::sleepers::Sleepers;
use super::tracker::hooks::{HookPrograms, Hooks, has_requests};
use super::tracker::{ProcessTracker, find_members};
use super::{CaptureOptions, Counting};
use crate::bpf::programs::{Loaded, Programs};
use crate::linux::host;
use crate::linux::ptrace::{PtraceEvent, PtraceHandle, Ptracer, StopReason};
use crate::model::{Capture, Dictionary, Event, Loss, Sink, Text, Time};
use crate::parallel::both;
use crate::snapshot::file::Snapshot;
use crate::target::launch::{self, Launched};
use crate::target::stop::{Stop, Stoppers};
use crate::target::survey::TargetProcess;

/// In nanoseconds of CPU. Counting a request takes a hundredth of this.
const SHORTEST_COUNTED: u64 = 2_000_000;

pub struct Session {
    options: CaptureOptions,
    tracer: Option<Tracer>,
    watcher: Option<Watcher>,
    /// Holds each process of a launched command at its exec until it has its hooks, so that even the first
    /// exception of a short script is counted.
    exec_watch: Option<Ptracer>,
    programs: Programs,
    intake: Intake,
    sleepers: Option<Sleepers>,
    stoppers: Stoppers,
    tick: Interval,
    /// The PHP processes that were in the target at the start, and how many of them can be profiled.
    members: Vec<TargetProcess>,
    attached: usize,
    /// The dictionary's size at the first look after it was started afresh.
    kept: Option<(usize, usize)>,
    boot: Time,
    command: Option<Launched>,
    stopped_by: Option<Stop>,
}

impl Session {
    /// How often the ring buffer is emptied when it isn't filling up.
    pub const TICK: Duration = Duration::from_millis(500);

    /// Does all that can fail for want of privileges or a target. It needs a tokio runtime.
    pub fn attach(options: CaptureOptions) -> Result<Self> {
        host::require_capture()?;
        let target = &options.target;
        launch::check(&target.command)?;
        // Each takes about a tenth of a second.
        let needs = options.needs();
        let (loaded, found) = both(|| Programs::load(&needs), || find_members(target, options.overrides.clone()));
        let (finder, members) = found?;
        if options.rules.limit.is_some() && options.rules.functions.is_empty() && !members.is_empty() {
            ensure!(
                members.iter().any(has_requests),
                "the target serves no requests; name what makes one with --request-function"
            );
        }
        let Loaded { mut programs, tables, ring, counters, probed, waits } = loaded?;
        let mut tracker = ProcessTracker::new(tables, finder);
        if needs.counts || options.has_events() {
            let mut load = |wanted: bool, name| wanted.then(|| programs.for_hook(name)).transpose();
            let hooks = HookPrograms {
                requests: load(needs.counts, "on_breakpoint")?,
                throws: load(options.exceptions, "on_throw")?,
                collector: load(options.collections, "on_collector")?,
            };
            tracker.hooks = Some(Hooks::new(hooks, target.clone()));
        }
        let mut stoppers = Stoppers::new()?;
        if !target.pids.is_empty() {
            tracker.select_families(&target.pids)?;
            target.pids.iter().try_for_each(|&pid| stoppers.watch(pid))?;
        } else if target.command.is_empty() && host::pid_namespace().is_some() {
            log::warn!("{}", host::IN_PID_NAMESPACE);
        }
        tracker.learn_installed(target.command.first().map(Path::new));
        let attached = tracker.attach(target, &members)?;
        let tracing = options.tracing.clone().zip(probed);
        let tracer =
            tracing.map(|(tracing, probed)| Tracer::new(tracing, target.clone(), probed, &members)).transpose()?;

        let watcher =
            options.watching.clone().map(|wanted| Watcher::new(wanted, target.clone(), &mut programs)).transpose()?;

        let boot = boot_time();
        let decoder = Decoder::new(&options, boot);
        let mut tick = tokio::time::interval(Self::TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        release_free_memory();
        Ok(Self {
            intake: Intake::new(ring, counters, decoder, tracker)?,
            sleepers: options.wall.then_some(Sleepers(waits)),
            exec_watch: (options.has_events() && !target.command.is_empty()).then(Ptracer::new).transpose()?,
            options,
            tracer,
            watcher,
            programs,
            stoppers,
            tick,
            members,
            attached,
            kept: None,
            boot,
            command: None,
            stopped_by: None,
        })
    }

    /// Starts capturing, says so, and launches the command.
    pub fn start(&mut self, sink: &mut impl Sink) -> Result<()> {
        let capture = self.describe();
        let started = host::monotonic();
        let members = std::mem::take(&mut self.members);
        if let Some(hooks) = &mut self.intake.tracker.hooks {
            hooks.is_capturing = true;
        }
        match &mut self.tracer {
            Some(tracer) => tracer.start(members, &mut self.intake)?,
            None => {
                self.programs.start_sampling()?;
                self.sleepers.iter_mut().for_each(|sleepers| sleepers.enter(&members, started, &mut self.intake));
            }
        }
        let capture = self.intake.decoder.names.captures.intern(capture);
        sink.accept(self.names(), Event::Start(capture))?;
        if self.watcher.is_some() {
            log::info!("Code runs far slower while an object that it uses is watched, which is up to half of the time");
        }
        log::info!("{}", self.options.announcement(self.attached));

        if let Some(duration) = self.options.duration {
            self.stoppers.stop_after(duration);
        }
        if self.has_command() {
            // The child inherits the selection at the fork, so it is followed from its first instruction.
            self.intake.tracker.select(std::process::id())?;
            let launched =
                launch::launch(&self.options.target.command, self.options.stdout_is_taken, self.ptrace().cloned());
            self.intake.tracker.deselect(std::process::id());
            let pid = self.command.insert(launched?).pid();
            self.stoppers.watch(pid)?;
            // PHP's built-in server is known by its arguments, not its executable, and needs its hooks at once.
            if self.intake.tracker.hooks.is_some() {
                self.intake.tracker.look_at(pid, None);
            }
        }
        Ok(())
    }

    pub fn has_command(&self) -> bool {
        !self.options.target.command.is_empty()
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_by.is_some()
    }

    /// Does to the launched command what Ctrl-C would, where the terminal doesn't.
    pub fn interrupt_command(&self) {
        self.command.iter().for_each(|command| command.signal(Signal::INT));
    }

    pub fn names(&self) -> &Dictionary {
        &self.intake.decoder.names
    }

    pub fn names_mut(&mut self) -> &mut Dictionary {
        &mut self.intake.decoder.names
    }

    /// Feeds events to `sink` until the next tick, or until the capture should stop. It is safe to cancel.
    pub async fn advance(&mut self, sink: &mut impl Sink) -> io::Result<Option<Stop>> {
        loop {
            let time_left = self.tracer.as_ref().and_then(Tracer::time_left).or(self.intake.tracker.next_look());
            let notice = async {
                match &mut self.tracer {
                    Some(tracer) => Some(tracer.next().await),
                    None => Some(self.exec_watch.as_mut()?.next().await),
                }
            };
            let turn = async {
                self.watcher.as_ref()?.due().await;
                Some(())
            };
            let (notice, is_tick) = tokio::select! {
                biased;
                stop = self.stoppers.wait() => return Ok(Some(*self.stopped_by.insert(stop))),
                _ = self.tick.tick() => (None, true),
                Some(notice) = notice => (Some(notice?), false),
                Some(()) = turn => (None, false),
                () = tokio::time::sleep(time_left.unwrap_or_default()), if time_left.is_some() => (None, false),
                ready = self.intake.ready() => ready.map(|()| (None, false))?,
            };
            self.intake.drain_batch(sink)?;
            self.intake.tracker.hook_new_servers();
            match &notice {
                Some(PtraceEvent::LetGo) => self.seize_command(),
                Some(PtraceEvent::Stopped(stopped))
                    if self.exec_watch.is_some() && stopped.reason == StopReason::Exec =>
                {
                    self.intake.tracker.look_at(stopped.tid, None);
                }
                _ => {}
            }
            if let Some(tracer) = &mut self.tracer {
                tracer.act(notice, &mut self.intake, sink)?;
                if is_tick {
                    tracer.look_for_more(self.command.as_ref().map(Launched::pid), &mut self.intake);
                }
                if tracer.is_done() {
                    return Ok(Some(*self.stopped_by.insert(Stop::Done)));
                }
            }
            let now = self.now();
            if let Some(watcher) = &mut self.watcher {
                watcher.act(self.command.as_ref().map(Launched::pid), now, &mut self.intake, sink)?;
            }
            if self.intake.decoder.requests.is_done() || self.watcher.as_ref().is_some_and(Watcher::has_failed) {
                return Ok(Some(*self.stopped_by.insert(Stop::Done)));
            }
            if is_tick {
                // Shorter waits will soon be reported whole.
                let least = Self::TICK.as_nanos() as u64 / 2;
                self.sleepers.iter().try_for_each(|sleepers| sleepers.sample(least, &mut self.intake, sink))?;
                self.review_counting();
                self.follow_hotplug();
                self.programs.flush_diagnostics();
                return self.intake.report_losses(sink).map(|()| None);
            }
        }
    }

    /// Stops capturing, and delivers the rest.
    pub fn finish(&mut self, sink: &mut impl Sink) -> Result<()> {
        let time = self.now();
        self.sleepers.iter().try_for_each(|sleepers| sleepers.sample(0, &mut self.intake, sink))?;
        // It may tell of a process that has yet to be hooked.
        self.intake.drain(sink)?;
        self.review_counting();
        self.exec_watch = None;
        self.watcher.iter_mut().try_for_each(|watcher| watcher.end_turn(time, &mut self.intake, sink))?;
        self.intake.tracker.unhook();
        match &mut self.tracer {
            Some(tracer) => tracer.finish(&mut self.intake, sink)?,
            None => self.programs.stop_sampling()?,
        }
        self.intake.drain(sink)?;
        self.programs.flush_diagnostics();
        self.intake.report_losses(sink)?;
        Ok(sink.accept(self.names(), Event::End { time, cut: false })?)
    }

    fn ptrace(&self) -> Option<&PtraceHandle> {
        self.tracer.as_ref().map(Tracer::ptrace).or(self.exec_watch.as_ref().map(Ptracer::handle))
    }

    /// Takes hold of the launched command again, so that its next exec is seen.
    fn seize_command(&mut self) {
        if let (Some(ptrace), Some(command)) = (self.ptrace(), &self.command) {
            command.seize_again(ptrace);
        }
        if self.exec_watch.is_some() {
            self.intake.decoder.losses.add(Loss::LetGo, 1);
        }
    }

    fn follow_hotplug(&mut self) {
        match self.programs.follow_hotplug() {
            Ok(added) => self.intake.decoder.losses.add(Loss::CpuAdded, added),
            Err(error) => log::warn!("a CPU that has come online isn't sampled: {error:#}"),
        }
    }

    /// Says if requests can't be counted, and stops counting those that are too short for it to be cheap.
    fn review_counting(&mut self) {
        let Intake { decoder, tracker, .. } = &mut self.intake;
        let Some(hooks) = &mut tracker.hooks else { return };
        decoder.losses.add(Loss::Unwatched, std::mem::take(&mut hooks.unwatched));
        decoder.losses.add(Loss::Uncounted, std::mem::take(&mut hooks.served_unhooked));
        let counted = decoder.requests.counted;
        let cpu = decoder.cpu_samples * self.options.period();
        let is_optional = self.options.counting == Counting::IfCheap;
        if let Some(error) = hooks.take_uncounted() {
            decoder.losses.add(Loss::Uncounted, 1);
            let level = if is_optional { log::Level::Debug } else { log::Level::Warn };
            log::log!(
                level,
                "requests can't be counted with hardware breakpoints ({error}), so their counts are estimates"
            );
        } else if is_optional && counted >= 2000 && cpu / counted < SHORTEST_COUNTED {
            tracker.unhook();
            decoder.requests.stop_counting();
            decoder.losses.add(Loss::Uncounted, 1);
            log::info!("Requests take under 2 ms of CPU, so they are no longer counted; --count-requests keeps on");
        }
    }

    /// Keeps memory flat over a long capture. If it returns a dictionary, the frame, stack, process and URL
    /// ids of earlier events have their meaning only there. Live blocks keep their stacks in use, so
    /// it never happens while an allocator is traced, nor while objects are watched.
    pub fn forget_if_large(&mut self) -> Option<Dictionary> {
        let names = self.names();
        // A name takes several times the room of a stack.
        let stacks = names.stacks.len() + 4 * names.frames.len();
        let others = names.processes.len() + names.urls.len();
        // What was carried over the last time doesn't count, or this could happen at every tick.
        let (kept_stacks, kept_others) = *self.kept.get_or_insert((stacks, others));
        // Just under the sizes at which the tables would double.
        let large = self.tracer.is_none()
            && self.watcher.is_none()
            && (stacks > kept_stacks + 220_000 || others > kept_others + 7_000);
        self.kept.take_if(|_| large)?;
        self.programs.forget_names().inspect_err(|error| log::warn!("memory will go on growing: {error:#}")).ok()?;
        log::debug!("the dictionary is started afresh");
        Some(self.intake.decoder.forget())
    }

    /// Leaves out what a process does while another capture traces it under this budget.
    pub fn run_beside(&mut self, budget: Budget) {
        self.intake.decoder.beside = Some(budget);
    }

    /// If the time of day has been set, as it may be soon after a host boots, ends the capture and starts another.
    pub fn follow_clock(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        let boot = boot_time();
        if (boot.0.wrapping_sub(self.boot.0) as i64).unsigned_abs() < 2_000_000 {
            return Ok(());
        }
        sink.accept(self.names(), Event::End { time: self.now(), cut: false })?;
        self.boot = boot;
        self.intake.decoder.boot = boot;
        self.intake.decoder.requests.stop_counting();
        let capture = self.describe();
        let capture = self.names_mut().captures.intern(capture);
        sink.accept(self.names(), Event::Start(capture))
    }

    fn describe(&self) -> Capture {
        let subject = Text::new(self.options.target.describe());
        let host = Text::new(host::name());
        let rate = if self.options.cpu { self.options.rate } else { 0 };
        Capture { start: self.now(), host, subject, rate, marks_waits: self.options.wall }
    }

    /// How long the BPF programs have run, which the kernel counts only while its BPF statistics are on.
    pub fn program_time(&self) -> Duration {
        self.programs.run_time()
    }

    /// The snapshot that a trace of the allocator has ended with.
    pub fn take_snapshot(&mut self) -> Option<Snapshot> {
        self.tracer.as_mut()?.snapshot.take()
    }

    /// Waits for the probes to be detached, and for the launched command, whose exit status becomes phpbpf's.
    pub async fn close(mut self) -> io::Result<ExitCode> {
        drop((self.tracer, self.watcher, self.exec_watch));
        let Some(command) = self.command else { return Ok(ExitCode::SUCCESS) };
        command.see_out(&mut self.stoppers, self.stopped_by).await
    }

    pub fn now(&self) -> Time {
        Time(self.boot.0.wrapping_add(host::monotonic() / 1000))
    }
}

/// The time of day at which the monotonic clock stood at zero.
fn boot_time() -> Time {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Time((since_epoch.as_micros() as u64).wrapping_sub(host::monotonic() / 1000))
}

/// Reading the kernel's BTF, or a report, takes tens of megabytes for a moment, which glibc would keep.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free memory to the kernel.
    unsafe {
        libc::malloc_trim(0)
    };
}
