//! The ring buffer's records, as types.

use bytemuck::CheckedBitPattern;
use profiler_common::access::Hit;
use profiler_common::extras::Extra;
use profiler_common::function_calls::FunctionCall;
use profiler_common::io::{Sent, SocketEvent};
use profiler_common::jobs::JobEvent;
use profiler_common::native::NativeStack;
use profiler_common::probes::{Block, Call};
use profiler_common::waits::Wait;
use profiler_common::wire::{
    Boundary, HeapDrop, Identity, LoopSite, Name, Notice, RawSite, RouteFacts, StackHeader, TRACE_PARENT_ROOM, Tag, Url,
};

/// [`Tag`] describes each. The bytes are those that follow the structure.
pub enum RingRecord<'a> {
    CpuSample(RawStack<'a>),
    Stack(RawStack<'a>),
    WaitStack(RawStack<'a>),
    Throw(RawStack<'a>),
    Collection(RawStack<'a>),
    Name(Name, &'a [u8]),
    Identity(Identity, &'a [u8]),
    Url(Url, &'a [u8]),
    Notice(Notice),
    Boundary(Boundary),
    Wait(Wait),
    Call(Call),
    Freed(Block),
    Returned(Block),
    Hit(Hit),
    Extra(Extra, &'a [u8]),
    /// Boxed, since it is far larger than the others.
    NativeStack(Box<NativeStack>, &'a [u8]),
    Sent(RawSend<'a>),
    SqliteStatement(RawSend<'a>),
    StatementPiece(RawSend<'a>),
    Socket(SocketEvent),
    Fact(Extra, &'a [u8]),
    /// Either header may be empty.
    RouteFacts {
        end: RouteFacts,
        trace_parent: &'a [u8],
        host: &'a [u8],
    },
    Job(JobEvent),
    FunctionCall(FunctionCall),
    CountEnd(HeapDrop),
    ScriptEnd(HeapDrop),
    LoopSite(LoopSite),
}

/// A [`Sent`], and what was copied with it.
#[derive(Clone, Copy)]
pub struct RawSend<'a> {
    pub sent: Sent,
    pub message: &'a [u8],
    pub statement: &'a [u8],
}

/// A stack as the programs have walked it.
#[derive(Clone, Copy)]
pub struct RawStack<'a> {
    pub header: StackHeader,
    /// Its [`RawSite`]s.
    pub sites: &'a [u8],
}

impl<'a> RingRecord<'a> {
    /// `None` if it is malformed.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let stack = || split(bytes).map(|(header, sites)| RawStack { header, sites });
        let send = || {
            let (sent, rest) = split::<Sent>(bytes)?;
            let statement =
                rest.get(sent.statement_start()..).filter(|_| sent.statement_length != 0).unwrap_or_default();
            Some(RawSend { sent, message: rest.get(..sent.message_length.into())?, statement })
        };
        Some(match split(bytes)?.0 {
            Tag::CpuSample => Self::CpuSample(stack()?),
            Tag::Stack => Self::Stack(stack()?),
            Tag::WaitStack => Self::WaitStack(stack()?),
            Tag::Throw => Self::Throw(stack()?),
            Tag::Collection => Self::Collection(stack()?),
            Tag::Name => split(bytes).map(|(name, strings)| Self::Name(name, strings))?,
            Tag::Identity => split(bytes).map(|(identity, title)| Self::Identity(identity, title))?,
            Tag::Url => split(bytes).map(|(url, text)| Self::Url(url, text))?,
            Tag::Notice => Self::Notice(split(bytes)?.0),
            Tag::RequestStart | Tag::ResponseEnd | Tag::RequestEnd => Self::Boundary(split(bytes)?.0),
            Tag::Wait => Self::Wait(split(bytes)?.0),
            Tag::Call => Self::Call(split(bytes)?.0),
            Tag::Freed => Self::Freed(split(bytes)?.0),
            Tag::Returned => Self::Returned(split(bytes)?.0),
            Tag::Hit => Self::Hit(split(bytes)?.0),
            Tag::Extra => split(bytes).map(|(extra, text)| Self::Extra(extra, text))?,
            Tag::NativeStack => split(bytes).map(|(header, copy)| Self::NativeStack(Box::new(header), copy))?,
            Tag::Sent | Tag::Connecting => Self::Sent(send()?),
            Tag::SqliteStatement => Self::SqliteStatement(send()?),
            Tag::StatementPiece => Self::StatementPiece(send()?),
            Tag::Socket => Self::Socket(split(bytes)?.0),
            Tag::Fact => split(bytes).map(|(fact, text)| Self::Fact(fact, text))?,
            Tag::RouteFacts => {
                let (end, headers) = split(bytes)?;
                let (trace_parent, host) = headers.split_at_checked(TRACE_PARENT_ROOM)?;
                Self::RouteFacts { end, trace_parent: trace_parent.split(|&byte| byte == 0).next()?, host }
            }
            Tag::Job => Self::Job(split(bytes)?.0),
            Tag::FunctionCall => Self::FunctionCall(split(bytes)?.0),
            Tag::CountEnd => Self::CountEnd(split(bytes)?.0),
            Tag::ScriptEnd => Self::ScriptEnd(split(bytes)?.0),
            Tag::LoopSite => Self::LoopSite(split(bytes)?.0),
        })
    }

    /// In nanoseconds of `CLOCK_MONOTONIC`, for the kinds that can come without end. It tells a drain when to stop.
    pub fn time(&self) -> Option<u64> {
        match self {
            Self::CpuSample(stack) | Self::WaitStack(stack) | Self::Throw(stack) | Self::Collection(stack) => {
                Some(stack.header.time)
            }
            Self::Call(call) => Some(call.time),
            Self::Sent(send) | Self::SqliteStatement(send) | Self::StatementPiece(send) => Some(send.sent.time),
            Self::Socket(event) => Some(event.time),
            Self::Job(event) => Some(event.time),
            Self::FunctionCall(call) => Some(call.time),
            Self::CountEnd(_) | Self::ScriptEnd(_) | Self::LoopSite(_) => None,
            Self::Stack(_)
            | Self::Name(..)
            | Self::Identity(..)
            | Self::Url(..)
            | Self::Notice(_)
            | Self::Boundary(_) => None,
            Self::Wait(_)
            | Self::Freed(_)
            | Self::Returned(_)
            | Self::Hit(_)
            | Self::Extra(..)
            | Self::Fact(..)
            | Self::RouteFacts { .. }
            | Self::NativeStack(..) => None,
        }
    }
}

impl RawStack<'_> {
    /// The leaf first.
    pub fn sites(&self) -> impl DoubleEndedIterator<Item = RawSite> + Clone {
        self.sites.chunks_exact(size_of::<RawSite>()).map(bytemuck::pod_read_unaligned)
    }

    /// For a stack whose leaf isn't running.
    pub fn without_opcode(self) -> Self {
        Self { header: StackHeader { opcode: StackHeader::NO_OPCODE, ..self.header }, ..self }
    }
}

fn split<T: CheckedBitPattern>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (head, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::checked::try_pod_read_unaligned(head).ok()?, rest))
}
