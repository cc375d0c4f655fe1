//! N+1: a statement that is sent once for each turn of a loop.

use crate::analysis::findings::evidence::{Review, STATEMENT_WIDTH};
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Finding, Place};
use crate::analysis::owners::Owners;
use crate::model::words::shortened;
use crate::model::{CallKind, Frame, Metric};

/// These only go with the statements of a transaction, which answer for its loop.
const BRACKETS: [&str; 5] = ["BEGIN", "START", "SAVEPOINT", "RELEASE", "SET"];

pub fn n_plus_one(review: &mut Review<'_>) -> Vec<Finding> {
    let names = review.names;
    let loops = &review.evidence.loops;
    let is_bracket = |statement: &Frame| BRACKETS.iter().any(|verb| statement.is_sql(verb));
    let mut owners = Owners::default();
    let costs = |workload: &Workload| {
        let mendable = workload.looped.of(Metric::Io).filter(|&(stack, _)| !owners.is_core(names, stack));
        let keyed = mendable.filter_map(|(stack, weight)| {
            let site = loops.line(stack, names).filter(|_| !names.leaf(stack).is_some_and(is_bracket))?;
            Some(((names.stacks.pop(stack)?.1.frame, site.frame, site.line), stack, weight))
        });
        keyed.collect()
    };
    let mut found = Vec::new();
    for ((statement, ..), impact) in review.gather(Accuracy::Measured, costs, |_, _| true) {
        let statement = &names.frames[statement];
        let (noun, fix) = match statement.call_kind() {
            _ if statement.is_sql("SELECT") => {
                ("query", "Fetch all the rows before the loop, in one query: with IN (...), a join, or eager loading.")
            }
            _ if statement.is_sql("COMMIT") => ("commit", "Put one transaction around the whole loop."),
            Some(CallKind::Sql) => ("statement", "Collect the rows in the loop, and write them in one statement."),
            _ => ("cache call", "Send the keys together: with MGET, getMulti(), or a pipeline."),
        };
        let title = format!("N+1: a loop makes one {noun} {}", impact.how_often(impact.total().count));
        let turns = impact.shares.iter().flat_map(|share| {
            share.stacks.iter().filter_map(|(stack, _)| share.workload.most_turns.get(stack).copied())
        });
        let place = review.line(&impact, |stack| loops.line(stack, names));
        let sender = match (review.caller(&impact), &place) {
            (Place::Line(sender), Place::Line(looping)) if sender != *looping => format!(", from {sender}"),
            _ => String::new(),
        };
        let text = shortened(&statement.name, STATEMENT_WIDTH);
        // Stacks don't say which of several loops has the most turns.
        let outer = review.line(&impact, |stack| loops.lines(stack, names).get(1).copied());
        let outer =
            if let Place::Line(line) = outer { format!(" The next loop out is at {line}.") } else { String::new() };
        let evidence = format!("{text} ran up to {} times in one go{sender}.{outer}", turns.max().unwrap_or(0));
        found.push(impact.finding("n-plus-one", title, place, evidence, fix));
        review.explain_callers(&impact);
    }
    found
}
