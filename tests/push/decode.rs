//! Reads a push with none of phpbpf's code or schemas, and holds it to the receivers' rules. OTLP is read by
//! OpenTelemetry's own generated types, pprof by `go tool pprof`, and Pyroscope's envelope field by field.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;
use std::io::Read;
use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development::ValueType;
use prost::Message;
use regex::Regex;

use super::receiver::Request;
use crate::support::{Folded, Scratch, command, run};

pub struct Pushed {
    pub id: String,
    pub labels: BTreeMap<String, String>,
    /// Since the epoch.
    pub start: Duration,
    pub length: Duration,
    /// It is of wall time, and not of CPU time.
    pub is_wall: bool,
    /// In microseconds.
    pub stacks: Folded,
    /// Each `FUNCTION FILE:LINE`.
    pub lines: BTreeSet<String>,
}

pub fn decode(request: &Request) -> Pushed {
    let pushed = match &*request.line {
        "POST /push.v1.PusherService/Push" => pyroscope(request),
        "POST /v1development/profiles" => otlp(request),
        other => panic!("no such endpoint: {other}"),
    };
    let age = SystemTime::UNIX_EPOCH.elapsed().unwrap().checked_sub(pushed.start).expect("a start in the past");
    assert!(age < Duration::from_secs(3600) && pushed.length <= age, "{age:?} old, {:?} long", pushed.length);
    assert!((1..=16_000).contains(&pushed.stacks.0.len()));
    assert!(pushed.stacks.stacks().all(|stack| (1..=1000).contains(&stack.len())));
    assert!(pushed.labels.len() <= 30 && pushed.labels.values().all(|value| (1..=2048).contains(&value.len())));
    pushed
}

pub fn unpack(gzipped: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
    assert!(bytes.len() <= 2_000_000, "{} bytes are over the burst limit", bytes.len());
    bytes
}

fn pyroscope(request: &Request) -> Pushed {
    assert_eq!(request.headers["content-type"], "application/proto");
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let series = only(fields(&request.body, 1));
    let pairs = fields(series, 1);
    let labels: BTreeMap<_, _> =
        pairs.iter().map(|pair| (text(only(fields(pair, 1))), text(only(fields(pair, 2))))).collect();
    let name = Regex::new("^[a-zA-Z_][a-zA-Z0-9_]*$").unwrap();
    assert!(labels.len() == pairs.len() && labels.keys().all(|key| name.is_match(key)), "{labels:?}");
    assert_eq!(labels["__delta__"], "false");
    let metric = match &*labels["__name__"] {
        "process_cpu" => "cpu",
        "wall" => "wall",
        other => panic!("{other}"),
    };
    assert!(labels.contains_key("service_name"));
    let sample = only(fields(series, 2));
    let id = text(only(fields(sample, 2)));
    assert!(Regex::new("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$").unwrap().is_match(&id), "{id}");

    let files = Scratch::default();
    let gzipped = only(fields(sample, 1));
    let pprof = unpack(gzipped);
    assert_eq!(fields(&pprof, 6).into_iter().map(text).collect::<Vec<_>>()[0], "");
    let nanoseconds = |field| Duration::from_nanos(varint(&mut only(fields(&pprof, field))));
    // It refuses an id of 0, and any reference that leads nowhere.
    let raw = run(command(["go", "tool", "pprof", "-raw", "-symbolize=none"]).arg(files.write("p", gzipped))).ok();
    assert!(raw.contains(&format!("PeriodType: {metric} nanoseconds\n")), "{raw}");
    let (_, raw) = raw.split_once(&format!("Samples:\nsamples/count {metric}/nanoseconds")).expect(&raw);
    let (_, raw) = raw.split_once('\n').unwrap();
    let (samples, raw) = raw.split_once("Locations\n").unwrap();
    let locations = raw.split_once("Mappings\n").unwrap().0.lines().map(|line| {
        let (id, place) = line.trim().split_once(": 0x0 M=1 ").unwrap();
        let place = place.rsplit_once(" s=").unwrap().0;
        (id, place)
    });
    let locations: BTreeMap<_, _> = locations.collect();
    // A name can hold a space, and so can a path, which starts with a slash unless it is empty.
    let function = |place: &str| place.split_once(" /").or(place.rsplit_once(' ')).unwrap().0.to_owned();
    let stacks = samples.lines().map(|line| {
        let (values, ids) = line.split_once(':').unwrap();
        let nanoseconds: u64 = values.split_whitespace().nth(1).unwrap().parse().unwrap();
        (ids.split_whitespace().rev().map(|id| function(locations[id])).collect(), nanoseconds / 1000)
    });
    let stacks = Folded(stacks.collect());
    let lines = locations.values().map(|&place| place.to_owned()).collect();
    Pushed { id, labels, start: nanoseconds(9), length: nanoseconds(10), is_wall: metric == "wall", stacks, lines }
}

