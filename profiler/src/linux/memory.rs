//! Reads another process's memory, without stopping it, or what a core file has of it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;

/// It stays with the address space that it was opened on: after an exec or an exit, reads fail.
#[derive(Debug)]
pub struct Memory {
    file: File,
    source: Backend,
}

#[derive(Debug)]
enum Backend {
    Process(u32),
    /// Where each range of addresses is in the file, in order.
    Core(Vec<(Range<u64>, u64)>),
}

impl Memory {
    pub fn open(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/mem")).map(|file| Self { file, source: Backend::Process(pid) })
    }

    /// `segments` are the addresses that the file holds, each with its offset there.
    pub fn of_core(file: File, mut segments: Vec<(Range<u64>, u64)>) -> Self {
        segments.sort_by_key(|(addresses, _)| addresses.start);
        Self { file, source: Backend::Core(segments) }
    }

    /// Fills as much of `into` as there is memory for, and says how much that is.
    fn read_some(&self, address: u64, into: &mut [u8]) -> Option<usize> {
        let Backend::Core(segments) = &self.source else { return self.file.read_at(into, address).ok() };
        let first = segments.partition_point(|(addresses, _)| addresses.end <= address);
        let mut done = 0;
        for (addresses, offset) in &segments[first..] {
            let at = address.checked_add(done as u64).filter(|at| addresses.contains(at) && done < into.len());
            let Some(at) = at else { break };
            let length = (into.len() - done).min((addresses.end - at) as usize);
            self.file.read_exact_at(&mut into[done..][..length], offset.checked_add(at - addresses.start)?).ok()?;
            done += length;
        }
        (done > 0 || into.is_empty()).then_some(done)
    }

    /// As [`Memory::read`], and twice as fast for megabytes. It goes by the pid, so the process must be still.
    pub fn copy(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let Backend::Process(pid) = self.source else { return self.read(address, into) };
        // The kernel copies less than 2 GiB in one call.
        into.chunks_mut(1 << 30).zip(0..).try_for_each(|(part, index): (_, u64)| {
            let local = libc::iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() };
            let from = address.checked_add(index << 30)?;
            let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(from as usize), ..local };
            // SAFETY: in this process it writes only to `part`.
            let copied = unsafe { libc::process_vm_readv(pid as i32, &local, 1, &remote, 1, 0) };
            // A container's seccomp filter may refuse the call.
            if copied == part.len() as isize { Some(()) } else { self.read(from, part) }
        })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        (self.read_some(address, into)? == into.len()).then_some(())
    }

    /// The value at `offset` in the structure at `base`.
    pub fn get<T: Pod>(&self, base: u64, offset: impl Into<u64>) -> Option<T> {
        let mut value = T::zeroed();
        self.read(base.checked_add(offset.into())?, bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }

    /// 0 where it can't be read.
    pub fn word(&self, address: u64) -> u64 {
        self.get(address, 0u32).unwrap_or(0)
    }

    /// A string up to its NUL, or its first `limit` bytes.
    pub fn c_string(&self, address: u64, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; limit];
        let length = self.read_some(address, &mut bytes)?;
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(length));
        Some(bytes)
    }

    /// Up to `count` words, ending early where the memory does.
    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let mut words = vec![0; count];
        let length = self.read_some(address, bytemuck::cast_slice_mut(&mut words)).unwrap_or(0);
        words.truncate(length / 8);
        words
    }
}

/// Whether a word could be the address of an aligned structure in user space.
pub fn is_pointer(word: u64) -> bool {
    word.is_multiple_of(8) && (0x1_0000..1 << 56).contains(&word)
}
