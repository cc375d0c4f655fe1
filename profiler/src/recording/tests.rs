use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::wire::{MAGIC, VERSION};
use super::{Writer, read};
use crate::model::{
    Capture, CompletedRequest, CountedRun, CpuShortage, Dictionary, Event, Failure, Frame, FrameKind, Loss, Method,
    Metric, OpcacheState, Outcome, Process, Request, RouteName, Routed, Sample, Saturation, ScriptEnd, Settings,
    ShortageCause, Sink, Site, Text, Thread, Time,
};

/// A sample's time, pid, value, URL, request start and frames, and whether stacks are forgotten after it.
type Spec = (u64, u32, u64, Option<String>, u64, Vec<(Vec<u8>, u32)>, bool);

fn specs() -> impl Strategy<Value = Vec<Spec>> {
    let frames = vec((vec(any::<u8>(), 0..3), 0..3u32), 0..6);
    let url = proptest::option::of("/[ab]");
    let forget = proptest::bool::weighted(0.1);
    vec((any::<u64>(), 1..4u32, any::<u64>(), url, 0..3u64, frames, forget), 0..30)
}

/// An event with every id replaced by what it stands for.
fn spelled_out(names: &Dictionary, event: Event) -> String {
    match event {
        Event::Start(capture) => format!("{:?}", names.captures[capture]),
        Event::Repeated(s) => format!("again {}", spelled_out(names, Event::Sample(s))),
        Event::InLoop(site) => format!("{:?}", (&names.frames[site.frame], site.line)),
        Event::Configured(process, settings) => format!("{:?}", (&names.processes[process], settings)),
        Event::Counted(run) => format!("{:?}", (run.thread.tid, run.request.start, run.method)),
        Event::ScriptEnded(end) => format!("{:?}", (end.thread.tid, end.request.start, end.end, end.peak)),
        Event::ShortOfCpu(CpuShortage { start, end, cause: ShortageCause::Quota { process, quota, micros } }) => {
            format!("{:?}", (start, end, &names.processes[process], quota, micros))
        }
        Event::Sample(s) => {
            let sites = names.stacks.leaf_first(s.stack);
            let stack: Vec<_> = sites.map(|site| (&names.frames[site.frame], site.line)).collect();
            let url = s.request.url.map(|url| &names.urls[url]);
            let process = &names.processes[s.thread.process];
            format!(
                "{:?}",
                (s.time, process, s.thread.tid, s.thread.lane, url, s.request.start, stack, s.metric, s.value, s.count)
            )
        }
        Event::Completed(s) => {
            let process = &names.processes[s.thread.process];
            let url = s.request.url.map(|url| &names.urls[url]);
            format!(
                "{:?}",
                (
                    process,
                    s.thread.tid,
                    url,
                    s.request.start,
                    s.end,
                    s.responded,
                    s.method,
                    (s.peak, s.limit),
                    s.outcome,
                    (s.is_exact, s.is_thinned)
                )
            )
        }
        Event::Routed(routed) => {
            format!("{:?}", (routed.thread.tid, routed.request.start, &names.route_names[routed.name]))
        }
        Event::Saturated(full) => format!("{:?}", (&names.processes[full.process], full.start, full.end, full.workers)),
        other => format!("{other:?}"),
    }
}

/// The file, and each event with the length that the file had once it was flushed.
fn written(specs: &[Spec]) -> (Vec<u8>, Vec<(String, u64)>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut names = Dictionary::default();
    let mut writer = Writer::new(file.as_file()).unwrap();
    let mut events = Vec::new();
    let mut write = |writer: &mut Writer<_>, names: &Dictionary, event| {
        writer.accept(names, event).unwrap();
        writer.flush().unwrap();
        events.push((spelled_out(names, event), file.as_file().metadata().unwrap().len()));
    };
    let capture = names.captures.intern(Capture {
        start: Time(5),
        host: Text::new("web1"),
        subject: Text::new("everything"),
        rate: 99,
        has_calls: true,
        marks_waits: true,
        has_command: true,
        routes: vec![Text::new("/shop/{item}")],
    });
    write(&mut writer, &names, Event::Start(capture));
    for (time, pid, value, url, start, frames, forget) in specs {
        let stack = names.stacks.intern(frames.iter().map(|(name, line)| Site {
            frame: names.frames.intern(Frame::bare(FrameKind::Function, name)),
            line: *line,
        }));
        let process = names.processes.intern(Process { pid: *pid, ..Process::default() });
        let sample = Sample {
            time: Time(*time),
            thread: Thread { process, tid: pid + 1, lane: pid % 3 },
            request: Request::new(url.as_ref().map(|url| names.urls.intern(Text::new(url))), Time(*start)),
            stack,
            metric: Metric::Cpu,
            value: *value,
            count: value % 3,
        };
        write(&mut writer, &names, Event::Sample(sample));
        if value % 2 == 0 {
            let Sample { thread, request, time: end, .. } = sample;
            let method = Method::new(["", "GET", "PROPFIND"][*start as usize].as_bytes());
            let responded = (*pid == 2).then_some(Time(end.0 / 2));
            let outcome = Outcome { status: (*pid > 1).then_some(503), failure: Failure::from_repr(*start as u8) };
            let route = RouteName { route: method.text(), follows_path: *pid == 3, ..RouteName::default() };
            let name = names.route_names.intern(RouteName { host: Text::new(pid.to_string()), ..route });
            write(&mut writer, &names, Event::Routed(Routed { thread, request, name }));
            write(
                &mut writer,
                &names,
                Event::Saturated(Saturation { process, start: request.start, end, workers: *pid }),
            );
            let is_exact = *pid != 1;
            let completed = CompletedRequest {
                thread,
                request,
                end,
                responded,
                method,
                peak: *value,
                limit: u64::from(*pid) << 20,
                outcome,
                is_exact,
                is_thinned: *forget,
            };
            write(&mut writer, &names, Event::Completed(completed));
        }
        if value % 3 == 0 {
            let Sample { thread, request, time: end, .. } = sample;
            let settings = Settings { opcache: OpcacheState::from_repr(*pid as u8).unwrap(), has_xdebug: *forget };
            let causes =
                [ShortageCause::Host { cpus: *pid }, ShortageCause::Quota { process, quota: *pid, micros: *value }];
            let shortages = causes.map(|cause| Event::ShortOfCpu(CpuShortage { start: request.start, end, cause }));
            let loops = names.stacks.leaf_first(stack).map(Event::InLoop);
            let others = [
                Event::Repeated(sample),
                Event::Configured(process, settings),
                Event::Counted(CountedRun { thread, request, method: Method::new(b"GET") }),
                Event::ScriptEnded(ScriptEnd { thread, request, end, peak: *value }),
            ];
            loops.chain(shortages).chain(others).for_each(|event| write(&mut writer, &names, event));
        }
        if *forget {
            names = Dictionary::default();
            writer.forget().unwrap();
        }
    }
    write(&mut writer, &names, Event::Lost(Loss::RingFull, 3));
    write(&mut writer, &names, Event::End { time: Time(9), cut: false });
    (std::fs::read(file.path()).unwrap(), events)
}

