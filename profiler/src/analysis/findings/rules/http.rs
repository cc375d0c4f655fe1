//! HTTP calls that are made one after another.

use crate::analysis::findings::evidence::{Impact, Review, STATEMENT_WIDTH, Share};
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Finding};
use crate::model::words::shortened;
use crate::model::{CallKind, Metric, StackId};

/// Their statements are named up to this many.
const NAMED: usize = 3;

pub fn in_series(review: &mut Review<'_>) -> Vec<Finding> {
    let costs =
        |workload: &Workload| workload.in_series.of(Metric::Io).map(|(stack, weight)| ((), stack, weight)).collect();
    let Some(((), impact)) = review.gather(Accuracy::Measured, costs, |(), _| true).pop() else { return Vec::new() };

    let is_http =
        |&(stack, _): &(StackId, _)| review.names.leaf(stack).and_then(|leaf| leaf.call_kind()) == Some(CallKind::Http);
    let all_of = |share: &Share<'_>| share.workload.costs.of(Metric::Io).filter(is_http).collect();
    let all = impact.shares.iter().map(|share| Share::new(share.workload, all_of(share))).collect();
    let Some(all) = Impact::new(all, Accuracy::Measured) else { return Vec::new() };
    let mut statements = Vec::new();
    for leaf in all.stacks().filter_map(|(stack, _)| review.names.leaf(stack)) {
        let text = shortened(&leaf.name, STATEMENT_WIDTH / 2);
        if !statements.contains(&text) && statements.len() < NAMED {
            statements.push(text);
        }
    }
    let title = format!("HTTP calls are made one after another, {}", all.how_often(all.total().count));
    let evidence = format!("They include {}. The cost is the time of all but the longest.", statements.join(", "));
    let fix = "Send those that don't depend on each other at once, with curl_multi or Guzzle's promises.";
    let finding = impact.finding("http-in-series", title, review.caller(&impact), evidence, fix);
    // Where one call takes most of the time, that it is slow is the greater news.
    let is_even = impact.total().value >= all.total().value / 3;
    review.explain_callers(if is_even { &all } else { &impact });
    vec![finding]
}
