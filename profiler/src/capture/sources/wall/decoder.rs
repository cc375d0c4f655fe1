//! Turns waits into samples.

use profiler_common::waits::Wait;

use super::waits::{self, WaitSamples, WaitStack, Waits};
use crate::bpf::record::{RawStack, RingRecord};
use crate::capture::decoder::{Decode, Decoder};
use crate::model::{Frame, Metric, Pseudo, Sample, Site, StackId};
use crate::php::drivers;

pub struct WaitDecoder {
    waits: Waits,
    is_sampled: bool,
}

impl Decode for WaitDecoder {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        match record {
            RingRecord::WaitStack(raw) => {
                let slot = self.waits.stack(raw.header.tid, raw.header.wait_slot as u8);
                *slot = WaitStack::Sent(raw.header, raw.sites.to_vec());
            }
            RingRecord::Wait(wait) => {
                let statement = decoder.calls.waited(wait, wait.ended, self.is_listening(wait));
                for part in self.waits.ended(wait) {
                    self.sample(wait, part, statement.as_ref(), decoder);
                }
            }
            _ => {}
        }
    }
}

impl WaitDecoder {
    pub fn new(period: u64, is_sampled: bool) -> Self {
        Self { waits: Waits::new(period), is_sampled }
    }

    /// Samples what has passed of a wait that was going on at `now`.
    pub fn still_waiting(&mut self, wait: &Wait, now: u64, decoder: &mut Decoder) {
        if let Some(part) = self.waits.so_far(wait, now) {
            let statement = decoder.calls.waited(wait, now, self.is_listening(wait));
            self.sample(wait, part, statement.as_ref(), decoder);
        }
    }

    /// Takes a thread that was asleep before the attach to be waiting in slot 0.
    pub fn found_waiting(&mut self, tid: u32, frames: Vec<(Frame, u32)>) {
        *self.waits.stack(tid, 0) = WaitStack::Read(frames);
    }

    pub fn forget_ended(&mut self) {
        self.waits.forget_ended();
    }

    fn is_listening(&mut self, wait: &Wait) -> bool {
        let WaitStack::Sent(header, sites) = self.waits.stack(wait.tid, wait.slot) else { return false };
        let leaf = RawStack { header: *header, sites }.sites().next();
        wait.stack == 0 && leaf.is_some_and(|leaf| drivers::is_listener(leaf.name))
    }

    /// `statement` is that of the call that was waited for.
    fn sample(&mut self, wait: &Wait, part: WaitSamples, statement: Option<&Frame>, decoder: &mut Decoder) {
        let WaitSamples { kind, time, samples } = part;
        let owner = decoder.owner(wait.pid, wait.tid, wait.has_url != 0, wait.request_time);
        let Some((thread, request)) = owner.filter(|_| samples > 0) else { return };
        if decoder.requests.is_idle(wait.pid, request) {
            return;
        }
        let time = decoder.time(time);
        let in_sqlite = decoder.calls.sqlite_statement(wait.tid, wait.since).cloned();
        if !self.is_sampled && in_sqlite.is_none() {
            return;
        }
        let stack = self.stack(wait, decoder);
        let value = samples * self.waits.period;
        let sample = Sample { time, thread, request, stack, metric: Metric::Wall, value, count: samples };
        if let Some(statement) = &in_sqlite {
            decoder.emit_statement(Sample { metric: Metric::Io, count: 0, ..sample }, statement.clone());
        }
        if self.is_sampled {
            let leaves = in_sqlite.or(statement.cloned()).into_iter().chain([waits::leaf(kind)]);
            let names = &mut decoder.names;
            let stack = leaves.fold(stack, |stack, leaf| names.stacks.push(stack, names.frames.intern(leaf).into()));
            decoder.emit_sample(Sample { stack, ..sample }, wait.since);
        }
    }

    fn stack(&mut self, wait: &Wait, decoder: &mut Decoder) -> StackId {
        if wait.stack != 0 {
            return decoder.defined_stack(wait.stack);
        }
        match self.waits.stack(wait.tid, wait.slot) {
            WaitStack::Sent(header, sites) => decoder.stack(&RawStack { header: *header, sites }.without_opcode()),
            WaitStack::Read(frames) => {
                let names = &mut decoder.names;
                let sites =
                    frames.iter().map(|(frame, line)| Site { frame: names.frames.intern(frame.clone()), line: *line });
                names.stacks.intern(sites)
            }
            WaitStack::Unknown => decoder.pseudo_stack(Pseudo::Unknown),
        }
    }
}
