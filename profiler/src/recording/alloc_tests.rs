use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Writer, read};
use crate::model::{
    AllocChange, AllocEvent, AllocTrace, Capture, Dictionary, EntryPoint, Event, Frame, FrameKind, Id, Process,
    Request, Sink, StackId, Thread, Time,
};

const ENTRY: EntryPoint = EntryPoint::General;

/// Two processes and one stack, which a reader that is given the same dictionary finds again.
fn dictionary() -> (Dictionary, StackId) {
    let mut names = Dictionary::default();
    names.captures.intern(Capture::default());
    (1..3).for_each(|pid| _ = names.processes.intern(Process { pid, ..Process::default() }));
    let stack = names.stacks.intern([names.frames.intern(Frame::bare(FrameKind::Function, "f")).into()]);
    (names, stack)
}

fn event(process: usize, time: u64, change: AllocChange) -> AllocEvent {
    let request = Request::new(None, Time(process as u64));
    AllocEvent { time: Time(time), thread: Thread::new(Id::at(process), 7), request, change }
}

fn written(events: impl IntoIterator<Item = AllocEvent>) -> Vec<u8> {
    let mut file = Vec::new();
    let names = dictionary().0;
    let mut writer = Writer::new(&mut file).unwrap();
    let events = [Event::Start(Id::at(0))].into_iter().chain(events.into_iter().map(Event::Alloc));
    events.for_each(|event| writer.accept(&names, event).unwrap());
    writer.flush().unwrap();
    file
}

fn replay(file: &[u8], mut visit: impl FnMut(AllocEvent)) -> Result<(), String> {
    let mut sink = |_: &Dictionary, event| {
        if let Event::Alloc(event) = event {
            visit(event);
        }
        Ok(())
    };
    read(file, &mut dictionary().0, &mut sink).map_err(|error| error.to_string())
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn interleaved_traces_round_trip(specs in vec((0..2usize, 0..3u64, 0..16u8, 0..7u8, any::<u64>()), 0..200)) {
        let stack = dictionary().1;
        let mut used = [0, 0];
        let events: Vec<_> = specs.into_iter().map(|(process, time, kind, entry, n)| {
            let entry = EntryPoint::from_repr(entry).unwrap();
            let used = &mut used[process];
            event(process, time * (u64::MAX / 2), match kind {
                0 => {
                    *used = 0;
                    AllocChange::Begin(AllocTrace { malloc: n & 1 > 0, from_start: n & 2 > 0, in_use: n, limit: !n, sample_bytes: n / 3 })
                }
                1 => AllocChange::Remainder(n as i64),
                2 => AllocChange::Unsampled(n as i64),
                3 => AllocChange::Drift(n as i64),
                4 => AllocChange::Reserved(n),
                5 => AllocChange::Mark(stack),
                6 => AllocChange::Teardown,
                7 => AllocChange::End,
                8..11 if *used > 0 => AllocChange::Free { block: n as u32 % *used, entry, temporary: kind == 8 },
                _ => AllocChange::Alloc { block: std::mem::replace(used, *used + 1), size: n, stack, entry },
            })
        }).collect();
        let mut read = Vec::new();
        replay(&written(events.clone()), |event| read.push(event)).unwrap();
        prop_assert_eq!(read, events);
    }
}

#[test]
fn a_block_number_that_skips_ahead_is_damage() {
    let alloc = |block| AllocChange::Alloc { block, size: 8, stack: StackId::EMPTY, entry: ENTRY };
    for bad in [alloc(2), alloc(u32::MAX), AllocChange::Free { block: 1, entry: ENTRY, temporary: false }] {
        let error = replay(&written([event(0, 0, alloc(0)), event(0, 0, bad)]), drop).unwrap_err();
        assert!(error.contains("malformed"), "{error}");
    }
}

#[test]
fn a_loop_that_packs_to_nothing_is_padded_to_what_readers_allow() {
    let pairs = 100_000;
    let mut events = 0;
    let pair = [
        AllocChange::Alloc { block: 0, size: 32, stack: StackId::EMPTY, entry: ENTRY },
        AllocChange::Free { block: 0, entry: ENTRY, temporary: true },
    ];
    let file = written((0..pairs).flat_map(|_| pair).map(|change| event(0, 0, change)));
    replay(&file, |_| events += 1).unwrap();
    assert_eq!(events, 2 * pairs);
    assert!((6 * pairs / 500..pairs / 10).contains(&file.len()), "{}", file.len());
}
