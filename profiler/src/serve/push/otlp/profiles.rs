//! `ExportProfilesServiceRequest`

use std::hash::Hash;
use std::io;

use super::envelope::{gzipped, resource, scope};
use super::wire::{self, Dictionary, Function, Line, Link, Location, Sample, Stack, ValueType};
use crate::model::{Metric, Profile, Site, TableOf};
use crate::serve::push::labels::LabelSet;

pub fn encode(profile: &Profile, labels: &LabelSet, id: u128) -> io::Result<Vec<u8>> {
    let (profile, dictionary) = convert(profile, id);
    let scope_profiles = wire::ScopeProfiles { scope: scope(), profile };
    let resource_profiles = wire::ResourceProfiles { resource: resource(labels), scope_profiles };
    gzipped(&wire::Request { resource_profiles, dictionary })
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
    let is_wall = profile.metric == Metric::Wall;
    let mut stacks = vec![Stack::default()];
    let mut samples = Vec::new();
    for (stack, weight) in profile.weighted() {
        let value = if is_wall { weight.value } else { weight.count };
        samples.push(Sample { stack: stacks.len() as i32, values: vec![value as i64] });
        stacks.push(Stack { locations: profile.stacks.leaf_first(stack).map(&mut location).collect() });
    }

    let mut value_type =
        |name: &str, unit: &str| ValueType { name: strings.index(name.into()), unit: strings.index(unit.into()) };
    let total = profile.total();
    let summary = &profile.summary;
    let converted = wire::Profile {
        // Counts with a period in nanoseconds are the form that receivers recognise as CPU time.
        sample_type: if is_wall { value_type("wall", "nanoseconds") } else { value_type("samples", "count") },
        samples,
        time_unix_nano: summary.captures.first().map_or(0, |capture| capture.start.0 * 1000),
        duration_nano: summary.duration.as_nanos() as u64,
        period_type: value_type(&profile.metric.to_string(), "nanoseconds"),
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
