//! Empties the ring buffer, and accounts for what never got into it.

use std::io;

use aya::maps::{MapData, PerCpuArray, RingBuf};
use profiler_common::maps::Counter;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::decode::Decoder;
use super::tracker::ProcessTracker;
use crate::linux::host;
use crate::model::{Event, Loss, Sink};

/// How long records are decoded, in nanoseconds, before timers and signals get a turn.
const BATCH: u64 = 20_000_000;
/// Records between two looks at the clock.
const STRIDE: usize = 32;

pub struct Intake {
    pub decoder: Decoder,
    pub tracker: ProcessTracker,
    ring: AsyncFd<RingBuf<MapData>>,
    counters: PerCpuArray<MapData, u64>,
    /// The counters, as far as they have been reported.
    reported: [u64; Counter::ALL.len()],
    /// The last batch didn't empty the ring.
    behind: bool,
}

impl Intake {
    pub fn new(
        ring: RingBuf<MapData>,
        counters: PerCpuArray<MapData, u64>,
        decoder: Decoder,
        tracker: ProcessTracker,
    ) -> io::Result<Self> {
        // SAFETY: the ring owns its descriptor, and keeps it until it is dropped.
        let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }?;
        Ok(Self { decoder, tracker, ring, counters, reported: Default::default(), behind: false })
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

    pub fn drain_batch(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        let end = host::monotonic() + BATCH;
        self.drain_until(sink, |_| host::monotonic() >= end)
    }

    /// Decodes every record that is in the ring now. Those come before any that was timed later.
    pub fn drain(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        let now = host::monotonic();
        self.drain_until(sink, |decoder| decoder.latest > now)
    }

    /// Records can come faster than they are dealt with, so the ring may never be empty.
    fn drain_until(&mut self, sink: &mut impl Sink, is_enough: impl Fn(&Decoder) -> bool) -> io::Result<()> {
        self.behind = false;
        while !self.behind {
            for _ in 0..STRIDE {
                let Some(record) = self.ring.get_mut().next() else { return Ok(()) };
                self.decoder.decode(&record, &mut self.tracker, sink)?;
            }
            self.behind = is_enough(&self.decoder);
        }
        Ok(())
    }

    /// How often a selected process has started a PHP executable.
    pub fn php_starts(&self) -> u64 {
        self.counters.get(&(Counter::PhpStart as u32), 0).map_or(0, |each| each.iter().sum())
    }

    pub fn report_losses(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        let mut losses = std::mem::take(&mut self.decoder.losses);
        for (counter, reported) in Counter::ALL.into_iter().zip(&mut self.reported) {
            let loss = match counter {
                Counter::RingFull => Loss::RingFull,
                Counter::Request => Loss::Request,
                Counter::TableFull => Loss::TableFull,
                Counter::HeapEvent => Loss::HeapEvent,
                Counter::PhpStart => continue,
            };
            let total = self.counters.get(&(counter as u32), 0).map_or(*reported, |each| each.iter().sum());
            losses.add(loss, total.saturating_sub(std::mem::replace(reported, total)));
        }
        losses.iter().try_for_each(|(loss, n)| sink.accept(&self.decoder.names, Event::Lost(loss, n)))
    }
}
