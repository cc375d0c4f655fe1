//! What ends a capture.

use std::future::{Future, pending, poll_fn};
use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::Poll;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndReason {
    Signal(Signal),
    TimeUp,
    /// The command, or every `--pid`, has ended.
    TargetEnded,
    /// The requests that were asked for have been captured.
    Done,
}

pub struct EndConditions {
    signals: Vec<(Signal, unix::Signal)>,
    deadline: Option<Instant>,
    /// A pidfd for each process that is waited for.
    processes: Option<Vec<AsyncFd<OwnedFd>>>,
}

impl EndConditions {
    /// From here on, the signals no longer kill phpbpf.
    pub fn new() -> io::Result<Self> {
        let mut signals = Vec::new();
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            // Under nohup, a hang-up is meant to do nothing.
            if !(is_ignored(signal) && signal == Signal::HUP) {
                signals.push((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
            }
        }
        Ok(Self { signals, deadline: None, processes: None })
    }

    pub fn stop_after(&mut self, duration: Duration) {
        self.deadline = Instant::now().checked_add(duration);
    }

    pub fn watch(&mut self, pid: u32) -> io::Result<()> {
        let processes = self.processes.get_or_insert_default();
        match Pid::from_raw(pid as i32).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
            None | Some(Err(rustix::io::Errno::SRCH)) => {}
            // SAFETY: an `OwnedFd` keeps its descriptor until it is dropped.
            Some(pidfd) => processes.push(unsafe { AsyncFd::register_with_interest(pidfd?, Interest::READABLE) }?),
        }
        Ok(())
    }

    /// It is safe to cancel.
    pub async fn wait(&mut self) -> EndReason {
        let deadline = self.deadline;
        let mut time_up = pin!(async move {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        });
        poll_fn(|context| {
            for (signal, stream) in &mut self.signals {
                if stream.poll_recv(context).is_ready() {
                    return Poll::Ready(EndReason::Signal(*signal));
                }
            }
            if let Some(processes) = &mut self.processes {
                processes.retain(|pidfd| pidfd.poll_read_ready(context).is_pending());
                if processes.is_empty() {
                    return Poll::Ready(EndReason::TargetEnded);
                }
            }
            time_up.as_mut().poll(context).map(|()| {
                self.deadline = None;
                EndReason::TimeUp
            })
        })
        .await
    }
}

/// Whether phpbpf was started with the signal ignored. It is first asked before any is caught.
pub fn is_ignored(signal: Signal) -> bool {
    static IGNORED: LazyLock<u64> = LazyLock::new(|| {
        procfs::process::Process::myself().and_then(|me| me.status()).map_or(0, |status| status.sigign)
    });
    *IGNORED >> (signal.as_raw() - 1) & 1 != 0
}
