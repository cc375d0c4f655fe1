//! The waits that the programs don't report: one that began before they were attached has had no
//! switch to see, and one that is going on has had no end.

use aya::maps::{HashMap, MapData};
use profiler_common::extras::Extra;
use profiler_common::waits::{Wait, classify, descriptor_of};

use super::decoder::WaitDecoder;
use super::requests::find_request;
use crate::bpf::programs::Plain;
use crate::capture::source::Context;
use crate::linux::memory::Memory;
use crate::linux::task::{SystemCall, Task};
use crate::php::remote::{self, SleepingThread};
use crate::target::survey::TargetProcess;

/// `BPF_NOEXIST`
const ONLY_IF_NEW: u64 = 1;

pub struct Sleepers(pub HashMap<MapData, u32, Plain<Wait>>);

impl Sleepers {
    /// Enters the threads that are asleep in a request, as if they had begun to wait at `since`. The
    /// programs have been following switches from then on.
    pub fn enter(&mut self, members: &[TargetProcess], since: u64, waits: &mut WaitDecoder, context: &mut Context) {
        for member in members {
            let Some(engine) = context.tracker.engines.ready(member.php.pid) else { continue };
            for task in Task::all(member.php.pid) {
                let asleep = remote::sleeping(&member.php, &engine, task.tid);
                let Some(SleepingThread { thread_state, call, switches }) =
                    asleep.filter(|asleep| asleep.thread_state.in_request)
                else {
                    continue;
                };
                context.decoder.members.add(member, &mut context.decoder.names);
                let request = find_request(&member.php, &thread_state, &mut context.decoder);
                let is_job = request.is_some_and(|(_, is_job)| is_job);
                let start = if is_job { 0.0 } else { thread_state.request_start.0 as f64 / 1e6 };
                let wait = Wait {
                    kind: call.map_or(0, |call| kind(task.pid, &call)),
                    has_url: request.is_some().into(),
                    since,
                    request_time: start.to_bits(),
                    ..Wait::new(task.pid, task.tid, since)
                };
                if self.0.insert(task.tid, Plain(wait), ONLY_IF_NEW).is_err() {
                    continue;
                }
                let reader = &mut context.decoder.extras;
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
                if let Some((subject, is_job)) = request {
                    context.decoder.requests.set_subject(task.tid, subject, is_job);
                }
                waits.found_waiting(task.tid, thread_state.frames);
            }
        }
    }

    /// The waits that are going on, and began no later than `time`.
    pub fn waiting_since(&self, time: u64) -> Vec<Wait> {
        let waits = self.0.iter().flatten().map(|(_, Plain(wait))| wait);
        waits.filter(|wait| (1..=time).contains(&wait.since)).collect()
    }
}

fn kind(pid: u32, call: &SystemCall) -> u8 {
    let word = |address| Memory::open(pid).ok().and_then(|memory| memory.get(address, 0u32)).unwrap_or(0);
    let mode = |descriptor| rustix::fs::stat(format!("/proc/{pid}/fd/{descriptor}")).map_or(0, |stat| stat.st_mode);
    let number = call.number as u64;
    classify(number, descriptor_of(number, [call.arguments[0], call.arguments[1]], word), mode) as u8
}
