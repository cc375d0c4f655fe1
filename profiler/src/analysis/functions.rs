//! Costs by function.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{FrameId, Profile, StackId, Stacks, Weight};

#[derive(Clone, Copy, Debug)]
pub struct FunctionCost {
    pub frame: FrameId,
    /// While the function itself was running.
    pub own: Weight,
    /// While it was anywhere on the stack; recursion counts once.
    pub total: Weight,
}

/// Every function that has a cost, the highest own cost first.
pub fn function_costs(profile: &Profile) -> Vec<FunctionCost> {
    let sums = own_and_total(&profile.stacks, profile.weighted(), profile.frames.len(), FrameId::index);
    let mut costs: Vec<_> =
        profile.frames.iter().zip(sums).map(|((frame, _), [own, total])| FunctionCost { frame, own, total }).collect();
    costs.retain(|cost| !cost.total.is_zero());
    costs.sort_by_key(|cost| {
        let name = &profile.frames[cost.frame].name;
        (Reverse(cost.own.value), Reverse(cost.total.value), name)
    });
    costs
}

/// The own and the total cost of each of `count` groups of frames. A stack counts once in a group's total.
pub(super) fn own_and_total(
    stacks: &Stacks,
    weighted: impl Iterator<Item = (StackId, Weight)>,
    count: usize,
    group_of: impl Fn(FrameId) -> usize,
) -> Vec<[Weight; 2]> {
    let mut sums = vec![[Weight::default(); 2]; count];
    let mut counted_for = vec![StackId::EMPTY; count];
    for (stack, weight) in weighted {
        for (depth, site) in stacks.leaf_first(stack).enumerate() {
            let group = group_of(site.frame);
            let [own, total] = &mut sums[group];
            if depth == 0 {
                *own += weight;
            }
            if std::mem::replace(&mut counted_for[group], stack) != stack {
                *total += weight;
            }
        }
    }
    sums
}

/// Splits a function's total cost among the callers of its innermost call, the costliest first.
pub fn callers_of(profile: &Profile, callee: FrameId) -> Vec<(FrameId, Weight)> {
    let mut callers = HashMap::<FrameId, Weight>::default();
    for (stack, weight) in profile.weighted() {
        let caller = (profile.stacks.leaf_first(stack))
            .skip_while(|site| site.frame != callee)
            .find(|site| site.frame != callee);
        if let Some(site) = caller {
            *callers.entry(site.frame).or_default() += weight;
        }
    }
    let mut callers: Vec<_> = callers.into_iter().collect();
    callers.sort_by_key(|&(frame, weight)| (Reverse(weight.value), frame));
    callers
}
