//! Costs by function.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{FrameId, Profile, StackId, Weight};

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
    let mut costs: Vec<_> = (profile.frames.iter())
        .map(|(frame, _)| FunctionCost { frame, own: Weight::default(), total: Weight::default() })
        .collect();
    let mut counted_for = vec![StackId::EMPTY; costs.len()];
    for (stack, weight) in profile.weighted() {
        for (depth, site) in profile.stacks.leaf_first(stack).enumerate() {
            let index = site.frame.index();
            if depth == 0 {
                costs[index].own += weight;
            }
            if std::mem::replace(&mut counted_for[index], stack) != stack {
                costs[index].total += weight;
            }
        }
    }
    costs.retain(|cost| !cost.total.is_zero());
    costs.sort_by_key(|cost| {
        let name = &profile.frames[cost.frame].name;
        (Reverse(cost.own.value), Reverse(cost.total.value), name)
    });
    costs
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
