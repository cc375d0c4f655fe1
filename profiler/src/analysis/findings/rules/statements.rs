//! Calls to other servers that are needless or slow.

use std::time::Duration;

use crate::analysis::findings::evidence::{Review, STATEMENT_WIDTH, Share};
use crate::analysis::findings::senders::Senders;
use crate::analysis::findings::workload::Workload;
use crate::analysis::findings::{Accuracy, Basis, Finding};
use crate::analysis::owners::Owners;
use crate::model::words::{count, shortened};
use crate::model::{CallKind, FrameId, Metric, SQLITE, StackId, Text, Unit, Weight};

/// In nanoseconds: a statement is slow if its mean is this, over at least three calls; or ten times this, over any.
const SLOW: u64 = 10_000_000;
/// These wait for work to come, and are meant to be slow.
const BLOCKING: [&str; 6] = ["BLPOP", "BRPOP", "BLMOVE", "BZPOP", "XREAD", "SUBSCRIBE"];
/// Connecting is worth mending if it takes this long, or this share of a quick request.
const COSTLY_CONNECTING: (Duration, f64) = (Duration::from_millis(1), 0.2);

pub fn repeated(review: &mut Review<'_>) -> Vec<Finding> {
    let mut found = Vec::new();
    let senders = Senders::of(review);
    let mut owners = Owners::default();
    let costs = |workload: &Workload| {
        let mut costs = by_statement(review, workload.repeated.of(Metric::Io));
        costs.retain(|&(_, stack, _)| !owners.is_core(review.names, stack));
        costs
    };
    for (statement, impact) in review.gather(Accuracy::Measured, costs, |_, _| true) {
        let statement = &review.names.frames[statement];
        let noun = if statement.call_kind() == Some(CallKind::Sql) { "query" } else { "cache call" };
        let title = format!("A {noun} is made again with the same values, {}", impact.how_often(impact.total().count));
        let text = shortened(&statement.name, STATEMENT_WIDTH);
        let evidence = format!("{text} had been answered already, with no write in between.");
        let looping = |stack| review.evidence.loops.lines(stack, review.names).first().copied();
        let place = review.line(&impact, |stack| looping(stack).or_else(|| senders.line(stack)));
        let fix = "Keep the first result for the rest of the request, in a variable or a property.";
        found.push(impact.finding("repeated-query", title, place, evidence, fix));
        review.explain_callers(&impact);
    }
    found
}

pub fn slow(review: &mut Review<'_>) -> Vec<Finding> {
    let names = review.names;
    let senders = Senders::of(review);
    let is_slow = |&statement: &FrameId, share: &Share<'_>| {
        let statement = &names.frames[statement];
        let Weight { value, count } = lengths(share);
        let is_slow = match value.checked_div(count) {
            Some(mean) => mean >= if count >= 3 { SLOW } else { 10 * SLOW },
            // SQLite's time is drawn from samples, and has no count.
            None => &*statement.file == SQLITE && value >= 10 * SLOW && share.time() >= Duration::from_nanos(SLOW),
        };
        is_slow
            && statement.call_kind() != Some(CallKind::Other)
            && !BLOCKING.iter().any(|verb| statement.name.starts_with(verb))
    };
    let costs = |workload: &Workload| {
        let mut costs = by_statement(review, workload.waits_for_calls());
        costs.retain(|&(_, stack, _)| !review.is_explained(stack));
        costs
    };
    let mut found = Vec::new();
    for (statement, impact) in review.gather(Accuracy::Measured, costs, is_slow) {
        let statement = &names.frames[statement];
        let (noun, fix) = match statement.call_kind() {
            Some(CallKind::Sql) => (
                "query",
                "Run EXPLAIN on it, and add the index that it lacks. If it is usually quick, look for a lock.",
            ),
            Some(CallKind::Http) => ("HTTP call", "Cache its answer, or move it out of the request into a queue."),
            _ => ("cache call", "Fetch less with it, or look at that server's load and its slow log."),
        };
        let total: Weight = impact.shares.iter().map(lengths).sum();
        let text = shortened(&statement.name, STATEMENT_WIDTH);
        let evidence = match total.value.checked_div(total.count).map(|mean| Unit::Nanoseconds.human(mean)) {
            Some(mean) => format!("{text} took a mean of {mean}, over {}.", count(total.count, "call")),
            None => format!("{text} ran in SQLite."),
        };
        let place = review.line(&impact, |stack| senders.line(stack));
        let mut finding = impact.finding("slow-statement", format!("One {noun} is slow"), place, evidence, fix);
        if let Some(cost) = finding.cost.as_mut().filter(|_| total.count == 0) {
            cost.accuracy = Accuracy::Sampled;
        }
        found.push(finding);
        review.explain_callers(&impact);
    }
    found
}

