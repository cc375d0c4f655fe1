//! How much memory a process may have, and whether phpbpf has enough for a copy.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use procfs::Current;

use crate::linux::placement::Placement;
use crate::model::Unit;

/// The names that one version of cgroups uses.
struct Controller {
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` for the page cache, which the kernel takes back before it kills anything.
    cache: [&'static str; 2],
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        root: "/sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    Controller {
        root: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

struct Limited {
    controller: &'static Controller,
    directory: PathBuf,
    limit: u64,
}

impl Limited {
    /// The cgroups that have a limit, on the way up from the process's own.
    fn around(pid: u32) -> Vec<Self> {
        let mut cgroups = Placement::of(pid).unwrap_or_default().cgroups;
        cgroups.sort();
        cgroups.dedup();
        let groups = cgroups.iter().flat_map(|path| path.ancestors()).filter_map(|path| path.strip_prefix("/").ok());
        let limited = |group: &Path, controller: &'static Controller| {
            let directory = Path::new(controller.root).join(group);
            let limit = number(&directory.join(controller.limit)).filter(|&limit| limit < 1 << 62)?;
            Some(Self { controller, directory, limit })
        };
        groups.flat_map(|group| CONTROLLERS.iter().filter_map(move |controller| limited(group, controller))).collect()
    }

    fn room(&self) -> u64 {
        let stat = fs::read_to_string(self.directory.join("memory.stat")).unwrap_or_default();
        let lines = stat.lines().filter_map(|line| line.split_once(' '));
        let cache = lines.filter(|(name, _)| self.controller.cache.contains(name));
        let cache: u64 = cache.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        let usage = number(&self.directory.join(self.controller.usage)).unwrap_or(0);
        self.limit.saturating_sub(usage.saturating_sub(cache))
    }
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The lowest that applies to the process.
pub fn cgroup_limit(pid: u32) -> Option<u64> {
    Limited::around(pid).iter().map(|cgroup| cgroup.limit).min()
}

/// If memory runs out, the kernel may well kill PHP and not phpbpf. In a container they share one limit.
pub fn check(needed: u64) -> Result<()> {
    let machine = procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let cgroup = Limited::around(std::process::id()).iter().map(Limited::room).min();
    for (room, advice) in [
        (machine, "of memory is available; free some"),
        (cgroup, "is left under the limit of phpbpf's cgroup; run it outside the container, or raise that"),
    ] {
        let room = room.unwrap_or(u64::MAX);
        let [wanted, left] = [needed, room].map(|bytes| Unit::Bytes.human(bytes));
        ensure!(needed < room, "a copy needs {wanted}, and only {left} {advice}");
    }
    Ok(())
}
