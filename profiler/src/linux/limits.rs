//! Resource limits. Before Linux 5.11 maps count as locked memory, and each CPU and each worker takes descriptors.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The descriptors that loading the programs takes, at most.
const FOR_PROGRAMS: u64 = 96;
/// Those that are kept free, for looking into processes and for writing reports.
const SPARE: u64 = 32;
pub const RAISE_DESCRIPTORS: &str = "raise `ulimit -n`, or LimitNOFILE under systemd";

static ORIGINAL: LazyLock<[(Resource, Rlimit); 2]> =
    LazyLock::new(|| [Resource::Memlock, Resource::Nofile].map(|resource| (resource, getrlimit(resource))));

/// Raises them as far as is allowed.
pub fn lift() {
    for (resource, before) in *ORIGINAL {
        let _ = setrlimit(resource, Rlimit { current: None, maximum: None })
            .or_else(|_| setrlimit(resource, Rlimit { current: before.maximum, ..before }));
    }
}

pub fn require_descriptors(clocks: usize) -> Result<()> {
    let limit = descriptors();
    let needed = FOR_PROGRAMS + SPARE + clocks as u64;
    ensure!(limit >= needed, "phpbpf may open {limit} files, and capturing needs {needed}; {RAISE_DESCRIPTORS}");
    Ok(())
}

/// Whether enough are left if this one is kept. Each new descriptor takes the lowest free number.
pub fn can_keep(newest: &OwnedFd) -> bool {
    newest.as_raw_fd() as u64 + SPARE < descriptors()
}

fn descriptors() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Puts them back, for a launched command. It only makes system calls.
pub fn restorer() -> impl Fn() -> std::io::Result<()> {
    let original = *ORIGINAL;
    move || Ok(original.into_iter().try_for_each(|(resource, limit)| setrlimit(resource, limit))?)
}
