//! Joins captures that follow one another without a gap, as the recordings of `serve` do. A request that is under way
//! as one of them ends then stays one request.

use crate::model::{Capture, CaptureId, Dictionary, Event, Time};

#[derive(Default)]
pub struct CaptureJoiner {
    latest: Option<CaptureId>,
    /// Its end, until it is known whether the next goes on from there.
    held_end: Option<Time>,
}

impl CaptureJoiner {
    /// Gives an end that was held back, if that is now due, and whether the event itself is to follow it.
    #[inline]
    pub fn add(&mut self, names: &Dictionary, event: Event) -> (Option<Event>, bool) {
        match event {
            Event::End { time, cut: false } if time.0 != 0 => {
                self.held_end = Some(time);
                (None, false)
            }
            Event::Start(next) => {
                let latest = self.latest.replace(next).zip(self.held_end);
                let sequel = latest.map(|(latest, start)| Capture { start, ..names.captures[latest].clone() });
                let goes_on = sequel.as_ref() == Some(&names.captures[next]);
                (self.finish().filter(|_| !goes_on), !goes_on)
            }
            _ => (None, true),
        }
    }

    /// The end that is still held back.
    pub fn finish(&mut self) -> Option<Event> {
        self.held_end.take().map(|time| Event::End { time, cut: false })
    }
}
