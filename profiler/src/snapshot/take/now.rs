//! A snapshot of a running process.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::copy::{Buffers, ENDED};
use super::subject::{Builds, SnapshotTarget, Unfinished};
use crate::linux::ptrace::{self, Pauser};
use crate::linux::task::{Blocked, Registers, Task};
use crate::snapshot::file::{Cause, Snapshot};
use crate::target::Target;
use crate::target::survey::TargetProcess;

/// How often a thread is stopped in the hope of finding it outside the allocator. Each takes microseconds.
const TRIES: u32 = 200;

/// Of the one `--pid`, if that is running a script, and otherwise of the largest heap in the target.
pub fn take_now(members: &[TargetProcess], target: &Target, tid: Option<u32>) -> Result<Snapshot> {
    let mut builds = Builds::default();
    let (subject, tid) = choose(members, target, tid, &mut builds)?;
    let task = subject.task(tid);
    let copied = subject.buffers(tid).and_then(|mut buffers| copy(&subject, task, &mut buffers));
    let copied = copied.map_err(|error| if task.has_ended() { anyhow!(ENDED) } else { error });
    Ok(subject.finish(copied.with_context(|| cannot_copy(task.pid))?))
}

pub fn cannot_copy(pid: u32) -> String {
    format!("can't take a snapshot of process {pid}")
}

fn choose(
    members: &[TargetProcess],
    target: &Target,
    wanted: Option<u32>,
    builds: &mut Builds,
) -> Result<(SnapshotTarget, u32)> {
    let mut best = None;
    let mut busy = 0;
    let mut refusal = None;
    for TargetProcess { php, .. } in members {
        let subject = match SnapshotTarget::of(php, builds) {
            Ok(subject) => subject,
            Err(error) => {
                refusal = Some(error.context(cannot_copy(php.pid)));
                continue;
            }
        };
        let mut tids: Vec<_> = Task::all(php.pid).iter().map(|task| task.tid).collect();
        tids.retain(|&tid| wanted.is_none_or(|wanted| wanted == tid) && subject.is_running_php(tid));
        busy += tids.len();
        let size = |tid| subject.heap(tid).map_or(0, |heap| heap.in_use(&subject.reader.memory));
        let rank = tids.into_iter().map(|tid| (target.pids == [php.pid], size(tid), tid)).max();
        if let Some(rank) = rank.filter(|&rank| best.as_ref().is_none_or(|&(other, _)| rank > other)) {
            best = Some((rank, subject));
        }
    }
    let Some(((is_named, _, tid), subject)) = best else {
        return Err(refusal.unwrap_or_else(|| match wanted {
            Some(tid) => anyhow!("no thread {tid} is running PHP in the target; `phpbpf dump` lists those that are"),
            None => anyhow!(
                "PHP is between requests, when its heap is empty; wait for a large one with --above or --on-limit"
            ),
        }));
    };
    if busy > 1 && (!is_named || Task::all(subject.process.pid).len() > 1) {
        log::info!("Of {busy} threads that are running PHP, this takes {tid}; choose another with --tid");
    }
    Ok((subject, tid))
}

/// A thread that stays asleep, or stopped, isn't touched at all.
fn copy(subject: &SnapshotTarget, task: Task, buffers: &mut Buffers) -> Result<Unfinished> {
    let asleep = while_waiting(subject, task, |registers| subject.copy(task.tid, registers, Cause::Now, buffers));
    if let Some(mut copied) = asleep.transpose()? {
        copied.taken.pause = Duration::ZERO;
        return Ok(copied);
    }
    if buffers.are_used() {
        *buffers = subject.buffers(task.tid)?;
    }
    let pauser = Pauser::default();
    for attempt in 1..=TRIES {
        // One that has begun to wait would be found in the C library every time.
        let is_waiting = task.while_asleep(is_waiting) == Some(true);
        let copied = pauser.while_paused(task, |registers| {
            (is_waiting || attempt == TRIES || subject.is_settled(registers.ip)).then(|| {
                ensure!(subject.is_in_request(task.tid), "its request has ended; try again, or use --above");
                subject.copy(task.tid, registers, Cause::Now, buffers)
            })
        });
        match copied.map_err(|error| anyhow!(ptrace::explain(task, Some(error))))? {
            Some(copied) => return copied,
            None => thread::sleep(Duration::from_micros(100)),
        }
    }
    bail!("it didn't keep still; try again")
}

/// What `read` gives, if the thread was in a request and waiting throughout.
pub fn while_waiting<T>(subject: &SnapshotTarget, task: Task, read: impl FnOnce(Registers) -> T) -> Option<T> {
    task.while_asleep(|blocked| {
        let is_still = is_waiting(blocked) || task.state() == Some('T');
        (is_still && subject.is_in_request(task.tid)).then(|| read(blocked.registers))
    })?
}

/// In a system call that the allocator doesn't make.
fn is_waiting(blocked: &Blocked) -> bool {
    const ALLOCATORS: [i64; 5] =
        [libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_madvise, libc::SYS_prctl];
    blocked.call.is_some_and(|call| !ALLOCATORS.contains(&call.number))
}
