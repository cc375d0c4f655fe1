//! What to do with a process that has stopped: at its birth, an exec, the start of a request or its end.

use std::io;

use anyhow::{Context as _, Result};

use super::{NO_REQUESTS, TracingSource};
use crate::capture::source::Context;
use crate::linux::process;
use crate::linux::ptrace::{StopReason, Stopped, shares_memory};
use crate::model::{Loss, Sink};
use crate::php::{Hints, PhpProcess, request};
use crate::target::survey::TargetProcess;

impl TracingSource {
    pub(super) fn on_stop(&mut self, stopped: &Stopped, context: &mut Context) {
        let pid = stopped.tid;
        self.starting.remove(&pid);
        match stopped.reason {
            StopReason::Born => self.on_birth(pid, context),
            StopReason::Triggered => self.on_trigger(stopped, context),
            StopReason::Exec | StopReason::Ended => {
                self.triggers.remove(&pid);
                self.refused.remove(&pid);
                let is_missed = self.untraced.remove(&pid) && stopped.reason == StopReason::Ended;
                context.decoder.losses.add(Loss::Untraced, is_missed.into());
                self.detach(pid, context);
            }
        }
        if stopped.reason == StopReason::Exec
            && let Some(php) = context.tracker.binaries.find(pid)
            && !self.options.passes_over(&TargetProcess::of(php.clone()))
        {
            let result = self.set_trigger(&php);
            self.refuse_on_error(&php, result);
            // Another host may run its scripts on threads that have no trigger.
            if php.binary.sapi == "cli" {
                self.starting.insert(pid);
            }
        }
    }

    /// Ends the traces, whose probes are gone. The next search takes their processes on again.
    pub(super) fn on_let_go(&mut self, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        context.drain(&mut self.decoders, sink)?;
        for pid in self.traced.clone() {
            self.detach(pid, context);
        }
        self.triggers.clear();
        context.decoder.losses.add(Loss::LetGo, 1);
        Ok(())
    }

    fn on_trigger(&mut self, stopped: &Stopped, context: &mut Context) {
        let pid = stopped.tid;
        if self.triggers.contains_key(&pid)
            && !self.traced.contains(&pid)
            && self.options.can_afford()
            && self.picker.wants_more(&self.options)
            && let Some(php) = context.tracker.binaries.find(pid)
        {
            let result = self.on_request(&php, stopped, context);
            self.refuse_on_error(&php, result);
        }
    }

    fn on_birth(&mut self, pid: u32, context: &mut Context) {
        let parent = process::parent_of(pid).unwrap_or(0);
        // It has no memory of its own until it execs.
        if shares_memory(parent, pid) {
            return;
        }
        let is_wanted =
            (self.traced.contains(&parent) || self.untraced.contains(&parent)) && !self.options.picks_requests();
        if (is_wanted || self.triggers.contains_key(&parent))
            && !self.traced.contains(&pid)
            && let Some(php) = context.tracker.binaries.find(pid)
        {
            // If it has been let go meanwhile, it may be starting another PHP.
            let attaches = is_wanted && self.has_started(&php, context);
            let result = if attaches { self.add_probes(&php, None, context) } else { self.set_trigger(&php) };
            self.refuse_on_error(&php, result);
        }
    }

    fn on_request(&mut self, php: &PhpProcess, stopped: &Stopped, context: &mut Context) -> Result<()> {
        if !TargetProcess::of(php.clone()).is_in(&self.target) {
            self.triggers.remove(&php.pid);
            // The slowlog of another pool needs to trace its workers.
            if php.binary.sapi == "fpm" {
                stopped.let_go();
            }
            return Ok(());
        }
        let path = request::current_path(php);
        // A master runs opcache.preload as a request.
        if path.is_none() && php.binary.sapi == "fpm" && !php.binary.threaded {
            return Ok(());
        }
        if self.options.picks_requests() {
            let path = path.context(NO_REQUESTS)?;
            let is_due = self.is_due(php, &path)?;
            if !is_due || !self.has_room() {
                return Ok(());
            }
        }
        if self.has_room() {
            context.tracker.examine(php.pid, Hints { thread_pointer: stopped.thread_pointer, started: true });
        }
        self.add_probes(php, Some(stopped), context)
    }

    /// Of a request in the target that has stopped.
    fn is_due(&mut self, php: &PhpProcess, path: &str) -> Result<bool> {
        let is_counted = self.triggers.get(&php.pid).is_some_and(|trigger| trigger.has_program);
        if !is_counted && self.picker.program().is_some() {
            // The kernel counts this worker's requests from now on.
            self.triggers.remove(&php.pid);
            self.set_trigger(php)?;
        }
        Ok(self.picker.picks(&self.options, path, is_counted))
    }
}
