//! Who is behind `sudo`, and what they need without it.

use std::fmt;

use rustix::thread::CapabilitySet;

/// The fix for a process that can't be looked into.
pub const GET_ACCESS: Advice = Advice;

pub struct Advice;

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match can_read_any_process() {
            true => "phpbpf has the capabilities, so a security module or a sandbox forbids it",
            false => "run with sudo, or give phpbpf CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
        })
    }
}

pub fn has(capability: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(capability))
}

pub fn can_read_any_process() -> bool {
    has(CapabilitySet::SYS_PTRACE) && (has(CapabilitySet::DAC_READ_SEARCH) || has(CapabilitySet::DAC_OVERRIDE))
}

/// The uid and gid of the user who ran `sudo`, when this process is root because of it.
pub fn invoking() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok().filter(|&id| id != u32::MAX);
    if !rustix::process::geteuid().is_root() {
        return None;
    }
    Some((id("SUDO_UID")?, id("SUDO_GID")?))
}
