use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use prost::Message;

use crate::model::{Dictionary, Event, Text};
use crate::recording::pprof::{Function, Line, Location, Profile, SAMPLE_FIELD, Sample, ValueType};

const TRACE: &str = "0 usleep <internal>:-1\n1 App\\db /my app/db.php:3\n2 <main> /my app/index.php:1\n\
    # uri = /cart?id=7\n# ts = 1700000000.100000\n# trace_ts = 1700000000.250000\n# pid = 41\n\n";
const FOLDED: &str = "/a.php;f;g 12\n;/a.php;f 3.5\n";
const SPEEDSCOPE: &str = r#"{"shared":{"frames":[{"name":"f"},{"name":"g","file":"/a.php","line":3}]},
    "profiles":[{"type":"sampled","unit":"seconds","samples":[[0,1],[]],"weights":[0.25,1]}]}"#;
const HEAP: &str = "--- symbol\n0x10 f\n---\nheap profile: 1: 8 [2: 16] @ heap_v2/64\n1: 8 [2: 16] @ 0x20 0x11\n";

/// Two samples of 3 ms in all, in `inner` inlined into `outer`.
fn pprof(kind: &str, unit: &str) -> Vec<u8> {
    let function = |id, name| Function { id, name, ..Function::default() };
    let lines = vec![Line { function: 1, line: 7 }, Line { function: 2, line: 9 }];
    let profile = Profile {
        strings: ["", "samples", "count", kind, unit, "inner", "outer"].map(Into::into).into(),
        sample_types: vec![ValueType { name: 1, unit: 2 }, ValueType { name: 3, unit: 4 }],
        functions: vec![function(1, 5), function(2, 6)],
        locations: vec![Location { id: 9, lines, ..Location::default() }],
        ..Profile::default()
    };
    let mut file = profile.encode_to_vec();
    prost::encoding::message::encode(SAMPLE_FIELD, &Sample { locations: vec![9], values: vec![2, 3] }, &mut file);
    file
}

/// Each sample, spelled out. A stream that is read must begin and end properly.
fn samples(file: &[u8]) -> Result<Vec<String>, String> {
    let mut events = Vec::new();
    let mut samples = Vec::new();
    let mut sink = |names: &Dictionary, event| {
        events.push(event);
        if let Event::Sample(s) = event {
            let stack: Vec<_> = names.stacks.leaf_first(s.stack).map(|site| &*names.frames[site.frame].name).collect();
            let url = s.request.url.map_or("-", |url| &names.urls[url]);
            samples.push(format!("{} {} {} {url} {} {}", stack.join("<"), s.metric, s.value, s.thread.tid, s.time.0));
        }
        Ok(())
    };
    super::read(file, &Text::default(), &mut Dictionary::default(), &mut sink).map_err(|error| error.to_string())?;
    assert!(matches!(events[..], [Event::Start(_), .., Event::End { .. }]), "{events:?}");
    Ok(samples)
}

#[test]
fn a_trace_keeps_its_request_but_not_the_query_string() {
    let expected = "usleep<App\\db</my app/index.php samples 1 /cart 41 1700000000250000";
    assert_eq!(samples(TRACE.as_bytes()).unwrap(), [expected]);
}

#[test]
fn a_closure_can_have_a_space_in_its_name() {
    let samples = samples(b"0 {closure:/my app/a.php:3} /my app/a.php:4\n\n").unwrap();
    assert_eq!(samples, ["{closure:/my app/a.php:3} samples 1 - 0 0"]);
}

#[test]
fn a_trace_file_cut_at_any_byte_yields_only_whole_samples() {
    let bare = "0 f /a.php:3\n1 g /a.php:7\n2 <main> /a.php:1\n\n";
    for trace in [TRACE, bare, &TRACE.replace('\n', "\t").replace("\t\t", "\t\n")] {
        let file = trace.repeat(2);
        let whole = samples(trace.as_bytes()).unwrap().remove(0);
        for length in trace.len()..file.len() {
            let samples = samples(&file.as_bytes()[..length]).unwrap();
            assert!(!samples.is_empty() && samples.iter().all(|sample| *sample == whole), "{length}: {samples:?}");
        }
    }
}

#[test]
fn pprof_gives_time_where_it_has_it_and_counts_otherwise() {
    assert_eq!(samples(&pprof("wall-time", "milliseconds")).unwrap(), ["inner<outer wall 1500000 - 0 0"; 2]);
    assert_eq!(samples(&pprof("joules", "count")).unwrap(), ["inner<outer samples 2 - 0 0"]);
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_ends_in_a_printable_error_or_a_whole_stream(
        mut file in select(vec![TRACE.repeat(2).into_bytes(), FOLDED.into(), SPEEDSCOPE.into(), HEAP.into(), pprof("cpu", "nanoseconds")]),
        edits in vec((any::<Index>(), 0..3u8, any::<u8>()), 1..4),
    ) {
        for (at, edit, byte) in edits {
            let at = at.index(file.len());
            match edit {
                0 => file[at] = byte,
                1 => file.insert(at, byte),
                _ => file.truncate(at + 1),
            }
        }
        if let Err(error) = samples(&file) {
            prop_assert!(!error.is_empty() && !error.contains(char::is_control), "{:?}", error);
        }
    }
}
