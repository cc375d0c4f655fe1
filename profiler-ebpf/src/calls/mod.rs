//! Builds the record of a send: its message, and the statement that PHP's driver holds.

pub mod loops;
pub mod message;
pub mod sqlite;
pub mod statement;

use aya_ebpf::macros::map;
use profiler_common::io::driver::Driver;
use profiler_common::io::{MAX_MESSAGE, STATEMENT_PIECE, Sent};
use profiler_common::words::at_most;

use crate::maps::{Scratch, prefix, send};
use crate::user;

/// How many words of the C stack are looked at in one go.
const STACK_WORDS: usize = 32;

#[repr(C)]
pub struct SentBuffer {
    pub sent: Sent,
    pub bytes: [u8; MAX_MESSAGE + STATEMENT_PIECE],
}

#[repr(C)]
pub struct SendWork {
    pub record: SentBuffer,
    /// The running `zend_execute_data`.
    pub frame: u64,
    /// That of its function; all zeros for any other.
    pub driver: Driver,
    /// The index of PHP's layout.
    pub layout: u32,
    /// What is being sent has been seen to be of HTTP/2.
    is_http2: bool,
    stack_words: [u64; STACK_WORDS],
}

#[map]
pub static SEND: Scratch<SendWork> = Scratch::new();

impl SentBuffer {
    /// Copies a piece of the statement, of which `left` bytes lie at `address`.
    #[inline(always)]
    pub fn read_statement(&mut self, address: u64, left: u64) -> bool {
        let start = self.sent.statement_start();
        user::read(address, &mut self.bytes[start..][..at_most(left as usize, STATEMENT_PIECE)])
    }

    #[inline(always)]
    pub fn send(&self) -> bool {
        let bytes = match self.sent.statement_length as usize {
            0 => self.sent.message_length.into(),
            length => self.sent.statement_start() + length.min(STATEMENT_PIECE),
        };
        send(prefix(self, size_of::<Sent>() + bytes))
    }
}
