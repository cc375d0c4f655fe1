//! phpspy's traces, one a sample, for the scripts and tools that read them.

use std::fmt::Write as _;
use std::io::{self, Write};

use crate::model::{Dictionary, Event, Frame, FrameKind, Sample, Sink, Time, Weight};
use crate::render::{Results, Stream};

/// A line of a folded file is written once for each sample that it counts, up to this many in all.
const MAX_REPEATS: u64 = 10_000_000;

pub struct Traces<W> {
    out: W,
    trace: String,
    repeats: u64,
}

impl<W: Write> Traces<W> {
    pub fn new(out: W) -> Self {
        Self { out, trace: String::new(), repeats: 0 }
    }
}

pub(super) fn name_and_file(frame: &Frame) -> (String, &str) {
    let file = match frame.kind {
        FrameKind::Opcode => "<VM>",
        FrameKind::Function if frame.file.is_empty() => "<unknown>",
        _ if !frame.has_source() => "<internal>",
        _ => &frame.file,
    };
    let name = match &*frame.name {
        _ if frame.kind == FrameKind::Script => "<main>".to_owned(),
        "" => "?".to_owned(),
        name => name.replace(' ', r"\x20"),
    };
    (name, file)
}

pub(super) fn seconds(Time(micros): Time) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

fn write_trace(names: &Dictionary, sample: &Sample, out: &mut String) -> std::fmt::Result {
    for (depth, site) in names.stacks.leaf_first(sample.stack).enumerate() {
        let (name, file) = name_and_file(&names.frames[site.frame]);
        writeln!(out, "{depth} {name} {file}:{}", if site.line == 0 { -1 } else { i64::from(site.line) })?;
    }
    // phpspy writes all five of these or none.
    if sample.request.url.is_some() || sample.request.start.0 != 0 {
        writeln!(out, "# uri = {}", sample.request.url.map_or("-", |url| &names.urls[url]))?;
        writeln!(out, "# path = -\n# qstring = -\n# cookie = -\n# ts = {}", seconds(sample.request.start))?;
    }
    if sample.time.0 != 0 {
        writeln!(out, "# trace_ts = {}", seconds(sample.time))?;
    }
    match names.processes[sample.thread.process].pid {
        0 => writeln!(out),
        pid => writeln!(out, "# pid = {pid}\n"),
    }
}

impl<W: Write> Sink for Traces<W> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        let Event::Sample(sample) = event else { return Ok(()) };
        let count = Weight::of(&sample).count;
        self.repeats = self.repeats.saturating_add(count.saturating_sub(1));
        if self.repeats > MAX_REPEATS {
            return Err(io::Error::other("the counts would need over 10 million traces; choose another format"));
        }
        self.trace.clear();
        write_trace(names, &sample, &mut self.trace).map_err(io::Error::other)?;
        (0..count).try_for_each(|_| self.out.write_all(self.trace.as_bytes()))
    }
}

impl<W: Write> Stream for Traces<W> {
    fn finish(mut self: Box<Self>, _: &Dictionary, _: &Results<'_>) -> io::Result<()> {
        self.out.flush()
    }
}
