//! The profiles that came before pprof's protobuf, as php-memprof, gperftools, jemalloc and phpbpf write them:
//! optional symbols, and then either machine words or lines of text.

use std::io::Read;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::bytes::Regex;

use super::builder::{Import, ImportError, check_depth, frame, read_whole};
use super::lines::{self, Line, number, split_first};
use crate::model::{Event, Frame, FrameId, FrameKind, Metric, StackId, Time, Weight};

const SYMBOLS: &[u8] = b"--- symbol";
const GPERFTOOLS: &[u8] = b"heap profile:";
const JEMALLOC: &[u8] = b"heap_v2/";
/// The first words of the binary form. The period in microseconds and a zero follow.
const BINARY: [u64; 3] = [0, 3, 0];

pub fn recognises(head: &[u8]) -> bool {
    let first = lines::of(head).find(|line| !line.is_empty() && !line.starts_with(b"%warn")).unwrap_or_default();
    first == SYMBOLS || first.starts_with(GPERFTOOLS) || first.starts_with(JEMALLOC)
}

fn damaged(what: &str) -> ImportError {
    ImportError::File(format!("it is a damaged pprof heap profile: {what}; dump it again"))
}

pub fn read(input: impl Read, import: &mut Import<'_>) -> Result<(), ImportError> {
    let file = read_whole(input, "a pprof heap profile")?;
    let (text, binary) = split_binary(&file);
    let mut reader = Reader::default();
    lines::for_each(text, |line| reader.line(&line, import))?;
    match binary {
        Some(bytes) => reader.words(bytes, import)?,
        None if matches!(reader.section, Section::Symbols) => return Err(damaged("no samples follow its symbols")),
        None => {}
    }

    import.start(Time(0))?;
    let thread = import.thread(0);
    for (stack, metric, weight) in reader.samples {
        import.sample(thread, stack, metric, weight)?;
    }
    import.emit(Event::End { time: Time(0), cut: false })
}

/// The text, and the machine words if any follow it.
fn split_binary(file: &[u8]) -> (&[u8], Option<&[u8]>) {
    let start = memchr::memchr(0, file).filter(|&at| file[at..].starts_with(bytemuck::bytes_of(&BINARY)));
    start.map_or((file, None), |at| (&file[..at], Some(&file[at..])))
}

#[derive(Clone, Copy, Default)]
enum Section {
    #[default]
    Symbols,
    /// Each line has costs and then a stack.
    Gperftools,
    /// A line of costs follows the line of its stack.
    Jemalloc(Option<StackId>),
    /// The process's mappings.
    Rest,
}

#[derive(Default)]
struct Reader {
    section: Section,
    frames: HashMap<u64, FrameId>,
    /// The mean number of bytes between two sampled blocks, or 0.
    interval: u64,
    /// A writer that doesn't track what was allocated leaves that column empty, or repeats the first.
    has_allocated: bool,
    samples: Vec<(StackId, Metric, Weight)>,
}

impl Reader {
    fn line(&mut self, line: &Line<'_>, import: &mut Import<'_>) -> Result<(), ImportError> {
        let text = line.text;
        match self.section {
            _ if text.is_empty() || text.starts_with(b"#") => {}
            _ if text.starts_with(b"MAPPED_LIBRARIES") => self.section = Section::Rest,
            Section::Symbols => self.preamble(line, import)?,
            Section::Gperftools => {
                let (costs, addresses) = split_first(text, b'@').ok_or_else(|| line.refuse("a sample has no stack"))?;
                let stack = self.stack_in(line, addresses, import)?;
                self.add(stack, costs_in(line, costs)?);
            }
            Section::Jemalloc(stack) => {
                if let Some(addresses) = text.strip_prefix(b"@") {
                    self.section = Section::Jemalloc(Some(self.stack_in(line, addresses, import)?));
                } else if let Some(costs) = text.strip_prefix(b"t*:") {
                    // Those of all threads together. The first are the totals.
                    let costs = costs_in(line, costs)?;
                    match stack {
                        Some(stack) => self.add(stack, costs),
                        None => self.note_totals(costs),
                    }
                }
            }
            Section::Rest => {}
        }
        Ok(())
    }

    fn preamble(&mut self, line: &Line<'_>, import: &mut Import<'_>) -> Result<(), ImportError> {
        let interval = |digits| number::<u64>(digits).ok_or_else(|| line.refuse("the sampling interval is no number"));
        if let Some(digits) = line.text.strip_prefix(JEMALLOC) {
            self.interval = interval(digits)?;
            self.section = Section::Jemalloc(None);
        } else if let Some(header) = line.text.strip_prefix(GPERFTOOLS) {
            let (totals, kind) = split_first(header, b'@').unwrap_or((header, b""));
            self.note_totals(costs_in(line, totals)?);
            self.interval = match split_first(kind.trim_ascii(), b'/') {
                // Go gives twice the mean.
                Some((b"heap", digits)) => interval(digits)? / 2,
                Some((_, digits)) => interval(digits)?,
                None => 0,
            };
            self.section = Section::Gperftools;
        } else if line.text.starts_with(b"0x") {
            let symbol = split_first(line.text, b' ').and_then(|(at, name)| Some((address(at)?, name.trim_ascii())));
            let (address, name) = symbol.ok_or_else(|| line.refuse("a symbol is not `0xADDRESS NAME`"))?;
            self.frames.insert(address, import.frame(frame(name, b""))?);
        }
        Ok(())
    }

