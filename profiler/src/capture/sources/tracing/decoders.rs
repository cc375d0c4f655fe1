//! The decoders of what is traced, as one.

use crate::bpf::record::RingRecord;
use crate::capture::decoder::{Decode, Decoder};
use crate::capture::sources::alloc::calls::CallDecoder;
use crate::capture::sources::function_calls::FunctionCallDecoder;

pub struct Decoders {
    pub allocations: CallDecoder,
    pub functions: FunctionCallDecoder,
}

impl Decoders {
    /// Ends a process's traces. Records that it sent before it was detached must have been decoded.
    pub fn remove(&mut self, pid: u32, decoder: &mut Decoder) {
        self.functions.remove(pid, decoder);
        self.allocations.remove(pid, decoder);
    }

    /// The processes that have finished the one request that they were traced for.
    pub fn take_finished(&mut self) -> Vec<u32> {
        self.allocations.finished.drain(..).chain(self.functions.finished.drain(..)).collect()
    }
}

impl Decode for Decoders {
    fn decode(&mut self, record: &RingRecord<'_>, decoder: &mut Decoder) {
        self.functions.decode(record, decoder);
        self.allocations.decode(record, decoder);
    }
}
