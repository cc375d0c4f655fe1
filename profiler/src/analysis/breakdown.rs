//! Costs by source line and by package.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::functions::own_and_total;
use super::origin::CodeOrigin;
use crate::model::{FrameId, Metric, Profile, Site, TableOf, Weight};

/// Where each function's own cost arose, the costliest line first.
///
/// A function with no source, such as a built-in, is charged to the line that called it. So is any count of calls.
pub fn hot_lines(profile: &Profile) -> HashMap<FrameId, Vec<(Site, Weight)>> {
    let mut sums = HashMap::default();
    for (stack, weight) in profile.weighted() {
        let leaf = profile.stacks.leaf_first(stack).next();
        let mut sites = profile.stacks.leaf_first(stack).skip((profile.metric == Metric::Calls).into());
        let site = sites.find(|site| profile.frames[site.frame].has_source());
        if let (Some(leaf), Some(site)) = (leaf, site) {
            // Several functions can share a line, as a closure does with its caller.
            let line = (leaf.frame, &profile.frames[site.frame].file, site.line);
            sums.entry(line).or_insert((site, Weight::default())).1 += weight;
        }
    }
    let mut lines = HashMap::<FrameId, Vec<_>>::default();
    for ((function, ..), (site, weight)) in sums {
        lines.entry(function).or_default().push((site, weight));
    }
    for lines in lines.values_mut() {
        lines.sort_by_key(|(site, weight)| (Reverse(weight.value), site.frame, site.line));
    }
    lines
}

#[derive(Clone, Copy, Debug)]
pub struct OriginCost<'a> {
    pub origin: CodeOrigin<'a>,
    /// While its code was running.
    pub own: Weight,
    /// While its code was anywhere on the stack.
    pub total: Weight,
}

/// The application, each Composer package, PHP's built-ins and so on, the highest own cost first.
pub fn origin_costs(profile: &Profile) -> Vec<OriginCost<'_>> {
    let mut origins = TableOf::default();
    let by_frame: Vec<_> = profile.frames.iter().map(|(_, frame)| origins.intern(frame.origin())).collect();
    let sums =
        own_and_total(&profile.stacks, profile.weighted(), origins.len(), |frame| by_frame[frame.index()].index());
    let mut costs: Vec<_> =
        origins.iter().zip(sums).map(|((_, &origin), [own, total])| OriginCost { origin, own, total }).collect();
    // A label that is only ever a root, such as a group, is nobody's code.
    costs.retain(|cost| if cost.origin == CodeOrigin::Label { !cost.own.is_zero() } else { !cost.total.is_zero() });
    costs.sort_by_key(|cost| (Reverse(cost.own.value), Reverse(cost.total.value), cost.origin));
    costs
}
