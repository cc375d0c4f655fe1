//! Holds PHP processes still, with ptrace, at the moments when they must be hooked or read.
//!
//! It runs on a thread of its own, so that signals pass through at once whatever else phpbpf is doing,
//! and because a tracer that exits lets go of its processes without having to stop them first. If
//! phpbpf is killed, the kernel does the same.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::gate;
use super::ptrace::{self, Report};
use crate::capture::outside::{Registers, Task};

/// A process is let go after this long without an answer, unless it has just exec'd, or has been claimed.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// It has reached a [gate](gate::Gate).
    Gate,
    /// It has exec'd, and not yet run an instruction of the new program.
    Exec,
    /// It has been forked from a held process, and not yet run.
    Born,
    Ended,
}

/// The process stays stopped until this is dropped, or for [`PATIENCE`].
pub struct Held {
    pub pid: u32,
    pub moment: Moment,
    pub thread_pointer: Option<u64>,
    /// At a gate.
    pub registers: Option<Registers>,
    /// For the receiver, who may put it aside and come back to it.
    pub has_waited: bool,
    serial: u64,
    /// Set by whichever comes first: a claim, or the end of the holder's patience.
    decided: Arc<AtomicBool>,
    commands: UnboundedSender<Command>,
}

impl Held {
    /// Keeps the process stopped for as long as this lives, so nothing that can block may follow. False
    /// if it has been let go.
    pub fn claim(&self) -> bool {
        !self.decided.swap(true, Ordering::SeqCst)
    }

    /// Of one that hasn't been claimed.
    pub fn has_lapsed(&self) -> bool {
        self.decided.load(Ordering::SeqCst)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Resume(self.pid, self.serial));
    }
}

enum Command {
    Seize {
        pid: u32,
        is_child: bool,
        reply: SyncSender<io::Result<()>>,
    },
    Resume(u32, u64),
    /// Let everything go once these threads, which are detaching probes, have finished.
    Release(Vec<JoinHandle<()>>),
}

#[derive(Clone)]
pub struct Holder(UnboundedSender<Command>);

impl Holder {
    /// Also gives the processes as they stop, and the thread, which ends after [`Holder::release`].
    pub fn spawn() -> io::Result<(Self, UnboundedReceiver<Held>, JoinHandle<()>)> {
        let ((commands, inbox), (events, held)) = (unbounded_channel(), unbounded_channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (children, suspensions) = {
            let _context = runtime.enter();
            (signal(SignalKind::child())?, signal(SignalKind::from_raw(libc::SIGTSTP))?)
        };
        let tracer = Ptracer {
            commands: commands.clone(),
            events,
            known: HashSet::default(),
            child: None,
            stopped: HashMap::default(),
            serial: 0,
            releasing: None,
        };
        let thread = thread::Builder::new()
            .name("holder".into())
            .spawn(move || runtime.block_on(tracer.run(inbox, children, suspensions)))?;
        Ok((Self(commands), held, thread))
    }

    /// Takes hold of a process and its future descendants, without stopping it. The exit of a child
    /// of phpbpf's is left for its parent to collect.
    pub fn seize(&self, pid: u32, is_child: bool) -> io::Result<()> {
        let (reply, answer) = sync_channel(1);
        let _ = self.0.send(Command::Seize { pid, is_child, reply });
        answer.recv().map_err(io::Error::other)?
    }

    pub fn release(&self, after: Vec<JoinHandle<()>>) {
        let _ = self.0.send(Command::Release(after));
    }
}

struct Ptracer {
    commands: UnboundedSender<Command>,
    events: UnboundedSender<Held>,
    known: HashSet<u32>,
    child: Option<Child>,
    stopped: HashMap<u32, Stop>,
    serial: u64,
    releasing: Option<Vec<JoinHandle<()>>>,
}

/// The launched command.
#[derive(Default)]
struct Child {
    pid: u32,
    ended: bool,
    /// By job control.
    suspended: bool,
}

struct Stop {
    serial: u64,
    moment: Moment,
    since: Instant,
    decided: Arc<AtomicBool>,
}

impl Ptracer {
    async fn run(mut self, mut inbox: UnboundedReceiver<Command>, mut children: Signal, mut suspensions: Signal) {
        while !self.releasing.as_ref().is_some_and(|threads| threads.iter().all(JoinHandle::is_finished)) {
            let is_suspended = self.child.as_ref().is_some_and(|child| child.suspended);
            tokio::select! {
                Some(command) = inbox.recv() => self.obey(command),
                _ = children.recv() => self.collect(),
                // While phpbpf is stopped, so is any process that gets a signal. So Ctrl-Z does nothing
                // unless it has stopped the command too, and the shell is waiting for phpbpf to follow.
                _ = suspensions.recv(), if is_suspended => {
                    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP);
                }
                () = tokio::time::sleep(POLL), if !self.stopped.is_empty() || self.releasing.is_some() => {}
            }
            let is_releasing = self.releasing.is_some();
            self.stopped.retain(|&pid, stop| {
                let overdue = stop.moment != Moment::Exec
                    && (is_releasing || stop.since.elapsed() >= PATIENCE && !stop.decided.swap(true, Ordering::SeqCst));
                if overdue {
                    ptrace::resume(pid, 0);
                }
                !overdue
            });
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Seize { pid, is_child, reply } => {
                let seized = if self.known.contains(&pid) { Ok(()) } else { ptrace::seize(pid) };
                self.known.extend(seized.is_ok().then_some(pid));
                if is_child {
                    self.child = Some(Child { pid, ..Child::default() });
                }
                let _ = reply.send(seized);
            }
            // While probes are being detached, only the end of this thread lets a new program run.
            Command::Resume(..) if self.releasing.is_some() => {}
            Command::Resume(pid, serial) => {
                if self.stopped.get(&pid).is_some_and(|stop| stop.serial == serial) {
                    self.stopped.remove(&pid);
                    ptrace::resume(pid, 0);
                }
            }
            Command::Release(threads) => self.releasing = Some(threads),
        }
    }

