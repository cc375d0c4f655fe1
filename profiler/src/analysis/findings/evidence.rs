//! What the rules have to go on, and the test that a cost must pass to be a finding.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::workload::{Origin, Workload};
use super::{Accuracy, Basis, Cost, Finding, Place};
use crate::analysis::calls::{Loops, caller_of};
use crate::analysis::place::SourceLine;
use crate::analysis::runs::{Run, Work};
use crate::analysis::traffic::{FullPool, FullPools};
use crate::model::words::mean_count;
use crate::model::{Dictionary, Event, Frame, Metric, ProcessId, Settings, ShortageCause, Site, StackId, Time, Weight};

/// A cost matters if it is this share of a route's time.
pub const LEAST_SHARE: f64 = 0.05;
/// A statement in a sentence has at most this many characters.
pub const STATEMENT_WIDTH: usize = 160;
/// A cost that is drawn from fewer samples is not judged.
const LEAST_SAMPLES: u64 = 10;

/// Takes events that haven't been shaped, and their runs.
#[derive(Default)]
pub struct FindingsMeter {
    workloads: BTreeMap<(Work, Basis), Workload>,
    origins: HashMap<StackId, Origin>,
    pools: FullPools,
    capture_start: Time,
    evidence: Evidence,
}

#[derive(Default)]
pub struct Evidence {
    pub workloads: Vec<Workload>,
    /// Of the captures.
    pub duration: Duration,
    pub loops: Loops,
    /// The worst that each process was seen to have.
    pub settings: HashMap<ProcessId, Settings>,
    pub full_pools: Vec<FullPool>,
    /// For how long all the host's CPUs were busy, and how many it has.
    pub busy_host: (Duration, u32),
    /// By one of its processes and its quota, for how long a cgroup was stopped.
    pub throttled: BTreeMap<(ProcessId, u32), Duration>,
}

impl FindingsMeter {
    /// Takes an event that shaping has kept. `clamp` gives the nearest moment in the stretch that is reported on.
    pub fn add(&mut self, names: &Dictionary, event: Event, clamp: impl Fn(Time) -> Time) {
        let evidence = &mut self.evidence;
        match event {
            Event::Start(capture) => self.capture_start = clamp(names.captures[capture].start),
            Event::End { time, .. } => {
                evidence.duration = evidence.duration.saturating_add(clamp(time).since(self.capture_start));
            }
            Event::InLoop(_) => evidence.loops.add(event),
            Event::Configured(process, now) => {
                let worst = evidence.settings.entry(process).or_default();
                worst.opcache = worst.opcache.max(now.opcache);
                worst.has_xdebug |= now.has_xdebug;
            }
            Event::Saturated(mut full) => {
                [full.start, full.end] = [full.start, full.end].map(clamp);
                self.pools.add(names, full);
            }
            Event::ShortOfCpu(shortage) => match shortage.cause {
                ShortageCause::Host { cpus } => {
                    evidence.busy_host =
                        (evidence.busy_host.0.saturating_add(shortage.end.since(shortage.start)), cpus);
                }
                ShortageCause::Quota { process, quota, micros } => {
                    let total = evidence.throttled.entry((process, quota)).or_default();
                    *total = total.saturating_add(Duration::from_micros(micros));
                }
            },
            _ => {}
        }
    }

    pub fn add_run(&mut self, run: Run, names: &Dictionary) {
        if run.recorded.function_calls || run.is_thinned {
            return;
        }
        let basis = match run.work {
            _ if !run.is_whole => Basis::Recording,
            Work::Route(_) => Basis::Request,
            Work::Script(_) => Basis::Run,
        };
        let entry = self.workloads.entry((run.work.clone(), basis));
        entry.or_insert_with(|| Workload::new(run.work.clone(), basis)).add(run, names, &mut self.origins);
    }

