//! The processes that have probes in them.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use aya::maps::{HashMap as BpfMap, MapData};
use bytemuck::Zeroable;
use foldhash::HashSet;
use profiler_common::probes::{ProbeTable, TracedProcess};

use crate::bpf::programs::{BpfConfig, Plain, Programs};
use crate::bpf::uprobes::UprobePrograms;
use crate::linux::ptrace::PtraceHandle;
use crate::linux::uprobes::{Offsets, ProbeSet};
use crate::php::allocator::ProbePlan;

/// About a second of a traced process's calls.
const RING_SIZE: u32 = 32 << 20;

pub struct Probed {
    uprobes: UprobePrograms,
    switches: BpfMap<MapData, u32, Plain<TracedProcess>>,
    attached: HashSet<u32>,
    sample_bytes: u64,
}

impl Probed {
    /// For this many processes at once.
    pub fn require(processes: u32, config: &mut BpfConfig) {
        config.uprobes = true;
        config.ring_size = RING_SIZE;
        config.map_sizes.push(("TRACED", processes));
        config.add_shared_slots();
    }

    /// Unless `sample_bytes` is 0, most calls come without a stack.
    pub fn new(programs: &mut Programs, sample_bytes: u64) -> Result<Self> {
        Ok(Self {
            sample_bytes,
            uprobes: programs.uprobes.take().context("the uprobe programs weren't loaded")?,
            switches: programs.take_map("TRACED")?,
            attached: HashSet::default(),
        })
    }

    /// `any_thread` is as in [`ProbePlan`].
    pub fn detach_quickly(&self, any_thread: bool) -> bool {
        self.uprobes.detach_quickly(any_thread)
    }

    /// The process must [have no probes](PtraceHandle::has_no_probes), or each call would be reported twice.
    pub fn attach(&mut self, ptrace: &PtraceHandle, pid: u32, plan: ProbePlan) -> Result<()> {
        let probes = ProbeTable::new(&plan.calls).context("its allocator needs too many probes")?;
        let (set, descriptors) = self.set_of(&plan);
        ptrace
            .add_probes(pid, set, &descriptors)
            .context("the kernel refuses the probes; run with sudo, or give phpbpf CAP_SYS_ADMIN")?;
        self.attached.insert(pid);
        let epoch = if plan.any_thread { 0 } else { fastrand::u64(1..) };
        let sample_bytes = self.sample_bytes;
        let process = TracedProcess { heap: plan.heap, sample_bytes, epoch, probes, ..Zeroable::zeroed() };
        let switched_on = self.switches.insert(pid, Plain(process), 0);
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
        if self.attached.remove(&pid) {
            let _ = self.switches.remove(&pid);
            ptrace.remove_probes(pid);
        }
    }
}
