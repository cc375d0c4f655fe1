//! php-fpm's scoreboard: the shared memory in which a pool counts its workers. No symbol leads to it, but it starts a
//! mapping, and has the pool's name in it.

use bytemuck::{Pod, Zeroable};

use crate::linux::mappings::mappings;
use crate::linux::memory::Memory;

/// `PM_STYLE_ONDEMAND`
const ON_DEMAND: i32 = 3;

/// The start of a `struct fpm_scoreboard_s`, which is the same in every version.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Fields {
    lock: [u8; 16],
    pool: [u8; 32],
    manager: i32,
    unused_before_counts: [u32; 3],
    idle: i32,
    active: i32,
    unused_after_counts: [u32; 8],
    max_children: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// How many requests the pool can be serving before the next must wait.
    pub capacity: u32,
    pub busy: u32,
}

/// Its address in a worker of the pool. That is usually the `expected` one, which saves reading the worker's mappings.
pub fn find(pid: u32, pool: &str, expected: Option<u64>) -> Option<u64> {
    let memory = Memory::open(pid).ok()?;
    let is_of_pool = |fields: Fields| {
        let name = fields.pool.split(|&byte| byte == 0).next().unwrap_or_default();
        let kept = &pool.as_bytes()[..pool.len().min(fields.pool.len() - 1)];
        name == kept && (1..=ON_DEMAND).contains(&fields.manager)
    };
    let is_there = |&start: &u64| memory.get(start, 0u32).is_some_and(is_of_pool);
    expected.filter(is_there).or_else(|| {
        let shared = mappings(pid).ok()?.into_iter().filter(|mapping| mapping.shared && mapping.writable);
        shared.map(|mapping| mapping.addresses.start).find(is_there)
    })
}

pub fn read(pid: u32, address: u64) -> Option<Workers> {
    let fields: Fields = Memory::open(pid).ok()?.get(address, 0u32)?;
    let busy = u32::try_from(fields.active).ok()?;
    // On demand, a worker is forked as soon as a request needs one.
    let running = busy.saturating_add(u32::try_from(fields.idle).ok()?).min(fields.max_children);
    Some(Workers { capacity: if fields.manager == ON_DEMAND { fields.max_children } else { running }, busy })
}
