//! Each source's decoding, from records that are built here. None of it needs privileges.

mod io;

use bytemuck::{NoUninit, Zeroable, bytes_of, cast_slice};
use profiler_common::access::{Hit, HitKind};
use profiler_common::extras::Extra;
use profiler_common::probes::{Action, Block, Call};
use profiler_common::waits::{Wait, WaitKind};
use profiler_common::wire::{Boundary, Ending, Identity, Name, Phase, RawSite, StackHeader, Tag, Url};

use super::access::turn::TurnHits;
use super::alloc::calls::{CallDecoder, TraceScope};
use super::cpu::{CpuOptions, CpuSource};
use super::exceptions::ExceptionSource;
use super::gc::GcSource;
use super::requests::{RequestOptions, RequestSource};
use super::wall::decoder::WaitDecoder;
use crate::bpf::record::RingRecord;
use crate::capture::ExtrasOptions;
use crate::capture::decoder::{Decode, Decoder, Namer};
use crate::capture::extras::ExtrasReader;
use crate::capture::members::Members;
use crate::capture::requests::{RequestRules, ThreadRequests};
use crate::capture::stacks::StackBuilder;
use crate::model::{
    AllocChange, Dictionary, Event, Loss, Metric, Observation, Sample, SampleExtras, Sink, StackId, Time,
};
use crate::php::marks::{JobRules, Marks};
use crate::target::Target;

/// Above any that Linux gives out.
const PID: u32 = 5_000_000;
const MILLISECOND: u64 = 1_000_000;
const PERIOD: u64 = 10 * MILLISECOND;
const CPU: CpuOptions = CpuOptions { rate: 100, metric: Some(Metric::Cpu), native: false };
/// The ids of two functions, and the stack in which the first calls the second.
const MAIN: u64 = 1;
const WORK: u64 = 2;
const WORKING: [(u64, u32); 2] = [(WORK, 20), (MAIN, 10)];

/// A capture of one process, whose clock began at the Unix epoch.
struct Ring {
    decoder: Decoder,
    delivered: Delivered,
}

#[derive(Default)]
struct Delivered {
    events: Vec<Event>,
    extras: Vec<SampleExtras>,
}

impl Sink for Delivered {
    fn accept(&mut self, _: &Dictionary, event: Event) -> std::io::Result<()> {
        self.events.push(event);
        Ok(())
    }

    fn accept_with_extras(&mut self, names: &Dictionary, sample: Sample, extras: &SampleExtras) -> std::io::Result<()> {
        self.extras.push(extras.clone());
        self.accept(names, Event::Sample(sample))
    }
}

impl Ring {
    fn new(rules: RequestRules) -> Self {
        let extras = ExtrasReader::new(Some(ExtrasOptions::default()));
        let members = Members::new(Target::default());
        let namer = Namer::new(Marks::new(&JobRules::default(), false), false);
        let mut decoder = Decoder::new(members, ThreadRequests::new(rules), namer, extras, StackBuilder::new(false));
        decoder.boot = Time(0);
        let identity = Identity { tag: Tag::Identity, pid: PID, ..Identity::zeroed() };
        assert!(decoder.members.identify(&identity, b"", None, &mut decoder.names));
        let mut ring = Self { decoder, delivered: Delivered::default() };
        ring.send(&mut [], [name(MAIN, "main"), name(WORK, "work")]);
        ring
    }

    fn send(&mut self, sources: &mut [&mut dyn Decode], records: impl IntoIterator<Item = Vec<u8>>) {
        for bytes in records {
            let record = RingRecord::parse(&bytes).unwrap();
            self.decoder.learn(&record);
            sources.iter_mut().for_each(|source| source.decode(&record, &mut self.decoder));
        }
        self.decoder.deliver(&mut self.delivered).unwrap();
    }

    fn folded(&self, stack: StackId) -> String {
        let names = &self.decoder.names;
        let sites =
            names.stacks.leaf_first(stack).map(|site| format!("{}:{}", names.frames[site.frame].name, site.line));
        sites.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(";")
    }

