//! The stop triggers on one watched thread, and what a stop at one of them means.

use std::io;
use std::sync::Once;

use anyhow::{Result, ensure};

use super::heap::MmHeap;
use super::memory_headroom;
use super::safepoint::Safepoint;
use super::subject::{Builds, SnapshotTarget};
use crate::linux::debug_registers::{self, Condition};
use crate::linux::ptrace::{PtraceHandle, StopTrigger, Trigger};
use crate::linux::task::Registers;
use crate::model::Unit;
use crate::php::PhpProcess;
use crate::php::allocator::Message;
use crate::snapshot::file::Cause;

/// Where a signal comes late, a thread stops a few instructions past its stop trigger.
const SKID: u64 = 64;

/// When to take a snapshot.
#[derive(Clone, Copy, Debug, Default)]
pub struct SnapshotConditions {
    pub teardown: bool,
    pub limit: bool,
    pub above: Option<Threshold>,
}

impl SnapshotConditions {
    /// "when it hits memory_limit"
    pub fn describe(self) -> String {
        let above = self.above.map(|threshold| match threshold {
            Threshold::Bytes(bytes) => format!("passes {}", Unit::Bytes.human(bytes)),
            Threshold::Share(share) => format!("passes {:.0}% of its limit", share * 100.0),
        });
        let whens: Vec<_> = above.into_iter().chain(self.limit.then(|| "hits memory_limit".to_owned())).collect();
        if self.teardown { "when the script ends".to_owned() } else { format!("when it {}", whens.join(" or ")) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    Bytes(u64),
    /// Of the lower of `memory_limit` and the cgroup's limit.
    Share(f64),
}

pub struct Trap {
    pub php: PhpProcess,
    ptrace: PtraceHandle,
    tid: u32,
    teardown: Option<u64>,
    script_start: Option<u64>,
    /// The soft one and the hard one, at the process's addresses.
    limits: [Option<Message>; 2],
    _triggers: Vec<StopTrigger>,
    pub growth: Growth,
}

/// How far `--above` has come.
pub enum Growth {
    Unwatched,
    /// The heap can be found only once a script has begun.
    Unstarted(Option<StopTrigger>),
    Watched(Box<Meter>),
    /// It has passed the threshold. The stop trigger is for a script that ends first.
    Passed(Box<Safepoint>, #[expect(dead_code, reason = "it is kept only to be closed")] Option<StopTrigger>),
}

pub struct Meter {
    subject: SnapshotTarget,
    heap: MmHeap,
    cgroup_limit: Option<u64>,
    /// A heap counts again only once it has been back under the threshold.
    was_above: bool,
    _triggers: [Option<StopTrigger>; 2],
}

impl Trap {
    /// The thread must be held already.
    pub fn new(
        ptrace: &PtraceHandle,
        php: &PhpProcess,
        tid: u32,
        conditions: SnapshotConditions,
        builds: &mut Builds,
    ) -> Result<Self> {
        php.binary.engine(php.id)?;
        let landmarks = builds.of(php)?;
        let live = |address: u64| address.wrapping_add(php.bias);
        let limits = if conditions.limit { landmarks.limits() } else { [None; 2] };
        ensure!(
            !conditions.limit || limits[0].is_some(),
            "its check of memory_limit isn't compiled in a form that phpbpf knows; use --above 90%, and report the build"
        );
        let limits = limits.map(|limit| limit.map(|at| Message { format: live(at.format), site: live(at.site) }));
        let teardown = landmarks.teardown().map(live);
        let script_start = landmarks.script_start().map(live);
        ensure!(
            !conditions.teardown || teardown.is_some(),
            "a static build doesn't show where a script ends; use --pid while it runs, or --on-limit"
        );
        let sites = limits[0].iter().map(|limit| limit.site).chain(teardown.filter(|_| conditions.teardown));
        let stop_at = |site| ptrace.stop_at(tid, Trigger::Register(Condition::Execute(site)));
        let mut _triggers: Vec<_> = sites.map(stop_at).collect::<Result<_, _>>()?;
        let growth = match conditions.above {
            Some(_) => Growth::Unstarted(script_start.map(stop_at).transpose()?),
            None => Growth::Unwatched,
        };
        if let Some(hard) = limits[1] {
            _triggers
                .extend(if_room(stop_at(hard.site), "an allocation so large that PHP exits at once will be missed")?);
        }
        Ok(Self { php: php.clone(), ptrace: ptrace.clone(), tid, teardown, script_start, limits, _triggers, growth })
    }

    pub fn is_at_teardown(&self, registers: &Registers) -> bool {
        self.teardown.is_some_and(|site| is_at(site, registers))
    }

    pub fn is_at_script_start(&self, registers: &Registers) -> bool {
        self.script_start.is_some_and(|site| is_at(site, registers))
    }

    /// If the thread is about to report a limit: whether it is the hard one, its size, and the size asked for.
    pub fn limit_reached(&self, registers: &Registers) -> Option<(bool, u64, u64)> {
        self.limits.iter().zip([false, true]).find_map(|(message, is_hard)| {
            let message = message.filter(|message| is_at(message.site, registers))?;
            let arguments = registers.arguments.windows(3).find(|arguments| arguments[0] == message.format)?;
            Some((is_hard, arguments[1], arguments[2]))
        })
    }

    /// Puts watchpoints on the heap's counters, if it has been set up by now. Says whether it had.
    pub fn find_heap(&mut self, builds: &mut Builds, was_above: bool) -> Result<bool> {
        let subject = SnapshotTarget::of(&self.php, builds)?;
        let Some(heap) = subject.heap(self.tid) else { return Ok(false) };
        self.growth = Growth::Unwatched;
        let watch = |address| self.stop_on(Condition::Write { address, length: 1 });
        let [first, second] = heap
            .counters()
            .map(|address| if_room(watch(address), "a heap's growth can be seen a tenth of a second late"));
        let cgroup_limit = memory_headroom::cgroup_limit(self.php.pid);
        self.growth =
            Growth::Watched(Box::new(Meter { subject, heap, cgroup_limit, was_above, _triggers: [first?, second?] }));
        Ok(true)
    }

    /// If the heap has just passed the threshold, has the thread stopped where it can be copied.
    pub fn measure(&mut self, threshold: Threshold) -> Result<()> {
        let Growth::Watched(meter) = &mut self.growth else { return Ok(()) };
        let passed = meter.passed(threshold).filter(|_| meter.subject.is_running_php(self.tid));
        let was_above = std::mem::replace(&mut meter.was_above, passed.is_some());
        if let Some(threshold) = passed.filter(|_| !was_above)
            && let Growth::Watched(meter) = std::mem::replace(&mut self.growth, Growth::Unwatched)
        {
            let Meter { subject, _triggers: watchpoints, .. } = *meter;
            drop(watchpoints);
            let teardown = self.teardown.map(|site| self.stop_on(Condition::Execute(site))).transpose()?;
            self.growth = Growth::Passed(
                Box::new(Safepoint::new(&self.ptrace, subject, self.tid, Cause::Above { threshold })?),
                teardown,
            );
        }
        Ok(())
    }

    fn stop_on(&self, condition: Condition) -> io::Result<StopTrigger> {
        self.ptrace.stop_at(self.tid, Trigger::Register(condition))
    }
}

impl Meter {
    /// The threshold in bytes, if the heap is above it.
    fn passed(&self, threshold: Threshold) -> Option<u64> {
        let memory = &self.subject.reader.memory;
        let threshold = match threshold {
            Threshold::Bytes(bytes) => bytes,
            Threshold::Share(share) => {
                static WARNING: Once = Once::new();
                let Some(limit) = self.heap.limit(memory).into_iter().chain(self.cgroup_limit).min() else {
                    let pid = self.subject.process.pid;
                    WARNING
                        .call_once(|| log::warn!("process {pid} has no limit to take a share of; give --above a size"));
                    return None;
                };
                (limit as f64 * share) as u64
            }
        };
        (self.heap.in_use(memory) > threshold).then_some(threshold)
    }
}

/// For a stop trigger that the watch can do without, where another phpbpf has the debug registers.
fn if_room(trigger: io::Result<StopTrigger>, otherwise: &str) -> io::Result<Option<StopTrigger>> {
    static WARNING: Once = Once::new();
    match trigger {
        Err(error) if debug_registers::are_exhausted(&error) => {
            WARNING.call_once(|| log::warn!("too few debug registers are free, so {otherwise}; end any other phpbpf"));
            Ok(None)
        }
        trigger => trigger.map(Some),
    }
}

pub fn is_at(site: u64, registers: &Registers) -> bool {
    registers.ip.wrapping_sub(site) < SKID
}
