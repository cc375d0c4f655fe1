//! Where most of a route's cost lies. The costliest single stack would say little of a large application, where no
//! stack has 1%.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Costs;
use crate::analysis::origin::is_hook_runner;
use crate::analysis::owners::{Owner, Owners};
use crate::analysis::waiting::RUN_QUEUE;
use crate::model::{Dictionary, FrameId, Metric, StackId, Stacks, Text};

/// The path goes on while a callee has at least one part in this many of the route's cost.
const HOT_SHARE: u64 = 5;

#[derive(Debug, Default)]
pub struct HottestPath {
    /// The outermost first, each with whether it is the user's own code.
    pub frames: Vec<(Text, bool)>,
    /// The cost beneath the last.
    pub cost: u64,
    /// Of the innermost frame that is the user's own.
    pub owner: Option<Owner>,
}

/// A stack with its weight. Each frame has the stack that it is the leaf of, if it is the user's own.
type Weighed = (Vec<(FrameId, Option<StackId>)>, u64);

impl Costs {
    /// A framework reaches the same function of the user's in many ways, none of which need be hot. So the path first
    /// follows the user's own frames alone, and then whatever the last of those calls.
    pub fn hottest_path(&self, metric: Metric, names: &Dictionary, owners: &mut Owners) -> HottestPath {
        let least = self.total(metric).value.div_ceil(HOT_SHARE).max(1);
        let stacks: Vec<Weighed> =
            self.of(metric).map(|(stack, weight)| (frames_of(stack, names, owners), weight.value)).collect();
        let is_own = |(_, own): &&(FrameId, Option<StackId>)| own.is_some();

        // A theme's template is on every stack, and would keep a plugin that is reached in two ways from being seen.
        let innermost =
            stacks.iter().map(|(frames, value)| (frames.iter().rfind(is_own).map(|&(frame, _)| frame), *value));
        let (hottest, _) = follow(innermost, least, names);
        let is_under_hottest =
            |(frames, _): &&Weighed| frames.iter().rfind(is_own).map(|(frame, _)| frame) == hottest.first();
        let (stacks, own) = if hottest.is_empty() {
            let own_frames =
                stacks.iter().map(|(frames, value)| (frames.iter().filter(is_own).map(|&(frame, _)| frame), *value));
            let (own, _) = follow(own_frames, least, names);
            (stacks.iter().collect::<Vec<_>>(), own)
        } else {
            let stacks: Vec<_> = stacks.iter().filter(is_under_hottest).collect();
            let callers = stacks
                .iter()
                .map(|(frames, value)| (frames.iter().rev().filter(is_own).map(|&(frame, _)| frame), *value));
            let (mut own, _) = follow(callers, least, names);
            own.reverse();
            (stacks, own)
        };

        let mut last_own = None;
        let mut tails = Vec::new();
        for (frames, value) in stacks {
            let start = match own.last() {
                None => 0,
                Some(last) => match frames.iter().rposition(|(frame, _)| frame == last) {
                    Some(index) => index + 1,
                    None => continue,
                },
            };
            last_own = last_own.max(start.checked_sub(1).and_then(|index| frames[index].1));
            tails.push((frames[start..].iter().map(|&(frame, _)| frame), *value));
        }
        let (tail, cost) = follow(tails, least, names);
        let named = |frames: Vec<FrameId>, is_own| {
            frames.into_iter().map(move |frame| (names.frames[frame].name.clone(), is_own))
        };
        let owner = last_own.map(|stack| owners.of(names, stack)).map(|owner| owners.table[owner].clone());
        HottestPath { frames: named(own, true).chain(named(tail, false)).collect(), cost, owner }
    }
}

/// The root first.
fn frames_of(mut stack: StackId, names: &Dictionary, owners: &mut Owners) -> Vec<(FrameId, Option<StackId>)> {
    let mut frames = Vec::new();
    while let Some((caller, site)) = names.stacks.pop(stack) {
        if !is_hook_runner(&names.frames[site.frame]) {
            frames.push((site.frame, owners.is_own(names, stack).then_some(stack)));
        }
        stack = caller;
    }
    frames.reverse();
    frames
}

/// Follows the costliest next frame from the start, while it has `least`. Gives the frames, and the cost under the last.
///
/// Time in the run queue stays with its function, whose share would otherwise shrink on a busy host.
fn follow(
    stacks: impl IntoIterator<Item = (impl IntoIterator<Item = FrameId>, u64)>,
    least: u64,
    names: &Dictionary,
) -> (Vec<FrameId>, u64) {
    let mut paths = Stacks::default();
    let mut totals = vec![0u64];
    for (frames, value) in stacks {
        totals[0] = totals[0].saturating_add(value);
        frames.into_iter().fold(StackId::EMPTY, |caller, frame| {
            let path = paths.push(caller, frame.into());
            totals.resize(paths.len(), 0);
            totals[path.index()] = totals[path.index()].saturating_add(value);
            path
        });
    }
    let mut hot: Vec<_> = paths.iter().filter(|(path, ..)| totals[path.index()] >= least).collect();
    hot.retain(|(.., site)| &*names.frames[site.frame].name != RUN_QUEUE);
    hot.sort_by_key(|&(path, _, site)| (Reverse(totals[path.index()]), site.frame));
    let callees: HashMap<_, _> = hot.into_iter().rev().map(|(path, caller, site)| (caller, (path, site))).collect();
    let mut at = StackId::EMPTY;
    let mut frames = Vec::new();
    while let Some(&(path, site)) = callees.get(&at) {
        frames.push(site.frame);
        at = path;
    }
    (frames, totals[at.index()])
}
