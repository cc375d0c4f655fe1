//! What a ledger's sums don't show: which lines leak, how long blocks live, and how the heap moves.
//!
//! Probes distort time, so each of these runs on the allocation clock.

mod leaks;
mod lifetimes;
mod minima;
mod timeline;

use foldhash::HashMap;

pub use leaks::{Leak, Leaks};
pub use lifetimes::{Lifetimes, SizeClass};
use minima::Floors;
use timeline::Course;
pub use timeline::{Point, Timeline};

use super::ledger::{Book, Observer, Posting};
use crate::analysis::access::Accesses;
use crate::analysis::route::route_of;
use crate::analysis::select::Window;
use crate::analysis::shape::{Shape, Shaper};
use crate::model::{Dictionary, Text, Thread, Time};

#[derive(Debug, Default)]
pub struct Findings {
    pub lifetimes: Lifetimes,
    /// The trace that `leaks` and `timeline` describe: the one with the most allocations, among those that leak if any do.
    pub longest: Span,
    pub leaks: Leaks,
    pub timeline: Timeline,
    /// These come from a [`Census`](crate::analysis::access::Census).
    pub accesses: Accesses,
}

/// The part of one trace that was studied.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub pid: u32,
    pub url: Option<Text>,
    pub allocations: f64,
    pub seconds: f64,
    /// `memory_limit`, or 0.
    pub limit: u64,
    /// The request or script was seen to end.
    pub has_ended: bool,
}

struct Track {
    /// The clock and the time before the first allocation that counts.
    start: (f64, Time),
    floors: Floors,
    course: Course,
}

impl Track {
    /// Allocations and seconds since the start.
    fn elapsed(&self, book: &Book) -> (f64, f64) {
        (book.clock - self.start.0, book.time.since(self.start.1).as_secs_f64())
    }
}

pub struct Study {
    shaper: Shaper,
    tracks: HashMap<Thread, Track>,
    /// Traces that have been measured. Whether they end is known only later.
    measured: HashMap<Thread, (Span, Leaks, Course)>,
    findings: Findings,
}

impl Study {
    /// Of the shape, only the patterns apply.
    pub fn new(shape: &Shape) -> Self {
        Self {
            shaper: Shaper::new(shape.patterns(), Window::default()),
            tracks: HashMap::default(),
            measured: HashMap::default(),
            findings: Findings::default(),
        }
    }

    pub fn finish(self) -> Findings {
        self.findings
    }
}

impl Observer for Study {
    fn posted(&mut self, names: &Dictionary, thread: Thread, book: &Book, posting: &Posting) {
        let kept = self.shaper.keeps(names, posting.stack);
        if kept {
            self.findings.lifetimes.add(book, posting);
        }
        if !book.is_measuring() {
            return;
        }
        let stack = kept.then(|| self.shaper.stack(names, thread, None, posting.stack));
        let track = self.tracks.entry(thread).or_insert_with(|| Track {
            start: (book.clock - posting.amount.blocks, book.time),
            floors: Floors::default(),
            course: Course::default(),
        });
        let (clock, seconds) = track.elapsed(book);
        track.floors.add(clock, book, stack, posting);
        track.course.add(self.shaper.names(), stack, posting);
        track.course.watch(clock, seconds, book, posting);
    }

    fn measured(&mut self, names: &Dictionary, thread: Thread, book: &Book) {
        let Some(mut track) = self.tracks.remove(&thread) else { return };
        let (allocations, seconds) = track.elapsed(book);
        let span = Span {
            pid: names.processes[thread.process].pid,
            url: book.request.url.map(|url| route_of(&names.urls[url])),
            allocations,
            seconds,
            limit: book.trace.limit,
            has_ended: false,
        };
        track.course.push(allocations, seconds, book);
        self.measured.insert(thread, (span, Leaks::new(self.shaper.names(), &track.floors, book), track.course));
    }

    fn closed(&mut self, _: &Dictionary, thread: Thread, book: &Book) {
        let Some((span, mut leaks, course)) = self.measured.remove(&thread) else { return };
        if book.has_ended {
            leaks.end();
        }
        let rank = |span: &Span, leaks: &Leaks| (!leaks.lines.is_empty(), span.allocations);
        if rank(&span, &leaks) > rank(&self.findings.longest, &self.findings.leaks) {
            self.findings.longest = Span { has_ended: book.has_ended, ..span };
            self.findings.leaks = leaks;
            self.findings.timeline = course.finish();
        }
    }
}
