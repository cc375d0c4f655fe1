//! The last minutes of the capture, kept as the compressed bytes of its recordings. A sample costs nothing more
//! until somebody asks for it.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};

use super::lock;
use crate::model::{Capture, Dictionary, Event, Sink, Time};
use crate::recording;
use crate::report::Input;

/// Past this, the oldest part goes early.
const MAX_SIZE: u64 = 12 << 20;
const NOTHING: &str = "nothing has been captured yet";

#[derive(Default)]
pub struct RecentRecordings(Mutex<Parts>);

#[derive(Default)]
struct Parts {
    parts: VecDeque<Part>,
    /// The time up to which every sample is here, and when that was.
    flushed: Option<(Time, Instant)>,
    /// Times from which somebody will want everything.
    bookmarks: Vec<Weak<Time>>,
}

/// One recording.
#[derive(Clone)]
struct Part {
    capture: Capture,
    end: Time,
    chunks: VecDeque<Bytes>,
    size: u64,
}

impl RecentRecordings {
    pub const LENGTH: Duration = Duration::from_secs(300);

    pub fn begin(&self, capture: Capture) {
        let parts = &mut lock(&self.0).parts;
        // The clock may have been set back.
        parts.retain(|part| part.end <= capture.start);
        parts.push_back(Part { end: capture.start, capture, chunks: VecDeque::new(), size: 0 });
    }

    /// Adds the rest of what has happened up to `now`, and drops what is no longer needed.
    pub fn append(&self, bytes: &[u8], now: Time) {
        let Parts { parts, flushed, bookmarks } = &mut *lock(&self.0);
        if let Some(part) = parts.back_mut() {
            part.chunks.extend((!bytes.is_empty()).then(|| Bytes::copy_from_slice(bytes)));
            part.size += bytes.len() as u64;
            part.end = now;
        }
        *flushed = Some((now, Instant::now()));
        bookmarks.retain(|bookmark| bookmark.strong_count() > 0);
        while parts.len() > 1
            && (now.since(parts[0].end) > Self::LENGTH || parts.iter().map(|part| part.size).sum::<u64>() > MAX_SIZE)
            && bookmarks.iter().filter_map(Weak::upgrade).all(|since| *since > parts[0].end)
        {
            parts.pop_front();
        }
    }

    /// The time up to which every sample is here, and how long ago that was.
    pub fn progress(&self) -> Option<(Time, Duration)> {
        lock(&self.0).flushed.map(|(time, at)| (time, at.elapsed()))
    }

    /// Keeps everything from `since` on, for as long as the result lives.
    pub fn bookmark(&self, since: Time) -> Arc<Time> {
        let bookmark = Arc::new(since);
        lock(&self.0).bookmarks.push(Arc::downgrade(&bookmark));
        bookmark
    }

    /// That of the oldest recording that is here.
    pub fn first_capture(&self) -> Result<Capture> {
        Ok(lock(&self.0).parts.front().context(NOTHING)?.capture.clone())
    }

    /// Of the recording that has this moment.
    pub fn start_of_part(&self, time: Time) -> Time {
        lock(&self.0).parts.iter().map(|part| part.capture.start).rfind(|&start| start <= time).unwrap_or(time)
    }

    /// The time and the size of each recording.
    pub fn sizes(&self) -> Vec<(Range<Time>, u64)> {
        lock(&self.0).parts.iter().map(|part| (part.capture.start..part.end, part.size)).collect()
    }

    /// What is here of that stretch of time, as one capture.
    pub fn input(&self, since: Time, until: Time) -> Result<Input> {
        let parts: Vec<_> = lock(&self.0).parts.iter().filter(|part| part.end >= since).cloned().collect();
        let first = &parts.first().context(NOTHING)?.capture;
        let capture = Capture { start: first.start.max(since), ..first.clone() };
        Ok(Input::from_events("the capture", move |names, sink| replay(&parts, &capture, since..until, names, sink)))
    }
}

fn replay(
    parts: &[Part],
    capture: &Capture,
    times: Range<Time>,
    names: &mut Dictionary,
    sink: &mut dyn Sink,
) -> Result<()> {
    let capture = names.captures.intern(capture.clone());
    sink.accept(names, Event::Start(capture))?;
    for part in parts.iter().filter(|part| part.size > 0) {
        // A loss has no time but that of the event before it.
        let mut time = part.capture.start;
        recording::read(Chunks(part.chunks.clone()), names, &mut |names: &Dictionary, event| {
            match event {
                Event::Start(_) | Event::End { .. } => return Ok(()),
                Event::Sample(sample) => time = sample.time,
                Event::Responded(responded) => time = responded.time,
                Event::Completed(completed) => time = completed.end,
                _ => {}
            }
            if times.contains(&time) { sink.accept(names, event) } else { Ok(()) }
        })?;
    }
    Ok(sink.accept(names, Event::End { time: times.end, cut: false })?)
}

struct Chunks(VecDeque<Bytes>);

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.pop_front_if(|chunk| chunk.is_empty());
        self.0.front_mut().map_or(Ok(0), |chunk| chunk.reader().read(buffer))
    }
}