    /// Each as its metric, its stack and its value.
    fn samples(&self) -> Vec<String> {
        let samples = self.delivered.events.iter().filter_map(|event| match event {
            Event::Sample(sample) => Some(format!("{} {} {}", sample.metric, self.folded(sample.stack), sample.value)),
            _ => None,
        });
        samples.collect()
    }
}

fn record(head: impl NoUninit, rest: &[u8]) -> Vec<u8> {
    [bytes_of(&head), rest].concat()
}

fn name(id: u64, function: &str) -> Vec<u8> {
    let mut strings = Vec::new();
    for string in [function, "", "/app.php"] {
        strings.extend((string.len() as u64).to_ne_bytes());
        strings.extend(string.bytes());
        strings.resize(strings.len().next_multiple_of(8), 0);
    }
    record(Name { tag: Tag::Name, id, ..Name::zeroed() }, &strings)
}

fn header(tag: Tag, milliseconds: u64) -> StackHeader {
    let time = milliseconds * MILLISECOND;
    StackHeader {
        tag,
        pid: PID,
        tid: PID,
        phase: Phase::Running,
        opcode: StackHeader::NO_OPCODE,
        time,
        ..StackHeader::zeroed()
    }
}

/// `sites` are names and lines, the leaf first.
fn stack(header: StackHeader, sites: &[(u64, u32)]) -> Vec<u8> {
    let sites: Vec<_> = sites.iter().map(|&(name, line)| RawSite { name, line, ..RawSite::zeroed() }).collect();
    record(header, cast_slice(&sites))
}

/// A request from `start` to 30 ms later, with one sample.
fn request(path: &str, start: u64) -> [Vec<u8>; 4] {
    let mut url = Url { tag: Tag::Url, tid: PID, ..Url::zeroed() };
    url.method[..3].copy_from_slice(b"GET");
    let boundary = Boundary { pid: PID, tid: PID, has_url: true, ..Boundary::zeroed() };
    [
        record(url, path.as_bytes()),
        record(Boundary { tag: Tag::RequestStart, time: start * MILLISECOND, ..boundary }, b""),
        stack(header(Tag::CpuSample, start + 10), &WORKING),
        record(Boundary { tag: Tag::RequestEnd, time: (start + 30) * MILLISECOND, peak: 4096, ..boundary }, b""),
    ]
}

#[test]
fn a_cpu_sample_weighs_one_period_and_other_processes_are_left_out() {
    let mut ring = Ring::new(RequestRules::default());
    let ours = header(Tag::CpuSample, 5);
    ring.send(&mut [&mut CpuSource(CPU)], [stack(ours, &WORKING), stack(StackHeader { pid: 1, ..ours }, &WORKING)]);
    assert_eq!(ring.samples(), ["cpu main:10;work:20 10000000"]);
    assert!(ring.decoder.losses.is_empty());
}

#[test]
fn a_missing_name_and_a_broken_walk_show_and_are_counted() {
    let mut ring = Ring::new(RequestRules::default());
    let sample = header(Tag::CpuSample, 5);
    let broken = StackHeader { ending: Ending::Incomplete, ..sample };
    ring.send(&mut [&mut CpuSource(CPU)], [stack(sample, &[(99, 7), (MAIN, 10)]), stack(broken, &[(WORK, 20)])]);
    assert_eq!(ring.samples(), ["cpu main:10;[unknown]:7 10000000", "cpu [incomplete]:0;work:20 10000000"]);
    assert_eq!(Vec::from_iter(ring.decoder.losses.iter()), [(Loss::Incomplete, 1), (Loss::NameMissing, 1)]);
}

#[test]
fn a_record_that_is_cut_or_has_no_such_value_is_refused() {
    let whole = stack(header(Tag::CpuSample, 5), &[]);
    assert!((0..whole.len()).all(|length| RingRecord::parse(&whole[..length]).is_none()));
    for field in [std::mem::offset_of!(StackHeader, tag), std::mem::offset_of!(StackHeader, phase)] {
        let mut damaged = whole.clone();
        damaged[field] = 200;
        assert!(RingRecord::parse(&damaged).is_none());
    }
}

