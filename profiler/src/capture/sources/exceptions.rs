//! `-e exception`: a breakpoint where PHP throws.

use anyhow::Result;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::capture::tracker::hooks::EventHook;
use crate::linux::debug_registers::Condition;
use crate::model::Metric;
use crate::target::survey::TargetProcess;

pub struct ExceptionSource;

impl Source for ExceptionSource {
    type Options = ();

    fn require((): &(), requirements: &mut Requirements) -> Result<()> {
        requirements.add_hook(EventHook {
            what: "exceptions",
            program: "on_throw",
            condition: |_, engine| Condition::Execute(engine.throw),
            warns_if_late: true,
        });
        Ok(())
    }

    fn attach((): (), _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self)
    }
}

impl Decode for ExceptionSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        if let RingRecord::Throw(raw) = record
            && let Some(owner) = decoder.owner_of(raw)
        {
            // The running opcode would go above the exception's class.
            let sample = decoder.sample(&raw.without_opcode(), owner, Metric::Exceptions, 1);
            decoder.emit_sample(sample, raw.header.time);
        }
    }
}
