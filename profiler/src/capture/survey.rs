//! The processes that are running now, from /proc.

use std::fs;
use std::io;
use std::time::Duration;

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};
use procfs::process::{Process, StatFlags};
use rustix::time::{ClockId, clock_gettime};

use super::Target;
pub use super::target::CommandLine;
use crate::php::{Finder, Found, Placement, process_stat};

/// A PHP process in the target.
pub struct Member {
    pub found: Found,
    pub command_line: CommandLine,
    pub placement: Placement,
}

impl Member {
    pub fn of(found: Found) -> Self {
        let command_line = command_line(found.pid).unwrap_or_default();
        Self { command_line, placement: Placement::of(found.pid).unwrap_or_default(), found }
    }

    pub fn is_in(&self, target: &Target) -> bool {
        target.admits(&self.command_line, &self.placement)
    }

    /// It is a server, not a script or a host that embeds PHP in a way of its own.
    pub fn serves_requests(&self) -> bool {
        match self.found.binary.sapi {
            "cli" => self.command_line.0.split(' ').any(|word| word.starts_with("-S")),
            sapi => ["fpm", "cgi", "apache", "litespeed"].contains(&sapi),
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub members: Vec<Member>,
    /// Processes that this user may not look into, and that could be in the target.
    pub denied: Vec<u32>,
}

pub fn survey(target: &Target, finder: &mut Finder) -> Result<Survey> {
    let mut survey = Survey::default();
    for pid in if target.pids.is_empty() { all_pids() } else { with_descendants(&target.pids)? } {
        match finder.process(pid) {
            Ok((_, Some(found))) => {
                survey.members.extend(Some(Member::of(found)).filter(|member| member.is_in(target)));
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_kernel_thread(pid) => {
                let may_be_meant = command_line(pid).is_none_or(|line| target.may_admit(&line));
                survey.denied.extend(may_be_meant.then_some(pid));
            }
            // Not PHP, or it has ended.
            _ => {}
        }
    }
    Ok(survey)
}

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
    let (mut family, mut pending) = (HashSet::default(), roots.to_vec());
    while let Some(pid) = pending.pop() {
        family.insert(pid);
        pending.extend(children.remove(&pid).unwrap_or_default());
    }
    let mut family: Vec<_> = family.into_iter().collect();
    family.sort_unstable();
    Ok(family)
}

pub fn stat(pid: u32) -> Option<procfs::process::Stat> {
    process_stat(pid).ok()
}

/// The process's parent, if it has been forked and hasn't exec'd since: `PF_FORKNOEXEC`.
pub fn forked_from(stat: &procfs::process::Stat) -> Option<u32> {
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

pub fn command_line(pid: u32) -> Option<CommandLine> {
    fs::read(format!("/proc/{pid}/cmdline")).ok().map(|bytes| CommandLine::new(&bytes))
}

fn is_kernel_thread(pid: u32) -> bool {
    stat(pid).is_none_or(|stat| stat.vsize == 0)
}

fn all_pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
