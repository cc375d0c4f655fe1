//! OTLP's `ExportProfilesServiceRequest`, gzipped, and its answers.

mod wire;

use std::hash::Hash;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::labels::{self, LabelSet};
use crate::model::{Profile, Site, TableOf};
use wire::{AnyValue, Dictionary, Function, KeyValue, Line, Link, Location, Sample, Stack, ValueType};

pub fn encode(profile: &Profile, labels: &LabelSet, id: u128) -> io::Result<Vec<u8>> {
    let (profile, dictionary) = convert(profile, id);
    let attributes = labels
        .iter()
        .map(|(name, value)| KeyValue { key: attribute(name).into(), value: AnyValue { string: value.clone() } });
    let scope = wire::Scope { name: "phpbpf".into(), version: env!("CARGO_PKG_VERSION").into() };
    let resource_profiles = wire::ResourceProfiles {
        resource: wire::Resource { attributes: attributes.collect() },
        scope_profiles: wire::ScopeProfiles { scope, profile },
    };
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(&wire::Request { resource_profiles, dictionary }.encode_to_vec())?;
    out.finish()
}

pub fn rejection(answer: &[u8]) -> Option<String> {
    let partial = wire::Response::decode(answer).ok()?.partial_success?;
    (partial.rejected > 0).then_some(partial.message)
}

pub fn explanation(answer: &[u8]) -> Option<Vec<u8>> {
    let status = wire::Status::decode(answer).ok()?;
    (!status.message.is_empty()).then(|| status.message.into_bytes())
}

/// A label's name in the semantic conventions, which have none for a pool.
fn attribute(label: &str) -> &str {
    match label {
        labels::SERVICE => "service.name",
        labels::HOST => "host.name",
        labels::CONTAINER => "container.id",
        labels::POD => "k8s.pod.name",
        other => other,
    }
}

fn convert(profile: &Profile, id: u128) -> (wire::Profile, Dictionary) {
    let mut strings = Table::<String>::new();
    let mut functions = Table::new();
    let mut locations = Table::new();
    let function_of: Vec<_> = (profile.frames.iter())
        .map(|(_, frame)| {
            let [name, file] = [&frame.name, &frame.file].map(|text| strings.index(text.to_string()));
            functions.index(Function { name, file, start_line: frame.line.into() })
        })
        .collect();
    let mut location = |site: Site| {
        let line = Line { function: function_of[site.frame.index()], line: site.line.into() };
        locations.index(Location { line: Some(line) })
    };
    let mut stacks = vec![Stack::default()];
    let mut samples = Vec::new();
    for (stack, weight) in profile.weighted() {
        samples.push(Sample { stack: stacks.len() as i32, values: vec![weight.count as i64] });
        stacks.push(Stack { locations: profile.stacks.leaf_first(stack).map(&mut location).collect() });
    }

    let mut value_type =
        |name: &str, unit: &str| ValueType { name: strings.index(name.into()), unit: strings.index(unit.into()) };
    let total = profile.total();
    let summary = &profile.summary;
    let converted = wire::Profile {
        // Counts with a period in nanoseconds are the form that receivers recognise as CPU time.
        sample_type: value_type("samples", "count"),
        samples,
        time_unix_nano: summary.captures.first().map_or(0, |capture| capture.start.0 * 1000),
        duration_nano: summary.duration.as_nanos() as u64,
        period_type: value_type("cpu", "nanoseconds"),
        period: (total.value / total.count.max(1)) as i64,
        id: id.to_be_bytes().into(),
    };
    let dictionary = Dictionary {
        mapping: (),
        locations: locations.into_vec(),
        functions: functions.into_vec(),
        link: Link { trace_id: vec![0; 16], span_id: vec![0; 8] },
        strings: strings.into_vec(),
        attribute: (),
        stacks,
    };
    (converted, dictionary)
}

/// A table of the dictionary: no duplicates, and the zero value first.
struct Table<T>(TableOf<T>);

impl<T: Clone + Default + Hash + Eq> Table<T> {
    fn new() -> Self {
        let mut table = TableOf::default();
        table.intern(T::default());
        Self(table)
    }

    fn index(&mut self, value: T) -> i32 {
        self.0.intern(value).index() as i32
    }

    fn into_vec(self) -> Vec<T> {
        self.0.iter().map(|(_, value)| value.clone()).collect()
    }
}
