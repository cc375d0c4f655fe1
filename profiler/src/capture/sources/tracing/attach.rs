//! Takes a process on: with probes at once, or with a trigger that stops it when its next request starts.

use anyhow::{Context as _, Result, anyhow, ensure};
use foldhash::HashSet;
use profiler_common::maps::Engine;

use super::TracingSource;
use crate::capture::Budget;
use crate::capture::source::Context;
use crate::capture::sources::alloc::calls::TraceScope;
use crate::capture::sources::function_calls::CountScope;
use crate::linux::debug_registers::Condition;
use crate::linux::ptrace::{self, Stopped, Trigger};
use crate::linux::task::Task;
use crate::linux::thread_pointers::thread_pointers;
use crate::linux::{host, process};
use crate::php::allocator::ProbePlan;
use crate::php::{Hints, PhpProcess};
use crate::target::survey::TargetProcess;

impl TracingSource {
    /// Takes on the processes that have no probes yet, those that `--pid` names first.
    pub(super) fn add_members(&mut self, members: &[TargetProcess], context: &mut Context) {
        let parents: HashSet<_> = members.iter().filter_map(|member| process::parent_of(member.php.pid)).collect();
        let mut members = Vec::from_iter(members);
        members.retain(|member| !self.traced.contains(&member.php.pid) && !self.refused.contains(&member.php.pid));
        members.retain(|member| !self.options.passes_over(member) && self.options.can_afford());
        // Its stop is sure to come, and brings the thread pointer that leads to its globals under ZTS.
        let is_awaited = |pid| self.starting.contains(&pid) && self.triggers.contains_key(&pid);
        members.retain(|member| !is_awaited(member.php.pid));
        members.sort_by_key(|member| !self.target.pids.contains(&member.php.pid));
        for member in members {
            let PhpProcess { pid, ref binary, .. } = member.php;
            let serves = member.serves_requests();
            let is_master = serves && parents.contains(&pid) || member.command_line.0.starts_with("php-fpm: master");
            // Of a pool, the worker to trace is the next to get a request, unless one is named.
            let is_chosen = !serves || binary.threaded || self.target.pids.contains(&pid);
            // Once it is held, it can't exec between the look and the attach.
            let is_ready = is_chosen && !is_master && !self.options.picks_requests();
            let added = if is_ready && self.seize(pid).is_ok() && self.has_started(&member.php, context) {
                self.add_probes(&member.php, None, context)
            } else {
                self.set_trigger(&member.php)
            };
            self.refuse_on_error(&member.php, added);
            let is_named = self.target.pids.contains(&pid);
            if binary.sapi == "fpm" && !is_master && !is_named && self.options.picks_requests() {
                self.follow_master_of(pid, context);
            }
        }
    }

    /// A pool's master isn't in the pool, but only from there can a new worker be caught before its first request.
    fn follow_master_of(&mut self, worker: u32, context: &mut Context) {
        let is_new = |pid: &u32| !self.triggers.contains_key(pid) && !self.refused.contains(pid);
        let master = process::parent_of(worker).filter(|_| self.triggers.contains_key(&worker)).filter(is_new);
        let Some(master) = master.and_then(|pid| context.tracker.binaries.find(pid)) else { return };
        if let Err(error) = self.set_trigger(&master) {
            log::info!("The first requests of new workers will be missed, since their master can't be held: {error:#}");
            self.refused.insert(master.pid);
        }
    }

    /// Whether PHP is past the point at which it may copy its code.
    pub(super) fn has_started(&mut self, php: &PhpProcess, context: &mut Context) -> bool {
        let mut shows_it = |thread_pointer| {
            let engine = context.tracker.examine(php.pid, Hints { thread_pointer, started: false });
            engine.is_some_and(|engine| engine.has(Engine::INSPECTED))
        };
        if !php.binary.threaded {
            return shows_it(None);
        }
        // A process that has just exec'd has no pointers yet, so they are read after this.
        let is_initialized = self.probed.is_some() && self.planner.has_started(php) == Some(true);
        // Without a thread that runs PHP, stacks are unknown until a probe has found one, a moment later.
        let pointers = thread_pointers(php.pid);
        pointers.iter().any(|&(_, pointer)| shows_it(Some(pointer))) || pointers.is_empty() && is_initialized
    }

