//! The maps that tell the programs which processes are in the target.

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use foldhash::HashSet;

use crate::bpf::programs::Programs;
use crate::linux::process;

pub struct Selected {
    pids: HashMap<MapData, u32, u8>,
    ignored: HashMap<MapData, u64, u8>,
}

impl Selected {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        Ok(Self { pids: programs.take_map("SELECTED")?, ignored: programs.take_map("IGNORED")? })
    }

    pub fn has(&self, pid: u32) -> bool {
        self.pids.get(&pid, 0).is_ok()
    }

    /// Follows these processes and their descendants. The kernel adds those born from now on.
    pub fn add_families(&mut self, roots: &[u32]) -> Result<()> {
        let mut selected = HashSet::default();
        // A process can fork after the list is read and before it is selected, so read until none is new.
        for _ in 0..4 {
            let before = selected.len();
            for pid in process::with_descendants(roots)? {
                if selected.insert(pid) {
                    self.add(pid)?;
                }
            }
            if selected.len() == before {
                break;
            }
        }
        Ok(())
    }

    pub fn add(&mut self, pid: u32) -> Result<()> {
        self.pids.insert(pid, 1, 0).context("the target has too many processes; profile a part of it")
    }

    pub fn remove(&mut self, pid: u32) {
        let _ = self.pids.remove(&pid);
    }

    /// Stops the walking of a process that has this identity.
    pub fn ignore(&mut self, identity: u64) {
        let _ = self.ignored.insert(identity, 1, 0);
    }
}
