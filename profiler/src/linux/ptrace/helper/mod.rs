//! The helper process. It has one thread, apart from those that close probes, and never waits for phpbpf.

mod probes;
mod switches;
mod timeouts;
mod tracees;
mod trigger;
mod waits;
mod watchdog;

use std::collections::VecDeque;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::Shutdown;

use self::tracees::{RETRY, Tracees};
use self::watchdog::{TICK, Watchdog};
use super::calls;
use super::protocol::{self, Command, HELPER_NAME, HelperError, HelperEvent, Order, Reply, Trigger};
use crate::linux::uprobes::OpenSet;

/// How long probes get to come out before new ones go in.
const CLEARING: Duration = Duration::from_millis(100);
/// On its way out, the helper stays this long for calls that it has restarted, so that they too end on time.
const LINGERING: Duration = Duration::from_secs(1);

struct Helper {
    commands: BorrowedFd<'static>,
    events: BorrowedFd<'static>,
    stops: SignalFd,
    watchdog: Watchdog,
    tracees: Tracees,
    triggers: HashMap<u64, OwnedFd>,
    /// The events that phpbpf has had no room for, each with its time.
    outbox: VecDeque<(HelperEvent, Instant)>,
    last_ping: Instant,
    awaits_pong: bool,
}

/// Takes commands on stdin and gives events on stdout, until phpbpf ends or stalls.
pub fn run() -> io::Result<()> {
    let mut helper = Helper::new()?;
    let result = helper.serve();
    helper.let_go().and(result)
}

