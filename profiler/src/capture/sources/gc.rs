//! `-e gc`: a watchpoint on the flag that is set while the cycle collector runs.

use anyhow::Result;
use foldhash::HashMap;

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::capture::tracker::hooks::EventHook;
use crate::linux::debug_registers::Condition;
use crate::linux::process;
use crate::model::{Metric, Time};
use crate::php::collector;
use crate::target::survey::TargetProcess;

#[derive(Default)]
pub struct GcSource {
    /// By pid: the start of the request, and the number of the collector's last run in it.
    last_runs: HashMap<u32, (Time, u32)>,
}

impl Source for GcSource {
    type Options = ();

    fn require((): &(), requirements: &mut Requirements) -> Result<()> {
        requirements.add_hook(EventHook {
            what: "cycle collector",
            program: "on_collector",
            condition: |php, engine| {
                (engine.collecting, engine.collections) = collector::find(php).unwrap_or_default();
                Condition::Write { address: engine.collecting, length: 1 }
            },
            warns_if_late: false,
        });
        Ok(())
    }

    fn attach((): (), _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self::default())
    }

    fn forget_ended(&mut self) {
        self.last_runs.retain(|&pid, _| process::exists(pid));
    }
}

impl Decode for GcSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        let RingRecord::Collection(raw) = record else { return };
        let Some(owner @ (_, request)) = decoder.owner_of(raw) else { return };
        let header = &raw.header;
        let run = (request.start, header.gc_runs);
        // The collector is also marked as active for a moment after a run, or instead of one.
        if self.last_runs.insert(header.pid, run) != Some(run) && header.gc_runs != 0 {
            let sample = decoder.sample(raw, owner, Metric::Gc, header.gc_duration);
            decoder.emit_sample(sample, header.time);
        }
    }
}
