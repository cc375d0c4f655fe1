//! Notes what the processes that are at work run under: their settings, and any shortage of CPU. It needs no program.

mod shortages;

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_common::maps::Engine;

use self::shortages::Shortages;
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::cpu_quota::CpuQuota;
use crate::linux::memory::Memory;
use crate::linux::process;
use crate::model::{Event, OpcacheState, ProcessId, Settings, Sink, Text, Time};
use crate::php::opcache::Fill;
use crate::target::survey::TargetProcess;

/// How long what has been read is taken to hold.
const REFRESH: Duration = Duration::from_secs(5);
/// In one tick, so that a flood of short scripts costs little.
const MOST_READINGS: usize = 16;

/// A pool's master and its name, since its workers are alike; or else a process's own pid.
type Group = (u32, Text);

#[derive(Default)]
pub struct ConditionSource {
    /// The pids that have been seen since the last tick.
    active: HashSet<u32>,
    /// Both are started afresh at each refresh.
    readings: HashMap<Group, Reading>,
    reported: HashMap<u32, Group>,
    /// From the readings before that refresh.
    earlier_fills: HashMap<Group, Fill>,
    refreshed: Option<Instant>,
    shortages: Shortages,
}

struct Reading {
    settings: Settings,
    fill: Option<Fill>,
    quotas: Vec<CpuQuota>,
}

impl Source for ConditionSource {
    type Options = ();

    fn require((): &(), _: &mut Requirements) -> Result<()> {
        Ok(())
    }

    fn attach((): (), _: &[TargetProcess], _: &mut Context) -> Result<Self> {
        Ok(Self::default())
    }

    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        if self.refreshed.is_none_or(|refreshed| refreshed.elapsed() >= REFRESH) {
            self.refresh();
        }
        let most = self.readings.len() + MOST_READINGS;
        let mut limited = HashMap::default();
        let active = std::mem::take(&mut self.active);
        for &pid in &active {
            let Some(thread) = context.decoder.members.thread(pid, pid) else { continue };
            let Some(reading) = self.report(pid, thread.process, most, context) else { continue };
            limited.extend(reading.quotas.iter().map(|quota| (quota.clone(), thread.process)));
        }
        if active.is_empty() {
            self.shortages = Shortages::default();
            return Ok(());
        }
        for shortage in self.shortages.since_last(context.decoder.now(), limited) {
            context.decoder.emit(Event::ShortOfCpu(shortage));
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, context: &mut Context, sink: &mut dyn Sink) -> io::Result<()> {
        self.active.extend(self.reported.keys());
        self.refresh();
        self.tick(context, sink)
    }
}

impl ConditionSource {
    fn refresh(&mut self) {
        self.refreshed = Some(Instant::now());
        self.earlier_fills = self.readings.drain().filter_map(|(group, read)| Some((group, read.fill?))).collect();
        self.reported.clear();
    }

    /// Emits a process's settings, once between two refreshes. It reads none if there are `most` readings already.
    fn report(&mut self, pid: u32, id: ProcessId, most: usize, context: &mut Context) -> Option<&Reading> {
        if !self.reported.contains_key(&pid) {
            let pool = context.decoder.names.processes[id].pool.clone();
            let group = (if pool.is_empty() { pid } else { process::parent_of(pid)? }, pool);
            if !self.readings.contains_key(&group) && self.readings.len() < most {
                let mut reading = read(pid, !group.1.is_empty(), context)?;
                let fills = reading.fill.zip(self.earlier_fills.get(&group));
                if fills.is_some_and(|(now, &earlier)| now.has_turned_away_since(earlier)) {
                    reading.settings.opcache = reading.settings.opcache.max(OpcacheState::OutOfMemory);
                }
                self.readings.insert(group.clone(), reading);
            }
            context.decoder.emit(Event::Configured(id, self.readings.get(&group)?.settings));
            self.reported.insert(pid, group);
        }
        self.readings.get(self.reported.get(&pid)?)
    }
}

fn read(pid: u32, is_in_pool: bool, context: &mut Context) -> Option<Reading> {
    // Until it has run a request, its extensions may not all be there. A pool's master has loaded them.
    let engine = context.tracker.engines.ready(pid).filter(|engine| is_in_pool || engine.has(Engine::INSPECTED))?;
    let member = TargetProcess::of(context.tracker.binaries.find(pid)?);
    let settings = member.settings(&engine)?;
    let fill = Fill::of(&Memory::open(pid).ok()?, &engine.opcache).filter(|_| member.serves_requests());
    Some(Reading { settings, fill, quotas: CpuQuota::of(pid) })
}

impl Decode for ConditionSource {
    fn decode(&mut self, record: &RingRecord<'_>, _: &mut Decoder) {
        match record {
            RingRecord::CpuSample(raw) => drop(self.active.insert(raw.header.pid)),
            RingRecord::Boundary(boundary) => drop(self.active.insert(boundary.pid)),
            _ => {}
        }
    }
}
