//! Turns the uprobes' records into allocation events: it joins each call to its result, and divides what
//! a heap does into traces, one for each request.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use profiler_common::probes::{Action, Block, Call, may_be_kept};
use profiler_common::wire::Phase;

use super::live_blocks::{self, LiveBlocks, Order};
use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::model::{
    AllocChange, AllocEvent, AllocTrace, Dictionary, EntryPoint, Event, Request, StackId, Thread, Time,
};
use crate::snapshot::file::AllocationSites;

/// How a process is being traced.
#[derive(Clone, Copy, Debug)]
pub struct TraceScope {
    pub smallest_block: u64,
    /// Only the request that it is at the start of.
    pub one_request: bool,
    /// Its main thread is at the start of a request.
    pub at_request_start: bool,
}

struct Heap {
    pid: u32,
    live_blocks: LiveBlocks,
    thread: Thread,
    request: Request,
    time: Time,
}

/// A call whose result has yet to be known for sure.
struct Pending {
    heap: u32,
    order: Order,
    /// For a resize, the block's address and what was known of it.
    resized: Option<(u64, Option<live_blocks::LiveBlock>)>,
    /// The last that was returned. The allocator's slow paths call one another, and the outermost returns last.
    result: u64,
}

#[derive(Default)]
pub struct CallDecoder {
    malloc: bool,
    sample_bytes: u64,
    processes: HashMap<u32, TraceScope>,
    /// PHP's by tid, and libc's by pid.
    heaps: HashMap<u32, Heap>,
    /// By tid.
    pending: HashMap<u32, Pending>,
    starting: foldhash::HashSet<u32>,
    /// For the tracer: the processes that have finished the one request that they were traced for.
    pub finished: Vec<u32>,
    /// For the tracer: the processes whose PHP doesn't use its own allocator.
    pub custom_heaps: Vec<u32>,
}

impl CallDecoder {
    pub fn new(malloc: bool, sample_bytes: u64) -> Self {
        Self { malloc, sample_bytes, ..Self::default() }
    }

    pub fn add(&mut self, pid: u32, scope: TraceScope) {
        self.processes.insert(pid, scope);
        self.starting.extend(scope.at_request_start.then_some(pid));
    }

    /// Ends a process's traces. Records that it sent before it was detached must have been decoded.
    pub fn remove(&mut self, pid: u32, decoder: &mut Decoder) {
        self.processes.remove(&pid);
        self.starting.remove(&pid);
        let keys: Vec<_> = self.heaps.iter().filter(|(_, heap)| heap.pid == pid).map(|(&key, _)| key).collect();
        keys.into_iter().for_each(|key| self.end(key, decoder))
    }

    fn call(&mut self, call: &Call, decoder: &mut Decoder) {
        let Some(&scope) = self.processes.get(&call.pid) else { return };
        let Some(thread) = decoder.members.thread(call.pid, call.tid) else { return };
        let is_passed_over = call.stack == 0 && !may_be_kept(call.draw, call.size, self.sample_bytes);
        let stack = if is_passed_over { StackId::EMPTY } else { decoder.defined_stack(call.stack) };
        let time = decoder.time(call.time);
        // The tracer has picked the requests already.
        let request =
            decoder.requests.known(thread, call.flags & Call::HAS_URL != 0, decoder.request_start(call.request_time));
        let key = if self.malloc { call.pid } else { call.tid };
        let is = |action: Action| call.action == action as u8;
        self.complete_pending(call.tid);
        if call.flags & Call::CUSTOM_HEAP != 0 {
            self.processes.remove(&call.pid);
            self.custom_heaps.push(call.pid);
            return;
        }
        if is(Action::RequestStart) && !self.malloc {
            // Where the heap's address isn't known yet, the trace begins with the next call.
            self.end(key, decoder);
            self.starting.insert(key);
        }

        let heap_read = call.flags & Call::HEAP_READ != 0;
        // "No limit" is kept as the largest number.
        let limit = if call.limit < 1 << 62 { call.limit } else { 0 };
        let heap = match self.heaps.entry(key) {
            Entry::Occupied(heap) => heap.into_mut(),
            Entry::Vacant(place) => {
                let from_start = self.starting.contains(&key);
                let is_under_way = call.phase == Phase::Running && !scope.one_request;
                if !(self.malloc || heap_read && (from_start || is_under_way)) {
                    return;
                }
                self.starting.remove(&key);
                let (in_use, limit) = if heap_read { (call.in_use, limit) } else { (0, 0) };
                let trace =
                    AllocTrace { malloc: self.malloc, from_start, in_use, limit, sample_bytes: self.sample_bytes };
                // libc's heap outlives requests.
                let mut request = if self.malloc && !scope.one_request { Request::default() } else { request };
                if from_start && request.url.is_some() && request.start.0 == 0 {
                    request.start = Time(time.0 - time.0 % 1000);
                    decoder.requests.set_traced(key, Some(request.start));
                }
                let live_blocks = LiveBlocks::open(trace, scope.smallest_block);
                let thread = Thread { tid: key, ..thread };
                place.insert(Heap { pid: call.pid, live_blocks, thread, request, time })
            }
        };
        heap.time = Time(time.0 - time.0 % 1000);
        if heap_read {
            heap.live_blocks.check(call.in_use, call.reserved);
            heap.live_blocks.set_limit(limit);
        }

        let entry = EntryPoint::from_repr(call.entry).unwrap_or(EntryPoint::General);
        let order = Order { asked: call.size, stack, entry, draw: call.draw };
        let pending = Pending { heap: key, order, resized: None, result: 0 };
        let mut is_over = is(Action::HeapDropped);
        if is(Action::Allocate) && call.block != 0 {
            heap.live_blocks.allocate(call.block, order);
        } else if is(Action::Allocate) || is(Action::AllocateInto) {
            self.pending.insert(call.tid, pending);
        } else if is(Action::Resize) {
            self.pending.insert(
                call.tid,
                Pending { resized: Some((call.block, heap.live_blocks.take(call.block))), ..pending },
            );
        } else if is(Action::Mark) && is_memory_get_usage(&decoder.names, stack) {
            heap.live_blocks.report(AllocChange::Mark(stack));
        } else if is(Action::RequestEnd) && (!self.malloc || scope.one_request || request.url.is_none()) {
            heap.live_blocks.report(AllocChange::Teardown);
            is_over = self.malloc && scope.one_request;
        }
        if !is_over {
            return heap.flush(decoder);
        }
        if scope.one_request {
            self.finished.push(call.pid);
            self.processes.remove(&call.pid);
        }
        self.end(key, decoder)
    }

