//! pprof profiles, from any profiler.

use std::io::Read;

use foldhash::HashMap;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::builder::{Import, ImportError, check_depth, frame, read_whole, scale};
use crate::model::{Event, Frame, FrameKind, Metric, Site, StackId, Text, Time, Weight};
use crate::recording::pprof::{self, SAMPLE_FIELD};

const MAX_TABLE_ENTRIES: usize = 5_000_000;
/// Tables are shared, so a small file could stand for any amount of text and any number of frames.
const MAX_TEXT: usize = 256 << 20;
const MAX_FRAMES: usize = 200_000_000;
/// A profile's samples are replayed one by one, so that their number is known, unless there are more.
const MAX_REPLAYED: u64 = 20_000_000;

/// Protobuf has no magic number, so the head must be well formed, with a profile's fields and no others.
pub fn recognises(head: &[u8]) -> bool {
    let mut rest = head;
    let mut seen = 0;
    while !rest.is_empty() {
        match field(&mut rest) {
            Some((1..=6 | 11 | 13, Some(_)) | (7..=10 | 12..=15, None)) => seen += 1,
            Some(_) => return false,
            None => break,
        }
    }
    // Text can pass for a field or two, but has no byte as low as the lengths and ids of a profile.
    seen >= 3 && head.iter().take(64).any(|&byte| byte < b'\t')
}

/// The next field's number, and its content unless it is an integer.
fn field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Option<&'a [u8]>)> {
    let (number, wire_type) = decode_key(rest).ok()?;
    let value = decode_varint(rest).ok()?;
    match wire_type {
        WireType::Varint => Some((number, None)),
        WireType::LengthDelimited => Some((number, Some(rest.split_off(..usize::try_from(value).ok()?)?))),
        _ => None,
    }
}

fn damaged(what: impl std::fmt::Display) -> ImportError {
    ImportError::File(format!("it is a damaged pprof profile: {what}"))
}

fn too_large(limit: &str) -> ImportError {
    ImportError::File(format!("it is a pprof profile with over {limit}; profile for a shorter time"))
}

fn samples(mut file: &[u8]) -> impl Iterator<Item = Result<pprof::Sample, ImportError>> {
    let bodies = std::iter::from_fn(move || field(&mut file)).filter(|&(number, _)| number == SAMPLE_FIELD);
    bodies.map(|(_, body)| pprof::Sample::decode(body.unwrap_or_default()).map_err(damaged))
}

pub fn read(input: impl Read, import: &mut Import<'_>) -> Result<(), ImportError> {
    let file = read_whole(input, "a pprof profile")?;
    let mut rest = &file[..];
    let mut entries = 0;
    while !rest.is_empty() {
        let (number, _) = field(&mut rest).ok_or_else(|| damaged("it ends inside a field"))?;
        entries += usize::from(number != SAMPLE_FIELD);
        if entries > MAX_TABLE_ENTRIES {
            return Err(too_large("5 million names and locations"));
        }
    }
    let profile = pprof::Profile::decode(&file[..]).map_err(damaged)?;
    let columns = columns(&profile)?;
    let locations = locations(&profile, import)?;
    let sites_at = |id: &u64| locations.get(id).ok_or_else(|| damaged(format!("location {id} is missing")));
    let counted = columns.iter().find_map(|column| column.count);
    let mut all = 0u64;
    let mut frames = 0;
    for sample in samples(&file) {
        let sample = sample?;
        all = all.saturating_add(counted.map_or(Ok(0), |count| value(&sample, count))?);
        let depth = sample.locations.iter().map(|id| sites_at(id).map(Vec::len)).sum::<Result<usize, _>>()?;
        check_depth(depth).map_err(ImportError::File)?;
        frames += depth;
        if frames > MAX_FRAMES {
            return Err(too_large("200 million frames"));
        }
    }
    // Every limit is checked before a report is given anything to hold.
    let mut stacks = Vec::new();
    for sample in samples(&file) {
        let mut stack = StackId::EMPTY;
        for id in sample?.locations.iter().rev() {
            stack = sites_at(id)?.iter().try_fold(stack, |caller, &site| import.call(caller, site))?;
        }
        stacks.push(stack);
    }

    let start = Time(u64::try_from(profile.time_nanos / 1000).unwrap_or(0));
    import.start(start)?;
    let thread = import.thread(0);
    for (sample, stack) in samples(&file).zip(stacks) {
        let sample = sample?;
        for &Column { index, metric, scale, count } in &columns {
            let total = value(&sample, index)?.saturating_mul(scale);
            let count = count.map(|count| value(&sample, count)).transpose()?;
            if metric.needs_alloc_trace() {
                let count = if metric.counts_blocks() { count.unwrap_or(0) } else { total };
                import.sample(thread, stack, metric, Weight { value: total, count })?;
                continue;
            }
            let parts = count.filter(|_| all <= MAX_REPLAYED).unwrap_or(1).max(1).min(total);
            for part in 0..parts {
                let value = total / parts + u64::from(part < total % parts);
                import.sample(thread, stack, metric, Weight { value, count: 1 })?;
            }
        }
    }
    let duration = u64::try_from(profile.duration_nanos / 1000).unwrap_or(0);
    import.emit(Event::End { time: Time(start.0 + duration), cut: false })
}

