//! Trace events for Perfetto: a track for each thread, on which runs of samples become slices.

use std::io::{self, Write};

use foldhash::HashSet;
use indexmap::IndexMap;
use serde_json::json;

use crate::model::{Dictionary, Event, FrameId, Metric, Request, Sample, Sink, Thread, Unit};
use crate::render::{Out, Results, Stream};

/// How long a sample is drawn, in nanoseconds, when neither its value nor its neighbour says.
const DEFAULT_LENGTH: u64 = 1_000_000;
/// A sample whose value is not a time reaches back to the one before, if that is this near.
const MAX_REACH: u64 = 50_000_000;

pub struct ChromeTrace {
    out: Events,
    metric: Metric,
    tracks: IndexMap<Thread, Track, foldhash::fast::RandomState>,
    named: HashSet<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Slice {
    Request(Request),
    Call(FrameId),
}

#[derive(Default)]
struct Track {
    /// The outermost first, each with what `cost` was when it began.
    open: Vec<(Slice, u64)>,
    /// Where the last sample ended, in nanoseconds.
    cursor: u64,
    cost: u64,
    /// That of the last sample.
    request: Request,
}

struct Events {
    out: Out,
    is_first: bool,
}

impl Events {
    fn write(&mut self, (pid, tid): (u32, u32), fields: std::fmt::Arguments<'_>) -> io::Result<()> {
        let comma = if std::mem::take(&mut self.is_first) { "" } else { "," };
        write!(self.out, "{comma}\n{{\"pid\":{pid},\"tid\":{tid},{fields}}}")
    }
}

impl ChromeTrace {
    pub fn new(mut out: Out, metric: Metric) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
        Ok(Self { out: Events { out, is_first: true }, metric, tracks: IndexMap::default(), named: HashSet::default() })
    }

    fn sample(&mut self, names: &Dictionary, sample: &Sample) -> io::Result<()> {
        let ids = ids(names, sample.thread);
        if self.named.insert(ids.0) {
            let name = &*names.processes[sample.thread.process].name;
            let name = json!(if name.is_empty() { "php" } else { name });
            self.out.write(ids, format_args!(r#""ph":"M","name":"process_name","args":{{"name":{name}}}"#))?;
        }
        let mut slices: Vec<_> = names.stacks.leaf_first(sample.stack).map(|site| Slice::Call(site.frame)).collect();
        slices.extend(sample.request.url.map(|_| Slice::Request(sample.request)));
        slices.reverse();

        let track = self.tracks.entry(sample.thread).or_default();
        let (start, end) = span(sample, track.cursor);
        let shared = track.open.iter().zip(&slices).take_while(|((open, _), slice)| open == *slice).count();
        // Wall time covers all of a request, so a gap inside one is only the luck of sampling.
        let goes_on = sample.metric == Metric::Wall && sample.request.start.0 != 0 && sample.request == track.request;
        let shared = if start == track.cursor || goes_on { shared } else { 0 };
        track.request = sample.request;
        track.close(shared, ids, self.metric, &mut self.out)?;
        for &slice in &slices[shared..] {
            let (category, name) = match slice {
                Slice::Request(request) => ("request", request.url.map_or("", |url| &names.urls[url])),
                Slice::Call(frame) => ("call", &*names.frames[frame].name),
            };
            let time = start / 1000;
            let name = json!(name);
            self.out.write(ids, format_args!(r#""ph":"B","ts":{time},"cat":"{category}","name":{name}"#))?;
            track.open.push((slice, track.cost));
        }
        track.cursor = end;
        track.cost = track.cost.wrapping_add(sample.value);
        Ok(())
    }
}

fn ids(names: &Dictionary, thread: Thread) -> (u32, u32) {
    // Jobs that overlap need tracks of their own. No real id has those bits.
    (names.processes[thread.process].pid, thread.tid ^ thread.lane.wrapping_shl(22))
}

/// A sample stands for the time that led up to it. Within half a period of the last, it follows on.
fn span(sample: &Sample, cursor: u64) -> (u64, u64) {
    let now = sample.time.0.saturating_mul(1000);
    let length = match now.saturating_sub(cursor) {
        _ if sample.metric.unit() == Unit::Nanoseconds => sample.value,
        _ if now == 0 => sample.value.saturating_mul(DEFAULT_LENGTH),
        reach @ 1..=MAX_REACH => reach,
        _ => DEFAULT_LENGTH,
    };
    let start = now.saturating_sub(length);
    let period = length / sample.periods();
    let start = if start.saturating_sub(cursor) <= period / 2 { cursor } else { start };
    // A long wait ends when it really did, which takes up any drift before it.
    let end = if period < length { now.max(start.saturating_add(period)) } else { start.saturating_add(length) };
    (start, end)
}

impl Track {
    /// Ends all but the outermost `keep` slices, each with its cost.
    fn close(&mut self, keep: usize, ids: (u32, u32), metric: Metric, out: &mut Events) -> io::Result<()> {
        for (_, cost_before) in self.open.drain(keep..).rev() {
            let time = self.cursor / 1000;
            let cost = metric.unit().printed(self.cost.wrapping_sub(cost_before));
            out.write(ids, format_args!(r#""ph":"E","ts":{time},"args":{{"{metric}":{cost}}}"#))?;
        }
        Ok(())
    }
}

impl Sink for ChromeTrace {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            Event::Sample(sample) => self.sample(names, &sample),
            Event::End { time, .. } => self.tracks.iter_mut().try_for_each(|(&thread, track)| {
                track.close(0, ids(names, thread), self.metric, &mut self.out)?;
                // The next capture may be an earlier one. Samples without times go on from where they were.
                if time.0 != 0 {
                    track.cursor = 0;
                }
                Ok(())
            }),
            _ => Ok(()),
        }
    }
}

impl Stream for ChromeTrace {
    fn finish(mut self: Box<Self>, _: &Dictionary, _: &Results<'_>) -> io::Result<()> {
        self.out.out.write_all(b"\n]}\n")?;
        self.out.out.flush()
    }
}
