//! What PHP was doing between two calls. The time is measured, and samples say what it was spent on.

use super::step::{Span, Step, StepKind};
use crate::analysis::calls::caller_of;
use crate::analysis::origin::is_hook_runner;
use crate::analysis::waiting::RUN_QUEUE;
use crate::model::{Dictionary, FrameId, FrameKind, Site, StackId, Text};

/// A sample, or one period of a long wait.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub time: u64,
    pub stack: StackId,
}

/// What makes samples alike: the function that answers for them, and the kind of wait.
type Activity = (Option<FrameId>, Option<FrameId>);

/// Those of one gap. `around` are the stacks of the calls on both sides of it, and `whole` is the request's span.
pub fn steps(gap: Span, all: &[Sighting], around: Option<[StackId; 2]>, whole: Span, names: &Dictionary) -> Vec<Step> {
    if gap.length() == 0 {
        return Vec::new();
    }
    let sightings = within(gap, all);
    // A step ends halfway between its last sample and the next one.
    let border = |index: usize| match (index.checked_sub(1), sightings.get(index)) {
        (None, _) => gap.start,
        (_, None) => gap.end,
        (Some(before), Some(after)) => sightings[before].time.midpoint(after.time),
    };
    let mut cuts = vec![0];
    let mut first = 0;
    for run in activities(sightings, names).chunk_by(Activity::eq) {
        let end = first + run.len();
        if run.len() > 1 && (Span { start: border(first), end: border(end) }).is_notable_in(whole) {
            cuts.extend([first, end]);
        }
        first = end;
    }
    cuts.push(sightings.len());
    cuts.dedup();
    if sightings.is_empty() {
        return vec![step(gap, &[], around, names)];
    }
    let step_of = |cut: &[usize]| {
        step(Span { start: border(cut[0]), end: border(cut[1]) }, &sightings[cut[0]..cut[1]], None, names)
    };
    cuts.windows(2).map(step_of).collect()
}

/// One step for all the gaps between the calls of a loop.
pub fn in_loop(gaps: &[Span], all: &[Sighting], around: Option<[StackId; 2]>, names: &Dictionary) -> Option<Step> {
    let span = Span { start: gaps.first()?.start, end: gaps.last()?.end };
    let sightings: Vec<_> = gaps.iter().flat_map(|&gap| within(gap, all)).copied().collect();
    let length = gaps.iter().map(|gap| gap.length()).sum();
    Some(Step { length, count: gaps.len() as u64, ..step(span, &sightings, around, names) })
}

fn within(gap: Span, all: &[Sighting]) -> &[Sighting] {
    let later = &all[all.partition_point(|sighting| sighting.time <= gap.start)..];
    &later[..later.partition_point(|sighting| sighting.time <= gap.end)]
}

/// A single odd sample takes its neighbours', so that it doesn't cut a long step into short ones.
fn activities(sightings: &[Sighting], names: &Dictionary) -> Vec<Activity> {
    let mut activities: Vec<_> = sightings.iter().map(|sighting| activity(sighting.stack, names)).collect();
    for index in 2..activities.len() {
        if activities[index - 2] == activities[index] {
            activities[index - 1] = activities[index];
        }
    }
    activities
}

fn activity(stack: StackId, names: &Dictionary) -> Activity {
    let stack = without_run_queue(stack, names);
    let wait = names.stacks.pop(stack).filter(|_| names.is_wait(stack)).map(|(_, leaf)| leaf.frame);
    (caller_of(stack, names).map(|site| site.frame), wait)
}

/// A function that waits for a CPU is still what PHP is running.
fn without_run_queue(stack: StackId, names: &Dictionary) -> StackId {
    names
        .stacks
        .pop(stack)
        .filter(|(_, leaf)| &*names.frames[leaf.frame].name == RUN_QUEUE)
        .map_or(stack, |(caller, _)| caller)
}

fn step(span: Span, sightings: &[Sighting], around: Option<[StackId; 2]>, names: &Dictionary) -> Step {
    let sampled = sightings.iter().map(|sighting| without_run_queue(sighting.stack, names));
    let stack = match around {
        // Both calls are in the driver, which isn't what ran between them.
        Some(calls) if sightings.is_empty() => {
            let shared = shared_start(calls, names);
            caller_of(shared, names).and_then(|caller| up_to(shared, caller, names)).unwrap_or_default()
        }
        _ => shared_start(sampled, names),
    };
    let mut frames = names
        .stacks
        .leaf_first(stack)
        .map(|site| &names.frames[site.frame])
        .filter(|frame| frame.call_kind().is_none() && !is_hook_runner(frame));
    let (kind, text) = match (frames.next(), frames.next()) {
        (Some(wait), Some(function)) if wait.kind == FrameKind::Wait => {
            (StepKind::Wait, Text::new(format!("{} {}", function.name, wait.name)))
        }
        (leaf, _) => (StepKind::Php, leaf.map(|leaf| leaf.name.clone()).unwrap_or_default()),
    };
    Step { text, caller: caller_of(stack, names), samples: sightings.len() as u64, ..Step::mark(kind, span) }
}

/// The deepest stack whose functions over three in four of these begin with. Its lines are those of the first such.
fn shared_start(stacks: impl IntoIterator<Item = StackId>, names: &Dictionary) -> StackId {
    let callers = |stack| std::iter::successors(Some(stack), |&stack| Some(names.stacks.pop(stack)?.0)).collect();
    // Each has its root last.
    let mut paths: Vec<Vec<StackId>> = stacks.into_iter().map(callers).collect();
    let least = paths.len() * 3 / 4 + 1;
    let next_function = |path: &Vec<StackId>| Some(names.stacks.pop(*path.last()?)?.1.frame);
    let mut shared = StackId::EMPTY;
    while paths.len() >= least {
        for path in paths.iter_mut().rev() {
            shared = path.pop().unwrap_or_default();
        }
        // One that has a majority is the median.
        let mut functions: Vec<_> = paths.iter().map(next_function).collect();
        let middle = functions.len() / 2;
        let usual = *functions.select_nth_unstable(middle).1;
        paths.retain(|path| usual.is_some() && next_function(path) == usual);
    }
    shared
}

/// The part of a stack that ends at its innermost `site`.
fn up_to(stack: StackId, site: Site, names: &Dictionary) -> Option<StackId> {
    let mut stacks = std::iter::successors(Some(stack), |&stack| Some(names.stacks.pop(stack)?.0));
    stacks.find(|&stack| names.stacks.pop(stack).is_some_and(|(_, leaf)| leaf == site))
}
