//! Keeps threads seized, and hears of each as it stops.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::link::{HelperLink, LET_GO};
use super::protocol::{self, Command, HelperEvent, Order};
use super::{StopReason, Trigger};
use crate::linux::task::Registers;
use crate::linux::uprobes::ProbeSet;

/// Its notices must be taken promptly, or the helper lets everything go. It does that too when this is dropped.
pub struct Ptracer {
    handle: PtraceHandle,
    events: AsyncFd<OwnedFd>,
}

pub enum PtraceEvent {
    Stopped(Stopped),
    /// The helper has let every thread go, and taken out every trigger and probe. A new one is ready.
    LetGo,
}

/// Gives orders to one helper.
#[derive(Clone)]
pub struct PtraceHandle(Arc<HelperLink>);

/// The thread stays stopped until this is dropped, unless the helper lets everything go first.
pub struct Stopped {
    pub tid: u32,
    pub reason: StopReason,
    /// At a trigger.
    pub registers: Option<Registers>,
    pub thread_pointer: Option<u64>,
    link: Arc<HelperLink>,
}

/// It is on one thread, and goes when this is dropped.
pub struct StopTrigger {
    id: u64,
    pub has_program: bool,
    link: Arc<HelperLink>,
}

impl Ptracer {
    /// It needs a tokio runtime.
    pub fn new() -> io::Result<Self> {
        let (link, events) = HelperLink::spawn()?;
        rustix::io::ioctl_fionbio(&events, true)?;
        // SAFETY: an `OwnedFd` keeps its descriptor until it is dropped.
        let events = unsafe { AsyncFd::register_with_interest(events, Interest::READABLE) }?;
        Ok(Self { handle: PtraceHandle(Arc::new(link)), events })
    }

    /// It is good until [`PtraceEvent::LetGo`].
    pub fn handle(&self) -> &PtraceHandle {
        &self.handle
    }

    /// It is safe to cancel.
    pub async fn next(&mut self) -> io::Result<PtraceEvent> {
        loop {
            if let Some(notice) = self.try_next()? {
                return Ok(notice);
            }
            self.events.readable().await?.clear_ready();
        }
    }

    pub fn try_next(&mut self) -> io::Result<Option<PtraceEvent>> {
        loop {
            match protocol::receive(self.events.get_ref()) {
                Ok((HelperEvent::Ping, _)) => self.handle.0.tell(&Command::Pong),
                Ok((HelperEvent::Stop { tid, reason, registers, thread_pointer }, _)) => {
                    let link = Arc::clone(&self.handle.0);
                    return Ok(Some(PtraceEvent::Stopped(Stopped { tid, reason, registers, thread_pointer, link })));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(_) => {
                    // One that fails by itself would fail again, for ever.
                    self.handle.0.close()?;
                    log::warn!("PHP ran on unwatched for a while: {LET_GO}");
                    *self = Self::new()?;
                    return Ok(Some(PtraceEvent::LetGo));
                }
            }
        }
    }

    /// Has the helper let everything go, without waiting for that.
    pub fn release(&self) {
        self.handle.0.release();
    }
}

impl Drop for Ptracer {
    fn drop(&mut self) {
        let _ = self.handle.0.close();
    }
}

impl PtraceHandle {
    /// Takes hold of a thread and its future descendants, without stopping it.
    pub fn seize(&self, tid: u32) -> io::Result<()> {
        self.0.call(Order::Seize(tid), &[])
    }

    /// The thread must be seized.
    pub fn stop_at(&self, tid: u32, trigger: Trigger) -> io::Result<StopTrigger> {
        self.add_trigger(tid, trigger, &[])
    }

    /// As for [`Trigger::Program`].
    pub fn stop_by_program(&self, tid: u32, address: u64, program: BorrowedFd<'_>) -> io::Result<StopTrigger> {
        self.add_trigger(tid, Trigger::Program(address), &[program])
    }

    fn add_trigger(&self, tid: u32, trigger: Trigger, descriptors: &[BorrowedFd<'_>]) -> io::Result<StopTrigger> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        self.0.call(Order::AddTrigger { id, tid, trigger }, descriptors)?;
        Ok(StopTrigger { id, has_program: !descriptors.is_empty(), link: Arc::clone(&self.0) })
    }

    /// Waits a moment for the probes that a process had to be out, and says whether they are.
    pub fn has_no_probes(&self, pid: u32) -> bool {
        self.0.call(Order::AwaitNoProbes(pid), &[]).is_ok()
    }

    /// The process must be seized. The helper takes them out if it execs or ends, and out of each child.
    pub fn add_probes(&self, pid: u32, set: ProbeSet, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.0.call(Order::AddProbes(pid, set), descriptors)
    }

    /// Has the helper turn these perf events off whenever it would take the process's probes out.
    pub fn guard_events(&self, pid: u32, events: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.0.call(Order::GuardEvents(pid), events)
    }

    /// They come out in the background. Where that is quick, a process that stops meanwhile waits for it.
    pub fn remove_probes(&self, pid: u32) {
        self.0.tell(&Command::RemoveProbes(pid));
    }

    /// Whether a failure is only because the helper has let everything go. [`PtraceEvent::LetGo`] is then on its way.
    pub fn has_let_go(&self) -> bool {
        self.0.is_broken() || self.0.send(&Command::Pong, &[]).is_err()
    }

    pub fn pid(&self) -> u32 {
        self.0.pid
    }
}

impl Stopped {
    /// When it runs on, it will no longer be seized, unless it has probes.
    pub fn let_go(&self) {
        self.link.tell(&Command::LetGo(self.tid));
    }

    /// Lets the thread run on. It fails if that has happened already, which spoils what was read of it.
    pub fn resume(self) -> io::Result<()> {
        self.link.call(Order::Confirm(self.tid), &[])
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        if self.reason != StopReason::Ended {
            self.link.tell(&Command::Resume(self.tid));
        }
    }
}

impl Drop for StopTrigger {
    fn drop(&mut self) {
        self.link.tell(&Command::RemoveTrigger(self.id));
    }
}
