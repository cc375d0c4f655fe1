//! The length and the peak heap of each script, from a breakpoint at its end.

use anyhow::Result;
use foldhash::HashSet;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::capture::tracker::hooks::EventHook;
use crate::linux::debug_registers::Condition;
use crate::model::{Event, Request, ScriptEnd};
use crate::target::survey::TargetProcess;

#[derive(Default)]
pub struct ScriptSource {
    /// By pid and start. PHP drops its heap once more as it exits.
    ended: HashSet<(u32, u64)>,
}

impl Source for ScriptSource {
    type Options = ();

    fn require((): &(), requirements: &mut Requirements) -> Result<()> {
        requirements.add_hook(EventHook {
            what: "scripts' ends",
            program: "on_script_end",
            condition: |_, engine| Condition::Execute(engine.request_end),
            warns_if_late: false,
        });
        Ok(())
    }

    fn attach((): (), _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self::default())
    }
}

impl Decode for ScriptSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        if let RingRecord::ScriptEnd(end) = record
            && let Some(thread) = decoder.members.thread(end.pid, end.tid)
            && decoder.requests.method_of(end.tid).is_none()
            && self.ended.insert((end.pid, end.started))
        {
            let request = Request::new(None, decoder.time(end.started));
            decoder.emit(Event::ScriptEnded(ScriptEnd {
                thread,
                request,
                end: decoder.time(end.time),
                peak: end.peak,
            }));
        }
    }
}
