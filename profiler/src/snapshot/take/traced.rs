//! The snapshot that goes with a trace of the allocator: at the end of a traced script or request, or
//! else when tracing stops.

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::copy::Buffers;
use super::now::cannot_copy;
use super::safepoint::Safepoint;
use super::subject::{Builds, NO_HEAP, SnapshotTarget};
use super::trap::is_at;
use crate::linux::debug_registers::Condition;
use crate::linux::ptrace::{PtraceHandle, StopTrigger, Stopped, Trigger};
use crate::linux::task::Task;
use crate::php::PhpProcess;
use crate::snapshot::file::{AllocationSites, Cause, Snapshot};

#[derive(Default)]
pub struct TraceSnapshots {
    builds: Builds,
    /// By pid: each traced process, where its scripts end, and the stop trigger there.
    triggers: HashMap<u32, (PhpProcess, u64, StopTrigger)>,
    safepoint: Option<(u32, Safepoint)>,
    /// The largest so far, and its size.
    largest: Option<(u64, Snapshot)>,
}

impl TraceSnapshots {
    /// The process must be held.
    pub fn add(&mut self, ptrace: &PtraceHandle, php: &PhpProcess) -> Result<()> {
        let teardown = self.builds.of(php)?.teardown().context("it doesn't show where a script ends")?;
        let address = teardown.wrapping_add(php.bias);
        self.triggers.remove(&php.pid);
        let trigger = ptrace.stop_at(php.pid, Trigger::Register(Condition::Execute(address)));
        let trigger = trigger.context("the end of its script can't be caught for the snapshot")?;
        self.triggers.insert(php.pid, (php.clone(), address, trigger));
        Ok(())
    }

    pub fn remove(&mut self, pid: u32) {
        self.triggers.remove(&pid);
    }

    /// Whether the process is at a stop trigger of these, and not at the start of a request.
    pub fn has_stopped(&self, stopped: &Stopped) -> bool {
        let trigger = self.triggers.get(&stopped.tid);
        let registers = stopped.registers;
        let seeks_safepoint = self.safepoint.as_ref().is_some_and(|&(pid, _)| pid == stopped.tid);
        trigger.zip(registers).is_some_and(|(&(_, site, _), registers)| seeks_safepoint || is_at(site, &registers))
    }

    /// Takes a snapshot, unless there is one of a larger heap. `sites` gives the blocks of a thread.
    pub fn on_stop(&mut self, stopped: Stopped, sites: impl FnOnce(u32) -> Option<AllocationSites>) {
        let pid = stopped.tid;
        if let Err(error) = self.copy(stopped, sites) {
            self.safepoint = None;
            log::warn!("{}: {error:#}", cannot_copy(pid));
        }
    }

    fn copy(&mut self, stopped: Stopped, sites: impl FnOnce(u32) -> Option<AllocationSites>) -> Result<()> {
        let pid = stopped.tid;
        let (Some((php, site, _)), Some(registers)) = (self.triggers.get(&pid), stopped.registers) else {
            return Ok(());
        };
        let cause = match &self.safepoint {
            _ if is_at(*site, &registers) => Cause::Teardown,
            Some((chosen, safepoint)) if *chosen == pid && safepoint.is_ready(&registers) => safepoint.cause,
            _ => return Ok(()),
        };
        self.safepoint = None;
        let subject = SnapshotTarget::of(php, &mut self.builds)?;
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
    pub fn begin_last(&mut self, ptrace: &PtraceHandle) {
        for (&pid, (php, ..)) in self.triggers.iter().filter(|_| self.largest.is_none()) {
            if self.safepoint.is_none()
                && let Ok(subject) = SnapshotTarget::of(php, &mut self.builds)
                && subject.is_running_php(pid)
            {
                self.safepoint =
                    Safepoint::new(ptrace, subject, pid, Cause::Now).ok().map(|safepoint| (pid, safepoint));
            }
        }
    }

    /// Says whether the last snapshot is still to come. `sites` must bring the live blocks up to date.
    pub fn awaits_last(&mut self, sites: impl FnOnce(u32) -> Option<AllocationSites>) -> bool {
        let Some((pid, safepoint)) = &self.safepoint else { return false };
        let task = Task { pid: *pid, tid: *pid };
        // The live blocks and the copy must be of one moment.
        let copied = task.while_asleep(|_| Some((safepoint.copy_if_asleep()?, sites(*pid)))).flatten();
        match copied {
            Some((Ok(copied), sites)) => {
                self.largest = Some((0, Snapshot { sites, ..safepoint.subject.finish(copied) }))
            }
            Some((Err(error), _)) => log::warn!("{}: {error:#}", cannot_copy(*pid)),
            None if !task.has_ended() => return true,
            None => {}
        }
        self.safepoint = None;
        false
    }

    pub fn into_snapshot(self) -> Option<Snapshot> {
        self.largest.map(|(_, snapshot)| snapshot)
    }
}
