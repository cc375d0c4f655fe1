//! What phpbpf and its helper say to each other: JSON in packets, with descriptors attached.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::linux::debug_registers::Condition;
use crate::linux::task::Registers;
use crate::linux::uprobes::ProbeSet;

/// The hidden command that runs the helper, and the name that it shows in `ps`.
pub const HELPER_COMMAND: &str = "ptrace-helper";
pub const HELPER_NAME: &str = "phpbpf-ptrace";
const MAX_PACKET: usize = 16 << 10;
const MAX_DESCRIPTORS: usize = 8;

/// What stops a thread that has been seized.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Trigger {
    Register(Condition),
    /// Each time that it has run for this long, and never within a system call.
    Every(Duration),
    /// A breakpoint at this address runs a BPF program, which stops the thread if it chooses to, by sending it SIGURG.
    Program(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// This has a [`Reply`].
    Call(Order),
    /// Stop the thread once. An `Outcome<Registers>` goes to the socket that is attached.
    Pause(u32),
    Resume(u32),
    /// The thread, which is stopped, is no longer seized once it resumes.
    LetGo(u32),
    RemoveTrigger(u64),
    RemoveProbes(u32),
    Pong,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Seize(u32),
    /// With the program, if the trigger has one.
    AddTrigger {
        id: u64,
        tid: u32,
        trigger: Trigger,
    },
    /// It fails while the probes that the process had are still coming out.
    AwaitNoProbes(u32),
    /// With the set's descriptors.
    AddProbes(u32, ProbeSet),
    /// With perf events that slow the process. They are turned off whenever its probes would come out.
    GuardEvents(u32),
    /// It fails unless the thread is still stopped.
    Confirm(u32),
}

pub type Reply = Outcome<()>;
pub type Outcome<T> = Result<T, HelperError>;

/// An `io::Error` of the helper's.
#[derive(Debug, Serialize, Deserialize)]
pub enum HelperError {
    Os(i32),
    /// As when a thread has no debug register left.
    Busy(String),
    Other(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HelperEvent {
    Stop { tid: u32, reason: StopReason, registers: Option<Registers>, thread_pointer: Option<u64> },
    Ping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    Triggered,
    /// It has exec'd, and not yet run an instruction of the new program.
    Exec,
    /// It has been forked from a thread that is seized, and not yet run.
    Born,
    Ended,
}

impl From<io::Error> for HelperError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(number) => Self::Os(number),
            None if error.kind() == io::ErrorKind::ResourceBusy => Self::Busy(error.to_string()),
            None => Self::Other(error.to_string()),
        }
    }
}

impl From<HelperError> for io::Error {
    fn from(failure: HelperError) -> Self {
        match failure {
            HelperError::Os(number) => Self::from_raw_os_error(number),
            HelperError::Busy(message) => Self::new(io::ErrorKind::ResourceBusy, message),
            HelperError::Other(message) => Self::other(message),
        }
    }
}

pub fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub fn send(socket: impl AsFd, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let bytes = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    retry_on_intr(|| rustix::net::sendmsg(&socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// It fails once the other end is closed.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut bytes = [0; MAX_PACKET];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(attached) = message {
            descriptors.extend(attached);
        }
    }
    Ok((serde_json::from_slice(&bytes[..received.bytes])?, descriptors))
}
