//! Tells the line that a statement belongs to from a helper that sends every statement.

use foldhash::HashMap;

use super::evidence::Review;
use crate::analysis::calls::{caller_of, is_library};
use crate::model::{CallKind, Dictionary, FrameId, Metric, Site, StackId};

pub struct Senders<'a> {
    names: &'a Dictionary,
    /// For each line, the one statement that is sent from under it; `None` if there are several.
    statements: HashMap<Site, Option<FrameId>>,
}

impl<'a> Senders<'a> {
    pub fn of(review: &Review<'a>) -> Self {
        let names = review.names;
        let mut statements = HashMap::default();
        for (stack, _) in review.evidence.workloads.iter().flat_map(|workload| workload.costs.of(Metric::Io)) {
            let Some((callers, leaf)) = names.stacks.pop(stack) else { continue };
            if names.frames[leaf.frame].call_kind() == Some(CallKind::Other) {
                continue;
            }
            for site in names.stacks.leaf_first(callers) {
                statements.entry(site).or_insert(Some(leaf.frame)).take_if(|known| *known != leaf.frame);
            }
        }
        Self { names, statements }
    }

    /// The innermost line of the application's that sends nothing else, or failing that its innermost line.
    pub fn line(&self, stack: StackId) -> Option<Site> {
        let caller = caller_of(stack, self.names)?;
        let is_own = |site: &Site| {
            let frame = &self.names.frames[site.frame];
            frame.has_source() && !is_library(frame)
        };
        let outwards = self.names.stacks.leaf_first(stack).skip_while(|&site| site != caller);
        let sends_one = |site: &Site| self.statements.get(site).is_some_and(Option::is_some);
        outwards.take_while(is_own).find(sends_one).or(Some(caller))
    }
}
