//! Joins counts of calls to a profile of time, which gives the time of one call.
//!
//! The two were recorded apart, and for different numbers of requests. So each route's counts are scaled to as many
//! requests as were timed.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::functions::function_costs;
use super::runs::{Run, Work};
use super::traffic::Costs;
use crate::model::{CallCounts, Dictionary, Frame, MatchedWork, Metric, Profile, Weight};

/// Takes the runs of shaped events.
#[derive(Default)]
pub struct WorkMatcher(BTreeMap<Work, Pair>);

#[derive(Default)]
struct Pair {
    timed: u64,
    counted: u64,
    costs: Costs,
}

#[derive(Clone, Copy, Default)]
pub struct FunctionCount {
    pub calls: u64,
    /// Of one call: its own time, and that with its callees'. Each is in nanoseconds, with the samples behind it.
    pub per_call: Option<[(f64, u64); 2]>,
}

impl WorkMatcher {
    pub fn add(&mut self, run: &Run) {
        if run.is_whole {
            let pair = self.0.entry(run.work.clone()).or_default();
            *if run.recorded.function_calls { &mut pair.counted } else { &mut pair.timed } += 1;
            pair.costs.merge(&run.costs);
        }
    }

    /// `None` if nothing was both timed and counted from its start to its end.
    pub fn finish(self, names: &Dictionary, metric: Metric) -> Option<MatchedWork> {
        let [mut time, mut calls] = [metric, Metric::Calls].map(|metric| Profile::over(names, metric));
        for Pair { timed, counted, costs } in self.0.into_values().filter(|pair| pair.timed > 0 && pair.counted > 0) {
            costs.of(metric).for_each(|(stack, weight)| time.add(stack, weight));
            let scale = (MatchedWork::PARTS * timed) as f64 / counted as f64;
            for (stack, weight) in costs.of(Metric::Calls) {
                calls.add(stack, Weight { value: (weight.value as f64 * scale).round() as u64, ..weight });
            }
        }
        (!calls.total().is_zero()).then_some(MatchedWork { time, calls })
    }
}

impl Profile {
    /// The calls of each function: those of this profile, or those that were counted beside it.
    pub fn counted(&self) -> Option<&Self> {
        self.counts.as_ref().map(|counts| &counts.counted).or((self.metric == Metric::Calls).then_some(self))
    }

    /// For each function that was counted. A [named wait](Self::with_named_waits) has the calls of its function.
    pub fn function_counts(&self) -> Option<HashMap<Frame, FunctionCount>> {
        let mut counts: HashMap<_, _> = (self.calls_by_row(self.counted()?).into_iter())
            .map(|(frame, calls)| (frame, FunctionCount { calls, per_call: None }))
            .collect();
        if let Some(CallCounts { matched: Some(MatchedWork { time, calls }), .. }) = self.counts.as_deref() {
            let parts = self.calls_by_row(calls);
            let time = time.with_named_waits();
            for cost in function_costs(&time) {
                let frame = &time.frames[cost.frame];
                let Some((count, &parts)) = counts.get_mut(frame).zip(parts.get(frame)) else { continue };
                let per_call =
                    |time: Weight| (time.value as f64 * MatchedWork::PARTS as f64 / parts as f64, time.count);
                count.per_call = Some([cost.own, cost.total].map(per_call));
            }
        }
        Some(counts)
    }

    fn calls_by_row(&self, counted: &Self) -> HashMap<Frame, u64> {
        let of_functions = own_values(counted);
        let waits = self.weighted().filter_map(|(stack, _)| {
            let (_, waiter, wait) = self.named_wait(stack)?;
            Some((wait, *of_functions.get(waiter)?))
        });
        waits.chain(of_functions.iter().map(|(&frame, &calls)| (frame.clone(), calls))).collect()
    }
}

fn own_values(profile: &Profile) -> HashMap<&Frame, u64> {
    let mut sums = HashMap::<_, u64>::default();
    for (stack, weight) in profile.weighted().filter(|(_, weight)| weight.value > 0) {
        if let Some((_, leaf)) = profile.stacks.pop(stack) {
            let sum = sums.entry(&profile.frames[leaf.frame]).or_default();
            *sum = sum.saturating_add(weight.value);
        }
    }
    sums
}
