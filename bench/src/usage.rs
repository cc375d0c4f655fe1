//! What a process and its BPF objects cost, read from outside it.

use std::collections::HashMap;
use std::fs;
use std::ops::{Add, Sub};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use procfs::process::{MMapPath, Process};

/// CPU used so far. Subtract two readings for a window.
#[derive(Clone, Copy, Default)]
pub struct Cpu {
    /// All threads of the process itself, system calls included.
    pub process: Duration,
    /// Its BPF programs, whichever task they interrupted. Counted while BPF statistics are on.
    pub bpf: Duration,
    pub bpf_runs: u64,
}

impl Cpu {
    pub fn of(pid: u32) -> Result<Self> {
        let descriptors = descriptors(pid)?;
        let programs = |field| sum_distinct(&descriptors, "prog_id", field);
        Ok(Self {
            process: process_time(pid)?,
            bpf: Duration::from_nanos(programs("run_time_ns")),
            bpf_runs: programs("run_cnt"),
        })
    }

    pub fn total(self) -> Duration {
        self.process + self.bpf
    }
}

impl Add for Cpu {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            process: self.process + other.process,
            bpf: self.bpf + other.bpf,
            bpf_runs: self.bpf_runs + other.bpf_runs,
        }
    }
}

impl Sub for Cpu {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            process: self.process - earlier.process,
            bpf: self.bpf - earlier.bpf,
            bpf_runs: self.bpf_runs - earlier.bpf_runs,
        }
    }
}

/// From the process's CPU clock, since the 10 ms ticks of /proc/PID/stat are too coarse.
pub fn process_time(pid: u32) -> Result<Duration> {
    let time = clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).and_then(|clock| clock.now());
    Ok(time.with_context(|| format!("process {pid} is gone"))?.into())
}

/// Memory in megabytes (10^6 bytes).
#[derive(Clone, Copy)]
pub struct Memory {
    pub resident: f64,
    pub maps: f64,
}

impl Memory {
    pub fn of(pid: u32) -> Result<Self> {
        // A ring buffer is mapped into the process twice over, and is counted among the maps.
        let is_bpf = |path: &MMapPath| match path {
            MMapPath::Path(path) => path.as_os_str() == "anon_inode:bpf-map",
            MMapPath::Other(name) => name.contains("bpf-map"),
            _ => false,
        };
        let mappings = Process::new(pid.cast_signed())?.smaps()?;
        let resident: u64 = mappings
            .iter()
            .filter(|mapping| !is_bpf(&mapping.pathname))
            .filter_map(|mapping| mapping.extension.map.get("Rss"))
            .sum();
        Ok(Self {
            resident: resident as f64 / 1e6,
            maps: sum_distinct(&descriptors(pid)?, "map_id", "memlock") as f64 / 1e6,
        })
    }

    pub fn total(self) -> f64 {
        self.resident + self.maps
    }
}

pub fn count_descriptors(pid: u32) -> Result<usize> {
    Ok(descriptors(pid)?.len())
}

/// The text of /proc/PID/fdinfo/*.
fn descriptors(pid: u32) -> Result<Vec<String>> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo"));
    // A descriptor may close between the listing and the read.
    Ok(entries
        .with_context(|| format!("process {pid} is gone"))?
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .collect())
}

/// Sums a field over BPF objects, each once however many descriptors refer to it.
fn sum_distinct(descriptors: &[String], id: &str, field: &str) -> u64 {
    let value = |text: &str, name: &str| -> Option<u64> {
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
    };
    let objects: HashMap<u64, u64> =
        descriptors.iter().filter_map(|text| value(text, id).zip(value(text, field))).collect();
    objects.values().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duplicated_descriptors_and_links_are_not_counted_again() {
        let descriptors = [
            "memlock:\t4096\nprog_id:\t7\nrun_time_ns:\t100\n",
            "memlock:\t4096\nprog_id:\t7\nrun_time_ns:\t100\n",
            "memlock:\t4096\nprog_id:\t8\nrun_time_ns:\t20\n",
            "link_id:\t1\nprog_id:\t8\n",
            "memlock:\t512\nmap_id:\t7\n",
        ]
        .map(String::from);
        assert_eq!(sum_distinct(&descriptors, "prog_id", "run_time_ns"), 120);
        assert_eq!(sum_distinct(&descriptors, "map_id", "memlock"), 512);
    }
}
