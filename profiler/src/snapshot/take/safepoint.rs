//! Brings a held thread to a moment at which its heap can be copied, soon and without single-stepping,
//! which would kill it if phpbpf were killed.
//!
//! A watchpoint stops it when the running PHP function next saves its opline, as it does before any opcode
//! that can allocate. That can be long in coming, so a timer also stops it again and again until it is outside
//! the allocator. The timer alone won't do: code that fills large strings is nearly always in the kernel or
//! the C library. Neither lets the thread run on however busy phpbpf is.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use super::copy::Buffers;
use super::now::while_waiting;
use super::subject::{SnapshotTarget, Unfinished};
use crate::linux::debug_registers::Condition;
use crate::linux::ptrace::{PtraceHandle, StopTrigger, Trigger};
use crate::linux::task::Registers;
use crate::snapshot::file::{Cause, SnapshotInfo};

const PERIOD: Duration = Duration::from_micros(50);
/// Enough for the copy that a gigabyte's `realloc` makes.
const TRIES: u32 = 8000;

pub struct Safepoint {
    pub subject: SnapshotTarget,
    pub cause: Cause,
    tid: u32,
    tries: Cell<u32>,
    _timer: StopTrigger,
    /// `None` if no PHP function is running, or no debug register is free.
    _next_opcode: Option<StopTrigger>,
}

impl Safepoint {
    pub fn new(ptrace: &PtraceHandle, subject: SnapshotTarget, tid: u32, cause: Cause) -> io::Result<Self> {
        let on_write = |address| ptrace.stop_at(tid, Trigger::Register(Condition::Write { address, length: 1 })).ok();
        let _next_opcode = subject.saved_opline(tid).and_then(on_write);
        let _timer = ptrace.stop_at(tid, Trigger::Every(PERIOD))?;
        Ok(Self { _next_opcode, _timer, subject, cause, tid, tries: Cell::new(0) })
    }

    /// Whether to copy at this stop.
    pub fn is_ready(&self, registers: &Registers) -> bool {
        self.tries.update(|tries| tries + 1);
        self.tries.get() >= TRIES || self.subject.is_settled(registers.ip)
    }

    /// The timer stands still while the thread sleeps.
    pub fn copy_if_asleep(&self) -> Option<anyhow::Result<Unfinished>> {
        self.if_asleep(|registers| self.subject.copy(self.tid, registers, self.cause, &mut Buffers::default()))
    }

    pub fn describe_if_asleep(&self) -> Option<anyhow::Result<SnapshotInfo>> {
        self.if_asleep(|registers| self.subject.describe(self.tid, registers, self.cause))
    }

    fn if_asleep<T>(&self, read: impl FnOnce(Registers) -> T) -> Option<T> {
        while_waiting(&self.subject, self.subject.task(self.tid), read)
    }
}
