//! What to do with a process that has stopped: at its birth, an exec, the start of a request or its end.

use std::io;

use anyhow::{Context, Result};

use super::NO_REQUESTS;
use crate::capture::intake::Intake;
use crate::capture::sources::alloc::Tracer;
use crate::linux::process;
use crate::linux::ptrace::{StopReason, Stopped, shares_memory};
use crate::model::{Loss, Sink};
use crate::php::{Found, Sighting, request};
use crate::target::survey::Member;

impl Tracer {
    pub(super) fn on_stop(&mut self, stopped: &Stopped, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        let pid = stopped.tid;
        match stopped.reason {
            StopReason::Born => self.on_birth(pid, intake),
            StopReason::Triggered => self.on_gate(stopped, intake),
            StopReason::Exec | StopReason::Ended => {
                self.gates.remove(&pid);
                self.refused.remove(&pid);
                let is_missed = self.untraced.remove(&pid) && stopped.reason == StopReason::Ended;
                intake.decoder.losses.add(Loss::Untraced, is_missed.into());
                self.detach(pid, intake, sink)?;
            }
        }
        if stopped.reason == StopReason::Exec
            && let Some(found) = intake.follower.find(pid)
            && !self.options.passes_over(&Member::of(found.clone()))
        {
            let result = self.set_gate(&found);
            self.note(&found, result);
        }
        Ok(())
    }

    /// Ends the traces, whose probes are gone. The next search takes their processes on again.
    pub(super) fn on_let_go(&mut self, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        intake.drain(sink)?;
        for pid in self.probed.pids() {
            self.detach(pid, intake, sink)?;
        }
        self.gates.clear();
        intake.decoder.losses.add(Loss::LetGo, 1);
        Ok(())
    }

    fn on_gate(&mut self, stopped: &Stopped, intake: &mut Intake) {
        let pid = stopped.tid;
        if self.gates.contains_key(&pid)
            && !self.probed.has(pid)
            && self.options.can_afford()
            && self.picker.considers(&self.options)
            && let Some(found) = intake.follower.find(pid)
        {
            let result = self.on_request(&found, stopped, intake);
            self.note(&found, result);
        }
    }

    fn on_birth(&mut self, pid: u32, intake: &mut Intake) {
        let parent = process::parent_of(pid).unwrap_or(0);
        // It has no memory of its own until it execs.
        if shares_memory(parent, pid) {
            return;
        }
        let is_wanted = (self.probed.has(parent) || self.untraced.contains(&parent)) && !self.options.picks_requests();
        if (is_wanted || self.gates.contains_key(&parent))
            && !self.probed.has(pid)
            && let Some(found) = intake.follower.find(pid)
        {
            // If it has been let go meanwhile, it may be starting another PHP.
            let attaches = is_wanted && self.has_started(&found, intake);
            let result = if attaches { self.attach(&found, false, intake) } else { self.set_gate(&found) };
            self.note(&found, result);
        }
    }

    fn on_request(&mut self, found: &Found, stopped: &Stopped, intake: &mut Intake) -> Result<()> {
        if !Member::of(found.clone()).is_in(&self.target) {
            self.gates.remove(&found.pid);
            return Ok(());
        }
        let path = request::current_path(found);
        // A master runs opcache.preload as a request.
        if path.is_none() && found.binary.sapi == "fpm" && !found.binary.threaded {
            return Ok(());
        }
        if self.options.picks_requests()
            && !(self.picker.picks(&self.options, &path.context(NO_REQUESTS)?) && self.has_room())
        {
            return Ok(());
        }
        if self.has_room() {
            intake.follower.examine(found.pid, Sighting { thread_pointer: stopped.thread_pointer, started: true });
        }
        self.attach(found, true, intake)
    }
}
