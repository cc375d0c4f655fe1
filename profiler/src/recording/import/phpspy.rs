//! The traces of phpspy and reli: `DEPTH NAME FILE:LINE` from the leaf, then `# KEY = VALUE` lines.

use std::io::BufRead;

use foldhash::{HashMap, HashSet};

use super::builder::{Import, ImportError, check_depth, frame};
use super::lines::{self, Line, number, split_first, split_last};
use crate::model::{Event, FrameId, Loss, Metric, Request, Sample, Site, StackId, Text, Time};

pub fn recognises(head: &[u8]) -> bool {
    lines::of(head).flat_map(records).any(|record| FrameLine::parse(record).is_some_and(|frame| frame.depth == 0))
}

pub fn read(input: impl BufRead, import: &mut Import<'_>) -> Result<(), ImportError> {
    let mut reader = Reader::default();
    lines::for_each(input, |line| {
        let mut records = records(line.text).peekable();
        while let Some(text) = records.next() {
            reader.record(&Line { text, is_whole: line.is_whole || records.peek().is_some(), ..line }, import)?;
        }
        Ok(())
    })?;
    reader.finish(import)
}

/// Single-line mode ends each record with a tab.
fn records(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t').map(<[u8]>::trim_ascii)
}

struct FrameLine<'a> {
    depth: usize,
    /// `NAME FILE`
    function: &'a [u8],
    line: u32,
}

impl<'a> FrameLine<'a> {
    fn parse(record: &'a [u8]) -> Option<Self> {
        let (depth, rest) = split_first(record, b' ')?;
        let depth = number(depth)?;
        let (mut function, mut line) = split_last(rest, b':')?;
        // reli can add the opcode of each frame.
        if line.is_empty() || line.starts_with(b"ZEND_") {
            (function, line) = split_last(function, b':')?;
        }
        let line = if line == b"-1" { 0 } else { number(line)? };
        function.contains(&b' ').then_some(Self { depth, function, line })
    }

    /// A name has no spaces, except in the path that PHP 8.4 puts in a closure's.
    fn name_and_file(&self) -> (&'a [u8], &'a [u8]) {
        let is_closure = split_first(self.function, b' ')
            .is_some_and(|(name, _)| memchr::memmem::find(name, b"{closure:").is_some() && !name.ends_with(b"}"));
        match memchr::memmem::find(self.function, b"} ").filter(|_| is_closure) {
            Some(at) => (&self.function[..=at], &self.function[at + 2..]),
            None => split_first(self.function, b' ').unwrap_or_default(),
        }
    }
}

#[derive(Default)]
struct Trace {
    /// The leaf first.
    sites: Vec<Site>,
    records: u64,
    has_metadata: bool,
    pid: u32,
    time: Time,
    request: Request,
}

#[derive(Default)]
struct Reader {
    frames: HashMap<Box<[u8]>, FrameId>,
    trace: Trace,
    /// The outermost frame and the pid of each trace so far.
    roots: HashSet<FrameId>,
    pids: HashSet<u32>,
    /// The latest time so far, once there has been a trace.
    end: Option<Time>,
    skipped: u64,
    /// The last line was cut in the middle of a frame or a time.
    cut: bool,
}

impl Reader {
    fn record(&mut self, record: &Line<'_>, import: &mut Import<'_>) -> Result<(), ImportError> {
        if record.text.is_empty() || record.text.starts_with(b"# - -") {
            return self.end_trace(import);
        }
        if let Some(metadata) = record.text.strip_prefix(b"#").filter(|rest| matches!(rest, [] | [b' ', ..])) {
            return self.metadata(record, metadata.trim_ascii_start(), import);
        }
        let Some(parsed) = FrameLine::parse(record.text) else {
            let depth = number::<usize>(split_first(record.text, b' ').map_or(record.text, |(depth, _)| depth));
            if depth == Some(self.trace.sites.len()) && !self.trace.sites.is_empty() {
                if record.is_whole {
                    return Err(record.refuse("a frame is not `DEPTH NAME FILE:LINE`"));
                }
                self.cut = true;
            }
            self.skipped += 1;
            return Ok(());
        };
        if parsed.depth == 0 {
            self.end_trace(import)?;
        } else if self.end.is_none() && self.trace.sites.is_empty() {
            // The file begins inside a trace, as the output of `tail` does.
            self.skipped += 1;
            return Ok(());
        } else if parsed.depth != self.trace.sites.len() {
            return Err(record.refuse(format!("frame {} was expected", self.trace.sites.len())));
        }
        check_depth(parsed.depth + 1).map_err(|cause| record.refuse(cause))?;
        let id = match self.frames.get(parsed.function) {
            Some(&id) => id,
            None => {
                let (name, file) = parsed.name_and_file();
                let id = import.frame(frame(name, file))?;
                self.frames.insert(parsed.function.into(), id);
                id
            }
        };
        self.trace.sites.push(Site { frame: id, line: parsed.line });
        self.trace.records += 1;
        Ok(())
    }