fn replayed(file: &[u8]) -> Result<Vec<String>, String> {
    let mut events = Vec::new();
    let mut sink = |names: &Dictionary, event| {
        events.push(spelled_out(names, event));
        Ok(())
    };
    read(file, &mut Dictionary::default(), &mut sink).map_err(|error| error.to_string())?;
    Ok(events)
}

fn with_chunk(records: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let length = (packed.len() as u32).to_le_bytes();
    [&MAGIC[..], &VERSION.to_le_bytes(), &length, &packed].concat()
}

const START: [u8; 6] = [1, 4, 0, 0, 0, 0];

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn round_trips(specs in specs()) {
        let (file, events) = written(&specs);
        let events: Vec<_> = events.into_iter().map(|(event, _)| event).collect();
        prop_assert_eq!(replayed(&file), Ok(events));
    }

    #[test]
    fn a_cut_file_keeps_every_flushed_event_and_says_so(specs in specs(), at: prop::sample::Index) {
        let (file, events) = written(&specs);
        let first_chunk = events[0].1 as usize;
        let length = first_chunk + at.index(file.len() - first_chunk);
        let mut read = replayed(&file[..length]).unwrap();
        prop_assert!(read.pop().unwrap().contains("cut: true"));
        let flushed = events.into_iter().filter(|&(_, end)| end <= length as u64);
        prop_assert_eq!(read, flushed.map(|(event, _)| event).collect::<Vec<_>>());
    }

    #[test]
    fn a_flipped_bit_never_yields_an_event_that_was_not_written(specs in specs(), at: prop::sample::Index, bit in 0..8u8) {
        let (mut file, events) = written(&specs);
        *at.get_mut(&mut file) ^= 1u8 << bit;
        if let Ok(read) = replayed(&file)
            && read.len() > 2
        {
            for (read, (written, _)) in read.iter().zip(&events) {
                prop_assert!(read == written || read.contains("cut: true"));
            }
        }
    }

    #[test]
    fn arbitrary_records_end_in_an_error_or_a_whole_stream(records in vec((0..13u8, vec(0..3u8, 0..8)), 0..20)) {
        let records = records.into_iter().flat_map(|(tag, body)| [vec![tag, body.len() as u8], body].concat());
        match replayed(&with_chunk(&START.into_iter().chain(records).collect::<Vec<_>>())) {
            Ok(events) => prop_assert!(events.last().unwrap().starts_with("End")),
            Err(error) => prop_assert!(error.contains("damaged at byte 10")),
        }
    }
}

#[test]
fn unknown_records_and_trailing_fields_are_skipped() {
    let file = with_chunk(&[&START[..], &[99, 2, 7, 7], &[2, 3, 9, 0, 42]].concat());
    assert_eq!(replayed(&file).unwrap()[1], "End { time: Time(9), cut: false }");
}

#[test]
fn a_later_format_is_refused_by_version() {
    let error = replayed(&[&MAGIC[..], &[7, 0]].concat()).unwrap_err();
    assert!(error.contains("version 7") && error.contains("upgrade"), "{error}");
}

#[test]
fn a_chunk_that_unpacks_past_the_limit_is_refused() {
    let error = replayed(&with_chunk(&vec![0; 5 << 20])).unwrap_err();
    assert!(error.contains("damaged"), "{error}");
}

#[test]
fn a_file_that_unpacks_out_of_all_proportion_is_refused() {
    let unknown_record = [&[99, 0x80, 0x80, 0x40][..], &vec![0; 1 << 20]].concat();
    let chunk = with_chunk(&unknown_record).split_off(10);
    let error = replayed(&[with_chunk(&START), chunk.repeat(1000)].concat()).unwrap_err();
    assert!(error.contains("500 times"), "{error}");
}
