//! N+1: a statement that is sent once for each turn of a loop.

use super::STATEMENT_WIDTH;
use crate::analysis::calls::{caller_of, is_library};
use crate::analysis::findings::evidence::Review;
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Finding, Place};
use crate::analysis::origin::{is_dispatcher, is_hook_runner};
use crate::analysis::owners::Owners;
use crate::model::words::shortened;
use crate::model::{CallKind, Frame, FrameKind, Metric, Site, StackId};

pub fn n_plus_one(review: &mut Review<'_>) -> Vec<Finding> {
    let names = review.names;
    let mut owners = Owners::default();
    let costs = |workload: &Workload| {
        let mendable = workload.looped.of(Metric::Io).filter(|&(stack, _)| !owners.is_core(names, stack));
        let keyed = mendable.filter_map(|(stack, weight)| {
            let site = looping_line(review, stack)?;
            Some(((names.stacks.pop(stack)?.1.frame, site.frame, site.line), stack, weight))
        });
        keyed.collect()
    };
    let mut found = Vec::new();
    for ((statement, ..), impact) in review.gather(Accuracy::Measured, costs, |_, _| true) {
        let statement = &names.frames[statement];
        let (noun, fix) = match statement.call_kind() {
            Some(CallKind::Sql) if statement.name.get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("SELECT")) => {
                ("query", "Fetch all the rows before the loop, in one query: with IN (...), a join, or eager loading.")
            }
            Some(CallKind::Sql) => ("statement", "Collect the rows in the loop, and write them in one statement."),
            _ => ("cache call", "Send the keys together: with MGET, getMulti(), or a pipeline."),
        };
        let title = format!("N+1: a loop makes one {noun} {}", impact.how_often(impact.total().count));
        let turns = impact.shares.iter().flat_map(|share| {
            share.stacks.iter().filter_map(|(stack, _)| share.workload.most_turns.get(stack).copied())
        });
        let place = review.line(&impact, |stack| looping_line(review, stack));
        let sender = match (review.caller(&impact), &place) {
            (Place::Line(sender), Place::Line(looping)) if sender != *looping => format!(", from {sender}"),
            _ => String::new(),
        };
        let text = shortened(&statement.name, STATEMENT_WIDTH);
        let evidence = format!("{text} ran up to {} times in one go{sender}.", turns.max().unwrap_or(0));
        found.push(impact.finding("n-plus-one", title, place, evidence, fix));
        review.explain_callers(&impact);
    }
    found
}

/// The innermost line of the application's that is in a loop, or that has a library loop for it. Failing that, it is
/// the line that made the call.
fn looping_line(review: &Review<'_>, stack: StackId) -> Option<Site> {
    let names = review.names;
    let caller = caller_of(stack, names)?;
    let is_in_framework = is_library(&names.frames[caller.frame]);
    let mut is_looped_for = false;
    for site in names.stacks.leaf_first(stack).skip_while(|&site| site != caller) {
        let frame = &names.frames[site.frame];
        let is_loop = review.evidence.loops.contains(&site) || iterates(frame);
        if is_dispatcher(frame) || is_hook_runner(frame) && is_in_framework {
            break;
        }
        if frame.has_source() && (is_in_framework || !is_library(frame)) && (is_loop || is_looped_for) {
            return Some(site);
        }
        // A hook's loop is over its callbacks, and so isn't the one that repeats this.
        is_looped_for |= is_loop && !is_hook_runner(frame);
    }
    Some(caller)
}

/// Whether it is a built-in that calls back for each element.
fn iterates(frame: &Frame) -> bool {
    let name = &*frame.name;
    frame.kind == FrameKind::Internal
        && (name.starts_with("array_")
            || name.starts_with("iterator_")
            || name.ends_with("sort")
            || name.contains("_callback"))
}
