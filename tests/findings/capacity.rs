//! The rules about what PHP is short of.

use std::fs;
use std::path::PathBuf;

use super::site::{FaultySite, php};
use super::{finding, ids};
use crate::support::{Process, assert_has, command, wait_until};

/// A cgroup in whichever hierarchy has the CPU controller.
struct Quota(PathBuf);

impl Quota {
    fn of_a_fifth(name: &str) -> Self {
        let of_v1 = PathBuf::from("/sys/fs/cgroup/cpu");
        let is_v1 = of_v1.join("cpu.cfs_quota_us").exists();
        let directory = if is_v1 { of_v1.join(name) } else { PathBuf::from("/sys/fs/cgroup").join(name) };
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join(if is_v1 { "cpu.cfs_quota_us" } else { "cpu.max" }), "20000").unwrap();
        Self(directory)
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        wait_until("a cgroup to empty", || fs::remove_dir(&self.0).is_ok());
    }
}

#[test]
fn a_pool_with_no_free_worker_is_found() {
    for (workers, is_found) in [(2, true), (6, false)] {
        let site = FaultySite::start(&php(), "", &format!("pm.max_children = {workers}"));
        let report = site.profile("-e wall", "/sleep?", 3).json("--view findings");
        assert_eq!(ids(&report).contains(&"no-free-worker"), is_found, "{report:#}");
    }
}

#[test]
fn a_throttled_cgroup_is_told_from_a_busy_host() {
    let quota = Quota::of_a_fifth(&format!("phpbpf-test-{}", std::process::id()));
    let site = FaultySite::start(&php(), "", "");
    let free = site.profile("-e wall", "/autoload?", 1).json("--view findings");
    assert!(!ids(&free).contains(&"cpu-throttled"), "{free:#}");

    let cpus = std::thread::available_parallelism().unwrap().get();
    let burners: Vec<_> =
        (0..3 * cpus).map(|_| Process::spawn(&mut command(["sh", "-c", "while :; do :; done"]))).collect();
    let busy = site.profile("-e wall", "/collector?", 1).json("--view findings");
    assert_eq!(finding(&busy, "no-free-cpu")["title"], "The host has no free CPU");
    drop(burners);

    for worker in site.fpm.workers() {
        fs::write(quota.0.join("cgroup.procs"), worker.to_string()).unwrap();
    }
    for flags in ["-e wall", "--count-requests"] {
        let limited = site.profile(flags, "/collector?", 1).json("--view findings");
        assert_has(finding(&limited, "cpu-throttled")["evidence"].as_str().unwrap(), "may use 0.2 CPUs");
        assert!(!ids(&limited).contains(&"no-free-cpu"), "{limited:#}");
    }
}
