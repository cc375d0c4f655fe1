//! The processes that have probes in them.

use anyhow::{Context, Result};
use aya::maps::{HashMap as BpfMap, MapData};
use foldhash::HashMap;
use profiler_common::probes::{HeapLayout, Place, Probe};

use super::uprobes::Uprobes;
use crate::bpf::programs::{Plain, take};
use crate::linux::ptrace::PtraceHandle;
use crate::php::allocator::ProbePlan;

/// The most that one process has.
pub const MAX_PROBES: u32 = 80;

pub struct Probed {
    uprobes: Uprobes,
    switches: BpfMap<MapData, u32, Plain<HeapLayout>>,
    probes: BpfMap<MapData, Plain<Place>, Plain<Probe>>,
    attached: HashMap<u32, ProbePlan>,
}

impl Probed {
    /// No map may have been taken from `ebpf` yet.
    pub fn load(ebpf: &mut aya::Ebpf) -> Result<Self> {
        Ok(Self {
            uprobes: Uprobes::load(ebpf)?,
            switches: take(ebpf, "TRACED")?,
            probes: take(ebpf, "PROBES")?,
            attached: HashMap::default(),
        })
    }

    /// `any_thread` is as in [`ProbePlan`].
    pub(super) fn detach_quickly(&self, any_thread: bool) -> bool {
        self.uprobes.detach_quickly(any_thread)
    }

    pub(super) fn len(&self) -> usize {
        self.attached.len()
    }

    pub(super) fn has(&self, pid: u32) -> bool {
        self.attached.contains_key(&pid)
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        self.attached.keys().copied().collect()
    }

    /// The process must [have no probes](PtraceHandle::has_no_probes), or each call would be reported twice.
    pub(super) fn attach(&mut self, ptrace: &PtraceHandle, pid: u32, plan: ProbePlan) -> Result<()> {
        let (set, descriptors) = self.uprobes.set_of(&plan);
        ptrace
            .add_probes(pid, set, &descriptors)
            .context("the kernel refuses the probes; run with sudo, or give phpbpf CAP_SYS_ADMIN")?;
        let plan = self.attached.entry(pid).insert_entry(plan).into_mut();
        let mut calls = plan.calls.iter();
        let described = calls.try_for_each(|&(address, probe)| {
            self.probes.insert(Plain(Place { address, pid: pid.into() }), Plain(probe), 0)
        });
        let switched_on = described.and_then(|()| self.switches.insert(pid, Plain(plan.heap), 0));
        if switched_on.is_err() {
            self.detach(ptrace, pid);
        }
        Ok(switched_on?)
    }

    /// Turns a process's probes off at once, and detaches them in the background. False if it has none.
    pub(super) fn detach(&mut self, ptrace: &PtraceHandle, pid: u32) -> bool {
        let Some(plan) = self.attached.remove(&pid) else { return false };
        let _ = self.switches.remove(&pid);
        ptrace.remove_probes(pid);
        for &(address, _) in &plan.calls {
            let _ = self.probes.remove(&Plain(Place { address, pid: pid.into() }));
        }
        true
    }
}
