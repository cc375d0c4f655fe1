//! For `doctor`: how much of allocation tracing works here.

use std::{fs, io};

use anyhow::{Result, ensure};
use profiler_common::wire::MAX_DEPTH;

use super::probed::Probed;
use crate::bpf::programs::{BpfConfig, Programs};
use crate::linux::debug_registers::{self, Condition};

pub struct Support {
    pub detaches_quickly: bool,
    pub breakpoints: io::Result<()>,
}

/// Fails if nothing can be traced.
pub fn support() -> Result<Support> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    ensure!(scope.trim() != "3", "kernel.yama.ptrace_scope=3 forbids ptrace; lower it, and reboot");
    let mut config = BpfConfig::new(MAX_DEPTH as u32, true);
    Probed::require(1, &mut config);
    let probed = Probed::new(&mut Programs::load(&config)?, 0)?;
    // Nothing runs at this address.
    let breakpoints = debug_registers::take(0, Condition::Execute(4096)).map(drop);
    Ok(Support { detaches_quickly: probed.detach_quickly(false), breakpoints })
}
