//! The snapshot that goes with a trace of the allocator: at the end of a traced script or request, or
//! else when tracing stops.

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::copy::Buffers;
use super::now::cannot_copy;
use super::safepoint::Settling;
use super::subject::{Builds, NO_HEAP, Subject};
use super::trap::is_at;
use crate::linux::debug_registers::Condition;
use crate::linux::ptrace::{Handle, StopTrigger, Stopped, Trigger};
use crate::linux::task::Task;
use crate::php::Found;
use crate::snapshot::file::{Cause, Sites, Snapshot};

#[derive(Default)]
pub struct Traced {
    builds: Builds,
    /// By pid: each traced process, where its scripts end, and the gate there.
    gates: HashMap<u32, (Found, u64, StopTrigger)>,
    settling: Option<(u32, Settling)>,
    /// The largest so far, and its size.
    largest: Option<(u64, Snapshot)>,
}

impl Traced {
    /// The process must be held.
    pub fn add(&mut self, ptrace: &Handle, found: &Found) -> Result<()> {
        let teardown = self.builds.of(found)?.teardown().context("it doesn't show where a script ends")?;
        let address = teardown.wrapping_add(found.bias);
        self.gates.remove(&found.pid);
        let gate = ptrace.stop_at(found.pid, Trigger::Register(Condition::Execute(address)));
        let gate = gate.context("the end of its script can't be caught for the snapshot")?;
        self.gates.insert(found.pid, (found.clone(), address, gate));
        Ok(())
    }

    pub fn remove(&mut self, pid: u32) {
        self.gates.remove(&pid);
    }

    /// Whether the process is at a gate of these, and not at the start of a request.
    pub fn has_stopped(&self, stopped: &Stopped) -> bool {
        let (gate, registers) = (self.gates.get(&stopped.tid), stopped.registers);
        let is_settling = self.settling.as_ref().is_some_and(|&(pid, _)| pid == stopped.tid);
        gate.zip(registers).is_some_and(|(&(_, site, _), registers)| is_settling || is_at(site, &registers))
    }

    /// Takes a snapshot, unless there is one of a larger heap. `sites` gives the blocks of a thread.
    pub fn on_stop(&mut self, stopped: Stopped, sites: impl FnOnce(u32) -> Option<Sites>) {
        let pid = stopped.tid;
        if let Err(error) = self.copy(stopped, sites) {
            self.settling = None;
            log::warn!("{}: {error:#}", cannot_copy(pid));
        }
    }

    fn copy(&mut self, stopped: Stopped, sites: impl FnOnce(u32) -> Option<Sites>) -> Result<()> {
        let pid = stopped.tid;
        let (Some((found, site, _)), Some(registers)) = (self.gates.get(&pid), stopped.registers) else {
            return Ok(());
        };
        let cause = match &self.settling {
            _ if is_at(*site, &registers) => Cause::Teardown,
            Some((chosen, settling)) if *chosen == pid && settling.is_ready(&registers) => settling.cause,
            _ => return Ok(()),
        };
        self.settling = None;
        let subject = Subject::of(found, &mut self.builds)?;
        let size = subject.heap(pid).context(NO_HEAP)?.in_use(&subject.reader.memory);
        if self.largest.as_ref().is_none_or(|&(largest, _)| size >= largest) {
            let copied = subject.copy(pid, registers, cause, &mut Buffers::default())?;
            let sites = sites(pid);
            stopped.resume()?;
            self.largest = Some((size, Snapshot { sites, ..subject.finish(copied) }));
        }
        Ok(())
    }

    /// Tracing is about to stop. If no script has ended, has one that is running stopped.
    pub fn begin_last(&mut self, ptrace: &Handle) {
        for (&pid, (found, ..)) in self.gates.iter().filter(|_| self.largest.is_none()) {
            if self.settling.is_none()
                && let Ok(subject) = Subject::of(found, &mut self.builds)
                && subject.is_running_php(pid)
            {
                self.settling = Settling::new(ptrace, subject, pid, Cause::Now).ok().map(|settling| (pid, settling));
            }
        }
    }

    /// Says whether the last snapshot is still to come. `sites` must bring the books up to date.
    pub fn awaits_last(&mut self, sites: impl FnOnce(u32) -> Option<Sites>) -> bool {
        let Some((pid, settling)) = &self.settling else { return false };
        let task = Task { pid: *pid, tid: *pid };
        // The books and the copy must be of one moment.
        let copied = task.while_asleep(|_| Some((settling.copy_if_asleep()?, sites(*pid)))).flatten();
        match copied {
            Some((Ok(copied), sites)) => {
                self.largest = Some((0, Snapshot { sites, ..settling.subject.finish(copied) }))
            }
            Some((Err(error), _)) => log::warn!("{}: {error:#}", cannot_copy(*pid)),
            None if !task.has_ended() => return true,
            None => {}
        }
        self.settling = None;
        false
    }

    pub fn into_snapshot(self) -> Option<Snapshot> {
        self.largest.map(|(_, snapshot)| snapshot)
    }
}
