//! Calls to other servers: the records of what PHP sends and receives. User space pairs them into calls.

pub mod driver;
pub mod plaintext;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::wire::Tag;
use crate::words::at_most;

/// How much of a statement that PHP holds fits in one record.
pub const STATEMENT_PIECE: usize = 16 << 10;
/// How much is copied of it in all, while the ring has room.
pub const MAX_STATEMENT: usize = 32 * STATEMENT_PIECE;
/// How much is copied of a message.
pub const MAX_MESSAGE: usize = 2048;
/// The same, where the statement is copied too and has no values bound to it. It has room for the name of a prepared one.
pub const MESSAGE_HEAD: usize = 80;
/// A wait of this many nanoseconds is reported even if no sample falls in it, since it may be part of a call.
pub const LONG_WAIT: u64 = 400_000;
pub const DNS_PORT: u16 = 53;

/// A send, or under [`Tag::Connecting`] the start of a TCP connection. The message follows. If there is a
/// statement, it [starts](Sent::statement_start) after the room for the message.
///
/// Under [`Tag::SqliteStatement`] it has only a statement, which is that of the sample or the wait of the same time.
/// Under [`Tag::StatementPiece`] it has the second or a later piece of the statement of the send that follows.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Sent {
    pub tag: Tag,
    pub pid: u32,
    pub tid: u32,
    pub descriptor: u32,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// Tells it from the other sockets that are open.
    pub socket: u64,
    /// The id of a [`Tag::Stack`]; 0 for a thread that runs no PHP.
    pub stack: u64,
    /// As in a [`StackHeader`](crate::wire::StackHeader).
    pub request_time: u64,
    /// How many bytes were sent, as they went out.
    pub length: u32,
    /// Of the whole statement, which can be longer than its copy.
    pub statement_length: u32,
    /// The handle of the `mysqli_stmt` that is being prepared or executed, or the number of `curl_multi`'s transfers;
    /// otherwise 0.
    pub handle: u32,
    /// Of the copy. It is 0 if the message is encrypted, and its plain text wasn't found.
    pub message_length: u16,
    pub has_url: bool,
    pub encryption: Encryption,
    pub peer: Peer,
    /// The room for the message beyond [`MESSAGE_HEAD`], where it has values that the statement lacks.
    pub values_room: u64,
}

impl Sent {
    #[inline(always)]
    pub fn statement_start(&self) -> usize {
        MESSAGE_HEAD + at_most(self.values_room as usize, MAX_MESSAGE - MESSAGE_HEAD)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u8)]
pub enum Encryption {
    None = 0,
    /// A TLS record of one of these types.
    Handshake,
    Alert,
    Data,
}

impl Encryption {
    /// From the first bytes of a send: a record's type, and a version from 3.0 to 3.3.
    #[inline(always)]
    pub fn of([kind, major, minor]: [u8; 3]) -> Self {
        match kind {
            _ if major != 3 || minor > 3 => Self::None,
            20 | 22 => Self::Handshake,
            21 => Self::Alert,
            23 => Self::Data,
            _ => Self::None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Peer {
    pub family: u16,
    pub port: u16,
    pub is_datagram: u16,
    pub address_length: u16,
    /// An IP address, or a unix socket's path.
    pub address: [u8; 128],
}

impl Peer {
    pub const UNIX: u16 = 1;
    pub const IPV4: u16 = 2;
    pub const IPV6: u16 = 10;
}

/// What has happened to a socket since a [`Sent`].
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct SocketEvent {
    pub tag: Tag,
    pub change: SocketChange,
    pub tid: u32,
    /// How many bytes were sent or received.
    pub length: u32,
    pub time: u64,
    pub socket: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(u32)]
pub enum SocketChange {
    /// More of a long message.
    SentMore = 0,
    Received,
    /// The attempt to connect is over, whether or not it succeeded.
    Connected,
    /// By this end, of a TCP connection.
    Closed,
}

/// How a system call that sends is given its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendCall {
    /// `write`
    Buffer,
    /// `sendto`, which can have an address too.
    BufferTo,
    /// `writev`
    Vector,
    /// `sendmsg` and `sendmmsg`
    Header,
}

/// How a system call that receives is given its flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReceiveCall {
    WithoutFlags,
    FlagsThird,
    FlagsFourth,
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "bpf", bpf_target_arch = "x86_64")))]
mod number {
    pub const WRITE: u64 = 1;
    pub const WRITEV: u64 = 20;
    pub const SENDTO: u64 = 44;
    pub const SENDMSG: u64 = 46;
    pub const SENDMMSG: u64 = 307;
    pub const READ: u64 = 0;
    pub const READV: u64 = 19;
    pub const RECVFROM: u64 = 45;
    pub const RECVMSG: u64 = 47;
}

#[cfg(any(target_arch = "aarch64", all(target_arch = "bpf", bpf_target_arch = "aarch64")))]
mod number {
    pub const WRITE: u64 = 64;
    pub const WRITEV: u64 = 66;
    pub const SENDTO: u64 = 206;
    pub const SENDMSG: u64 = 211;
    pub const SENDMMSG: u64 = 269;
    pub const READ: u64 = 63;
    pub const READV: u64 = 65;
    pub const RECVFROM: u64 = 207;
    pub const RECVMSG: u64 = 212;
}

impl SendCall {
    #[inline(always)]
    pub fn of(number: u64) -> Option<Self> {
        match number {
            number::WRITE => Some(Self::Buffer),
            number::SENDTO => Some(Self::BufferTo),
            number::WRITEV => Some(Self::Vector),
            number::SENDMSG | number::SENDMMSG => Some(Self::Header),
            _ => None,
        }
    }
}

impl ReceiveCall {
    #[inline(always)]
    pub fn of(number: u64) -> Option<Self> {
        match number {
            number::READ | number::READV => Some(Self::WithoutFlags),
            number::RECVMSG => Some(Self::FlagsThird),
            number::RECVFROM => Some(Self::FlagsFourth),
            _ => None,
        }
    }
}