#[test]
fn only_the_requests_that_match_are_sampled_and_counted() {
    let urls = vec!["^/cart".parse().unwrap()];
    let mut ring = Ring::new(RequestRules { urls, limit: Some(1), ..RequestRules::default() });
    let mut counter = RequestSource::new(RequestOptions { period: PERIOD, is_optional: false, only_routes: false });
    let records = [request("/home", 100), request("/cart", 200), request("/cart", 300)];
    ring.send(&mut [&mut CpuSource(CPU), &mut counter], records.concat());

    let [Event::Sample(sample), Event::Completed(completed)] = ring.delivered.events[..] else {
        panic!("{:?}", ring.delivered.events)
    };
    assert_eq!(sample.request, completed.request);
    assert_eq!(&*ring.decoder.names.urls[completed.request.url.unwrap()], "/cart");
    assert_eq!((&*completed.method.text(), completed.length().as_millis(), completed.peak), ("GET", 30, 4096));
    assert!(ring.decoder.requests.is_done());
}

#[test]
fn a_start_that_is_read_after_counting_has_stopped_is_not_that_of_later_requests() {
    let mut ring = Ring::new(RequestRules::default());
    let mut counter = RequestSource::new(RequestOptions { period: PERIOD, is_optional: true, only_routes: false });
    ring.decoder.requests.stop_counting();
    let [url, start, ..] = request("/home", 100);
    let later = [200, 300].map(|start| {
        let request_time = StackHeader::FIRST_SEEN | (start * MILLISECOND);
        stack(StackHeader { has_url: true, request_time, ..header(Tag::CpuSample, start + 10) }, &WORKING)
    });
    ring.send(&mut [&mut CpuSource(CPU), &mut counter], [url, start].into_iter().chain(later));

    let [Event::Sample(first), Event::Sample(second)] = ring.delivered.events[..] else {
        panic!("{:?}", ring.delivered.events)
    };
    assert_eq!([first.request.start, second.request.start], [Time(200_000), Time(300_000)]);
}

#[test]
fn a_wait_that_outlasts_a_tick_is_sampled_once_and_the_run_queue_apart() {
    let mut ring = Ring::new(RequestRules::default());
    let mut waits = WaitDecoder::new(PERIOD, true);
    let since = 100 * MILLISECOND;
    let wait = Wait { kind: WaitKind::Network as u8, slot: 3, since, off_cpu: 0, ..Wait::new(PID, PID, since) };
    ring.send(&mut [&mut waits], [stack(StackHeader { wait_slot: 3, ..header(Tag::WaitStack, 100) }, &WORKING)]);
    waits.still_waiting(&wait, since + 50 * PERIOD, &mut ring.decoder);
    let ended = Wait { woken: since + 80 * PERIOD, blocked: 80, queued: 2, ..wait };
    ring.send(&mut [&mut waits], [record(ended, b"")]);

    let samples = ring.samples();
    let (stacks, values): (Vec<_>, Vec<_>) = samples.iter().map(|sample| sample.rsplit_once(' ').unwrap()).unzip();
    let network = "wall main:10;work:20;[wait: network]:0";
    assert_eq!(stacks, [network, network, "wall main:10;work:20;[wait: run queue]:0"]);
    let periods: Vec<_> = values.iter().map(|value| value.parse::<u64>().unwrap() / PERIOD).collect();
    assert_eq!((periods[0] + periods[1], periods[2]), (80, 2));
    assert!(periods[0].abs_diff(50) <= 1, "{periods:?}");
}

#[test]
fn each_source_takes_only_its_own_records_and_a_run_of_the_collector_counts_once() {
    let mut ring = Ring::new(RequestRules::default());
    let run =
        |gc_runs, gc_duration| stack(StackHeader { gc_runs, gc_duration, ..header(Tag::Collection, 5) }, &WORKING);
    let records = [
        run(0, 1),
        run(1, 700),
        run(1, 2),
        stack(header(Tag::Throw, 6), &WORKING),
        run(2, 900),
        stack(header(Tag::CpuSample, 7), &WORKING),
    ];
    ring.send(
        &mut [&mut CpuSource(CpuOptions { metric: None, ..CPU }), &mut ExceptionSource, &mut GcSource::default()],
        records,
    );
    assert_eq!(ring.samples(), ["gc main:10;work:20 700", "exceptions main:10;work:20 1", "gc main:10;work:20 900"]);
}

