//! Constants and primitives that the writer and the reader share.

use bytes::{Buf, BufMut};
use prost::encoding::{decode_varint, encode_varint};
use strum::FromRepr;

use crate::model::{CallKind, FrameKind, Text};

pub const MAGIC: &[u8; 8] = b"\x89PBPF\r\n\x1a";
/// Rises only when an older reader would misread a file. New tags and new trailing fields don't count.
pub const VERSION: u16 = 1;
/// No chunk is larger, packed or unpacked.
pub const MAX_CHUNK: usize = 4 << 20;
/// zstd can pack a chunk 30,000 to one, which would let a small file cause hours of work.
pub const MAX_RATIO: u64 = 500;
/// No stack is deeper. It bounds the work that one sample can cause.
pub const MAX_DEPTH: u16 = 16_384;

#[derive(Clone, Copy, Debug, FromRepr)]
#[repr(u8)]
pub enum FileTag {
    Start = 1,
    End = 2,
    Frame = 3,
    Stack = 4,
    Process = 5,
    Url = 6,
    Context = 7,
    Sample = 8,
    Lost = 9,
    /// Stacks and contexts are numbered afresh, so that a long capture needn't remember them all.
    Forget = 10,
    Heap = 11,
    Served = 12,
    Responded = 13,
    RouteName = 14,
    Routed = 15,
    Field = 16,
    Turn = 17,
    Hits = 18,
    /// Of the `Served` that comes next.
    Outcome = 19,
    Saturated = 20,
    Counted = 21,
    ScriptEnded = 22,
    Repeated = 23,
    InLoop = 24,
    Configured = 25,
    ShortOfCpu = 26,
}

/// A frame's kind is stored as its position here.
pub const FRAME_KINDS: [FrameKind; 12] = [
    FrameKind::Label,
    FrameKind::Function,
    FrameKind::Script,
    FrameKind::Internal,
    FrameKind::Opcode,
    FrameKind::Native,
    FrameKind::Wait,
    FrameKind::Statement(CallKind::Sql),
    FrameKind::Statement(CallKind::Redis),
    FrameKind::Statement(CallKind::Memcached),
    FrameKind::Statement(CallKind::Http),
    FrameKind::Statement(CallKind::Other),
];

/// The body of a record, being written.
pub struct Put<'a>(pub &'a mut Vec<u8>);

impl Put<'_> {
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    pub fn number(&mut self, n: impl Into<u64>) -> &mut Self {
        encode_varint(n.into(), self.0);
        self
    }

    /// `value` as a zigzag difference from `base`.
    pub fn delta(&mut self, value: u64, base: u64) -> &mut Self {
        let delta = value.wrapping_sub(base) as i64;
        self.number(((delta << 1) ^ (delta >> 63)) as u64)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.put_slice(bytes);
        self
    }

    pub fn text(&mut self, text: &Text) -> &mut Self {
        // No real name comes near this; it keeps every record well inside a chunk.
        self.bytes(&text.as_bytes()[..text.floor_char_boundary(64 << 10)])
    }
}

/// The rest of a chunk or a record, being read. `None` means that it is malformed.
pub struct Get<'a>(pub &'a [u8]);

impl<'a> Get<'a> {
    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        decode_varint(&mut self.0).ok()?.try_into().ok()
    }

    #[inline]
    pub fn delta(&mut self, base: u64) -> Option<u64> {
        let n: u64 = self.number()?;
        Some(base.wrapping_add((n >> 1) ^ (n & 1).wrapping_neg()))
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?;
        let bytes = self.0.get(..len)?;
        self.0.advance(len);
        Some(bytes)
    }

    pub fn text(&mut self) -> Option<Text> {
        self.bytes().map(Text::new)
    }

    /// The entry of `table` that the next number names.
    #[inline]
    pub fn entry<T: Copy>(&mut self, table: &[T]) -> Option<T> {
        table.get(self.number::<usize>()?).copied()
    }
}
