//! Code that takes a large share of the time: a plugin, a package, a function, the cycle collector or exceptions.

use std::time::Duration;

use foldhash::HashSet;

use crate::analysis::findings::evidence::{Impact, Review, Share};
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Finding};
use crate::analysis::owners::{Owner, OwnerKind, Owners};
use crate::model::words::percent;
use crate::model::{FrameId, FrameKind, Metric, Site, StackId, Weight};

/// What is worth a finding: a share of a route's time, and a time a request.
const ADD_ON: (f64, Duration) = (0.1, Duration::from_millis(5));
const PACKAGE_OR_FUNCTION: (f64, Duration) = (0.2, Duration::from_millis(10));

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Culprit {
    Owner(Owner),
    Function(FrameId),
}

pub fn collector(review: &mut Review<'_>) -> Vec<Finding> {
    let costs =
        |workload: &Workload| workload.costs.of(Metric::Gc).map(|(stack, weight)| ((), stack, weight)).collect();
    let Some(((), impact)) = review.gather(Accuracy::Measured, costs, |(), _| true).pop() else { return Vec::new() };
    review.explain_callers(&impact);
    let title = format!("The cycle collector runs {}", impact.how_often(impact.total().count));
    let evidence = "It runs whenever many objects or arrays may be part of a cycle, and visits all that they hold.";
    let fix = "Break the cycles, or call gc_disable() before code that builds many objects and gc_enable() after.";
    let finding = impact.finding("cycle-collector", title, review.caller(&impact), evidence.to_owned(), fix);
    vec![Finding { metric: Some(Metric::Gc), ..finding }]
}

pub fn exceptions(review: &mut Review<'_>) -> Vec<Finding> {
    let names = review.names;
    let thrown = |workload: &'_ Workload| workload.costs.of(Metric::Exceptions).collect::<Vec<_>>();
    let throws = review.evidence.workloads.iter().flat_map(thrown);
    let lines: HashSet<Site> = throws.filter_map(|(stack, _)| names.source_of(stack)).collect();
    let is_throwing = |stack| {
        let is_unwinding = |name: &str| ["<VM>::ZEND_HANDLE_EXCEPTION", "<VM>::ZEND_CATCH"].contains(&name);
        let is_on_line = names.source_of(stack).is_some_and(|site| lines.contains(&site));
        !names.is_wait(stack) && (is_on_line || names.leaf(stack).is_some_and(|leaf| is_unwinding(&leaf.name)))
    };
    let Some(impact) = review.gather_time(is_throwing).filter(|_| !lines.is_empty()) else { return Vec::new() };
    let throws = impact.shares.iter().map(|share| Share::new(share.workload, thrown(share.workload)));
    let Some(throws) = Impact::new(throws.collect(), Accuracy::Measured) else { return Vec::new() };
    // A line that does other work, and throws now and then, is not slow for throwing.
    if impact.total().value > throws.total().count.saturating_mul(LONGEST_THROW) {
        return Vec::new();
    }
    review.explain(&impact);
    let class = throws.stacks().next().and_then(|(stack, _)| names.leaf(stack)).map_or("", |leaf| &leaf.name);
    let class = class.trim_start_matches("[throw ").trim_end_matches(']');
    let title = format!("Exceptions are thrown {}", throws.how_often(throws.total().count));
    let evidence = format!("The commonest is {class}. The cost is the CPU time of throwing and catching.");
    let fix = "Test for the case first, or return a value for it; each exception builds a backtrace.";
    vec![impact.finding("exceptions", title, review.line(&throws, |stack| names.source_of(stack)), evidence, fix)]
}

/// In nanoseconds, with a deep backtrace.
const LONGEST_THROW: u64 = 200_000;

pub fn large_shares(review: &mut Review<'_>) -> Vec<Finding> {
    let names = review.names;
    let mut owners = Owners::default();
    let costs = |workload: &Workload| {
        let samples =
            workload.costs.of_time().filter(|&(stack, _)| !names.is_queued(stack) && !review.is_explained(stack));
        samples.filter_map(|(stack, weight)| Some((culprit(review, &mut owners, stack)?, stack, weight))).collect()
    };
    let is_large = |culprit: &Culprit, share: &Share<'_>| {
        let is_add_on = matches!(culprit, Culprit::Owner(owner) if owner.kind.is_add_on());
        let (least_share, least_time) = if is_add_on { ADD_ON } else { PACKAGE_OR_FUNCTION };
        // On a host that is short of CPU, what uses that CPU is all the more worth knowing.
        let queued = share.workload.queued(names).map(|(_, weight)| weight).sum::<Weight>().value;
        let running = 1.0 - percent(queued, share.workload.time) / 100.0;
        share.reaches(least_share * running, Accuracy::Sampled) && share.time() >= least_time
    };
    let faults = review.gather(Accuracy::Sampled, costs, is_large);
    let findings = faults.into_iter().map(|(culprit, impact)| {
        let (id, subject, fix) = match &culprit {
            Culprit::Owner(owner) if owner.kind.is_add_on() => (
                "costly-plugin",
                format!("The {owner}"),
                "Turn it off where it isn't needed, cache its output, or replace it.",
            ),
            Culprit::Owner(owner) => (
                "costly-package",
                format!("The {owner}"),
                "Ask less of it, cache what it gives, or turn its own cache on.",
            ),
            Culprit::Function(frame) => {
                let fix = "Make this line do less, or cache its result; `--focus` with the function's name shows more.";
                ("costly-function", names.frames[*frame].name.to_string(), fix)
            }
        };
        let title = format!("{subject} takes {:.0}% of the time", impact.cost().percent());
        let place = review
            .line(&impact, |stack| owners.own_site(names, stack).or_else(|| entry_line(review, &mut owners, stack)));
        let waiting: Weight =
            impact.stacks().filter(|&(stack, _)| names.is_wait(stack)).map(|(_, weight)| weight).sum();
        let evidence = match percent(waiting.value, impact.total().value) {
            ..10.0 => "That is CPU time, with that of the built-ins and the framework that it calls.".to_owned(),
            99.5.. => "All of that is waiting.".to_owned(),
            share => format!("{share:.0}% of that is waiting, and the rest is CPU time."),
        };
        impact.finding(id, title, place, evidence, fix)
    });
    findings.collect()
}

/// The framework is nothing that its user can mend.
fn culprit(review: &Review<'_>, owners: &mut Owners, stack: StackId) -> Option<Culprit> {
    let owner = owners.of(review.names, stack);
    match owners.table[owner].kind {
        OwnerKind::Framework | OwnerKind::Php | OwnerKind::Thinned => None,
        OwnerKind::Application => {
            let site = owners.own_site(review.names, stack)?;
            let mut callees = review.names.stacks.leaf_first(stack).take_while(|&inner| inner != site);
            // A line that includes the framework's files only starts it.
            let starts_framework = callees.any(|inner| review.names.frames[inner.frame].kind == FrameKind::Script);
            (!starts_framework).then_some(Culprit::Function(site.frame))
        }
        _ => Some(Culprit::Owner(owners.table[owner].clone())),
    }
}

/// The line of the user's own code that has called into a package.
fn entry_line(review: &Review<'_>, owners: &mut Owners, whole: StackId) -> Option<Site> {
    let names = review.names;
    let mut stack = whole;
    while let Some((caller, site)) = names.stacks.pop(stack) {
        let owner = owners.of(names, stack);
        if names.frames[site.frame].has_source() && owners.table[owner].kind == OwnerKind::Application {
            return owners.own_site(names, stack);
        }
        stack = caller;
    }
    names.source_of(whole)
}
