//! The processes that have probes in them.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use aya::maps::{HashMap as BpfMap, MapData};
use foldhash::HashMap;
use profiler_common::probes::{MmHeapLayout, Place, Probe};

use crate::bpf::programs::{BpfConfig, Plain, Programs};
use crate::bpf::uprobes::UprobePrograms;
use crate::linux::ptrace::PtraceHandle;
use crate::linux::uprobes::{Offsets, ProbeSet};
use crate::php::allocator::ProbePlan;

/// The most that one process has.
const MAX_PROBES: u32 = 80;
/// About a second of a traced process's calls.
const RING_SIZE: u32 = 32 << 20;

pub struct Probed {
    uprobes: UprobePrograms,
    switches: BpfMap<MapData, u32, Plain<MmHeapLayout>>,
    probes: BpfMap<MapData, Plain<Place>, Plain<Probe>>,
    attached: HashMap<u32, ProbePlan>,
}

impl Probed {
    /// For this many processes at once.
    pub fn require(processes: u32, config: &mut BpfConfig) {
        config.uprobes = true;
        config.ring_size = RING_SIZE;
        config.map_sizes.extend([("PROBES", processes * MAX_PROBES), ("TRACED", processes)]);
        config.add_shared_slots();
    }

    pub fn new(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            uprobes: programs.uprobes.take().context("the uprobe programs weren't loaded")?,
            switches: programs.take_map("TRACED")?,
            probes: programs.take_map("PROBES")?,
            attached: HashMap::default(),
        })
    }

    /// `any_thread` is as in [`ProbePlan`].
    pub fn detach_quickly(&self, any_thread: bool) -> bool {
        self.uprobes.detach_quickly(any_thread)
    }

    /// The process must [have no probes](PtraceHandle::has_no_probes), or each call would be reported twice.
    pub fn attach(&mut self, ptrace: &PtraceHandle, pid: u32, plan: ProbePlan) -> Result<()> {
        let (set, descriptors) = self.set_of(&plan);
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

    /// The plan's probes, with their descriptors.
    fn set_of<'a>(&'a self, plan: &'a ProbePlan) -> (ProbeSet, Vec<BorrowedFd<'a>>) {
        let programs = self.uprobes.programs(plan.any_thread);
        let mut descriptors = vec![programs.on_call.as_fd(), programs.on_return.as_fd(), programs.on_nothing.as_fd()];
        let mut files = Vec::new();
        for probes in &plan.files {
            descriptors.push(probes.image.file.as_fd());
            files.push(Offsets {
                calls: probes.calls.iter().filter_map(|&(address, _)| probes.image.offset(address)).collect(),
                returns: probes.returns.iter().filter_map(|&address| probes.image.offset(address)).collect(),
            });
        }
        (ProbeSet { one_by_one: programs.one_by_one, files, addresses: plan.addresses() }, descriptors)
    }

    /// Turns a process's probes off at once, and detaches them in the background.
    pub fn detach(&mut self, ptrace: &PtraceHandle, pid: u32) {
        let Some(plan) = self.attached.remove(&pid) else { return };
        let _ = self.switches.remove(&pid);
        ptrace.remove_probes(pid);
        for &(address, _) in &plan.calls {
            let _ = self.probes.remove(&Plain(Place { address, pid: pid.into() }));
        }
    }
}
