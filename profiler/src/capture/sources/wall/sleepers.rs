//! The waits that the programs don't report: one that began before they were attached has had no
//! switch to see, and one that is going on has had no end.

use std::io;

use aya::maps::{HashMap, MapData};
use profiler_common::extras::Extra;
use profiler_common::waits::{Wait, classify};

use crate::bpf::programs::Plain;
use crate::capture::intake::Intake;
use crate::linux::host;
use crate::linux::memory::Memory;
use crate::linux::task::{SystemCall, Task};
use crate::model::Sink;
use crate::php::remote::{self, SleepingThread};
use crate::target::survey::TargetProcess;

/// `BPF_NOEXIST`
const ONLY_IF_NEW: u64 = 1;

pub struct Sleepers(pub HashMap<MapData, u32, Plain<Wait>>);

impl Sleepers {
    /// Enters the threads that are asleep in a request, as if they had begun to wait at `since`. The
    /// programs have been following switches from then on.
    pub fn enter(&mut self, members: &[TargetProcess], since: u64, intake: &mut Intake) {
        for member in members {
            let Some(engine) = intake.tracker.engine(member.php.pid) else { continue };
            for task in Task::all(member.php.pid) {
                let asleep = remote::sleeping(&member.php, &engine, task.tid);
                let Some(SleepingThread { thread_state, call, switches }) =
                    asleep.filter(|asleep| asleep.thread_state.in_request)
                else {
                    continue;
                };
                let wait = Wait {
                    kind: call.map_or(0, |call| kind(task.pid, &call)),
                    has_url: thread_state.path.is_some().into(),
                    since,
                    request_time: (thread_state.request_start.0 as f64 / 1e6).to_bits(),
                    ..Wait::new(task.pid, task.tid, since)
                };
                if self.0.insert(task.tid, Plain(wait), ONLY_IF_NEW).is_err() {
                    continue;
                }
                let reader = &mut intake.decoder.extras;
                let extras = member.php.binary.version.map(|version| reader.read(task.pid, version, &thread_state));
                // If it has woken since it was read, the programs weren't there to end this wait.
                let has_woken = task.while_asleep(|blocked| blocked.switches) != Some(switches);
                if has_woken && self.0.get(&task.tid, 0).is_ok_and(|now| now.0.since == since) {
                    let _ = self.0.remove(&task.tid);
                    continue;
                }
                for (extra, text) in extras.iter().flatten().filter(|_| !has_woken) {
                    reader.learn(&Extra { tid: task.tid, time: since, ..*extra }, text);
                }
                intake.decoder.members.add(member, &mut intake.decoder.names);
                intake.decoder.found_waiting(task.tid, thread_state, since);
            }
        }
    }

    /// Samples the waits that are going on, and have been for at least `least` nanoseconds.
    pub fn sample(&self, least: u64, intake: &mut Intake, sink: &mut impl Sink) -> io::Result<()> {
        let now = host::monotonic();
        let waits = self.0.iter().flatten().map(|(_, Plain(wait))| wait);
        let waits: Vec<_> = waits.filter(|wait| wait.since != 0 && wait.since + least <= now).collect();
        // This brings their stacks, and the ends of any that have ended.
        intake.drain(sink)?;
        waits.iter().try_for_each(|wait| intake.decoder.still_waiting(wait, now, sink))
    }
}

fn kind(pid: u32, call: &SystemCall) -> u8 {
    let word = |address| Memory::open(pid).ok().and_then(|memory| memory.get(address, 0u32)).unwrap_or(0);
    let mode = |descriptor| rustix::fs::stat(format!("/proc/{pid}/fd/{descriptor}")).map_or(0, |stat| stat.st_mode);
    classify(call.number as u64, [call.arguments[0], call.arguments[1]], word, mode) as u8
}
