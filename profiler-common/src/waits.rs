//! Time off the CPU: what the programs keep of a wait, and what kind of wait it is.

use bytemuck::{Pod, Zeroable};

use crate::hash::mix;
use crate::wire::Tag;

/// How many of a thread's recent wait stacks user space keeps.
pub const STACK_SLOTS: usize = 16;
/// `S_IFMT` and `S_IFSOCK`
pub const FILE_TYPE: u32 = 0o170_000;
pub const SOCKET_FILE: u32 = 0o140_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum WaitKind {
    Other,
    Network,
    Disk,
    Lock,
    Sleep,
    Child,
    RunQueue,
}

impl WaitKind {
    pub const ALL: [Self; 7] =
        [Self::Other, Self::Network, Self::Disk, Self::Lock, Self::Sleep, Self::Child, Self::RunQueue];
}

/// A wait, as the value of the `WAITS` map while it lasts and as a record when it is over.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    /// [`Tag::Wait`]. A value in a map is plain integers.
    pub tag: u32,
    pub pid: u32,
    pub tid: u32,
    /// A [`WaitKind`].
    pub kind: u8,
    /// Which of the thread's wait stacks it has.
    pub slot: u8,
    pub has_url: u16,
    /// `CLOCK_MONOTONIC` when the thread left the CPU; 0 while it is on one, or idle.
    pub since: u64,
    /// When it became ready to run again, or 0.
    pub woken: u64,
    /// When it was back on a CPU.
    pub ended: u64,
    pub request_time: u64,
    /// The id of a [`Tag::Stack`], in place of `slot`; or 0.
    pub stack: u64,
    /// What it is blocked on, or [`Wait::NO_DESCRIPTOR`].
    pub descriptor: u32,
    pub padding: u32,
    /// The samples that fell before it was woken, and after.
    pub blocked: u32,
    pub queued: u32,
    /// A clock that runs only while the thread is off the CPU, as it stood at `since`.
    pub off_cpu: u64,
    /// The thread's time on a CPU at `since`, or 0 if that isn't known.
    pub run_time: u64,
    /// A hash of the stack that user space has in each slot.
    pub stacks: [u32; STACK_SLOTS],
}

impl Wait {
    pub const NO_DESCRIPTOR: u32 = u32::MAX;

    /// For a thread that is first seen at `now`. Its clock starts anywhere, so that no two are sampled alike.
    #[inline(always)]
    pub fn new(pid: u32, tid: u32, now: u64) -> Self {
        let off_cpu = mix(now, tid.into()) >> 4;
        Self { tag: Tag::Wait as u32, pid, tid, off_cpu, descriptor: Self::NO_DESCRIPTOR, ..Self::default() }
    }

    /// When a wait ended whose end went unseen, from the thread's time on a CPU now.
    #[inline(always)]
    pub fn unseen_end(&self, now: u64, run_time: u64) -> u64 {
        let ran = if self.run_time == 0 { 0 } else { run_time.saturating_sub(self.run_time) };
        now.saturating_sub(ran).max(self.since).max(self.woken)
    }

    /// How many samples fall in the wait up to `time`.
    #[inline(always)]
    pub fn samples_until(&self, time: u64, period: u64) -> u64 {
        let end = self.off_cpu + time.saturating_sub(self.since);
        samples_before(end, period) - samples_before(self.off_cpu, period)
    }
}

/// Each period of the clock has one sample, at a random place in it. So every moment is as likely to be sampled as
/// any other, whatever the rhythm of the waits, and a long wait is still right to within two samples.
#[inline(always)]
fn samples_before(clock: u64, period: u64) -> u64 {
    let whole_periods = clock / period;
    let place = mix(0, whole_periods) % period;
    whole_periods + u64::from(place < clock % period)
}

/// The numbers of the system calls that a PHP commonly waits in.
#[cfg(any(target_arch = "x86_64", all(target_arch = "bpf", bpf_target_arch = "x86_64")))]
mod number {
    pub const SLEEP: [u64; 5] = [34, 35, 128, 130, 230];
    pub const CHILD: [u64; 5] = [56, 58, 61, 247, 435];
    pub const LOCK: [u64; 5] = [65, 72, 73, 202, 220];
    pub const NETWORK: [u64; 11] = [42, 43, 44, 45, 46, 47, 232, 281, 288, 299, 307];
    pub const ON_DESCRIPTOR: [u64; 7] = [0, 1, 17, 18, 19, 20, 40];
    pub const POLL: [u64; 2] = [7, 271];
    pub const SELECT: [u64; 2] = [23, 270];
}