    pub(super) fn set_trigger(&mut self, php: &PhpProcess) -> Result<()> {
        if !self.triggers.contains_key(&php.pid) {
            let address = php.function("php_request_startup");
            // Where the allocator is hidden too, --pid would be no way out.
            if address.is_none() && self.options.allocator.is_some() {
                self.planner.plan(php)?;
            }
            let address = address.context("it has no symbols; trace a process that is running, with --pid")?;
            self.seize(php.pid)?;
            let ptrace = self.ptracer.handle();
            // A new worker has its master's title, so only its first request shows whether it is one to count.
            let program = self.picker.program().filter(|_| TargetProcess::of(php.clone()).is_in(&self.target));
            let trigger = match program {
                Some(program) => ptrace.stop_by_program(php.pid, address, program),
                None => ptrace.stop_at(php.pid, Trigger::Register(Condition::Execute(address))),
            };
            let trigger =
                trigger.context("the start of a request can't be caught; trace a running process with --pid")?;
            self.triggers.insert(php.pid, trigger);
            self.starting.remove(&php.pid);
        }
        Ok(())
    }

    /// `start` is the stop at the start of a request, if the process is in one.
    pub(super) fn add_probes(&mut self, php: &PhpProcess, start: Option<&Stopped>, context: &Context) -> Result<()> {
        let pid = php.pid;
        let one_request = self.options.picks_requests();
        if !self.has_room() {
            if !std::mem::replace(&mut self.said_full, true) {
                log::info!("Process {pid} is left untraced while another is traced; see --max-processes");
            }
            // The workers of a pool are alike, so one stands for all.
            if !TargetProcess::of(php.clone()).serves_requests() {
                self.untraced.insert(pid);
            }
            return Ok(());
        }
        if !self.ptracer.handle().has_no_probes(pid) {
            return Ok(());
        }
        ensure!(
            self.probed.is_none() || !host::return_probes_can_kill(pid),
            "on Linux {}, a return probe can kill a process that is under seccomp; upgrade to 6.12.14 or 6.13.3",
            host::release()
        );
        let plan = self.options.allocator.map(|_| self.planner.plan(php)).transpose()?;
        self.seize(pid)?;
        if let Some(snapshots) = &mut self.snapshots {
            snapshots.add(self.ptracer.handle(), php)?;
        }
        if let Some(budget) = &self.options.budget {
            budget.account().begin(pid, Budget::now());
            self.triggers.retain(|&other, _| other == pid);
        }
        if let Err(error) = self.put_in(php, plan, start, context) {
            self.remove_probes(pid);
            self.close_account(false);
            return Err(error);
        }
        self.traced.insert(pid);
        self.picker.begin(&self.options);
        if !one_request {
            // From here on, a probe says when its requests start.
            self.triggers.remove(&pid);
        }
        log::debug!("tracing process {pid}");
        Ok(())
    }

    fn put_in(
        &mut self,
        php: &PhpProcess,
        plan: Option<ProbePlan>,
        start: Option<&Stopped>,
        context: &Context,
    ) -> Result<()> {
        let one_request = self.options.picks_requests();
        let at_request_start = start.is_some();
        if let Some(watchpoints) = &mut self.watchpoints {
            let engine = context.tracker.engines.ready(php.pid).context("its globals haven't been found")?;
            watchpoints.attach(self.ptracer.handle(), php, engine, start.and_then(|start| start.thread_pointer))?;
            let has_requests = !php.binary.may_keep_scripts();
            self.decoders.functions.add(php.pid, CountScope { one_request, at_request_start, has_requests });
        }
        if let Some((probed, plan)) = self.probed.as_mut().zip(plan) {
            let scope = TraceScope { smallest_block: plan.heap.smallest.into(), one_request, at_request_start };
            probed.attach(self.ptracer.handle(), php.pid, plan)?;
            self.decoders.allocations.add(php.pid, scope);
        }
        Ok(())
    }

    fn seize(&self, pid: u32) -> Result<()> {
        self.ptracer.handle().seize(pid).map_err(|error| anyhow!(ptrace::explain(Task::of(pid), Some(error))))
    }
}
