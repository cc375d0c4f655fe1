//! Lays out the calls, and folds those that repeat. A loop may make several calls each time round.

use super::between::{self, Sighting};
use super::step::{Span, Step};
use crate::model::{Dictionary, StackId};

/// The most calls that one turn of a loop can have.
const LONGEST_TURN: usize = 8;

/// When it was, its stack, and 0 if it only adds time to an earlier call.
pub type Call = (Span, StackId, u64);

/// `calls` and `sightings` are in time order.
pub fn steps(whole: Span, calls: &[Call], sightings: &[Sighting], names: &Dictionary) -> Vec<Step> {
    let singles: Vec<_> = calls
        .iter()
        .filter_map(|&(span, stack, count)| Some((Step { count, ..Step::call(span, stack, names)? }, stack)))
        .collect();
    let mut steps = Vec::new();
    let mut now = whole.start;
    let mut last_stack = None;
    let mut rest = &singles[..];
    while let Some((first, first_stack)) = rest.first() {
        let around = last_stack.map(|last| [last, *first_stack]);
        steps.extend(between::steps(Span { start: now, end: first.span.start }, sightings, around, whole, names));
        now = now.max(first.span.start);

        let (turn, length) = longest_run(rest, whole);
        let (run, after) = rest.split_at(length);
        steps.extend((0..turn).filter_map(|place| folded(run.iter().skip(place).step_by(turn).map(|(step, _)| step))));
        let mut gaps = Vec::new();
        for (step, _) in run {
            gaps.extend(Some(Span { start: now, end: step.span.start }).filter(|gap| gap.length() > 0));
            now = now.max(step.span.end);
        }
        last_stack = run.last().map(|&(_, stack)| stack);
        steps.extend(between::in_loop(&gaps, sightings, last_stack.map(|last| [*first_stack, last]), names));
        rest = after;
    }
    steps.extend(between::steps(Span { start: now, end: whole.end }, sightings, None, whole, names));
    steps
}

/// Of the calls at the start: how many make one turn, and how many repeat that turn. Both are 1 if none does.
fn longest_run(calls: &[(Step, StackId)], whole: Span) -> (usize, usize) {
    let is_same = |&((a, a_stack), (b, b_stack)): &(&(Step, StackId), &(Step, StackId))| {
        // Like calls from different stacks may be no loop, and must not hide what PHP did between them.
        let is_far = Span { start: a.span.end, end: b.span.start }.is_notable_in(whole);
        (&a.text, &a.peer, a.caller) == (&b.text, &b.peer, b.caller) && (a_stack == b_stack || !is_far)
    };
    let runs = (1..=LONGEST_TURN.min(calls.len() / 2)).filter_map(|turn| {
        let turns = 1 + calls.iter().zip(&calls[turn..]).take_while(is_same).count() / turn;
        (turns > 1).then_some((turn, turn * turns))
    });
    // Of runs that are as long as each other, the one with the shortest turn.
    runs.rev().max_by_key(|&(_, length)| length).unwrap_or((1, 1))
}

fn folded<'a>(mut repeats: impl Iterator<Item = &'a Step>) -> Option<Step> {
    let mut all = repeats.next()?.clone();
    for repeat in repeats {
        all.span.end = all.span.end.max(repeat.span.end);
        all.length = all.length.saturating_add(repeat.length);
        all.count = all.count.saturating_add(repeat.count);
    }
    Some(all)
}