fn string(profile: &pprof::Profile, index: i64) -> Result<&[u8], ImportError> {
    let string = usize::try_from(index).ok().and_then(|index| profile.strings.get(index));
    string.map(Vec::as_slice).ok_or_else(|| damaged(format!("string {index} is missing")))
}

fn value(sample: &pprof::Sample, column: usize) -> Result<u64, ImportError> {
    let value = *sample.values.get(column).ok_or_else(|| damaged("a sample lacks a value"))?;
    u64::try_from(value)
        .map_err(|_| ImportError::File("it has negative values, as a difference of profiles does".into()))
}

/// One of a sample's values.
struct Column {
    index: usize,
    metric: Metric,
    /// The factor that gives the metric's unit.
    scale: u64,
    /// The index of the number of samples or blocks that make it up.
    count: Option<usize>,
}

fn columns(profile: &pprof::Profile) -> Result<Vec<Column>, ImportError> {
    let word = |index| string(profile, index).map(|text| Text::new(&text[..text.len().min(64)]));
    let types = profile.sample_types.iter().take(64).map(|kind| Ok((word(kind.name)?, word(kind.unit)?)));
    let types = types.collect::<Result<Vec<_>, ImportError>>()?;
    let count_named =
        |names: &[&str]| types.iter().position(|(name, unit)| names.contains(&&**name) && &**unit == "count");
    let samples = count_named(&["samples", "sample", pprof::BLOCKS]);

    let mut columns = Vec::<Column>::new();
    for (index, (name, unit)) in types.iter().enumerate() {
        let (metric, count) = match name.trim_end_matches("time").trim_end_matches(['-', '_']) {
            "inuse_space" | "space" | "heap-live-size" => {
                (Metric::Live, count_named(&["inuse_objects", "objects", "heap-live-samples"]))
            }
            "alloc_space" | "alloc-size" => (Metric::Allocated, count_named(&["alloc_objects", "alloc-samples"])),
            "alloc_objects" | "alloc-samples" => (Metric::Allocations, None),
            name => match name.parse() {
                Ok(Metric::Samples) | Err(_) => continue,
                Ok(metric) => (metric, samples),
            },
        };
        if let Some(scale) = scale(metric.unit(), unit)
            && columns.iter().all(|known| known.metric != metric)
        {
            columns.push(Column { index, metric, scale, count });
        }
    }
    if columns.is_empty() {
        let types: Vec<_> = types.iter().map(|(name, unit)| format!("{name}/{unit}")).collect();
        let cause = format!("it is a pprof profile of [{}], none of them a metric here", types.join(", "));
        columns.push(Column {
            index: samples.ok_or(ImportError::File(cause))?,
            metric: Metric::Samples,
            scale: 1,
            count: None,
        });
    }
    Ok(columns)
}

/// Each location's frames, the outermost first.
fn locations(profile: &pprof::Profile, import: &mut Import<'_>) -> Result<HashMap<u64, Vec<Site>>, ImportError> {
    let line_number = |line: i64| u32::try_from(line).unwrap_or(0);
    let has_files = profile.functions.iter().any(|function| function.file != 0);
    let mut functions = HashMap::default();
    let mut text = 0;
    for function in &profile.functions {
        let name = string(profile, if function.name == 0 { function.system_name } else { function.name })?;
        let file = string(profile, function.file)?;
        text += name.len() + file.len();
        if text > MAX_TEXT {
            return Err(too_large("256 MiB of names"));
        }
        let mut frame = Frame { line: line_number(function.start_line), ..frame(name, file) };
        if has_files && frame.kind == FrameKind::Function && frame.file.is_empty() {
            frame.kind = FrameKind::Internal;
        }
        functions.insert(function.id, import.frame(frame)?);
    }
    let mut locations = HashMap::default();
    for location in &profile.locations {
        let site = |line: &pprof::Line| match functions.get(&line.function) {
            Some(&frame) => Ok(Site { frame, line: line_number(line.line) }),
            None => Err(damaged(format!("function {} is missing", line.function))),
        };
        let mut sites = location.lines.iter().rev().map(site).collect::<Result<Vec<_>, _>>()?;
        if sites.is_empty() {
            let address = Frame::bare(FrameKind::Native, format!("{:#x}", location.address));
            sites.push(import.frame(address)?.into());
        }
        locations.insert(location.id, sites);
    }
    Ok(locations)
}