    /// The events that it causes are delivered with those of the next call.
    fn freed(&mut self, block: &Block) {
        self.complete_pending(block.tid);
        if let Some(heap) = self.heaps.get_mut(&if self.malloc { block.pid } else { block.tid })
            && block.address != 0
        {
            heap.live_blocks
                .free(block.address, EntryPoint::from_repr(block.entry as u8).unwrap_or(EntryPoint::General));
        }
    }

    fn returned(&mut self, block: &Block) {
        if let Some(pending) = self.pending.get_mut(&block.tid) {
            pending.result = block.address;
            // Another thread can free it at once.
            if self.malloc {
                self.complete_pending(block.tid);
            }
        }
    }

    /// The blocks of a thread that isn't running.
    pub fn sites(&mut self, tid: u32, names: &Dictionary) -> Option<AllocationSites> {
        if self.pending.get(&tid).is_some_and(|pending| pending.result != 0) {
            self.complete_pending(tid);
        }
        Some(AllocationSites::new(names, self.heaps.get(&tid)?.live_blocks.live()))
    }

    /// Emits what is waiting for a next call that may be long in coming.
    pub fn flush(&mut self, decoder: &mut Decoder) {
        self.heaps.values_mut().for_each(|heap| heap.flush(decoder))
    }

    /// Applies the thread's last call to the live blocks. One with no result has failed, or bailed out.
    fn complete_pending(&mut self, tid: u32) {
        if self.pending.is_empty() {
            return;
        }
        let Some(Pending { heap, order, resized, result }) = self.pending.remove(&tid) else { return };
        let Some(Heap { live_blocks, .. }) = self.heaps.get_mut(&heap) else { return };
        match resized {
            Some((from, old)) => live_blocks.resize(old, from, result, order),
            None if result == 0 => live_blocks.fail(order.asked),
            None => live_blocks.allocate(result, order),
        }
    }

    fn end(&mut self, key: u32, decoder: &mut Decoder) {
        // A call that tracing has stopped in the middle of hasn't failed.
        self.pending.retain(|_, pending| pending.heap != key || pending.result != 0);
        self.complete_pending(key);
        let Some(mut heap) = self.heaps.remove(&key) else { return };
        heap.live_blocks.report(AllocChange::End);
        decoder.requests.set_traced(key, None);
        heap.flush(decoder)
    }
}

impl Heap {
    fn flush(&mut self, decoder: &mut Decoder) {
        let Self { time, thread, request, .. } = *self;
        for change in self.live_blocks.changes.drain(..) {
            decoder.emit(Event::Alloc(AllocEvent { time, thread, request, change }));
        }
    }
}

impl Decode for CallDecoder {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        match record {
            RingRecord::Call(call) => self.call(call, decoder),
            RingRecord::Freed(block) => self.freed(block),
            RingRecord::Returned(block) => self.returned(block),
            _ => {}
        }
    }
}

/// PHP asks for its own usage in other places too.
fn is_memory_get_usage(names: &Dictionary, stack: StackId) -> bool {
    names.leaf(stack).is_some_and(|leaf| &*leaf.name == "memory_get_usage")
}
