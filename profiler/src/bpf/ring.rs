//! Empties the ring buffer, and accounts for what never got into it.

use std::io;

use aya::maps::{MapData, PerCpuArray, RingBuf};
use profiler_common::maps::Counter;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::programs::Programs;
use super::record::RingRecord;
use crate::linux::host;
use crate::model::{Loss, Losses};

/// How long records are read, in nanoseconds, before timers and signals get a turn.
const BATCH: u64 = 20_000_000;
/// Records between two looks at the clock.
const STRIDE: usize = 32;

/// Records can come faster than they are dealt with, so the ring may never be empty.
#[derive(Clone, Copy)]
pub enum Amount {
    /// As many as a moment allows.
    Batch,
    /// Every record that is in the ring now. Those come before any that was timed later.
    AllSoFar,
}

pub struct RingReader {
    ring: AsyncFd<RingBuf<MapData>>,
    counters: PerCpuArray<MapData, u64>,
    /// The counters, as far as they have been reported.
    reported: [u64; Counter::ALL.len()],
    /// The last read didn't empty the ring.
    behind: bool,
}

impl RingReader {
    /// It needs a tokio runtime.
    pub fn new(programs: &mut Programs) -> anyhow::Result<Self> {
        let ring = programs.take_map("EVENTS")?;
        // SAFETY: the ring owns its descriptor, and keeps it until it is dropped.
        let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }.map_err(io::Error::from)?;
        Ok(Self { ring, counters: programs.take_map("COUNTERS")?, reported: Default::default(), behind: false })
    }

    /// Waits until the programs ask for attention. It is safe to cancel.
    pub async fn ready(&self) -> io::Result<()> {
        if self.behind {
            tokio::task::yield_now().await;
        } else {
            self.ring.readable().await?.clear_ready();
        }
        Ok(())
    }

    pub fn read(&mut self, amount: Amount, mut visit: impl FnMut(&RingRecord<'_>) -> io::Result<()>) -> io::Result<()> {
        let start = host::monotonic();
        let mut latest = 0;
        self.behind = false;
        while !self.behind {
            for _ in 0..STRIDE {
                let Some(bytes) = self.ring.get_mut().next() else { return Ok(()) };
                let Some(record) = &RingRecord::parse(&bytes) else { continue };
                latest = record.time().unwrap_or(latest);
                visit(record)?;
            }
            self.behind = match amount {
                Amount::Batch => host::monotonic() >= start + BATCH,
                Amount::AllSoFar => latest > start,
            };
        }
        Ok(())
    }

    /// Whether the last read left records in the ring.
    pub fn is_behind(&self) -> bool {
        self.behind
    }

    /// Since the programs were loaded.
    pub fn total(&self, counter: Counter) -> u64 {
        self.counters.get(&(counter as u32), 0).map_or(0, |each| each.iter().sum())
    }

    /// Adds those that the programs have counted since the last call.
    pub fn count_losses(&mut self, losses: &mut Losses) {
        for (counter, reported) in Counter::ALL.into_iter().zip(&mut self.reported) {
            let loss = match counter {
                Counter::RingFull => Loss::RingFull,
                Counter::Request => Loss::Request,
                Counter::TableFull => Loss::TableFull,
                Counter::AllocCall => Loss::AllocCall,
                Counter::Socket => Loss::Socket,
                Counter::Route => Loss::Route,
                Counter::FunctionCall => Loss::FunctionCall,
                Counter::PhpStart | Counter::Headers => continue,
            };
            let total = self.counters.get(&(counter as u32), 0).map_or(*reported, |each| each.iter().sum());
            losses.add(loss, total.saturating_sub(std::mem::replace(reported, total)));
        }
    }
}
