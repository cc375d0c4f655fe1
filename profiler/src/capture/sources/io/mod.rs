//! `-e io`: calls to other servers, from what PHP sends on its sockets and when it reads the answers.

mod databases;
pub(super) mod decoder;
mod masked;
mod peer;
pub mod protocols;
mod repeats;
mod statements;
mod steps;

use std::io;

use anyhow::Result;
use aya::maps::HashMap;
use profiler_common::maps::SHARED_SLOTS;

use self::decoder::CallDecoder;
use crate::bpf::programs::Plain;
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::source::{Context, Requirements, Source};
use crate::linux::host;
use crate::model::{Loss, Sink, Time};
use crate::php::drivers;
use crate::target::survey::TargetProcess;

/// Room for half a second of 30,000 calls a second.
const RING_SIZE: u32 = 4 << 20;
const MAX_CONNECTING: u32 = 4096;

pub struct IoOptions {
    /// Between two samples, in nanoseconds.
    pub period: u64,
}

pub struct IoSource {
    calls: CallDecoder,
    /// When the capture ended, in nanoseconds of `CLOCK_MONOTONIC`.
    end: u64,
}

impl Source for IoSource {
    type Options = IoOptions;

    fn require(_: &IoOptions, Requirements { bpf, .. }: &mut Requirements) -> Result<()> {
        bpf.settings.io = 1;
        bpf.ring_size = bpf.ring_size.max(RING_SIZE);
        bpf.add_shared_slots();
        let drivers = drivers::by_id().count() as u32;
        bpf.map_sizes.extend([("SEND", 1 + SHARED_SLOTS), ("DRIVERS", drivers), ("CONNECTING", MAX_CONNECTING)]);
        bpf.tracepoints.push(("on_tcp_state", "inet_sock_set_state"));
        // Answers are followed first, so that no call misses its own.
        bpf.newer_tracepoints.extend([("on_receive", "sock_recv_length"), ("on_send", "sock_send_length")]);
        bpf.older_tracepoints.push(("on_system_call", "sys_exit"));
        Ok(())
    }

    fn attach(options: IoOptions, _: &[TargetProcess], context: &mut Context) -> Result<Self> {
        let mut map: HashMap<_, u64, _> = context.programs.take_map("DRIVERS")?;
        for (id, driver) in drivers::by_id() {
            map.insert(id, Plain(driver), 0)?;
        }
        Ok(Self { calls: CallDecoder::new(options.period), end: u64::MAX })
    }

    fn tick(&mut self, context: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        // The ring may hold later news of a call than any that has been read.
        let now = if context.is_behind() { self.calls.latest } else { host::monotonic() };
        context.decoder.calls.end_quiet(now);
        context.decoder.emit_ended_calls();
        Ok(())
    }

    fn forget_ended(&mut self) {
        self.calls.forget();
    }

    fn finish(&mut self, _: Time, _: &mut Context, _: &mut dyn Sink) -> io::Result<()> {
        self.end = host::monotonic();
        Ok(())
    }

    fn flush(&mut self, decoder: &mut Decoder) {
        let unfinished = decoder.calls.end_all(self.end);
        decoder.losses.add(Loss::CallUnfinished, unfinished as u64);
        decoder.emit_ended_calls();
    }
}

impl Decode for IoSource {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.calls.decode(record, decoder);
    }
}
