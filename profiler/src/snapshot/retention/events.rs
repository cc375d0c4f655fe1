//! The retainers as samples of the `retained` metric, from which any format can be drawn.

use std::io;

use super::Digest;
use crate::model::{
    Capture, Dictionary, Event, Frame, FrameKind, Metric, Request, Sample, Sink, Site, StackId, Text, Thread, Time,
    Weight,
};

impl Digest {
    /// "php (pid 1234)"
    pub fn subject(&self) -> String {
        let process = &self.taken.process;
        format!("{} (pid {})", if process.name.is_empty() { "PHP" } else { &process.name }, process.pid)
    }

    /// With `lines`, the line that allocated each path's own bytes is their leaf.
    pub fn replay(&self, lines: bool, sink: &mut impl Sink) -> io::Result<()> {
        let taken = &self.taken;
        let mut names = Dictionary::default();
        let host = taken.host.clone();
        let subject = Text::new(self.subject());
        let capture = names.captures.intern(Capture { start: taken.time, host, subject, ..Capture::default() });
        let thread = Thread::new(names.processes.intern(taken.process.clone()), taken.tid);
        let url = (!taken.url.is_empty()).then(|| names.urls.intern(taken.url.clone()));
        let sample = |stack, Weight { value, count }| {
            let request = Request::new(url, Time(0));
            Event::Sample(Sample { time: taken.time, thread, request, stack, metric: Metric::Retained, value, count })
        };
        sink.accept(&names, Event::Start(capture))?;

        let mut stacks = Vec::new();
        for retainer in &self.retainers {
            let kind = if retainer.group.is_none() { FrameKind::Function } else { FrameKind::Label };
            let frame = names.frames.intern(Frame::bare(kind, &retainer.name));
            let stack =
                names.stacks.push(retainer.parent.map_or(StackId::EMPTY, |parent| stacks[parent]), frame.into());
            stacks.push(stack);
            let mut rest = retainer.own;
            for (call, bytes) in retainer.own_lines.iter().filter(|_| lines) {
                let site = Site { frame: names.frames.intern(call.frame.clone()), line: call.line };
                let stack = names.stacks.push(stack, site);
                rest.value = rest.value.saturating_sub(*bytes);
                // Lines don't count nodes, but the path's count must not be left as a sample of no bytes.
                let count = if rest.value == 0 { std::mem::take(&mut rest.count) } else { 0 };
                sink.accept(&names, sample(stack, Weight { value: *bytes, count }))?;
            }
            if !rest.is_zero() {
                sink.accept(&names, sample(stack, rest))?;
            }
        }
        sink.accept(&names, Event::End { time: taken.time, cut: false })
    }
}