    pub(super) fn into_evidence(self) -> Evidence {
        let mut workloads: Vec<_> = self.workloads.into_values().collect();
        // A busy server always has some requests under way as a capture ends. They count where they are most of it.
        let time_on = |basis| {
            let routes = workloads.iter().filter(|workload| !workload.work.is_script() && workload.basis == basis);
            routes.fold(0u64, |sum, workload| sum.saturating_add(workload.time))
        };
        if time_on(Basis::Request) >= time_on(Basis::Recording) {
            workloads.retain(|workload| workload.work.is_script() || workload.basis == Basis::Request);
        }
        Evidence { workloads, full_pools: self.pools.finish(), ..self.evidence }
    }
}

/// The rules' view of the evidence.
pub struct Review<'a> {
    pub evidence: &'a Evidence,
    pub names: &'a Dictionary,
    /// The stacks, with all that they call, whose time an earlier finding accounts for.
    explained: HashSet<StackId>,
}

/// What one fault costs one workload, by stack.
pub struct Share<'a> {
    pub workload: &'a Workload,
    pub stacks: Vec<(StackId, Weight)>,
    pub total: Weight,
}

/// What one fault costs all the workloads that it touches, the worst hit first.
pub struct Impact<'a> {
    pub shares: Vec<Share<'a>>,
    accuracy: Accuracy,
}

impl<'a> Review<'a> {
    pub fn new(evidence: &'a Evidence, names: &'a Dictionary) -> Self {
        Self { evidence, names, explained: HashSet::default() }
    }

    /// Sorts costs into faults. `costs` gives those of a workload, each with the key of its fault. A fault touches the
    /// workloads in which it matters, and in which `is_fault` holds.
    pub fn gather<K: Ord>(
        &self,
        accuracy: Accuracy,
        mut costs: impl FnMut(&'a Workload) -> Vec<(K, StackId, Weight)>,
        is_fault: impl Fn(&K, &Share<'a>) -> bool,
    ) -> Vec<(K, Impact<'a>)> {
        let mut faults = BTreeMap::<K, Vec<Share<'a>>>::new();
        for workload in &self.evidence.workloads {
            let mut by_key = BTreeMap::<K, Vec<_>>::new();
            for (key, stack, weight) in costs(workload) {
                by_key.entry(key).or_default().push((stack, weight));
            }
            for (key, stacks) in by_key {
                let share = Share::new(workload, stacks);
                if share.reaches(LEAST_SHARE, accuracy) && is_fault(&key, &share) {
                    faults.entry(key).or_default().push(share);
                }
            }
        }
        faults.into_iter().filter_map(|(key, shares)| Some((key, Impact::new(shares, accuracy)?))).collect()
    }

    /// For a fault that there is only one of, and whose samples of time are those that `is_cost` picks.
    pub fn gather_time(&self, is_cost: impl Fn(StackId) -> bool) -> Option<Impact<'a>> {
        let costs = |workload: &Workload| {
            let samples = workload.costs.of_time().filter(|&(stack, _)| is_cost(stack));
            samples.map(|(stack, weight)| ((), stack, weight)).collect()
        };
        Some(self.gather(Accuracy::Sampled, costs, |(), _| true).pop()?.1)
    }

    /// The innermost first.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = &'a Frame> + Clone + use<'a> {
        let names = self.names;
        names.stacks.leaf_first(stack).map(|site| &names.frames[site.frame])
    }

    /// The line of the application's that has most of a cost.
    pub fn caller(&self, impact: &Impact<'_>) -> Place {
        self.line(impact, |stack| caller_of(stack, self.names))
    }

    pub fn line(&self, impact: &Impact<'_>, mut site_of: impl FnMut(StackId) -> Option<Site>) -> Place {
        let costs = impact.stacks().filter_map(|(stack, weight)| Some((site_of(stack)?, weight.value)));
        SourceLine::costliest(costs, self.names).map(|(line, _)| line).into()
    }

    /// Keeps later rules from reporting the same time again.
    pub fn explain(&mut self, impact: &Impact<'_>) {
        self.explained.extend(impact.stacks().map(|(stack, _)| stack));
    }

