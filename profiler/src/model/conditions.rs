//! What PHP was running under: its settings, and how much CPU it could get.

use strum::FromRepr;

use super::{ProcessId, Time};

/// Those that slow a process down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub opcache: OpcacheState,
    /// Xdebug is loaded, in any mode but `off`.
    pub has_xdebug: bool,
}

/// The numbers are stored in recordings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromRepr)]
#[repr(u8)]
pub enum OpcacheState {
    /// It is on, or the process runs one script and so has no use for it.
    #[default]
    Fine = 0,
    NotLoaded = 1,
    Disabled = 2,
    OutOfMemory = 3,
    OutOfKeys = 4,
}

/// A stretch of time in which PHP may have had to wait for a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuShortage {
    pub start: Time,
    pub end: Time,
    pub cause: ShortageCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShortageCause {
    /// All the host's CPUs were busy.
    Host { cpus: u32 },
    /// A process's cgroup used up its quota, which is in thousandths of a CPU. It was stopped for `micros`, added up
    /// over its CPUs.
    Quota { process: ProcessId, quota: u32, micros: u64 },
}

impl Settings {
    /// What is amiss, in a few words each.
    pub fn remarks(self) -> Vec<&'static str> {
        let opcache = match self.opcache {
            OpcacheState::Fine => None,
            OpcacheState::NotLoaded | OpcacheState::Disabled => Some("opcache is off"),
            OpcacheState::OutOfMemory | OpcacheState::OutOfKeys => Some("opcache is full"),
        };
        opcache.into_iter().chain(self.has_xdebug.then_some("Xdebug is on")).collect()
    }
}
