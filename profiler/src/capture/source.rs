//! The one shape that every kind of event has, and what a session lends to it.

use std::any::Any;
use std::io;
use std::time::Duration;

use anyhow::Result;

use super::decoder::{Decode, Decoder};
use super::tracker::ProcessTracker;
use super::tracker::hooks::{EventHook, WantedHooks};
use crate::bpf::programs::{BpfConfig, Programs};
use crate::bpf::record::RingRecord;
use crate::bpf::ring::{Amount, RingReader};
use crate::linux::ptrace::{PtraceEvent, Ptracer};
use crate::model::{Event, Loss, Sink, Time};
use crate::target::Target;
use crate::target::survey::TargetProcess;

/// How often the ring buffer is emptied when it isn't filling up.
pub const TICK: Duration = Duration::from_millis(500);

/// One kind of event. A session calls these in the order in which they stand, and [`Decode::decode`] for each record.
///
/// Events go to [`Decoder::emit`], and are delivered when the call returns.
pub trait Source: Decode + Any {
    type Options
    where
        Self: Sized;

    /// Says which programs, maps and breakpoints it needs.
    fn require(options: &Self::Options, requirements: &mut Requirements) -> Result<()>
    where
        Self: Sized;

    /// Once those are loaded. It does all that can fail, and doesn't slow PHP yet. `members` are in the target now.
    fn attach(options: Self::Options, members: &[TargetProcess], context: &mut Context) -> Result<Self>
    where
        Self: Sized;

    /// The programs have been running since `since`, in nanoseconds of `CLOCK_MONOTONIC`. It emits nothing yet.
    fn start(&mut self, _members: &[TargetProcess], _since: u64, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// How soon it must [act](Self::act), even if no record comes.
    fn due_in(&self) -> Option<Duration> {
        None
    }

    /// If it stops processes. A launched command is seized for it. At most one source of a capture has one.
    fn ptracer(&mut self) -> Option<&mut Ptracer> {
        None
    }

    /// After each batch of records. `event` is from its own [`Self::ptracer`].
    fn act(&mut self, _event: Option<PtraceEvent>, _context: &mut Context, _sink: &mut dyn Sink) -> io::Result<()> {
        Ok(())
    }

    /// Once a [`TICK`].
    fn tick(&mut self, _context: &mut Context, _sink: &mut dyn Sink) -> io::Result<()> {
        Ok(())
    }

    /// Whether the capture should stop.
    fn is_done(&self) -> bool {
        false
    }

    /// Now and then, so that a long capture keeps nothing of the threads that have ended.
    fn forget_ended(&mut self) {}

    /// The capture ends at `end`. The programs are stopped afterwards, and their last records decoded.
    fn finish(&mut self, _end: Time, _context: &mut Context, _sink: &mut dyn Sink) -> io::Result<()> {
        Ok(())
    }

    /// After those last records, for what it has held back.
    fn flush(&mut self, _decoder: &mut Decoder) {}

    /// Why it has captured nothing, where `other` is the reason that is known so far.
    fn refusal(&self, other: Option<String>) -> Option<String> {
        other
    }
}

pub struct Requirements {
    pub bpf: BpfConfig,
    pub hooks: WantedHooks,
}

impl Requirements {
    /// A breakpoint or watchpoint in every PHP process, from its start.
    pub fn add_hook(&mut self, hook: EventHook) {
        self.bpf.settings.hooks_everywhere = 1;
        self.bpf.perf_programs.push(hook.program);
        self.hooks.events.push(hook);
    }
}

pub struct Context {
    /// All but the one that is being [called](Self::each_source).
    pub(super) sources: Vec<Box<dyn Source>>,
    pub programs: Programs,
    pub decoder: Decoder,
    pub tracker: ProcessTracker,
    pub ring: RingReader,
    pub target: Target,
    /// How many frames a stack keeps.
    pub depth: u32,
    /// The pid of the command, once it is launched.
    pub command: Option<u32>,
}

impl Context {
    /// Decodes every record that is in the ring now. `caller` is the source that asks.
    pub fn drain(&mut self, caller: &mut dyn Decode, sink: &mut dyn Sink) -> io::Result<()> {
        self.read(Amount::AllSoFar, Some(caller), sink)
    }

    pub(super) fn read(
        &mut self,
        amount: Amount,
        mut caller: Option<&mut dyn Decode>,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        let Self { sources, decoder, tracker, ring, .. } = self;
        ring.read(amount, |record| {
            match record {
                RingRecord::Notice(notice) => tracker.on_notice(notice),
                RingRecord::Identity(identity, title) => {
                    let binary = tracker.binaries.get(identity.binary);
                    match decoder.members.identify(identity, title, binary, &mut decoder.names) {
                        true => decoder.losses.add(Loss::BeforeAttach, identity.missed),
                        false => tracker.selected.ignore(identity.hash),
                    }
                }
                _ => decoder.learn(record),
            }
            if let Some(caller) = &mut caller {
                caller.decode(record, decoder);
            }
            for source in &mut *sources {
                source.decode(record, decoder);
            }
            decoder.deliver(sink)
        })
    }

    /// Takes each source out in turn, so that it can use the context and be fed by [`Self::drain`].
    pub(super) fn each_source<E: From<io::Error>>(
        &mut self,
        sink: &mut dyn Sink,
        mut call: impl FnMut(&mut dyn Source, &mut Self, &mut dyn Sink) -> Result<(), E>,
    ) -> Result<(), E> {
        for index in 0..self.sources.len() {
            let mut source = self.sources.remove(index);
            let result = call(&mut *source, self, sink);
            self.sources.insert(index, source);
            result?;
            self.decoder.deliver(sink)?;
        }
        Ok(())
    }

    pub(super) fn report_losses(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let mut losses = std::mem::take(&mut self.decoder.losses);
        self.ring.count_losses(&mut losses);
        losses.iter().try_for_each(|(loss, n)| sink.accept(&self.decoder.names, Event::Lost(loss, n)))
    }

    /// Whether records are coming faster than they are decoded.
    pub fn is_behind(&self) -> bool {
        self.ring.is_behind()
    }

    /// The PHP processes that are in the target now.
    pub fn find_members(&mut self) -> Vec<TargetProcess> {
        let pids = self.command.map_or_else(|| self.target.pids.clone(), |pid| vec![pid]);
        self.tracker.binaries.survey(&Target { pids, ..self.target.clone() })
    }
}