/// The numbers of the system calls that a PHP commonly waits in.
#[cfg(any(target_arch = "aarch64", all(target_arch = "bpf", bpf_target_arch = "aarch64")))]
mod number {
    pub const SLEEP: [u64; 4] = [101, 115, 133, 137];
    pub const CHILD: [u64; 4] = [95, 220, 260, 435];
    pub const LOCK: [u64; 5] = [25, 32, 98, 192, 193];
    pub const NETWORK: [u64; 10] = [22, 202, 203, 206, 207, 211, 212, 242, 243, 269];
    pub const ON_DESCRIPTOR: [u64; 7] = [63, 64, 65, 66, 67, 68, 71];
    pub const POLL: [u64; 1] = [73];
    pub const SELECT: [u64; 1] = [72];
}

#[inline(always)]
fn is_among(call: u64, numbers: &[u64]) -> bool {
    numbers.iter().fold(false, |found, &number| found | (number == call))
}

/// What a system call waits on, from its first two arguments, or [`Wait::NO_DESCRIPTOR`]. `word` reads the
/// process's memory.
///
/// Of the descriptors in a `poll` it is the first, and of those in a `select`, the highest.
#[inline(always)]
pub fn descriptor_of(call: u64, arguments: [u64; 2], word: impl Fn(u64) -> u64) -> u32 {
    let is = |numbers| is_among(call, numbers);
    match arguments {
        [descriptor, _] if is(&number::NETWORK) | is(&number::ON_DESCRIPTOR) => descriptor as u32,
        [list, count] if count != 0 && is(&number::POLL) => word(list) as u32,
        [count, _] if is(&number::SELECT) => (count as u32).wrapping_sub(1),
        _ => Wait::NO_DESCRIPTOR,
    }
}

/// Why a thread is blocked, from its system call and what that [waits on](descriptor_of). `mode` gives the `st_mode`
/// of one of the process's descriptors.
#[inline(always)]
pub fn classify(call: u64, descriptor: u32, mode: impl Fn(u32) -> u32) -> WaitKind {
    let is = |numbers| is_among(call, numbers);
    match descriptor {
        _ if is(&number::SLEEP) => return WaitKind::Sleep,
        _ if is(&number::CHILD) => return WaitKind::Child,
        _ if is(&number::LOCK) => return WaitKind::Lock,
        _ if is(&number::NETWORK) => return WaitKind::Network,
        Wait::NO_DESCRIPTOR if is(&number::POLL) | is(&number::SELECT) => return WaitKind::Sleep,
        Wait::NO_DESCRIPTOR => return WaitKind::Other,
        _ => {}
    }
    match mode(descriptor) & FILE_TYPE {
        SOCKET_FILE => WaitKind::Network,
        0o100_000 | 0o060_000 | 0o040_000 => WaitKind::Disk,
        // A pipe is to a process that PHP has started, unless it is one of the standard three.
        0o010_000 if descriptor > 2 => WaitKind::Child,
        _ => WaitKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 10_000_000;

    #[test]
    fn waits_in_step_with_the_clock_get_their_true_shares() {
        for tid in 1..20 {
            let mut wait = Wait::new(1, tid, 0);
            let mut samples = [0, 0];
            for _ in 0..4000 {
                for (length, samples) in [PERIOD / 4, PERIOD * 3 / 4].into_iter().zip(&mut samples) {
                    *samples += wait.samples_until(length, PERIOD);
                    wait.off_cpu += length;
                }
            }
            assert!(samples[0].abs_diff(1000) < 120, "{samples:?}");
            assert!((samples[0] + samples[1]).abs_diff(4000) <= 1, "{samples:?}");
        }
    }

    #[test]
    fn a_wait_whose_end_went_unseen_leaves_out_the_time_that_the_thread_has_run() {
        let wait = Wait { since: 1000, woken: 1500, run_time: 70, ..Wait::default() };
        assert_eq!(wait.unseen_end(9000, 7070), 2000);
        assert_eq!(wait.unseen_end(9000, 7700), 1500);
    }

    #[test]
    fn a_threads_only_short_wait_has_its_fair_chance() {
        let samples: u64 = (0..10_000).map(|tid| Wait::new(1, tid, 5).samples_until(PERIOD / 10, PERIOD)).sum();
        assert!(samples.abs_diff(1000) < 120, "{samples}");
    }
}
