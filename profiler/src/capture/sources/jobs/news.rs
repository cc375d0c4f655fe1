//! Moves a worker's watchpoints as the programs report its jobs' functions, the line that calls them, and too many hits.

use profiler_common::jobs::{CallKey, JobChange, JobEvent, OpenCall};
use profiler_common::layout::{FRAME_FUNCTION, FRAME_OPLINE};
use profiler_common::marks::Role;

use super::JobSource;
use super::plan::Method;
use super::worker::Worker;
use crate::bpf::programs::Plain;
use crate::capture::source::Context;
use crate::model::Loss;
use crate::target::survey::TargetProcess;

impl JobSource {
    pub(super) fn is_news(&self, event: &JobEvent) -> bool {
        let is_foreseen = |worker: &Worker| match worker.method {
            Method::BySite => true,
            Method::Waiting => false,
            Method::ByFunction => {
                let has_site = worker.known.site.is_some() || worker.known.is_site_unfit || !worker.known.may_grow;
                has_site && worker.known.jobs().any(|job| job.address == event.function)
            }
        };
        match event.change {
            JobChange::Sighted | JobChange::TooBusy => true,
            JobChange::Started => self.workers.get(&event.pid).is_some_and(|worker| !is_foreseen(worker)),
            _ => false,
        }
    }

    pub(super) fn on_news(&mut self, event: &JobEvent, context: &mut Context) -> Option<()> {
        let pid = event.pid;
        context.decoder.members.thread(pid, event.tid)?;
        let owner = context.tracker.engines.get(pid)?.job_watches as u32;
        if event.change == JobChange::TooBusy {
            return self.ease(owner, context);
        }
        let is_in_job = context.decoder.namer.marks.of(event.name)?.role == Role::Job;
        if owner == 0 {
            let member = TargetProcess::of(context.tracker.binaries.find(pid)?);
            self.adopt(&member, event.tid, true, context)?;
        }
        let engine = context.tracker.engines.get(pid)?;
        let worker = self.workers.get_mut(&pid).filter(|worker| worker.tid == event.tid)?;
        let marks = &context.decoder.namer.marks;
        worker.search(marks, &engine);
        worker.learn(event.function, marks, &engine);
        if is_in_job {
            worker.learn_site(event.call_site);
        }
        if is_in_job && worker.known.jobs().next().is_none() {
            self.give_up(pid, "their function is a generator, or a server's that isn't in opcache", context);
            return None;
        }
        // It stops before it can call a function that isn't known yet, and watchpoints are best moved then.
        if self.holds.has(pid) && worker.method == Method::ByFunction && event.change == JobChange::Started {
            return None;
        }
        let has_moved = self.watch(pid, context)?;
        let worker = self.workers.get(&pid)?;
        if event.change == JobChange::Sighted {
            // A call that was under way at the attach is no loss, and it moves no watchpoint.
            let is_elsewhere = is_in_job && worker.method == Method::BySite && worker.known.is_site_unfit;
            context.decoder.losses.add(Loss::Uncounted, (is_in_job && has_moved || is_elsewhere).into());
            if is_elsewhere {
                self.warn_once(pid, "are counted in part", "a pattern's functions are called from several lines");
            }
        } else if worker.method == Method::Waiting {
            self.give_up(pid, "a pattern matches several functions that a built-in calls", context);
        } else if has_moved {
            self.check_open_call(event, context);
        }
        Some(())
    }

    /// Of a worker whose watchpoints fire too often. Its jobs' line may be making other calls.
    fn ease(&mut self, pid: u32, context: &mut Context) -> Option<()> {
        let worker = self.workers.get_mut(&pid)?;
        let was_by_site = worker.method == Method::BySite;
        worker.known.is_site_unfit = true;
        match (was_by_site, worker.known.plan().0) {
            (true, Method::ByFunction) => drop(self.watch(pid, context)),
            (true, _) => self.give_up(pid, "the line that calls them runs too often to be watched cheaply", context),
            (false, _) => self.give_up(pid, "they come too often to be counted cheaply", context),
        }
        Some(())
    }

    /// A job that began before the watchpoints moved may have ended unseen.
    fn check_open_call(&mut self, event: &JobEvent, context: &mut Context) -> Option<()> {
        let key = Plain(CallKey { caller: event.caller, tid: event.tid.into() });
        let open_calls = &mut self.open_calls;
        let memory = &self.workers.get(&event.pid)?.memory;
        let is_running = |call: &OpenCall| {
            let is_in_call = event.call_site == 0 || memory.get(event.caller, FRAME_OPLINE) == Some(event.call_site);
            is_in_call && memory.get(call.frame, FRAME_FUNCTION) == Some(event.function)
        };
        let Plain(call) = open_calls.get(&key, 0).ok().filter(|Plain(call)| call.start == event.start)?;
        // The second look rules out an end that has been seen since the first.
        if !is_running(&call) && open_calls.get(&key, 0).is_ok_and(|Plain(now)| now.start == call.start) {
            let _ = open_calls.remove(&key);
            context.decoder.losses.add(Loss::Uncounted, 1);
        }
        Some(())
    }
}
