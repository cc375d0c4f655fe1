//! A cgroup's limit on CPU time, in either version of cgroups.

use std::fs;
use std::path::{Path, PathBuf};

use super::cgroups::cpu_directories;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CpuQuota {
    directory: PathBuf,
    /// In thousandths of a CPU.
    pub quota: u32,
}

impl CpuQuota {
    /// Those that apply to a process.
    pub fn of(pid: u32) -> Vec<Self> {
        let with_quota = |directory: PathBuf| Some(Self { quota: quota_in(&directory)?, directory });
        cpu_directories(pid).into_iter().flatten().filter_map(with_quota).collect()
    }

    /// For how long the cgroup has been stopped in all, in microseconds.
    pub fn throttled(&self) -> Option<u64> {
        let stat = fs::read_to_string(self.directory.join("cpu.stat")).ok()?;
        let field = |name| stat.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok());
        field("throttled_usec ").or_else(|| Some(field("throttled_time ")? / 1000))
    }
}

/// With no limit, the first number is `max` or -1.
fn quota_in(directory: &Path) -> Option<u32> {
    let read = |name| fs::read_to_string(directory.join(name)).ok();
    let text = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|number| number.parse::<u64>().ok());
    numbers.next()??.saturating_mul(1000).checked_div(numbers.next()??)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::{CpuQuota, quota_in};

    #[test]
    fn the_unified_hierarchy_gives_a_quota_and_the_time_that_it_has_cost() {
        let directory = tempfile::tempdir().unwrap();
        let quota_of = |text| fs::write(directory.path().join("cpu.max"), text).map(|()| quota_in(directory.path()));
        assert_eq!(quota_of("max 100000\n").unwrap(), None);
        assert_eq!(quota_of("150000 100000\n").unwrap(), Some(1500));
        fs::write(directory.path().join("cpu.stat"), "nr_throttled 3\nthrottled_usec 4200\n").unwrap();
        assert_eq!(CpuQuota { directory: directory.path().into(), quota: 1500 }.throttled(), Some(4200));
    }
}
