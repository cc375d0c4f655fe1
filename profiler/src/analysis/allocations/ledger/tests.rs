//! The ledger against a model that keeps a list of blocks and copies all of it at every peak.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Bounds, Ledger, UnknownStacks};
use crate::analysis::mark::Marks;
use crate::model::{
    AllocChange, AllocEvent, AllocSummary, AllocTrace, Dictionary, EntryPoint, Event, Frame, FrameKind, Id, Metric,
    Request, Sample, Site, StackId, Text, Thread, Time,
};

const WHOLE: AllocTrace = AllocTrace { malloc: false, from_start: true, in_use: 5000, limit: 0, sample_bytes: 0 };
const ENTRY: EntryPoint = EntryPoint::General;

/// The value and count of each metric and function.
type Sums = BTreeMap<(Metric, String), (u64, u64)>;

/// A stack for each of the functions `f0` to `f3`, at that line of `a.php`.
fn dictionary() -> (Dictionary, Vec<StackId>) {
    let mut names = Dictionary::default();
    let stack = |line| {
        let frame = Frame { file: Text::new("/app/a.php"), ..Frame::bare(FrameKind::Function, format!("f{line}")) };
        names.stacks.intern([Site { frame: names.frames.intern(frame), line }])
    };
    let stacks = (0..4).map(stack).collect();
    (names, stacks)
}

fn event(tid: u32, change: AllocChange) -> AllocEvent {
    AllocEvent { time: Time(1), thread: Thread::new(Id::at(0), tid), request: Request::default(), change }
}

fn add(sums: &mut Sums, names: &Dictionary, sample: Sample) {
    let name = names.frames[names.stacks.pop(sample.stack).unwrap().1.frame].name.to_string();
    let sum = sums.entry((sample.metric, name)).or_default();
    *sum = (sum.0 + sample.value, sum.1 + sample.count);
}

fn run(events: &[AllocEvent], from: Option<&str>, to: Option<&str>) -> (Sums, AllocSummary) {
    let mut names = dictionary().0;
    let mut marks = Marks::default();
    let mut sums = Sums::new();
    events.iter().for_each(|event| marks.add_event(&names, event));
    let [from, to] = [from, to].map(|mark| mark.map(|mark| mark.parse().unwrap()));
    let mut ledger = Ledger::new(Bounds { has_start: from.is_some(), from, to, marks, ..Bounds::default() });
    let end = Event::End { time: Time(2), cut: true };
    events.iter().map(|&event| Event::Alloc(event)).chain([end]).for_each(|event| ledger.add(&names, &event, &mut ()));
    let labels = UnknownStacks::new(&mut names);
    let summary = ledger.finish(labels, |sample| add(&mut sums, &names, sample));
    (sums, summary)
}

/// A valid trace, from random numbers. Marks are at lines 1 and 2.
fn trace(steps: &[(u8, u16, usize)]) -> Vec<AllocChange> {
    let stacks = dictionary().1;
    let mut live = Vec::new();
    let mut vacant = Vec::new();
    let mut latest = None;
    let mut changes = vec![AllocChange::Begin(WHOLE)];
    for &(kind, size, pick) in steps {
        changes.push(match kind {
            0..14 if !live.is_empty() => {
                let block = live.swap_remove(pick % live.len());
                vacant.push(block);
                AllocChange::Free { block, entry: ENTRY, temporary: latest == Some(block) }
            }
            14..17 => AllocChange::Remainder(-i64::from(size % 20)),
            17 => AllocChange::Drift(size.into()),
            18..24 => AllocChange::Mark(stacks[1 + pick % 2]),
            24 if pick % 4 == 0 => AllocChange::Teardown,
            _ => {
                let block = vacant.pop().unwrap_or(live.len() as u32);
                live.push(block);
                latest = Some(block);
                AllocChange::Alloc { block, size: u64::from(size) + 1, stack: stacks[pick % 4], entry: ENTRY }
            }
        });
    }
    changes
}

/// Counts `changes[from..to]`, where a `from` of 0 stands for no `--from`.
fn model(changes: &[AllocChange], from: usize, to: usize) -> Sums {
    let stacks = dictionary().1;
    let mut blocks = BTreeMap::<u32, (u64, Option<String>)>::new();
    let mut remainder = 5000;
    let mut drift = 0;
    let mut counted_drift = 0;
    let mut highest = -1;
    let mut torn_down = false;
    let mut sums = Sums::new();
    let mut live = Vec::new();
    let mut peak = Vec::new();
    let mut count = |metric, name: &String, (value, blocks)| {
        let sum = sums.entry((metric, name.clone())).or_default();
        *sum = (sum.0 + value, sum.1 + blocks);
    };
    for (index, &change) in changes[..to].iter().enumerate() {
        match change {
            AllocChange::Alloc { block, size, stack, .. } => {
                let name = (index >= from).then(|| format!("f{}", stacks.iter().position(|&s| s == stack).unwrap()));
                if let Some(name) = &name {
                    count(Metric::Allocated, name, (size, 1));
                }
                if let Some(name) = &name {
                    count(Metric::Allocations, name, (1, 1));
                }
                blocks.insert(block, (size, name));
            }
            AllocChange::Free { block, temporary, .. } => {
                let (size, name) = blocks.remove(&block).unwrap();
                name.iter().filter(|_| temporary).for_each(|name| count(Metric::Temporary, name, (size, 1)));
            }
            AllocChange::Remainder(bytes) => remainder += bytes,
            AllocChange::Drift(bytes) => {
                drift += bytes;
                counted_drift += bytes * i64::from(index >= from);
            }
            AllocChange::Teardown => torn_down = true,
            _ => {}
        }
        if index >= from && !torn_down {
            live = blocks.values().filter_map(|(size, name)| Some((name.clone()?, (*size, 1)))).collect();
            live.extend((from == 0).then(|| ("[before attach]".to_owned(), (remainder as u64, 0))));
            live.extend((counted_drift > 0).then(|| ("[untraced]".to_owned(), (counted_drift as u64, 0))));
            let size = remainder + drift + blocks.values().map(|(size, _)| *size as i64).sum::<i64>();
            if size > highest {
                highest = size;
                peak = live.clone();
            }
        }
    }
    live.iter().for_each(|(name, weight)| count(Metric::Live, name, *weight));
    peak.iter().for_each(|(name, weight)| count(Metric::Peak, name, *weight));
    sums
}

