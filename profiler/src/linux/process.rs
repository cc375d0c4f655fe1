//! Processes and their families, from /proc.

use std::fs::{self, File};
use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};
use procfs::FromRead;
use procfs::process::{Process, Stat, StatFlags};
use rustix::time::{ClockId, clock_gettime};

/// `roots`, which must be processes, and all that descend from them.
pub fn with_descendants(roots: &[u32]) -> Result<Vec<u32>> {
    for &pid in roots {
        match Process::new(pid as i32).and_then(|process| process.status()) {
            Ok(status) if status.tgid as u32 == pid => {}
            Ok(status) => bail!("{pid} is a thread of process {0}; use --pid {0}", status.tgid),
            Err(_) if fs::exists(format!("/proc/{pid}")).unwrap_or(false) => {}
            Err(_) => bail!("there is no process {pid}; `phpbpf ps` lists the PHP processes"),
        }
    }
    let mut children = HashMap::<u32, Vec<u32>>::default();
    for pid in all_pids() {
        if let Some(parent) = parent_of(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut family = HashSet::default();
    let mut pending = roots.to_vec();
    while let Some(pid) = pending.pop() {
        family.insert(pid);
        pending.extend(children.remove(&pid).unwrap_or_default());
    }
    let mut family: Vec<_> = family.into_iter().collect();
    family.sort_unstable();
    Ok(family)
}

pub fn stat(pid: u32) -> Option<Stat> {
    process_stat(pid).ok()
}

/// It may be a thread.
pub fn exists(pid: u32) -> bool {
    stat(pid).is_some()
}

/// The process's parent, if it has been forked and hasn't exec'd since: `PF_FORKNOEXEC`.
pub fn forked_from(stat: &Stat) -> Option<u32> {
    (stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0).then_some(stat.ppid as u32)
}

pub fn parent_of(pid: u32) -> Option<u32> {
    stat(pid).map(|stat| stat.ppid as u32)
}

/// Its parent first.
pub fn ancestors(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(parent_of(pid), |&pid| parent_of(pid)).take_while(|&pid| pid != 0)
}

/// Those that its main thread has started.
pub fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// How long ago a process started.
pub fn age(pid: u32) -> Option<Duration> {
    let started = Duration::from_secs_f64(stat(pid)?.starttime as f64 / procfs::ticks_per_second() as f64);
    Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.checked_sub(started)
}

/// `/proc/PID/stat`, in three system calls. `procfs::process::Process` takes ten.
pub fn process_stat(pid: u32) -> io::Result<Stat> {
    let mut line = [0; 2048];
    let length = File::open(format!("/proc/{pid}/stat"))?.read(&mut line)?;
    Stat::from_read(&line[..length]).map_err(io::Error::other)
}

pub fn is_kernel_thread(pid: u32) -> bool {
    stat(pid).is_none_or(|stat| stat.vsize == 0)
}

pub fn all_pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