/// The sum of the calls' own lengths, which is more than they cost if they overlap.
fn lengths(share: &Share<'_>) -> Weight {
    let overlaps = share.stacks.iter().map(|&(stack, _)| Weight { value: share.workload.overlap_of(stack), count: 0 });
    overlaps.chain([share.total]).sum()
}

pub fn reconnecting(review: &mut Review<'_>) -> Vec<Finding> {
    let names = review.names;
    let costs = |workload: &Workload| {
        let peer = |stack| names.leaf(stack).filter(|step| step.is_connecting()).map(|step| step.file.clone());
        workload.waits_for_calls().filter_map(|(stack, weight)| Some((peer(stack)?, stack, weight))).collect()
    };
    let is_habit = |_: &Text, share: &Share<'_>| {
        let Workload { basis, runs, .. } = *share.workload;
        let (least_time, least_share) = COSTLY_CONNECTING;
        // A script has to connect once.
        let least = if basis == Basis::Request { (runs - runs / 5).max(3) } else { 10 * runs };
        share.total.count >= least && (share.time() >= least_time || share.reaches(least_share, Accuracy::Measured))
    };
    let mut found = Vec::new();
    for (peer, impact) in review.gather(Accuracy::Measured, costs, is_habit) {
        let function = impact.stacks().next().and_then(|(stack, _)| review.frames(stack).nth(1));
        let title = format!("PHP connects to {peer} anew, {}", impact.how_often(impact.total().count));
        let evidence = "The cost is that of connecting, with any TLS handshake and logging in.".to_owned();
        let fix = way_to_keep_open(function.map_or("", |function| &function.name));
        found.push(impact.finding("reconnecting", title, review.caller(&impact), evidence, fix));
        review.explain_callers(&impact);
    }
    found
}

/// By the built-in that connects.
fn way_to_keep_open(function: &str) -> &'static str {
    const WAYS: [(&str, &str); 6] = [
        ("mysqli", "Keep the connection between requests, by putting p: before the host's name."),
        ("PDO", "Keep the connection between requests, with PDO::ATTR_PERSISTENT."),
        ("pg_", "Keep the connection between requests with pg_pconnect(), or put PgBouncer in between."),
        ("Redis", "Keep the connection between requests, with pconnect()."),
        ("Memcached", "Keep the connection between requests, by giving new Memcached() a persistent id."),
        ("curl_", "Use one curl handle for all the calls to it, or a local proxy that keeps connections open."),
    ];
    let way = WAYS.iter().find(|(start, _)| function.starts_with(start));
    way.map_or("Use the client's persistent connections, or a local proxy that keeps them open.", |&(_, way)| way)
}

fn by_statement(
    review: &Review<'_>,
    calls: impl Iterator<Item = (StackId, Weight)>,
) -> Vec<(FrameId, StackId, Weight)> {
    let statement = |stack| Some(review.names.stacks.pop(stack)?.1.frame);
    calls.filter_map(|(stack, weight)| Some((statement(stack)?, stack, weight))).collect()
}
