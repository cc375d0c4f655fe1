//! The processes that have probes in them.

use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use aya::maps::{HashMap as BpfMap, MapData};
use foldhash::HashMap;
use profiler_common::probes::{HeapLayout, Place, Probe};

use super::uprobes::{Links, Uprobes, has_breakpoint};
use crate::capture::programs::{Plain, take};
use crate::php::allocator::Plan;

/// The most that one process has.
pub const MAX_PROBES: u32 = 80;

pub struct Probed {
    uprobes: Uprobes,
    switches: BpfMap<MapData, u32, Plain<HeapLayout>>,
    probes: BpfMap<MapData, Plain<Place>, Plain<Probe>>,
    attached: HashMap<u32, (Plan, Links)>,
    /// The threads that are detaching probes. Most of their time goes in waiting after the probes are out.
    detaching: Vec<Detaching>,
}

struct Detaching {
    pid: u32,
    thread: JoinHandle<()>,
    /// Where the probes are, until they are seen to be out.
    addresses: Option<Vec<u64>>,
}

impl Probed {
    /// No map may have been taken from `ebpf` yet.
    pub fn load(ebpf: &mut aya::Ebpf) -> Result<Self> {
        Ok(Self {
            uprobes: Uprobes::load(ebpf)?,
            switches: take(ebpf, "TRACED")?,
            probes: take(ebpf, "PROBES")?,
            attached: HashMap::default(),
            detaching: Vec::new(),
        })
    }

    /// `any_thread` is as in [`Plan`].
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

    /// The process must be [clear](Self::is_clear), or each call would be reported twice.
    pub(super) fn attach(&mut self, pid: u32, plan: Plan) -> Result<()> {
        let links = self
            .uprobes
            .attach(pid, &plan)
            .context("the kernel refuses the probes; run with sudo, or give phpbpf CAP_SYS_ADMIN")?;
        let (plan, _) = self.attached.entry(pid).insert_entry((plan, links)).into_mut();
        let mut calls = plan.calls.iter();
        let described = calls.try_for_each(|&(address, probe)| {
            self.probes.insert(Plain(Place { address, pid: pid.into() }), Plain(probe), 0)
        });
        let switched_on = described.and_then(|()| self.switches.insert(pid, Plain(plan.heap), 0));
        if switched_on.is_err() {
            self.detach(pid);
        }
        Ok(switched_on?)
    }

    /// Turns a process's probes off at once, and detaches them in the background. False if it has none.
    pub(super) fn detach(&mut self, pid: u32) -> bool {
        let Some((plan, links)) = self.attached.remove(&pid) else { return false };
        let _ = self.switches.remove(&pid);
        self.drop_in_background(pid, links, plan.addresses());
        for &(address, _) in &plan.calls {
            let _ = self.probes.remove(&Plain(Place { address, pid: pid.into() }));
        }
        true
    }

    /// Gives a child of a traced process its full speed back.
    pub(super) fn clear_inherited(&mut self, parent: u32, child: u32) {
        let Some((plan, _)) = self.attached.get(&parent) else { return };
        if let Ok(links) = self.uprobes.clear_inherited(child, plan) {
            self.drop_in_background(child, links, plan.addresses());
        }
    }

    /// Whether the probes that a process had are known to be out.
    pub(super) fn is_clear(&mut self, pid: u32) -> bool {
        self.detaching.retain(|detaching| !detaching.thread.is_finished());
        self.detaching.iter().all(|detaching| detaching.pid != pid || detaching.addresses.is_none())
    }

    pub(super) fn are_all_clear(&self) -> bool {
        self.detaching.iter().all(|detaching| detaching.addresses.is_none() || detaching.thread.is_finished())
    }

    /// Learns that sooner, from the process's code. After an exec that shows nothing, so the look counts
    /// only if the process `is_still_stopped` after it.
    pub(super) fn look_at_code(&mut self, pid: u32, is_still_stopped: impl Fn() -> bool) {
        for Detaching { addresses, .. } in self.detaching.iter_mut().filter(|detaching| detaching.pid == pid) {
            addresses.take_if(|addresses| matches!(has_breakpoint(pid, addresses), Ok(false)) && is_still_stopped());
        }
    }

    pub(super) fn take_detaching(&mut self) -> Vec<JoinHandle<()>> {
        self.detaching.drain(..).map(|detaching| detaching.thread).collect()
    }

    fn drop_in_background(&mut self, pid: u32, links: Links, addresses: Vec<u64>) {
        self.detaching.retain(|detaching| !detaching.thread.is_finished());
        if links.is_empty() {
            return;
        }
        // If there can be no thread, the links are dropped here, which is only slower.
        let thread = thread::Builder::new().spawn(move || {
            // Side by side, the sets of probes wait out one grace period, and not one each.
            thread::scope(|scope| {
                for set in links {
                    let _ = thread::Builder::new().spawn_scoped(scope, move || drop(set));
                }
            });
        });
        self.detaching.extend(thread.ok().map(|thread| Detaching { pid, thread, addresses: Some(addresses) }));
    }
}
