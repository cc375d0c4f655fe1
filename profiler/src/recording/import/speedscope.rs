//! speedscope's own format, as Excimer, reli and phpbpf write it.

use std::fmt;
use std::io::Read;

use memchr::memmem::find;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use strum::VariantArray;

use super::builder::{Import, ImportError, check_depth, frame, read_whole, scale};
use super::counts::{Count, ImportedCounts};
use super::lines;
use crate::model::{Event, Frame, Metric, Site, StackId, Text, Time, Unit, Weight};

#[derive(Deserialize)]
struct File {
    shared: Shared,
    profiles: Vec<Profile>,
    exporter: Option<String>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Function>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    file: Option<String>,
    line: Option<i64>,
}

#[derive(Deserialize)]
struct Profile {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    unit: String,
    #[serde(default)]
    samples: Samples,
    #[serde(default)]
    weights: Vec<f64>,
}

/// Stacks of frames' numbers, the root first. They are stored end to end, since there can be millions.
#[derive(Default)]
struct Samples {
    frames: Vec<u32>,
    depths: Vec<u16>,
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Samples {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of stacks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut stacks: A) -> Result<Self, A::Error> {
        while let Some(stack) = stacks.next_element::<Vec<u32>>()? {
            check_depth(stack.len()).map_err(de::Error::custom)?;
            self.depths.push(stack.len() as u16);
            self.frames.extend(stack);
        }
        Ok(self)
    }
}

pub fn recognises(head: &[u8]) -> bool {
    let has = |text: &[u8]| find(head, text).is_some();
    let is_object =
        head.trim_ascii_start().strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    is_object && (has(b"www.speedscope.app") || has(b"\"shared\"") && has(b"\"frames\""))
}

fn damaged(what: impl fmt::Display) -> ImportError {
    ImportError::File(format!("it is a damaged speedscope file: {what}; export it again"))
}

pub fn read(input: impl Read, import: &mut Import<'_>) -> Result<(), ImportError> {
    let file = parse(&read_whole(input, "a speedscope file")?)?;
    let sites = sites(&file, import)?;
    let mut counts = ImportedCounts::default();
    let mut measured = Vec::new();
    for profile in &file.profiles {
        let stacks = stacks(profile, &sites, import)?;
        let weight = |value| Count::new(value).ok_or_else(|| damaged(format!("{value} can't be a sample's weight")));
        let checked = profile.weights.iter().map(|&value| weight(value));
        match measure(profile)? {
            (Metric::Samples, _) => {
                for (stack, count) in stacks.into_iter().zip(checked) {
                    counts.add(stack, count?);
                }
            }
            (metric, scale) => {
                checked.into_iter().try_for_each(|count| count.map(drop))?;
                measured.push((metric, scale, stacks, &profile.weights));
            }
        }
    }

    counts.start_and_emit(import)?;
    let thread = import.thread(0);
    for (metric, scale, stacks, weights) in measured {
        for (stack, weight) in stacks.into_iter().zip(weights) {
            let value = (weight * scale as f64).round() as u64;
            // The file doesn't say how many blocks its bytes are in.
            let count = match metric.unit() {
                Unit::Nanoseconds => 1,
                Unit::Bytes => 0,
                Unit::Count => value,
            };
            if value > 0 {
                import.sample(thread, stack, metric, Weight { value, count })?;
            }
        }
    }
    import.emit(Event::End { time: Time(0), cut: false })
}

fn parse(bytes: &[u8]) -> Result<File, ImportError> {
    let json = bytes.strip_prefix(lines::BOM).unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| damaged(Text::new(error.to_string())))
}

/// By the number of the frame.
fn sites(file: &File, import: &mut Import<'_>) -> Result<Vec<Site>, ImportError> {
    // Profilers give the line that was running, and phpbpf the line of the declaration.
    let is_ours = file.exporter.as_deref() == Some("phpbpf");
    let site = |function: &Function| {
        let line = function.line.and_then(|line| u32::try_from(line).ok()).unwrap_or(0);
        let frame = frame(function.name.as_bytes(), function.file.as_deref().unwrap_or_default().as_bytes());
        if is_ours {
            return Ok(import.frame(Frame { line, ..frame })?.into());
        }
        Ok(Site { frame: import.frame(frame)?, line })
    };
    file.shared.frames.iter().map(site).collect()
}

/// One for each weight.
fn stacks(profile: &Profile, sites: &[Site], import: &mut Import<'_>) -> Result<Vec<StackId>, ImportError> {
    if profile.kind != "sampled" {
        let kind = lines::quote(profile.kind.as_bytes());
        let cause = format!("it is a speedscope file with a profile of type {kind}, and only \"sampled\" can be read");
        return Err(ImportError::File(format!(
            "{cause}; open it in speedscope, or have the profiler write folded stacks"
        )));
    }
    let Samples { frames, depths } = &profile.samples;
    if depths.len() != profile.weights.len() {
        return Err(damaged(format!("it has {} samples and {} weights", depths.len(), profile.weights.len())));
    }
    let mut frames = frames.iter();
    let stack = |&depth: &u16| {
        frames.by_ref().take(depth.into()).try_fold(StackId::EMPTY, |caller, &number| {
            let site = sites.get(number as usize).ok_or_else(|| damaged(format!("frame {number} is missing")))?;
            import.call(caller, *site)
        })
    };
    depths.iter().map(stack).collect()
}

/// The metric, and the factor that gives its unit. A file has only the unit, unless its name is one of our titles.
fn measure(profile: &Profile) -> Result<(Metric, u64), ImportError> {
    let name = profile.name.as_deref().unwrap_or_default();
    let titled = Metric::VARIANTS.iter().copied().filter(|metric| name.starts_with(metric.title()));
    let unit = if profile.unit == "none" { "count" } else { &profile.unit };
    let mut metrics = titled.chain([Metric::Wall, Metric::Live, Metric::Samples]);
    let found = metrics.find_map(|metric| Some((metric, scale(metric.unit(), unit)?)));
    found.ok_or_else(|| damaged(format!("{} is not one of the format's units", lines::quote(unit.as_bytes()))))
}
