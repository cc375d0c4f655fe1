//! Splits CPU time among the parts of PHP's runtime, by the C frames of each stack.

mod classify;
mod extensions;
mod part;
mod symbols;

use std::cmp::Reverse;

use foldhash::HashMap;

pub use self::part::RuntimePart;
use crate::model::{FrameId, Profile, Weight};

#[derive(Clone, Copy, Debug)]
pub struct PartCost<'a> {
    pub part: RuntimePart<'a>,
    pub own: Weight,
    /// How much of that ran in code with no name, and is known only by its caller.
    pub inferred: Weight,
    /// The leaf that took the most.
    pub costliest: FrameId,
}

/// Whether the view has anything to go by.
pub fn has_native_frames(profile: &Profile) -> bool {
    profile.frames.iter().any(|(_, frame)| frame.home().is_some())
}

/// Each stack counts once. The costliest part comes first, and what couldn't be attributed last.
pub fn part_costs(profile: &Profile) -> Vec<PartCost<'_>> {
    let mut costs = HashMap::default();
    let mut leaves = HashMap::<_, Weight>::default();
    for (stack, weight) in profile.weighted() {
        let Some((_, leaf)) = profile.stacks.pop(stack) else { continue };
        let (part, is_inferred) =
            classify::classify(profile.stacks.leaf_first(stack).map(|site| &profile.frames[site.frame]));
        let cost = costs.entry(part).or_insert(PartCost {
            part,
            own: Weight::default(),
            inferred: Weight::default(),
            costliest: leaf.frame,
        });
        cost.own += weight;
        if is_inferred {
            cost.inferred += weight;
        }
        let most = leaves.get(&(part, cost.costliest)).map_or(0, |most| most.value);
        let sum = leaves.entry((part, leaf.frame)).or_default();
        *sum += weight;
        if sum.value > most {
            cost.costliest = leaf.frame;
        }
    }
    let mut costs: Vec<_> = costs.into_values().collect();
    costs.sort_by_key(|cost| (matches!(cost.part, RuntimePart::Unattributed(_)), Reverse(cost.own.value), cost.part));
    costs
}
