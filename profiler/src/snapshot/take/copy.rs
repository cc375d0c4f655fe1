//! Copies what a [`CopyPlan`] lists, with as little as can be done while the thread is held.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::thread;

use anyhow::{Result, ensure};
use profiler_common::values::CHUNK;

use super::memory_headroom;
use super::plan::{CopyPlan, length};
use crate::linux::memory::Memory;
use crate::snapshot::file::{Region, Regions};

const MAX_THREADS: usize = 4;

pub const ENDED: &str = "it ended during the copy";

/// Memory to copy into. Most of the time that a copy into fresh memory takes goes in page faults.
#[derive(Default)]
pub struct Buffers {
    /// By size.
    spare: Vec<Vec<u8>>,
    are_used: bool,
}

impl Buffers {
    /// Enough for the plan, and for the heap to grow a little.
    pub fn for_plan(plan: &CopyPlan) -> Result<Self> {
        memory_headroom::check(plan.size())?;
        let sizes = plan.heap.iter().chain(&plan.other).map(length);
        let spare = std::iter::repeat_n(CHUNK, plan.heap.len() / 16 + 1);
        // Zeroed memory isn't touched until it is written.
        let mut buffers: Vec<_> = sizes.chain(spare).map(|size| vec![1; size as usize]).collect();
        buffers.sort_by_key(Vec::len);
        Ok(Self { spare: buffers, are_used: false })
    }

    pub fn are_used(&self) -> bool {
        self.are_used
    }

    fn take(&mut self, size: u64) -> Vec<u8> {
        self.are_used = true;
        let size = size as usize;
        let fitting = self.spare.partition_point(|buffer| buffer.len() < size);
        if self.spare.get(fitting).is_none_or(|buffer| buffer.len() > size + size / 2) {
            return vec![0; size];
        }
        let mut buffer = self.spare.remove(fitting);
        buffer.truncate(size);
        buffer
    }
}

/// A copy that is whole but for what can be read from files, which outlast the process.
pub struct Copied {
    regions: Vec<Region>,
    /// Each file, the offset in it, and the addresses.
    later: Vec<(File, u64, Range<u64>)>,
    is_partial: bool,
}

impl Copied {
    /// `pid` is that of a live process.
    pub fn new(memory: &Memory, pid: Option<u32>, plan: CopyPlan, buffers: &mut Buffers) -> Result<Self> {
        if buffers.spare.is_empty() {
            memory_headroom::check(plan.size())?;
        }
        let mut empty = |range: &Range<u64>| Region { start: range.start, bytes: buffers.take(length(range)) };
        let mut regions: Vec<_> = plan.heap.iter().map(&mut empty).collect();
        ensure!(fill_all(memory, &mut regions), if pid.is_some() { ENDED } else { "the file is cut short" });
        let mut copied = Self { regions, later: Vec::new(), is_partial: plan.is_partial };
        let mut other = plan.other;
        for (mapping, size) in plan.constant {
            let addresses = mapping.addresses.start..mapping.addresses.start + size;
            // Read as a file, the untouched pages of shared memory aren't brought into being.
            match pid.and_then(|pid| mapping.open(pid).ok()) {
                Some(file) => copied.later.push((file, mapping.offset, addresses)),
                None => other.push(addresses),
            }
        }
        other.iter().map(empty).for_each(|mut region| copied.add(fill(memory, &mut region).then_some(region)));
        Ok(copied)
    }

    /// Also says whether some memory is missing.
    pub fn finish(mut self) -> (Regions, bool) {
        for (file, offset, addresses) in std::mem::take(&mut self.later) {
            let mut bytes = vec![0; length(&addresses) as usize];
            // A file can end within its last page.
            let size = file.metadata().map_or(0, |file| file.len().saturating_sub(offset));
            bytes.truncate(size as usize);
            self.add(file.read_exact_at(&mut bytes, offset).ok().map(|()| Region { start: addresses.start, bytes }));
        }
        (Regions::new(self.regions), self.is_partial)
    }

    fn add(&mut self, region: Option<Region>) {
        self.is_partial |= region.is_none();
        self.regions.extend(region);
    }
}

/// On several CPUs, since the held thread has left one free. False if some memory couldn't be read.
fn fill_all(memory: &Memory, regions: &mut [Region]) -> bool {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(regions.len());
    let queue = Mutex::new(regions.iter_mut());
    let work = || std::iter::from_fn(|| queue.lock().ok()?.next()).all(|region| fill(memory, region));
    thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        work() && helpers.into_iter().all(|helper| helper.join().unwrap_or(false))
    })
}

fn fill(memory: &Memory, Region { start, bytes }: &mut Region) -> bool {
    // To map fresh memory in one go is cheaper than a fault for each page. Before Linux 5.14 this does nothing.
    let skipped = bytes.as_ptr().align_offset(rustix::param::page_size()).min(bytes.len());
    let pages = &mut bytes[skipped..];
    // SAFETY: the advice changes no byte.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_POPULATE_WRITE) };
    memory.copy(*start, bytes).is_some()
}