fn otlp(request: &Request) -> Pushed {
    assert_eq!(request.headers["content-type"], "application/x-protobuf");
    assert_eq!(request.headers["content-encoding"], "gzip");
    let bytes = unpack(&request.body);
    let export = ExportProfilesServiceRequest::decode(&*bytes).unwrap();
    assert_eq!(export.encoded_len(), bytes.len(), "a field that the schema lacks");
    let tables = export.dictionary.unwrap();
    check_table(&tables.mapping_table);
    check_table(&tables.location_table);
    check_table(&tables.function_table);
    check_table(&tables.string_table);
    check_table(&tables.attribute_table);
    check_table(&tables.stack_table);
    assert!(tables.link_table[0].trace_id == [0; 16] && tables.link_table[0].span_id == [0; 8]);

    let resource = only(export.resource_profiles);
    let attributes = resource.resource.unwrap().attributes.into_iter().map(|pair| match pair.value.unwrap().value {
        Some(Value::StringValue(value)) => (pair.key, value),
        other => panic!("{other:?}"),
    });
    let profile = only(only(resource.scope_profiles).profiles);
    let string = |index: i32| &*tables.string_table[index as usize];
    let kind = |kind: Option<ValueType>| kind.map(|kind| [kind.type_strindex, kind.unit_strindex].map(string));
    let (is_wall, unit) = match [profile.sample_type, profile.period_type].map(kind) {
        [Some(["samples", "count"]), Some(["cpu", "nanoseconds"])] => (false, profile.period),
        [Some(["wall", "nanoseconds"]), Some(["wall", "nanoseconds"])] => (true, 1),
        other => panic!("{other:?}"),
    };
    assert!(profile.profile_id.len() == 16 && profile.profile_id != [0; 16]);

    let places = tables.location_table[1..].iter().map(|location| {
        let line = only(&location.lines);
        let function = &tables.function_table[line.function_index as usize];
        (string(function.name_strindex), format!("{}:{}", string(function.filename_strindex), line.line))
    });
    let places: Vec<_> = places.collect();
    let stacks = profile.samples.iter().map(|sample| {
        let locations = tables.stack_table[sample.stack_index as usize].location_indices.iter().rev();
        let names = locations.map(|&index| places[index as usize - 1].0.to_owned());
        (names.collect(), (only(&sample.values) * unit / 1000) as u64)
    });
    Pushed {
        id: format!("{:x?}", profile.profile_id),
        labels: attributes.collect(),
        start: Duration::from_nanos(profile.time_unix_nano),
        length: Duration::from_nanos(profile.duration_nano),
        is_wall,
        stacks: Folded(stacks.collect()),
        lines: places.iter().map(|(name, place)| format!("{name} {place}")).collect(),
    }
}

/// The zero value comes first, and nothing is there twice.
fn check_table<T: Message + Default>(table: &[T]) {
    assert_eq!(table[0].encode_to_vec(), T::default().encode_to_vec());
    assert!(are_distinct(table.iter().map(T::encode_to_vec)));
}

pub fn are_distinct(items: impl IntoIterator<Item: Hash + Eq>) -> bool {
    let mut seen = HashSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

#[track_caller]
pub fn only<T>(items: impl IntoIterator<Item = T>) -> T {
    let mut items = Vec::from_iter(items);
    assert_eq!(items.len(), 1);
    items.remove(0)
}

/// The bytes of each value of one field of a protobuf message.
fn fields(mut message: &[u8], number: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let key = varint(&mut message);
        let length = match key & 7 {
            0 => message.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1,
            2 => varint(&mut message) as usize,
            other => panic!("wire type {other}"),
        };
        let value = message.split_off(..length).unwrap();
        found.extend((key >> 3 == number).then_some(value));
    }
    found
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let byte = *bytes.split_off_first().unwrap();
    u64::from(byte & 0x7f) | if byte & 0x80 == 0 { 0 } else { varint(bytes) << 7 }
}
