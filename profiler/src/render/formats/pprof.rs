//! pprof's gzipped protobuf, with a location for each line.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::analysis::allocations::heap_profile::HeapProfile;
use crate::model::{FrameId, Metric, Profile, Site, StackId, TableOf};
use crate::recording::pprof::{self, Function, Line, Location, Mapping, SAMPLE_FIELD, Sample, ValueType};
use crate::render::{RenderOptions, heading};

/// What a profile's values are. Each type is a name and a unit.
struct Legend<'a> {
    types: &'a [(&'a str, &'a str)],
    /// The type that readers show unless asked, and that the period is of.
    default: usize,
    period: u64,
    comments: Vec<String>,
}

pub fn write(profile: &Profile, _: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let name = profile.metric.to_string();
    let total = profile.total();
    let unit: &str = profile.metric.unit().into();
    let types: &[_] = match profile.metric {
        Metric::Allocations | Metric::Samples => &[(&*name, unit)],
        metric if metric.counts_blocks() => &[(pprof::BLOCKS, "count"), (&name, unit)],
        _ => &[("samples", "count"), (&name, unit)],
    };
    let comments = vec![heading::title(profile), heading::summary(profile)];
    let legend = Legend { types, default: types.len() - 1, period: total.value / total.count.max(1), comments };
    let rows = profile.weighted().map(|(stack, weight)| (stack, [weight.count, weight.value]));
    write_rows(profile, &legend, rows, out)
}

/// With the sample types of Go's own heap profiles. It opens on the bytes in use, unless on those `allocated`.
pub fn write_heap(heap: &HeapProfile, allocated: bool, out: &mut dyn Write) -> io::Result<()> {
    let all =
        [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];
    let skipped = if heap.allocated.is_some() { 0 } else { 2 };
    let types = &all[skipped..];
    let comments = [&heap.basis].into_iter().chain(&heap.warnings).cloned().collect();
    let default = if allocated { 1 } else { types.len() - 1 };
    let rows = heap.rows().map(|(stack, [live, allocated])| {
        (stack, [allocated.count, allocated.value, live.count, live.value].into_iter().skip(skipped))
    });
    write_rows(&heap.live, &Legend { types, default, period: heap.sample_bytes.max(1), comments }, rows, out)
}

fn write_rows(
    profile: &Profile,
    legend: &Legend<'_>,
    rows: impl Iterator<Item = (StackId, impl IntoIterator<Item = u64>)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut out = GzEncoder::new(out, Compression::fast());
    let mut sites = TableOf::<Site>::default();
    let mut location_by_stack = vec![0; profile.stacks.len()];
    for (stack, _, site) in profile.stacks.iter() {
        location_by_stack[stack.index()] = sites.intern(site).index() as u64 + 1;
    }
    let mut buffer = tables(profile, legend, &sites).encode_to_vec();
    for (stack, values) in rows {
        let callers = std::iter::successors(Some(stack), |&stack| profile.stacks.pop(stack).map(|(caller, _)| caller));
        let locations = callers.map(|stack| location_by_stack[stack.index()]).take_while(|&id| id != 0).collect();
        let values = values.into_iter().take(legend.types.len()).map(signed).collect();
        prost::encoding::message::encode(SAMPLE_FIELD, &Sample { locations, values }, &mut buffer);
        if buffer.len() > 64 << 10 {
            out.write_all(&buffer)?;
            buffer.clear();
        }
    }
    out.write_all(&buffer)?;
    out.finish().map(drop)
}

/// Everything but the samples.
fn tables(profile: &Profile, legend: &Legend<'_>, sites: &TableOf<Site>) -> pprof::Profile {
    let mut strings = TableOf::<Vec<u8>>::default();
    let mut string = |text: &str| strings.intern(text.into()).index() as i64;
    string("");
    let sample_types: Vec<_> =
        legend.types.iter().map(|(name, unit)| ValueType { name: string(name), unit: string(unit) }).collect();
    let default = sample_types[legend.default];
    let id = |frame: FrameId| frame.index() as u64 + 1;
    let functions = profile.frames.iter().map(|(frame, function)| Function {
        id: id(frame),
        name: string(&function.name),
        // With a system name, pprof takes `Class::method` for C++ and strips whatever is in brackets.
        system_name: 0,
        file: string(&function.file),
        start_line: function.line.into(),
    });
    let locations = sites.iter().map(|(location, site)| Location {
        id: location.index() as u64 + 1,
        mapping: 1,
        address: 0,
        lines: vec![Line { function: id(site.frame), line: site.line.into() }],
    });
    pprof::Profile {
        sample_types,
        // It tells pprof not to look for a binary to take symbols from.
        mappings: vec![Mapping { id: 1, has_functions: true }],
        locations: locations.collect(),
        functions: functions.collect(),
        time_nanos: heading::start(profile).and_then(|start| start.as_nanosecond().try_into().ok()).unwrap_or(0),
        duration_nanos: profile.summary.duration.as_nanos().try_into().unwrap_or(0),
        period_type: Some(default),
        period: signed(legend.period),
        comments: legend.comments.iter().map(|comment| string(comment)).collect(),
        default_sample_type: default.name,
        strings: strings.iter().map(|(_, string)| string.clone()).collect(),
    }
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