fn steps() -> impl Strategy<Value = Vec<(u8, u16, usize)>> {
    vec((0..42u8, 0..300u16, 0..1000usize), 0..150)
}

fn on_thread(tid: u32, changes: &[AllocChange]) -> Vec<AllocEvent> {
    changes.iter().map(|&change| event(tid, change)).collect()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_metric_matches_the_model(steps in steps()) {
        let changes = trace(&steps);
        prop_assert_eq!(run(&on_thread(1, &changes), None, None).0, model(&changes, 0, changes.len()));
    }

    #[test]
    fn so_does_the_part_between_two_marks(steps in steps()) {
        let changes = trace(&steps);
        let stacks = dictionary().1;
        let first = changes.iter().position(|&change| change == AllocChange::Mark(stacks[1]));
        let last = changes.iter().rposition(|&change| change == AllocChange::Mark(stacks[2]));
        let expected = first.zip(last).map(|(from, to)| model(&changes, from, to)).unwrap_or_default();
        prop_assert_eq!(run(&on_thread(1, &changes), Some("a.php:1#1"), Some("app/a.php:2")).0, expected);
    }

    #[test]
    fn processes_that_interleave_add_up_at_any_moment(steps in [steps(), steps()]) {
        let traces = steps.map(|steps| Vec::from_iter(trace(&steps).into_iter().filter(|&c| c != AllocChange::Teardown)));
        let events: Vec<_> = (0..151).flat_map(|i| (0..2).map(move |tid| (i, tid)))
            .filter_map(|(i, tid)| Some(event(tid, *traces[tid as usize].get(i)?)))
            .collect();
        let mut expected = Sums::new();
        for (key, (value, count)) in traces.iter().flat_map(|changes| model(changes, 0, changes.len())) {
            let sum = expected.entry(key).or_default();
            *sum = (sum.0 + value, sum.1 + count);
        }
        prop_assert_eq!(&run(&events, None, None).0, &expected);

        let mut names = dictionary().0;
        let mut ledger = Ledger::default();
        let mut live = Sums::new();
        events.iter().for_each(|&event| ledger.add(&names, &Event::Alloc(event), &mut ()));
        ledger.live(UnknownStacks::new(&mut names)).into_iter().for_each(|sample| add(&mut live, &names, sample));
        expected.retain(|(metric, _), _| *metric == Metric::Live);
        prop_assert_eq!(live, expected);
    }
}

#[test]
fn sampled_totals_are_unbiased_and_the_stated_error_is_their_spread() {
    const RUNS: usize = 200;
    let stack = dictionary().1[0];
    let mut runner = TestRunner::deterministic();
    let sizes: Vec<u64> = (0..3000).map(|n| [16, 56, 320, 20_000][n % 4]).collect();
    let mut deviations = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        let mut is_picked = |size: u64| {
            let draw = (0.0..1.0).new_tree(&mut runner).map(|tree| proptest::strategy::ValueTree::current(&tree));
            draw.unwrap() < 1.0 - (-(size as f64) / 1024.0).exp()
        };
        let picked = sizes.iter().filter(|&&size| is_picked(size)).zip(0..);
        let mut changes = vec![AllocChange::Begin(AllocTrace { in_use: 0, sample_bytes: 1024, ..WHOLE })];
        changes.extend(picked.map(|(&size, block)| AllocChange::Alloc { block, size, stack, entry: ENTRY }));
        let (sums, summary) = run(&on_thread(1, &changes), None, None);
        let truths = [(Metric::Live, sizes.iter().sum::<u64>()), (Metric::Allocations, 3000)];
        for ((metric, truth), deviations) in truths.into_iter().zip(&mut deviations) {
            deviations.push((sums[&(metric, "f0".to_owned())].0 as f64 - truth as f64) / summary.errors[&metric]);
        }
    }
    for deviations in deviations {
        let mean = deviations.iter().sum::<f64>() / RUNS as f64;
        let spread = (deviations.iter().map(|z| z * z).sum::<f64>() / RUNS as f64).sqrt();
        assert!(mean.abs() < 0.3 && (0.8..1.25).contains(&spread), "{mean} ± {spread}");
    }
}
