//! The map that says where each PHP process keeps its state. The programs change it too.

use aya::maps::{HashMap, MapData};
use foldhash::HashSet;
use profiler_common::maps::Engine;

use crate::bpf::programs::Plain;

/// `BPF_EXIST`
const ONLY_IF_PRESENT: u64 = 2;

pub struct Engines(pub(super) HashMap<MapData, u32, Plain<Engine>>);

impl Engines {
    pub fn get(&self, pid: u32) -> Option<Engine> {
        self.0.get(&pid, 0).ok().map(|Plain(engine)| engine)
    }

    /// That of a process whose stack can be walked.
    pub fn ready(&self, pid: u32) -> Option<Engine> {
        self.get(pid).filter(|engine| engine.has(Engine::READY))
    }

    pub fn set(&mut self, pid: u32, engine: Engine) {
        let _ = self.0.insert(pid, Plain(engine), 0);
    }

    /// Unless the process has gone meanwhile.
    pub fn replace(&mut self, pid: u32, engine: Engine) {
        let _ = self.0.insert(pid, Plain(engine), ONLY_IF_PRESENT);
    }

    pub fn remove(&mut self, pid: u32) {
        let _ = self.0.remove(&pid);
    }

    /// The values that processes have in one field.
    pub fn all(&self, field: impl Fn(&Engine) -> u64) -> HashSet<u64> {
        self.0.iter().flatten().map(|(_, Plain(engine))| field(&engine)).collect()
    }

    /// Replaces each engine for which `change` gives another, unless its process has gone meanwhile. Gives their pids.
    pub fn change(&mut self, change: impl Fn(Engine) -> Option<Engine>) -> Vec<u32> {
        let engines = self.0.iter().flatten();
        let changed: Vec<_> = engines.filter_map(|(pid, Plain(engine))| Some((pid, change(engine)?))).collect();
        for &(pid, engine) in &changed {
            self.replace(pid, engine);
        }
        changed.into_iter().map(|(pid, _)| pid).collect()
    }
}
