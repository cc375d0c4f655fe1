//! Finds opcache's shared memory. It exports no symbol for it, but its first allocation is always its own
//! `zend_smm_shared_globals`, which points back into it.

use std::io;

use profiler_common::hash::mix;
use profiler_common::maps::Opcache;

use crate::linux::mappings::{Mapping, mappings};
use crate::linux::memory::Memory;
use crate::model::OpcacheState;

/// Words of `zend_smm_shared_globals`.
const SEGMENTS: usize = 0;
const SEGMENT_COUNT: usize = 1;
const FREE: usize = 2;
const IS_EXHAUSTED: usize = 4;
const ACCEL_GLOBALS: usize = 7;
/// Since PHP 8.0: the JIT's buffer and its size. Without one, they are left uninitialised.
const RESERVED: usize = 8;
const RESERVED_SIZE: usize = 9;

/// In `zend_accel_shared_globals`: how often a file had to be compiled.
const MISSES: u32 = 8;
/// There too: how many keys its table has, and then how many fit.
const KEY_COUNTS: u32 = 64;

/// `start_time` is at one of these in `zend_accel_shared_globals`. 7.4 and 8.4 each put a small number before it.
const START_TIME_OFFSETS: [u32; 3] = [80, 88, 96];

/// `inherited` is that of a process with the same ancestry, or empty. Checking it saves reading the memory map,
/// which is most of the cost of attaching to a large pool.
pub fn find(pid: u32, memory: &Memory, inherited: Opcache) -> io::Result<Option<Opcache>> {
    let start_time = || memory.get(inherited.globals, inherited.start_time_offset as u32);
    if inherited.size != 0 && start_time() == Some(inherited.start_time) {
        map_in(memory, inherited.jit_positions);
        return Ok(Some(inherited));
    }
    let mut mappings = mappings(pid)?;
    mappings.retain(is_anonymous_shared);
    Ok(mappings.iter().filter(|mapping| mapping.offset == 0).find_map(|first| {
        // The JIT's buffer has other permissions, which makes it a mapping of its own.
        let last = mappings.iter().rfind(|other| other.inode == first.inode)?;
        recognise(memory, first, last.addresses.end)
    }))
}

/// How much of the memory has been handed out, if it is opcache's.
pub fn filled(memory: &Memory, mapping: &Mapping) -> Option<u64> {
    let Opcache { start, size, .. } = recognise(memory, mapping, mapping.addresses.end)?;
    // In a `zend_shared_segment`, `pos` is just before the pointer to the memory.
    let segment: [u64; 4] = memory.get(memory.word(memory.word(start)), 0u32)?;
    Some(segment.windows(2).find(|pair| pair[1] == start).map_or(size, |pair| pair[0].min(size)))
}

/// Whether it has had to turn a file away, as `cache_full` in `opcache_get_status()` says.
pub fn state(memory: &Memory, opcache: &Opcache) -> OpcacheState {
    let is_full = opcache.size != 0 && memory.get::<u8>(opcache.start, 8 * IS_EXHAUSTED as u32) == Some(1);
    match memory.get::<[u32; 2]>(opcache.globals, KEY_COUNTS).filter(|_| is_full) {
        Some([used, most]) if used >= most => OpcacheState::OutOfKeys,
        Some(_) => OpcacheState::OutOfMemory,
        None => OpcacheState::Fine,
    }
}

/// How full it is at one moment. It says that it is full only when under 64 KB are left, and a large file needs more.
#[derive(Clone, Copy)]
pub struct Fill {
    misses: u64,
    free: u64,
}

impl Fill {
    /// `None` while it has room for any likely file.
    pub fn of(memory: &Memory, opcache: &Opcache) -> Option<Self> {
        let free = memory.get::<u64>(opcache.start, 8 * FREE as u32)?;
        let misses = memory.get(opcache.globals, MISSES)?;
        (free < (opcache.size / 4).min(16 << 20)).then_some(Self { misses, free })
    }

    /// Whether it has compiled files again and again, and stored none.
    pub fn has_turned_away_since(self, earlier: Self) -> bool {
        self.free == earlier.free && self.misses.saturating_sub(earlier.misses) >= 5
    }
}

/// Reading any other mapping could touch a device, or wait for a file system.
pub fn is_anonymous_shared(mapping: &Mapping) -> bool {
    let path = mapping.path.to_string_lossy();
    let prefixes = ["/dev/zero ", "/anon_hugepage ", "/SYSV", "/dev/shm/ZendAccelerator", "[anon_shmem:"];
    mapping.shared && prefixes.iter().any(|prefix| path.starts_with(prefix))
}

fn recognise(memory: &Memory, mapping: &Mapping, end: u64) -> Option<Opcache> {
    let start = mapping.addresses.start;
    let size = mapping.addresses.end - mapping.addresses.start;
    // opcache.memory_consumption is at least 8 MB.
    let header: [u64; 10] = memory.get(start, 0u32).filter(|_| size >= 8 << 20)?;
    let globals = header[ACCEL_GLOBALS];
    let inside = [header[SEGMENTS], globals].iter().all(|address| mapping.addresses.contains(address));
    if !inside || !(1..1024).contains(&(header[SEGMENT_COUNT] as u32)) {
        return None;
    }

    let (offset, start_time) = START_TIME_OFFSETS.into_iter().find_map(|offset| {
        Some((offset, memory.get::<u64>(globals, offset).filter(|time| (1 << 29..1 << 33).contains(time))?))
    })?;
    let id = mix(mix(mapping.inode, start), start_time);
    let jit_end = header[RESERVED].wrapping_add(header[RESERVED_SIZE]);
    let has_jit = (start..end).contains(&header[RESERVED]) && end.wrapping_sub(jit_end) < 4096;
    let jit_positions = if has_jit { jit_end - 16 } else { 0 };
    map_in(memory, jit_positions);
    Some(Opcache { start, size, id, globals, start_time, start_time_offset: offset.into(), jit_positions })
}

/// BPF can read only a page that the process has mapped in. A read from here does that for it.
fn map_in(memory: &Memory, address: u64) {
    let _ = memory.get::<u64>(address, 0u32);
}
