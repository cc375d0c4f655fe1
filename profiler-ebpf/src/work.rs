//! The working memory of a walk: what is known of the thread, and the record that is being built.

use aya_ebpf::macros::map;
use profiler_common::hash::mix;
use profiler_common::probes::Call;
use profiler_common::walk::Walk;
use profiler_common::wire::{MAX_DEPTH, RawSite, StackHeader};
use profiler_common::words::Words;

use crate::maps::{Scratch, prefix};

/// What `prepare_walk` has read of the SAPI's globals.
#[repr(C)]
pub struct Sapi {
    pub context: u64,
    pub method: u64,
    pub uri: u64,
    pub script: u64,
    pub query: u64,
    pub cookie: u64,
    pub engine_flags: u32,
    /// 0 while a script that outlives its requests is between two.
    pub has_started: u32,
}

/// A frame of a [marked](profiler_common::marks) function. Its `frame` is 0 for none.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MarkedFrame {
    pub name: u64,
    pub frame: u64,
    pub caller: u64,
}

#[repr(C)]
pub struct StackBuffer {
    pub header: StackHeader,
    pub sites: [RawSite; MAX_DEPTH],
}

/// What is small lies between what is large, so that a sample, which finds it all cold, touches few pages.
#[repr(C)]
pub struct Work {
    pub walk: Walk,
    pub depth: usize,
    /// Of the sites so far.
    pub hash: u64,
    pub sapi: Sapi,
    /// The address of the executor's globals, and the index of PHP's layout.
    pub executor: u64,
    pub layout: u32,
    /// These two are non-zero if the VM is the tail-call one, and if `Start::maybe_jit` can't change in this request.
    pub has_tail_calls: u32,
    pub is_jit_settled: u32,
    /// As in the thread that the record's header names, if all this can be used again for it; else 0.
    pub prepared_until: u64,
    /// Of the frames so far that have to do with jobs: the innermost, and the outermost that is a job or accepts one.
    pub innermost: MarkedFrame,
    pub job: MarkedFrame,
    pub call: Call,
    /// A copy of part of PHP's globals.
    pub globals: Words<256>,
    pub record: StackBuffer,
}

#[map]
pub static WORK: Scratch<Work> = Scratch::new();

impl Work {
    /// Gives the stack a leaf that is no frame, before the walk.
    #[inline(always)]
    pub fn begin_with(&mut self, leaf: RawSite) {
        self.record.sites[0] = leaf;
        self.depth = 1;
    }

    /// Prepares for a walk from `frame`.
    #[inline(always)]
    pub fn begin_at(&mut self, frame: u64) {
        self.walk.begin();
        self.walk.start.frame = frame;
        self.depth = 0;
        self.hash = 0;
        self.innermost.frame = 0;
        self.job.frame = 0;
    }

    /// A hash of the stack, once the walk is over.
    #[inline(always)]
    pub fn stack_id(&self) -> u64 {
        let Self { record: StackBuffer { header, .. }, walk, .. } = self;
        let rest = (header.phase as u64) << 32 | (walk.ending as u64) << 16 | u64::from(walk.opcode);
        mix(self.hash, rest)
    }

    /// The sample and its sites, once the walk is over.
    #[inline(always)]
    pub fn finished(&mut self) -> &[u8] {
        self.record.header.ending = self.walk.ending;
        self.record.header.opcode = self.walk.opcode;
        prefix(&self.record, size_of::<StackHeader>() + self.depth * size_of::<RawSite>())
    }
}
