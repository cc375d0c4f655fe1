//! Notes when every worker of a php-fpm pool is busy. New requests then wait where PHP can't see them.
//!
//! The ends of requests say who is busy, to the microsecond. The pool's own scoreboard says how many workers it has,
//! and how many were busy before the capture.

use std::io;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_common::wire::{Boundary, Tag};

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::process;
use crate::model::{Event, Saturation, Sink, Text, Time};
use crate::php::scoreboard;
use crate::target::survey::TargetProcess;

/// In microseconds. A worker that is free for less has only been on its way to a request that was waiting.
const SHORTEST_BREAK: u64 = 2000;

/// The master's pid, and the pool's name.
type PoolKey = (u32, Text);

#[derive(Default)]
pub struct PoolSource {
    /// `None` for one that can't be followed.
    pools: HashMap<PoolKey, Option<Pool>>,
    workers: HashMap<u32, PoolKey>,
    /// How many of those were left the last time that the ended ones were dropped.
    live_workers: usize,
    /// With `--pid`, a pool is seen whole only if its master is among these or beneath them.
    roots: Vec<u32>,
}

struct Pool {
    scoreboard: u64,
    /// The worker that was last seen.
    worker: u32,
    capacity: u32,
    /// The workers whose requests were seen to start, and how many others are busy.
    busy: HashSet<u32>,
    unseen: u32,
    /// The start of the latest stretch with no free worker, and its end if it has had one.
    full: Option<(Time, Option<Time>)>,
}

impl Source for PoolSource {
    type Options = ();

    fn require((): &(), _: &mut Requirements) -> Result<()> {
        Ok(())
    }

    fn attach((): (), _: &[TargetProcess], context: &mut Context) -> Result<Self> {
        Ok(Self { roots: context.target.pids.clone(), ..Self::default() })
    }

    fn start(&mut self, members: &[TargetProcess], since: u64, context: &mut Context) -> Result<()> {
        let start = context.decoder.time(since);
        for member in members.iter().filter(|member| !member.command_line.pool().is_empty()) {
            let pid = member.php.pid;
            let name = Text::new(member.command_line.pool());
            if process::parent_of(pid).is_some_and(|master| self.pools.contains_key(&(master, name.clone()))) {
                continue;
            }
            let Some(pool) = self.pool_of(pid, name) else { continue };
            context.decoder.members.add(member, &mut context.decoder.names);
            pool.unseen = scoreboard::read(pid, pool.scoreboard).map_or(0, |workers| workers.busy);
            pool.full = pool.is_full().then_some((start, None));
        }
        Ok(())
    }

    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        if context.tracker.hooks.is_none() {
            self.pools.clear();
        }
        let now = context.decoder.now();
        for (key, pool) in self.pools.iter_mut().filter_map(|(key, pool)| Some((key, pool.as_mut()?))) {
            let others = self.workers.iter().filter(|(_, own)| *own == key).map(|(&pid, _)| pid);
            let read = [pool.worker].into_iter().chain(others).find_map(|pid| scoreboard::read(pid, pool.scoreboard));
            if let Some(workers) = read {
                pool.capacity = workers.capacity;
                pool.unseen = pool.unseen.min(workers.busy.saturating_sub(pool.busy.len() as u32));
            }
            pool.report(now, &mut context.decoder);
            pool.update(now, &mut context.decoder);
        }
        if self.workers.len() > 2 * self.live_workers {
            self.workers.retain(|&pid, _| process::exists(pid));
            self.live_workers = self.workers.len();
        }
        self.pools.retain(|(master, _), _| process::exists(*master));
        Ok(())
    }

    fn finish(&mut self, end: Time, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        for mut pool in self.pools.drain().filter_map(|(_, pool)| pool) {
            pool.report(end, &mut context.decoder);
        }
        Ok(())
    }
}

impl PoolSource {
    fn pool_of(&mut self, pid: u32, name: Text) -> Option<&mut Pool> {
        if self.workers.get(&pid).is_none_or(|(_, pool)| *pool != name) {
            let key = (process::parent_of(pid)?, name);
            let known = self.pools.entry(key.clone()).or_default();
            let expected = known.as_ref().map(|pool| pool.scoreboard);
            // After a reload, the pool has a new scoreboard.
            let address = scoreboard::find(pid, &key.1, expected);
            if address != expected {
                let is_whole = self.roots.is_empty() || process::ancestors(pid).any(|one| self.roots.contains(&one));
                *known = address.filter(|_| is_whole).and_then(|address| Pool::new(pid, address));
            }
            self.workers.insert(pid, key);
        }
        self.pools.get_mut(self.workers.get(&pid)?)?.as_mut()
    }

    fn on_boundary(&mut self, &Boundary { tag, pid, tid, time, .. }: &Boundary, decoder: &mut Decoder) -> Option<()> {
        let name = decoder.names.processes[decoder.members.thread(pid, tid)?.process].pool.clone();
        let pool = self.pool_of(pid, Some(name).filter(|name| !name.is_empty())?)?;
        pool.worker = pid;
        if tag == Tag::RequestStart {
            pool.busy.insert(pid);
            pool.capacity = pool.capacity.max(pool.busy.len() as u32);
        } else if tag == Tag::RequestEnd && !pool.busy.remove(&pid) {
            pool.unseen = pool.unseen.saturating_sub(1);
        }
        pool.update(decoder.time(time), decoder);
        Some(())
    }
}

impl Pool {
    fn new(worker: u32, scoreboard: u64) -> Option<Self> {
        let capacity = scoreboard::read(worker, scoreboard)?.capacity;
        Some(Self { scoreboard, worker, capacity, busy: HashSet::default(), unseen: 0, full: None })
    }

    fn is_full(&self) -> bool {
        self.capacity > 0 && self.busy.len() as u32 + self.unseen >= self.capacity
    }

    fn update(&mut self, now: Time, decoder: &mut Decoder) {
        self.full = match (self.full, self.is_full()) {
            (Some((start, None)), false) => Some((start, Some(now))),
            (Some((start, Some(end))), true) if now.0.saturating_sub(end.0) < SHORTEST_BREAK => Some((start, None)),
            (Some((_, Some(_))) | None, true) => {
                self.report(now, decoder);
                Some((now, None))
            }
            (unchanged, _) => unchanged,
        };
    }

    /// Emits the latest stretch, up to `now` if it is going on.
    fn report(&mut self, now: Time, decoder: &mut Decoder) {
        let Some((start, end)) = self.full.take() else { return };
        if let Some(thread) = decoder.members.thread(self.worker, self.worker) {
            let end = end.unwrap_or(now).max(start);
            decoder.emit(Event::Saturated(Saturation { process: thread.process, start, end, workers: self.capacity }));
        }
    }
}

impl Decode for PoolSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        if let RingRecord::Boundary(boundary) = record {
            self.on_boundary(boundary, decoder);
        }
    }
}
