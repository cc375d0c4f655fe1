//! Tells user space who a process is while it still exists: a short script is gone before `/proc`
//! can be read, and an fpm worker rewrites its command line after the fork.

use aya_ebpf::helpers::generated::bpf_get_current_cgroup_id;
use aya_ebpf::macros::map;
use profiler_common::hash::mix;
use profiler_common::wire::{Identity, MAX_COMMAND_LINE, Tag};
use profiler_common::words::Words;

use crate::kernel::Task;
use crate::maps::{IGNORED, Scratch, prefix, send};
use crate::thread::Thread;
use crate::user;

#[repr(C)]
struct IdentityBuffer {
    identity: Identity,
    command_line: Words<{ MAX_COMMAND_LINE / 8 }>,
}

#[map]
static IDENTITY: Scratch<IdentityBuffer> = Scratch::new();

/// Brings the thread's identity up to date. False if it has one that user space couldn't be told.
#[inline(always)]
pub fn refresh(slot: u32, thread: &mut Thread, pid: u32, binary: u32, now: u64) -> bool {
    if now < thread.next_identity_check {
        return true;
    }
    thread.identity = announce_identity(slot, pid, binary, thread.identity, thread.missed);
    if thread.identity == 0 {
        return false;
    }
    thread.missed = 0;
    thread.ignored = IGNORED.get_ptr(thread.identity).is_some().into();
    thread.next_identity_check = thread.backed_off(now);
    true
}

/// Sends the identity unless its hash is `known`. Returns the hash, or 0 if the ring is full.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn announce_identity(slot: u32, pid: u32, binary: u32, known: u64, missed: u64) -> u64 {
    let task = Task::current();
    // SAFETY: only this function uses the map.
    let Some(record) = (unsafe { IDENTITY.get(slot) }) else { return known };
    // A thread that is exiting has no command line any more, which is no failure.
    let Some(mm) = task.mm() else { return known.max(1) };
    let (address, arguments) = mm.command_line();
    // As in `get_mm_cmdline`: if the last argument has lost its NUL, a title has run on into the environment.
    let mut last = [0];
    user::read(address.wrapping_add(arguments).wrapping_sub(1), &mut last);
    let length = if last == [0] { arguments } else { mm.environment_end().wrapping_sub(address) };
    let length = length.min(MAX_COMMAND_LINE as u64) as usize;
    record.command_line.0.fill(0);
    user::read(address, record.command_line.bytes_mut(length));

    // SAFETY: the helper has no preconditions.
    let cgroup = unsafe { bpf_get_current_cgroup_id() };
    let hash = record.command_line.0.iter().fold(mix(cgroup, task.started()), |hash, &word| mix(hash, word));
    if hash == known {
        return hash;
    }
    let identity = &mut record.identity;
    identity.tag = Tag::Identity;
    identity.pid = pid;
    identity.binary = binary;
    identity.hash = hash;
    identity.cgroup = cgroup;
    identity.parent = task.parent().pid();
    identity.arguments = arguments;
    identity.comm = task.process_name();
    identity.missed = missed;
    if send(prefix(record, size_of::<Identity>() + length)) { hash } else { 0 }
}
