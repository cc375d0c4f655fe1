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
}

#[repr(C)]
pub struct StackBuffer {
    pub header: StackHeader,
    pub sites: [RawSite; MAX_DEPTH],
}

#[repr(C)]
pub struct Work {
    pub record: StackBuffer,
    pub depth: usize,
    /// Of the sites so far.
    pub hash: u64,
    pub walk: Walk,
    /// A copy of part of PHP's globals.
    pub globals: Words<256>,
    pub sapi: Sapi,
    pub call: Call,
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

    /// The address of the executor's globals, where there is a frame to walk.
    #[inline(always)]
    pub fn executor(&self) -> u64 {
        self.walk.start.exception_op.wrapping_sub(self.walk.layout.eg_exception_op.into())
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
