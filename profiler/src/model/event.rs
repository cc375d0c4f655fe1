//! The stream that live capture, recordings and other tools' files all yield.

use std::io;

use super::{
    AccessEvent, AllocEvent, CaptureId, CompletedRequest, CountedRun, CpuShortage, Dictionary, Loss, ProcessId,
    Request, Responded, Routed, Sample, SampleExtras, Saturation, ScriptEnd, Settings, Site, Thread, Time, Traced,
};

/// A stream is one or more captures, each from its `Start` to its `End`. Within a capture, times
/// rise only roughly: CPUs race for the ring buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Start(CaptureId),
    Sample(Sample),
    Alloc(AllocEvent),
    Access(AccessEvent),
    Routed(Routed),
    Traced(Traced),
    Responded(Responded),
    Completed(CompletedRequest),
    Counted(CountedRun),
    ScriptEnded(ScriptEnd),
    /// It follows the sample of a query that its request has made before, with the same values.
    Repeated(Sample),
    /// This line has led to a call to another server, and is inside a loop.
    InLoop(Site),
    Configured(ProcessId, Settings),
    Saturated(Saturation),
    ShortOfCpu(CpuShortage),
    Lost(Loss, u64),
    End {
        time: Time,
        /// The capture did not end by itself, and `time` is that of the last event to survive.
        cut: bool,
    },
}

impl Event {
    /// Whose it is, unless it is about no thread.
    #[inline]
    pub fn owner_mut(&mut self) -> Option<(&mut Thread, &mut Request)> {
        match self {
            Self::Sample(Sample { thread, request, .. })
            | Self::Repeated(Sample { thread, request, .. })
            | Self::Counted(CountedRun { thread, request, .. })
            | Self::ScriptEnded(ScriptEnd { thread, request, .. })
            | Self::Alloc(AllocEvent { thread, request, .. })
            | Self::Access(AccessEvent { thread, request, .. })
            | Self::Routed(Routed { thread, request, .. })
            | Self::Traced(Traced { thread, request, .. })
            | Self::Responded(Responded { thread, request, .. })
            | Self::Completed(CompletedRequest { thread, request, .. }) => Some((thread, request)),
            Self::Start(_) | Self::InLoop(_) | Self::Configured(..) | Self::Saturated(_) | Self::ShortOfCpu(_) => None,
            Self::Lost(..) | Self::End { .. } => None,
        }
    }

    #[inline]
    pub fn owner(mut self) -> Option<(Thread, Request)> {
        self.owner_mut().map(|(thread, request)| (*thread, *request))
    }
}

/// Anything that consumes events.
pub trait Sink {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()>;

    /// In place of `accept`, for a sample of a live capture that was asked for extras.
    fn accept_with_extras(&mut self, names: &Dictionary, sample: Sample, _extras: &SampleExtras) -> io::Result<()> {
        self.accept(names, Event::Sample(sample))
    }
}

impl<F: FnMut(&Dictionary, Event) -> io::Result<()>> Sink for F {
    fn accept(&mut self, names: &Dictionary, event: Event) -> io::Result<()> {
        self(names, event)
    }
}