    /// The same, for all the time under the lines of the application's that lead to a cost.
    pub fn explain_callers(&mut self, impact: &Impact<'_>) {
        for (mut stack, _) in impact.stacks() {
            let caller = caller_of(stack, self.names);
            while let Some((outer, _)) = self.names.stacks.pop(stack).filter(|&(_, site)| Some(site) != caller) {
                stack = outer;
            }
            self.explained.insert(stack);
        }
    }

    pub fn is_explained(&self, stack: StackId) -> bool {
        let mut stacks = std::iter::successors(Some(stack), |&stack| Some(self.names.stacks.pop(stack)?.0));
        stacks.any(|stack| stack != StackId::EMPTY && self.explained.contains(&stack))
    }
}

impl<'a> Share<'a> {
    pub fn new(workload: &'a Workload, mut stacks: Vec<(StackId, Weight)>) -> Self {
        stacks.sort_by_key(|&(stack, weight)| (Reverse(weight.value), stack));
        Self { workload, total: stacks.iter().map(|&(_, weight)| weight).sum(), stacks }
    }

    /// Whether it is at least this share of the workload's time, with two standard errors to spare if it is sampled.
    pub fn reaches(&self, share: f64, accuracy: Accuracy) -> bool {
        let Weight { value, count } = self.total;
        let surely = match accuracy {
            Accuracy::Sampled if count < LEAST_SAMPLES => 0.0,
            Accuracy::Sampled => value as f64 * (1.0 - 2.0 / (count as f64).sqrt()),
            Accuracy::Measured | Accuracy::AtMost => value as f64,
        };
        surely > 0.0 && surely >= share * self.workload.time as f64
    }

    /// For one run.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.total.value / self.workload.divisor())
    }
}

impl<'a> Impact<'a> {
    /// Costs on different bases can't be added, so it keeps those on the basis that has most.
    pub fn new(mut shares: Vec<Share<'a>>, accuracy: Accuracy) -> Option<Self> {
        shares.sort_by_key(|share| Reverse((share.total.value, share.workload.time)));
        let basis = shares.first()?.workload.basis;
        shares.retain(|share| share.workload.basis == basis);
        Some(Self { shares, accuracy })
    }

    pub fn stacks(&self) -> impl Iterator<Item = (StackId, Weight)> {
        self.shares.iter().flat_map(|share| share.stacks.iter().copied())
    }

    pub fn total(&self) -> Weight {
        self.shares.iter().map(|share| share.total).sum()
    }

    pub fn cost(&self) -> Cost {
        let basis = self.shares[0].workload.basis;
        let workloads = self.shares.iter().map(|share| share.workload);
        Cost {
            total: self.total().value,
            whole: workloads.clone().fold(0, |sum, workload| workload.time.saturating_add(sum)),
            runs: if basis == Basis::Recording { 1 } else { workloads.map(|workload| workload.runs).sum() },
            basis,
            accuracy: self.accuracy,
        }
    }

    /// "12.5 times a request", for what happened `count` times in all.
    pub fn how_often(&self, count: u64) -> String {
        let Cost { runs, basis, .. } = self.cost();
        match &*mean_count(count as f64 / runs as f64) {
            "1" | "1.0" => format!("once {}", basis.phrase()),
            times => format!("{times} times {}", basis.phrase()),
        }
    }

    pub fn finding(&self, id: &'static str, title: String, place: Place, evidence: String, fix: &str) -> Finding {
        let routes = self.shares.iter().map(|share| share.workload.work.clone()).collect();
        // No sample may have fallen in what a setting costs.
        let cost = Some(self.cost()).filter(|cost| cost.total > 0);
        let metric = (self.accuracy == Accuracy::Measured).then_some(Metric::Io);
        Finding { id, title, cost, routes, place, metric, evidence, fix: fix.to_owned() }
    }
}
