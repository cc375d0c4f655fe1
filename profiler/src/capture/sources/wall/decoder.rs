//! Turns waits into samples.

use profiler_common::waits::Wait;

use super::waits::{self, WaitSamples, WaitStack, Waits};
use crate::bpf::record::{RawStack, RingRecord};
use crate::capture::decoder::{Decode, Decoder};
use crate::model::{Method, Metric, Sample, Site, StackId};
use crate::php::remote::ThreadState;

pub struct WaitDecoder {
    waits: Waits,
    is_sampled: bool,
}

impl Decode for WaitDecoder {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        match record {
            RingRecord::WaitStack(raw) => {
                decoder.follow_calls(raw);
                let slot = self.waits.stack(raw.header.tid, raw.header.wait_slot as u8);
                *slot = WaitStack::Sent(raw.header, raw.sites.to_vec());
            }
            RingRecord::Wait(wait) => {
                for part in self.waits.ended(wait) {
                    self.sample(wait, part, decoder);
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
            self.sample(wait, part, decoder);
        }
    }

    /// Takes a thread that was asleep before the attach to be waiting in slot 0.
    pub fn found_waiting(&mut self, tid: u32, state: ThreadState, now: u64, decoder: &mut Decoder) {
        let now = decoder.time(now);
        let Decoder { requests, names, .. } = decoder;
        if let Some((frame, _)) = state.frames.iter().find(|(frame, _)| requests.is_request_function(&frame.name)) {
            requests.enter_call(tid, now, frame.name.clone(), names);
        } else if let Some(method) = state.method.filter(|_| !requests.are_calls()) {
            requests.set_url(tid, Method::new(method.as_bytes()), requests.route_of(&state.url), names);
        }
        *self.waits.stack(tid, 0) = WaitStack::Read(state.frames);
    }

    pub fn forget_ended(&mut self) {
        self.waits.forget_ended();
    }

    fn sample(&mut self, wait: &Wait, WaitSamples { kind, time, samples }: WaitSamples, decoder: &mut Decoder) {
        let Some(thread) = decoder.members.thread(wait.pid, wait.tid).filter(|_| samples > 0) else { return };
        let Some(request) = decoder.request(wait.tid, wait.has_url != 0, wait.request_time) else { return };
        // Outside a request function, a worker that sleeps is idle.
        if decoder.requests.are_calls() && request.url.is_none() {
            return;
        }
        let time = decoder.time(time);
        decoder.requests.extend(wait.tid, time);
        if !self.is_sampled {
            return;
        }
        let stack = self.stack(wait, decoder);
        let leaf = decoder.names.frames.intern(waits::leaf(kind));
        let stack = decoder.names.stacks.push(stack, leaf.into());
        let value = samples * self.waits.period;
        decoder.emit_sample(
            Sample { time, thread, request, stack, metric: Metric::Wall, value, count: samples },
            wait.since,
        );
    }

    fn stack(&mut self, wait: &Wait, decoder: &mut Decoder) -> StackId {
        match self.waits.stack(wait.tid, wait.slot) {
            WaitStack::Sent(header, sites) => decoder.stack(&RawStack { header: *header, sites }.without_opcode()),
            WaitStack::Read(frames) => {
                let names = &mut decoder.names;
                let sites =
                    frames.iter().map(|(frame, line)| Site { frame: names.frames.intern(frame.clone()), line: *line });
                names.stacks.intern(sites)
            }
            WaitStack::Unknown => decoder.unknown_stack(),
        }
    }
}