    fn note_totals(&mut self, [live, allocated]: [Weight; 2]) {
        self.has_allocated = !allocated.is_zero() && allocated != live;
    }

    fn add(&mut self, stack: StackId, costs: [Weight; 2]) {
        let [live, allocated] = costs.map(|weight| unsampled(weight, self.interval));
        self.push(stack, Metric::Live, live);
        if self.has_allocated {
            self.push(stack, Metric::Allocated, allocated);
            self.push(stack, Metric::Allocations, Weight { value: allocated.count, ..allocated });
        }
    }

    fn push(&mut self, stack: StackId, metric: Metric, weight: Weight) {
        if !weight.is_zero() {
            self.samples.push((stack, metric, weight));
        }
    }

    /// After the header, each record is a value, a depth and that many addresses.
    fn words(&mut self, bytes: &[u8], import: &mut Import<'_>) -> Result<(), ImportError> {
        let cut = || damaged("it ends inside a record");
        let (mut words, rest) = bytes.as_chunks::<8>();
        let period = u64::from_le_bytes(words.split_off(..5).ok_or_else(cut)?[BINARY.len()]);
        while !words.is_empty() {
            let head = words.split_off(..2).ok_or_else(cut)?;
            let [value, depth] = [head[0], head[1]].map(u64::from_le_bytes);
            let addresses = words.split_off(..depth as usize).ok_or_else(cut)?;
            if value == 0 && addresses == [[0; 8]] {
                // This is the trailer, after which the mappings can follow.
                return Ok(());
            }
            check_depth(addresses.len()).map_err(ImportError::File)?;
            let stack = self.stack(addresses.iter().map(|&word| u64::from_le_bytes(word)), import)?;
            // The form was made for CPU time. php-memprof gives it no period, and puts bytes in it.
            if period == 0 {
                self.push(stack, Metric::Live, Weight { value, count: 0 });
            } else {
                let nanoseconds = value.saturating_mul(period).saturating_mul(1000);
                self.push(stack, Metric::Cpu, Weight { value: nanoseconds, count: value });
            }
        }
        if rest.is_empty() { Ok(()) } else { Err(cut()) }
    }

    fn stack_in(&mut self, line: &Line<'_>, text: &[u8], import: &mut Import<'_>) -> Result<StackId, ImportError> {
        let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let addresses: Option<Vec<_>> = words.map(address).collect();
        let addresses = addresses.ok_or_else(|| line.refuse("a stack is not a list of addresses"))?;
        check_depth(addresses.len()).map_err(|cause| line.refuse(cause))?;
        self.stack(addresses.into_iter(), import)
    }

    fn stack(
        &mut self,
        leaf_first: impl DoubleEndedIterator<Item = u64>,
        import: &mut Import<'_>,
    ) -> Result<StackId, ImportError> {
        let mut stack = StackId::EMPTY;
        for address in leaf_first.rev() {
            // A caller's symbol can be listed under the byte before its return address.
            let frame = match self.frames.get(&address).or_else(|| self.frames.get(&address.wrapping_sub(1))) {
                Some(&frame) => frame,
                None => import.frame(Frame::bare(FrameKind::Native, format!("{address:#x}")))?,
            };
            stack = import.call(stack, frame.into())?;
        }
        Ok(stack)
    }
}

fn address(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word.strip_prefix(b"0x")?).ok()?, 16).ok()
}

/// What is in use, and what was allocated.
fn costs_in(line: &Line<'_>, text: &[u8]) -> Result<[Weight; 2], ImportError> {
    static COSTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^\s*(\d+):\s*(\d+)\s*\[\s*(\d+):\s*(\d+)\s*\]\s*$").expect("the pattern is constant")
    });
    let costs = COSTS.captures(text).and_then(|numbers| {
        let weight = |at: usize| Some(Weight { count: number(&numbers[at])?, value: number(&numbers[at + 1])? });
        Some([weight(1)?, weight(3)?])
    });
    costs.ok_or_else(|| line.refuse("costs are not `BLOCKS: BYTES [BLOCKS: BYTES]`"))
}

/// Divides by the chance that a block of the mean size was picked.
fn unsampled(weight: Weight, interval: u64) -> Weight {
    if interval <= 1 || weight.count == 0 || weight.value == 0 {
        return weight;
    }
    let chance = -(-(weight.value as f64) / weight.count as f64 / interval as f64).exp_m1();
    let scaled = |n: u64| (n as f64 / chance).round() as u64;
    Weight { value: scaled(weight.value), count: scaled(weight.count) }
}
