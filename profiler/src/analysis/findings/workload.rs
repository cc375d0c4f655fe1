//! The sums of one route's or one script's runs, with the patterns that show only within a run.

use foldhash::{HashMap, HashSet};

use super::Basis;
use crate::analysis::calls::{caller_of, is_library};
use crate::analysis::runs::{Recorded, Run, Work};
use crate::analysis::traffic::Costs;
use crate::model::{CallClass, Dictionary, FrameId, Metric, ProcessId, Sample, Site, StackId, Weight};

/// A statement is in a loop if one run makes it this often from one place, with different values.
const LEAST_TURNS: u64 = 10;
/// A run is near `memory_limit` if it has used this share of it.
pub const NEAR_LIMIT: f64 = 0.8;

pub struct Workload {
    pub work: Work,
    pub basis: Basis,
    pub runs: u64,
    /// In nanoseconds: all that they took.
    pub time: u64,
    pub recorded: Recorded,
    pub processes: HashSet<ProcessId>,
    pub costs: Costs,
    /// These three are parts of its calls to other servers: those made in a loop; the other ones that a run had made
    /// before; and of HTTP calls in series, all but each run's longest.
    pub looped: Costs,
    pub repeated: Costs,
    pub in_series: Costs,
    /// By the stack of a call: the nanoseconds in which it ran beside one that began earlier, and so cost nothing more.
    overlap: HashMap<StackId, u64>,
    /// By the stack of a call in `looped`: the most that any run has made of its like.
    pub most_turns: HashMap<StackId, u64>,
    /// How many runs were near `memory_limit`, and the peak and the limit of the nearest.
    pub near_limit: u64,
    pub nearest: (u64, u64),
}

/// Where calls are alike. A framework makes many unrelated ones from one line, so there the whole stack must agree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Line(FrameId, Site),
    Stack(StackId),
}

impl Workload {
    pub fn new(work: Work, basis: Basis) -> Self {
        Self {
            work,
            basis,
            runs: 0,
            time: 0,
            recorded: Recorded::default(),
            processes: HashSet::default(),
            costs: Costs::default(),
            looped: Costs::default(),
            repeated: Costs::default(),
            in_series: Costs::default(),
            overlap: HashMap::default(),
            most_turns: HashMap::default(),
            near_limit: 0,
            nearest: (0, 1),
        }
    }

    /// `origins` remembers that of each call's stack.
    pub fn add(&mut self, mut run: Run, names: &Dictionary, origins: &mut HashMap<StackId, Origin>) {
        self.runs += 1;
        self.time = self.time.saturating_add(time_of(&run));
        self.recorded.waits |= run.recorded.waits;
        self.recorded.io |= run.recorded.io;
        self.processes.insert(run.process);
        self.costs.merge(&run.costs);
        self.add_loops(&run, names, origins);
        for calls in [&mut run.http_calls, &mut run.connecting] {
            calls.sort_by_key(start);
            self.add_overlap(calls);
        }
        self.add_series(&run.http_calls);
        let used = |(peak, limit): (u64, u64)| peak as f64 / limit as f64;
        if run.limit > 0 && used((run.peak, run.limit)) >= NEAR_LIMIT {
            self.near_limit += 1;
            if used((run.peak, run.limit)) > used(self.nearest) {
                self.nearest = (run.peak, run.limit);
            }
        }
    }

    /// What a total is divided by, to give a figure on its [`Basis`].
    pub fn divisor(&self) -> u64 {
        if self.basis == Basis::Recording { 1 } else { self.runs.max(1) }
    }

    /// Its calls to other servers, with the time for which they kept it waiting.
    pub fn waits_for_calls(&self) -> impl Iterator<Item = (StackId, Weight)> {
        let calls = self.costs.of(Metric::Io);
        calls.map(|(stack, weight)| (stack, weight.without(Weight { value: self.overlap_of(stack), count: 0 })))
    }

    /// Its waits for a CPU.
    pub fn queued(&self, names: &Dictionary) -> impl Iterator<Item = (StackId, Weight)> {
        self.costs.of_time().filter(|&(stack, _)| names.is_queued(stack))
    }

    pub fn overlap_of(&self, stack: StackId) -> u64 {
        self.overlap.get(&stack).copied().unwrap_or(0)
    }

    fn add_loops(&mut self, run: &Run, names: &Dictionary, origins: &mut HashMap<StackId, Origin>) {
        let repeats: HashMap<_, _> = run.repeats.of(Metric::Io).collect();
        let mut alike = HashMap::<Origin, Vec<(StackId, Weight)>>::default();
        for (stack, calls) in run.calls(CallClass::Queries, names).chain(run.calls(CallClass::Cache, names)) {
            let origin = *origins.entry(stack).or_insert_with(|| Origin::of(stack, names));
            alike.entry(origin).or_default().push((stack, Weight { value: calls.time, count: calls.count }));
        }
        for calls in alike.into_values() {
            let repeats = calls.iter().filter_map(|(stack, _)| Some((*stack, *repeats.get(stack)?)));
            let all: Weight = calls.iter().map(|&(_, weight)| weight).sum();
            if all.without(repeats.clone().map(|(_, weight)| weight).sum()).count < LEAST_TURNS {
                repeats.for_each(|(stack, weight)| self.repeated.add(Metric::Io, stack, weight));
                continue;
            }
            for (stack, weight) in calls {
                self.looped.add(Metric::Io, stack, weight);
                let most = self.most_turns.entry(stack).or_default();
                *most = all.count.max(*most);
            }
        }
    }

    /// `calls` are in order of their starts, here and below.
    fn add_overlap(&mut self, calls: &[Sample]) {
        let mut covered = 0;
        for call in calls {
            let shared = call.time.0.min(covered).saturating_sub(start(call));
            let sum = self.overlap.entry(call.stack).or_default();
            *sum = sum.saturating_add(shared.saturating_mul(1000));
            covered = covered.max(call.time.0);
        }
    }

    fn add_series(&mut self, calls: &[Sample]) {
        // Of calls that overlap, only the one that ends last keeps the run waiting.
        let mut steps = Vec::<Sample>::new();
        for call in calls {
            match steps.last_mut().filter(|last| start(call) < last.time.0) {
                Some(last) if call.time > last.time => *last = *call,
                Some(_) => {}
                None => steps.push(*call),
            }
        }
        steps.sort_by_key(|call| call.value);
        steps.pop();
        steps.iter().for_each(|call| self.in_series.add(Metric::Io, call.stack, Weight::of(call)));
    }
}

impl Origin {
    fn of(stack: StackId, names: &Dictionary) -> Self {
        let own_line = caller_of(stack, names).filter(|site| !is_library(&names.frames[site.frame]));
        let statement = names.stacks.pop(stack).map(|(_, leaf)| leaf.frame);
        statement.zip(own_line).map_or(Self::Stack(stack), |(statement, site)| Self::Line(statement, site))
    }
}

/// In microseconds.
fn start(call: &Sample) -> u64 {
    call.time.0.saturating_sub(call.value / 1000)
}

/// Where its length wasn't measured, what its samples and calls add up to.
fn time_of(run: &Run) -> u64 {
    let sampled = || {
        let waited = if run.recorded.waits { Weight::default() } else { run.costs.total(Metric::Io) };
        run.costs.of_time().map(|(_, weight)| weight).chain([waited]).sum::<Weight>().value
    };
    run.full_length.map_or_else(sampled, |length| length.as_nanos().try_into().unwrap_or(u64::MAX))
}