impl Helper {
    fn new() -> io::Result<Self> {
        // A service manager signals every process of a service, and phpbpf needs its helper until it has finished.
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]).thread_block()?;
        // SAFETY: the default action runs no code. An ignored SIGCHLD isn't sent at all.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        rustix::thread::set_name(&CString::new(HELPER_NAME)?)?;
        // PHP waits for the helper at each signal, so it goes first if it may.
        let _ = rustix::process::setpriority_process(None, -20);
        rustix::io::ioctl_fionbio(rustix::stdio::stdout(), true)?;
        Ok(Self {
            commands: rustix::stdio::stdin(),
            events: rustix::stdio::stdout(),
            stops: SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK)?,
            watchdog: Watchdog::new()?,
            tracees: Tracees::default(),
            triggers: HashMap::default(),
            outbox: VecDeque::new(),
            last_ping: Instant::now(),
            awaits_pong: false,
        })
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            if self.wait(true)? {
                let Ok((command, descriptors)) = protocol::receive(self.commands) else { return Ok(()) };
                self.obey(command, descriptors)?;
            }
            while let Some((tid, report)) = calls::peek() {
                self.outbox.extend(self.tracees.on_report(tid, &report).map(|event| (event, Instant::now())));
                self.watchdog.feed()?;
            }
            self.ping();
            while self.outbox.pop_front_if(|(event, _)| protocol::send(self.events, event, &[]).is_ok()).is_some() {}
            let unsent = self.outbox.front().map(|&(_, since)| since);
            let pinged = self.awaits_pong.then_some(self.last_ping);
            if self.watchdog.has_phpbpf_stalled([self.tracees.held_since(), unsent, pinged].into_iter().flatten().min())
            {
                return Ok(());
            }
        }
    }

    /// Probes slow a process without ever stopping it, so phpbpf is asked whether it is still taking their records.
    fn ping(&mut self) {
        if !self.tracees.are_slowed() {
            self.awaits_pong = false;
        } else if !self.awaits_pong && self.last_ping.elapsed() >= 2 * TICK {
            self.awaits_pong = true;
            self.last_ping = Instant::now();
            self.outbox.push_back((HelperEvent::Ping, self.last_ping));
        }
    }

    /// Says whether a command has come.
    fn wait(&mut self, is_serving: bool) -> io::Result<bool> {
        self.watchdog.feed()?;
        let longest = if is_serving { TICK } else { 4 * RETRY };
        let timeout = self.tracees.tick().map_or(longest, |next| next.min(longest));
        let mut sources = vec![PollFd::from_borrowed_fd(self.stops.as_fd(), PollFlags::IN)];
        if is_serving {
            sources.push(PollFd::from_borrowed_fd(self.commands, PollFlags::IN));
        }
        if is_serving && !self.outbox.is_empty() {
            sources.push(PollFd::from_borrowed_fd(self.events, PollFlags::OUT));
        }
        let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, Some(&timeout)))?;
        if !sources[0].revents().is_empty() {
            self.stops.read_signal()?;
        }
        Ok(sources.get(1).is_some_and(|commands| !commands.revents().is_empty()))
    }

    fn obey(&mut self, command: Command, mut descriptors: Vec<OwnedFd>) -> io::Result<()> {
        match command {
            Command::Call(call) => {
                let reply: Reply = self.answer(call, descriptors).map_err(HelperError::from);
                // If phpbpf has gone, the next read says so.
                let _ = protocol::send(self.commands, &reply, &[]);
            }
            Command::Pause(tid) => self.tracees.pause(tid, descriptors.pop().ok_or(io::ErrorKind::InvalidInput)?),
            Command::Resume(tid) => self.tracees.resume(tid),
            Command::LetGo(tid) => self.tracees.let_go_on_resuming(tid),
            Command::RemoveTrigger(id) => drop(self.triggers.remove(&id)),
            Command::RemoveProbes(pid) => self.tracees.probes.remove(pid),
            Command::Pong => self.awaits_pong = false,
        }
        Ok(())
    }

    fn answer(&mut self, call: Order, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        match call {
            Order::Seize(tid) => self.tracees.seize(tid),
            Order::AddTrigger { id, tid, trigger } => {
                self.triggers.insert(id, trigger::open(tid, trigger, descriptors.first())?);
                if let Trigger::Program(address) = trigger {
                    self.tracees.expect_signal_at(tid, address);
                }
                Ok(())
            }
            Order::AwaitNoProbes(pid) => {
                let start = Instant::now();
                while !self.tracees.probes.are_out(pid, !self.tracees.is_held(pid)) {
                    if self.tracees.probes.is_slow() || start.elapsed() > CLEARING {
                        return Err(io::ErrorKind::WouldBlock.into());
                    }
                    std::thread::sleep(RETRY);
                }
                Ok(())
            }
            Order::AddProbes(pid, set) => {
                let set = OpenSet::new(set, descriptors)?;
                // One by one, they can queue for seconds behind those that are coming out of another process.
                if !set.detaches_quickly() {
                    self.watchdog.suspend()?;
                }
                self.tracees.probes.add(pid, set)
            }
            Order::GuardEvents(pid) => {
                self.tracees.probes.guard(pid, descriptors);
                Ok(())
            }
            Order::Confirm(tid) if self.tracees.is_held(tid) => Ok(()),
            Order::Confirm(_) => Err(io::Error::from_raw_os_error(libc::ESRCH)),
        }
    }

    /// Takes the probes out, and passes every stop through meanwhile. The exit that follows lets the threads go.
    fn let_go(&mut self) -> io::Result<()> {
        let start = Instant::now();
        let _ = rustix::net::shutdown(self.commands, Shutdown::Both);
        self.tracees.probes.remove_all();
        loop {
            let is_removing = self.tracees.probes.is_removing();
            // Until then, they keep the next request from meeting the probes.
            if !is_removing || self.tracees.probes.is_slow() {
                self.triggers.clear();
            }
            while let Some((tid, report)) = calls::peek() {
                self.tracees.on_report(tid, &report);
            }
            self.tracees.resume_all();
            let is_timing = self.tracees.next_timeout().is_some_and(|left| start.elapsed() + left < LINGERING);
            if !is_removing && !is_timing {
                return Ok(());
            }
            self.wait(false)?;
        }
    }
}