#[test]
fn extras_go_only_with_the_sample_of_their_own_time() {
    let mut ring = Ring::new(RequestRules::default());
    let heap = Extra {
        tag: Tag::Extra,
        tid: PID,
        time: 5 * MILLISECOND,
        kind: Extra::HEAP,
        numbers: [100, 200],
        ..Extra::zeroed()
    };
    let samples = [5, 15].map(|time| stack(header(Tag::CpuSample, time), &WORKING));
    ring.send(&mut [&mut CpuSource(CPU)], [record(heap, b"")].into_iter().chain(samples));
    assert_eq!(ring.samples().len(), 2);
    assert_eq!(Vec::from_iter(ring.delivered.extras.iter().map(|extras| extras.heap)), [Some((100, 200))]);
}

#[test]
fn an_allocation_is_charged_its_bin_and_paired_with_its_free() {
    let mut ring = Ring::new(RequestRules::default());
    let mut calls = CallDecoder::new(false, 0);
    calls.add(PID, TraceScope { smallest_block: 8, one_request: false, at_request_start: false });
    let call = Call {
        tag: Tag::Call,
        pid: PID,
        tid: PID,
        action: Action::Allocate as u8,
        phase: Phase::Running,
        flags: Call::HEAP_READ,
        stack: 77,
        ..Call::zeroed()
    };
    let block = Block { pid: PID, tid: PID, ..Block::zeroed() };
    let records = [
        stack(StackHeader { stack_id: 77, ..header(Tag::Stack, 0) }, &WORKING),
        record(Call { size: 50, block: 0x1000, in_use: 1000, ..call }, b""),
        // The address of a large block is known only when it is returned.
        record(Call { size: 5000, in_use: 1056, ..call }, b""),
        record(Block { tag: Tag::Returned, address: 0x8000, ..block }, b""),
        record(Block { tag: Tag::Freed, address: 0x1000, ..block }, b""),
    ];
    ring.send(&mut [&mut calls], records);
    calls.remove(PID, &mut ring.decoder);
    ring.send(&mut [], []);

    let changes = ring.delivered.events.iter().map(|event| match event {
        Event::Alloc(event) => match event.change {
            AllocChange::Begin(trace) => format!("begin with {}", trace.in_use),
            AllocChange::Alloc { block, size, stack, .. } => format!("#{block} is {size} at {}", ring.folded(stack)),
            AllocChange::Free { block, .. } => format!("free #{block}"),
            other => format!("{other:?}"),
        },
        other => format!("{other:?}"),
    });
    let expected =
        ["begin with 1000", "#0 is 56 at main:10;work:20", "#1 is 8192 at main:10;work:20", "free #0", "End"];
    assert_eq!(Vec::from_iter(changes), expected);
}

#[test]
fn a_write_fires_both_watchpoints_and_is_no_read() {
    let mut ring = Ring::new(RequestRules::default());
    let mut hits = TurnHits::of(PID, PID);
    ring.send(&mut [], [stack(StackHeader { stack_id: 77, ..header(Tag::Stack, 0) }, &WORKING)]);
    let kinds = [HitKind::Use, HitKind::Access, HitKind::Access, HitKind::Access, HitKind::Write, HitKind::Freed];
    ring.send(&mut [&mut hits], kinds.map(|kind| record(Hit { stack: 77, ..Hit::new(kind) }, b"")));

    let seen: Vec<_> = hits.seen().map(|(_, seen)| seen).collect();
    let [Observation::Turn { uses: 1, freed: true }, Observation::Hits { stack, reads: 2, writes: 1 }] = seen[..]
    else {
        panic!("{seen:?}")
    };
    assert_eq!(ring.folded(stack), "main:10;work:20");
}
