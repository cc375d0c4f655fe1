//! What to do with a process that has stopped: at its birth, an exec, the start of a request or its end.

use std::io;

use anyhow::{Context, Result};

use super::{NO_REQUESTS, Tracer};
use crate::capture::hold::{Held, Moment, shares_memory};
use crate::capture::intake::Intake;
use crate::capture::survey::{self, Member};
use crate::php::{Found, Sighting, request};
use crate::profile::Sink;

impl Tracer {
    pub(super) fn on_held(&mut self, mut held: Held, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        let (pid, is_first_look) = (held.pid, !std::mem::replace(&mut held.has_waited, true));
        match held.moment {
            Moment::Born if is_first_look => self.on_birth(pid, intake),
            Moment::Exec | Moment::Ended if is_first_look => {
                self.gates.remove(&pid);
                self.refused.remove(&pid);
                self.detach(pid, intake, sink)?;
            }
            _ => {}
        }
        let is_exec = held.moment == Moment::Exec;
        if held.moment != Moment::Ended && !is_exec {
            self.probed.look_at_code(pid, || !held.has_lapsed());
        }
        if held.moment == Moment::Ended || held.has_lapsed() {
            return Ok(());
        }
        if !self.probed.is_clear(pid) {
            // Where that takes seconds, a request is better slow and untraced than kept waiting.
            let waits = is_exec || self.probed.detach_quickly(self.options.malloc);
            self.waiting.extend(waits.then_some(held));
            return Ok(());
        }
        let is_candidate = held.moment == Moment::Gate
            && self.gates.contains_key(&pid)
            && !self.probed.has(pid)
            && self.options.can_afford()
            && self.picker.considers(&self.options);
        if (is_exec || is_candidate && held.claim())
            && let Some(found) = intake.follower.find(pid)
            && !(is_exec && self.options.passes_over(&Member::of(found.clone())))
        {
            let result = if is_exec { self.set_gate(&found) } else { self.on_request(&found, &held, intake) };
            self.note(&found, result);
        }
        Ok(())
    }

    fn on_birth(&mut self, pid: u32, intake: &mut Intake) {
        let parent = survey::parent_of(pid).unwrap_or(0);
        // It has no memory of its own until it execs.
        if shares_memory(parent, pid) {
            return;
        }
        let is_wanted = self.probed.has(parent) && self.has_room() && !self.options.picks_requests();
        if (is_wanted || self.gates.contains_key(&parent))
            && !self.probed.has(pid)
            && let Some(found) = intake.follower.find(pid)
        {
            // If it has been let go meanwhile, it may be starting another PHP.
            let attaches = is_wanted && self.has_started(&found, intake);
            let result = if attaches { self.attach(&found, false, intake) } else { self.set_gate(&found) };
            self.note(&found, result);
        }
        if !self.probed.has(pid) {
            self.probed.clear_inherited(parent, pid);
        }
    }

    fn on_request(&mut self, found: &Found, held: &Held, intake: &mut Intake) -> Result<()> {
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
            intake.follower.examine(found.pid, Sighting { thread_pointer: held.thread_pointer, started: true });
        }
        self.attach(found, true, intake)
    }
}
