//! Writes a capture as one recording after another. The same bytes go to memory and to the disk.

use std::io;
use std::time::Duration;

use super::Archive;
use super::archive::Stretch;
use super::recent::RecentRecordings;
use crate::model::{Capture, Dictionary, Event, Metric, Sink, Time};
use crate::recording::Writer;

/// A recording repeats the names and stacks that it uses, so shorter ones take more room. In a longer one, it takes
/// longer to find a few seconds.
const PART_LENGTH: Duration = Duration::from_secs(300);
const PART_SIZE: u64 = 4 << 20;

pub struct RollingRecorder<'a> {
    recent: &'a RecentRecordings,
    pub archive: Option<Archive>,
    part: Option<Part>,
}

struct Part {
    capture: Capture,
    writer: Writer<Vec<u8>>,
    size: u64,
    /// When it was last stored, and the samples since then.
    stored: Time,
    samples: u64,
}

impl<'a> RollingRecorder<'a> {
    pub fn new(recent: &'a RecentRecordings, archive: Option<Archive>) -> Self {
        Self { recent, archive, part: None }
    }

    /// Stores all that has been accepted, and starts the next recording if it is time.
    pub fn flush(&mut self, now: Time) -> io::Result<()> {
        self.store(now)?;
        let Some(Part { capture, size, .. }) = &self.part else { return Ok(()) };
        let length = now.since(capture.start);
        // The rest of this recording refers to what the disk has missed, so only a new one can go there.
        let can_resume = self.archive.as_mut().map_or(Ok(false), |archive| archive.close_gap(capture))?;
        if can_resume
            || length >= PART_LENGTH
            || *size >= PART_SIZE
            || self.archive.as_ref().is_some_and(|archive| archive.is_enough(length, *size))
        {
            let next = Capture { start: now, ..capture.clone() };
            self.end(now)?;
            self.begin(next)?;
        }
        Ok(())
    }

    /// Of the recording that is being written.
    pub fn start(&self) -> Time {
        self.part.as_ref().map(|part| part.capture.start).unwrap_or_default()
    }

    /// As [`Writer::forget`].
    pub fn forget(&mut self) -> io::Result<()> {
        self.part.as_mut().map_or(Ok(()), |part| part.writer.forget())
    }

    fn begin(&mut self, capture: Capture) -> io::Result<()> {
        let mut writer = Writer::new(Vec::new())?;
        let mut names = Dictionary::default();
        let now = capture.start;
        let start = Event::Start(names.captures.intern(capture.clone()));
        writer.accept(&names, start)?;
        writer.flush()?;
        let head = std::mem::take(writer.get_mut());
        self.recent.begin(capture.clone());
        self.recent.append(&head, now);
        if let Some(archive) = &mut self.archive {
            archive.begin(now, &head);
        }
        self.part = Some(Part { capture, writer, size: head.len() as u64, stored: now, samples: 0 });
        Ok(())
    }

    fn end(&mut self, time: Time) -> io::Result<()> {
        let end = Event::End { time, cut: false };
        if let Some(part) = &mut self.part {
            part.writer.accept(&Dictionary::default(), end)?;
        }
        self.store(time)?;
        if let (Some(part), Some(archive)) = (self.part.take(), &mut self.archive) {
            archive.close_gap(&part.capture)?;
        }
        Ok(())
    }

    fn store(&mut self, now: Time) -> io::Result<()> {
        let Some(part) = &mut self.part else { return Ok(()) };
        part.writer.flush()?;
        let bytes = std::mem::take(part.writer.get_mut());
        part.size += bytes.len() as u64;
        self.recent.append(&bytes, now);
        let start = std::mem::replace(&mut part.stored, now);
        let span = Stretch { start, length: now.since(start), samples: std::mem::take(&mut part.samples) };
        if let Some(archive) = &mut self.archive {
            archive.append(&bytes, span);
        }
        Ok(())
    }
}

impl Sink for RollingRecorder<'_> {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        match event {
            Event::Start(capture) => self.begin(names.captures[capture].clone()),
            Event::End { time, .. } => self.end(time),
            _ => {
                let Some(part) = &mut self.part else { return Ok(()) };
                if let Event::Sample(sample) = event
                    && sample.metric != Metric::Io
                {
                    part.samples += sample.count;
                }
                part.writer.accept(names, event)
            }
        }
    }
}