    fn collect(&mut self) {
        while let Some((pid, report)) = ptrace::peek(!self.child.as_ref().is_some_and(|child| child.ended)) {
            let child = self.child.as_mut().filter(|child| child.pid == pid);
            let moment = match (&report, child) {
                (Report::Ended, Some(child)) => {
                    child.ended = true;
                    continue;
                }
                (Report::Ended, None) => Some(Moment::Ended),
                (&Report::Stopped { signal, event }, _) => self.on_stop(pid, signal, event),
            };
            if let Some(moment) = moment {
                // A process's real parent isn't told of its end until this is done.
                ptrace::collect(pid, &report);
                self.announce(pid, moment);
            }
        }
    }

    /// `None` if the stop has been dealt with.
    fn on_stop(&mut self, pid: u32, signal: i32, event: i32) -> Option<Moment> {
        let is_new = self.known.insert(pid);
        let is_job_control = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
        if let Some(child) = self.child.as_mut().filter(|child| child.pid == pid) {
            child.suspended = is_job_control;
        }
        match event {
            _ if is_job_control => ptrace::listen(pid),
            libc::PTRACE_EVENT_EXEC => return Some(Moment::Exec),
            libc::PTRACE_EVENT_STOP if is_new => return Some(Moment::Born),
            0 if ptrace::signal_info(pid).is_some_and(|info| gate::is_its_signal(&info)) => {
                return Some(Moment::Gate);
            }
            0 => ptrace::resume(pid, signal),
            _ => ptrace::resume(pid, 0),
        }
        None
    }

    fn announce(&mut self, pid: u32, moment: Moment) {
        self.serial += 1;
        let (serial, decided) = (self.serial, Arc::<AtomicBool>::default());
        if moment == Moment::Ended {
            self.known.remove(&pid);
            self.stopped.remove(&pid);
        } else {
            self.stopped.insert(pid, Stop { serial, moment, since: Instant::now(), decided: Arc::clone(&decided) });
        }
        let thread_pointer = (moment == Moment::Gate).then(|| ptrace::thread_pointer(pid)).flatten();
        let registers = (moment == Moment::Gate).then(|| Task::of(pid).registers().ok()).flatten();
        let commands = self.commands.clone();
        let _ = self.events.send(Held {
            pid,
            moment,
            thread_pointer,
            registers,
            has_waited: false,
            serial,
            decided,
            commands,
        });
    }
}
