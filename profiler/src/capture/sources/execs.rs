//! Stops each process of a launched command at its exec until it has its hooks, so that even the first exception of
//! a short script is counted. It has no events of its own.

use std::io;

use anyhow::Result;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::ptrace::{PtraceEvent, Ptracer, StopReason};
use crate::model::{Loss, Sink, Time};
use crate::target::survey::TargetProcess;

/// Empty once the capture has finished.
pub struct ExecSource(Option<Ptracer>);

impl Source for ExecSource {
    type Options = ();

    fn require((): &(), _: &mut Requirements) -> Result<()> {
        Ok(())
    }

    fn attach((): (), _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self(Some(Ptracer::new()?)))
    }

    fn ptracer(&mut self) -> Option<&mut Ptracer> {
        self.0.as_mut()
    }

    fn act(&mut self, event: Option<PtraceEvent>, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        match &event {
            Some(PtraceEvent::LetGo) => context.decoder.losses.add(Loss::LetGo, 1),
            Some(PtraceEvent::Stopped(stopped)) if stopped.reason == StopReason::Exec => {
                context.tracker.look_at(stopped.tid, None);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, _: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        self.0 = None;
        Ok(())
    }
}

impl Decode for ExecSource {
    fn decode(&mut self, _: &RingRecord<'_>, _: &mut Decoder) {}
}