    /// Query strings, cookies and peeked values are private, and are left behind.
    fn metadata(&mut self, record: &Line<'_>, text: &[u8], import: &mut Import<'_>) -> Result<(), ImportError> {
        let trace = &mut self.trace;
        if trace.sites.is_empty() {
            return Ok(());
        }
        trace.records += 1;
        trace.has_metadata |= !text.starts_with(b"varpeek");
        let (key, value) = split_first(text, b'=').unwrap_or((text, b""));
        let understood = match (key.trim_ascii(), value.trim_ascii()) {
            (_, b"-") => Some(()),
            (b"pid", value) => number(value).map(|pid| trace.pid = pid),
            (b"trace_ts", value) => time(value, record.is_whole).map(|time| trace.time = time),
            (b"ts", value) => time(value, record.is_whole).map(|start| trace.request.start = start),
            (b"uri", value) => {
                let path = split_first(value, b'?').map_or(value, |(path, _)| path);
                trace.request.url = Some(import.names.urls.intern(Text::new(path)));
                self.cut |= !record.is_whole;
                Some(())
            }
            _ => Some(()),
        };
        if understood.is_none() && record.is_whole {
            return Err(record.refuse("the value is not a number"));
        }
        self.cut |= understood.is_none();
        Ok(())
    }

    fn end_trace(&mut self, import: &mut Import<'_>) -> Result<(), ImportError> {
        let Some(root) = self.trace.sites.last() else { return Ok(()) };
        let Trace { pid, time, request, .. } = self.trace;
        self.roots.insert(root.frame);
        self.pids.insert(pid);
        if self.end.is_none() {
            import.start(time)?;
        }
        self.end = self.end.max(Some(time));
        let stack =
            self.trace.sites.drain(..).rev().try_fold(StackId::EMPTY, |caller, site| import.call(caller, site))?;
        let thread = import.thread(pid);
        self.trace = Trace { sites: std::mem::take(&mut self.trace.sites), ..Trace::default() };
        import.emit(Event::Sample(Sample { time, thread, request, stack, metric: Metric::Samples, value: 1, count: 1 }))
    }

    /// Nothing marks the last trace as whole if its separator is missing, so it must end as others did.
    fn finish(mut self, import: &mut Import<'_>) -> Result<(), ImportError> {
        let trace = &self.trace;
        let has_root = trace.has_metadata || trace.sites.last().is_some_and(|root| self.roots.contains(&root.frame));
        let has_time = trace.time.0 != 0 || self.end == Some(Time(0));
        if !self.cut && (self.end.is_none() || (has_root && has_time && self.pids.contains(&trace.pid))) {
            self.end_trace(import)?;
        }
        if self.end.is_none() {
            import.start(Time(0))?;
        }
        import.emit(Event::Lost(Loss::SkippedLine, self.skipped + self.trace.records))?;
        import.emit(Event::End { time: self.end.unwrap_or_default(), cut: false })
    }
}

/// Seconds since the epoch. phpspy prints six decimals, so fewer on an unended line mean that it was cut.
fn time(value: &[u8], is_whole: bool) -> Option<Time> {
    let (seconds, fraction) = split_first(value, b'.').unwrap_or((value, b"0"));
    let fraction = &fraction[..fraction.len().min(6)];
    if !is_whole && fraction.len() != 6 {
        return None;
    }
    let micros = number::<u64>(fraction)? * 10u64.pow(6 - fraction.len() as u32);
    number::<u64>(seconds)?.checked_mul(1_000_000)?.checked_add(micros).map(Time)
}
