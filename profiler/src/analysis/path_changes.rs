//! What changed on each call path of a comparison, over all of it and for single routes.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::checkout::relocated;
use super::diff::{Diff, FunctionChange};
use super::functions::own_and_total;
use super::noise::{Difference, ErrorModel, SignificanceTest};
use super::traffic::RouteChange;
use crate::model::{Dictionary, Frame, FrameId, Profile, StackId, Text, Weight};

/// The stacks of both sides, matched by the names of their frames.
pub struct Paths<'a> {
    diff: &'a Diff,
    pub names: Dictionary,
    by_name: HashMap<Text, FrameId>,
    /// By side, what each stack of its routes is in `names`.
    of_routes: [Vec<StackId>; 2],
}

pub struct PathChanges {
    /// By side, each path's own cost for a request, a second or a run.
    pub costs: [Vec<(StackId, f64)>; 2],
    /// The paths whose cost, callees included, has changed by more than noise.
    pub significant: Vec<StackId>,
    pub whole: Difference,
    pub functions: Vec<FunctionChange>,
}

type Weights = BTreeMap<StackId, Weight>;

impl<'a> Paths<'a> {
    pub fn new(diff: &'a Diff) -> Self {
        let mut paths =
            Self { diff, names: Dictionary::default(), by_name: HashMap::default(), of_routes: Default::default() };
        // The later side goes first, so that a function has the file and the line that it has now.
        for (side, moved) in [(1, None), (0, diff.moved.as_ref())] {
            if let Some(outside) = &diff.sides[side].outside {
                paths.of_routes[side] = paths.add(outside, moved);
            }
        }
        paths
    }

    pub fn overall(&mut self) -> PathChanges {
        let diff = self.diff;
        let [after, before] = [1, 0].map(|side| {
            let profile = diff.profiles()[side];
            weights(profile.weighted(), &self.add(profile, None))
        });
        let changes = self.changes(&[before, after], diff.exposures, diff.sampling, diff.whole);
        PathChanges { functions: diff.functions.clone(), ..changes }
    }

    pub fn of_route(&self, route: &RouteChange<'_>) -> PathChanges {
        let metric = self.diff.sides[1].profile.metric;
        let sides = [0, 1].map(|side| weights(route.rows[side].costs.of(metric), &self.of_routes[side]));
        let requests = route.rows.map(|row| row.count() as f64);
        let sampling = [ErrorModel::Counted; 2];

        let Dictionary { stacks, frames, .. } = &self.names;
        let [before, after] = sides.each_ref().map(|side| {
            own_and_total(stacks, side.iter().map(|(&stack, &weight)| (stack, weight)), frames.len(), FrameId::index)
        });
        let pairs = before.iter().zip(&after).map(|(old, new)| [[old[0], new[0]], [old[1], new[1]]]);
        let test = SignificanceTest::new(requests, sampling, wholes(&sides), pairs.clone().flatten());
        let costly = frames.iter().zip(pairs).filter(|(_, [_, total])| *total != [Weight::default(); 2]);
        let functions = costly.map(|((_, frame), [own, total])| FunctionChange {
            name: frame.name.to_string(),
            own: test.change(own),
            total: test.change(total),
        });
        PathChanges { functions: functions.collect(), ..self.changes(&sides, requests, sampling, route.cost) }
    }

    /// With no functions.
    fn changes(
        &self,
        sides: &[Weights; 2],
        exposures: [f64; 2],
        sampling: [ErrorModel; 2],
        whole: Difference,
    ) -> PathChanges {
        let mut totals = HashMap::<StackId, [Weight; 2]>::default();
        for (side, weights) in sides.iter().enumerate() {
            for (&leaf, &weight) in weights {
                let mut stack = leaf;
                while let Some((caller, _)) = self.names.stacks.pop(stack) {
                    totals.entry(stack).or_default()[side] += weight;
                    stack = caller;
                }
            }
        }
        let test = SignificanceTest::new(exposures, sampling, wholes(sides), totals.values().copied());
        let changed = totals.into_iter().filter(|&(_, pair)| test.change(pair).significant).map(|(stack, _)| stack);
        let mut significant: Vec<_> = changed.chain(whole.significant.then_some(StackId::EMPTY)).collect();
        significant.sort_unstable();
        let costs = [0, 1].map(|side| {
            sides[side].iter().map(|(&stack, weight)| (stack, weight.value as f64 / exposures[side])).collect()
        });
        PathChanges { costs, significant, whole, functions: Vec::new() }
    }

    /// What each of a profile's stacks is here. A wait is named by its function, as in a table.
    fn add(&mut self, profile: &Profile, moved: Option<&(String, String)>) -> Vec<StackId> {
        let Self { names, by_name, .. } = self;
        let mut frame_of = |frame: &Frame| {
            let frame = moved.map_or_else(|| frame.clone(), |moved| relocated(frame, moved));
            *by_name.entry(frame.name.clone()).or_insert_with(|| names.frames.intern(frame))
        };
        let frames: Vec<_> = profile.frames.iter().map(|(_, frame)| frame_of(frame)).collect();
        let mut stacks = vec![StackId::EMPTY; profile.stacks.len()];
        for (stack, caller, site) in profile.stacks.iter() {
            let frame = profile.named_wait(stack).map_or(frames[site.frame.index()], |(.., wait)| frame_of(&wait));
            stacks[stack.index()] = names.stacks.push(stacks[caller.index()], frame.into());
        }
        stacks
    }
}

fn weights(own: impl Iterator<Item = (StackId, Weight)>, paths: &[StackId]) -> Weights {
    let mut weights = Weights::new();
    for (stack, weight) in own {
        *weights.entry(paths[stack.index()]).or_default() += weight;
    }
    weights
}

fn wholes(sides: &[Weights; 2]) -> [Weight; 2] {
    sides.each_ref().map(|side| side.values().copied().sum())
}
