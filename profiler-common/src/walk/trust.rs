//! For how long an address means the same thing.
//!
//! PHP reuses addresses at once: the next request's functions land where this one's were. So what is
//! remembered of an address is keyed by an epoch, a number that changes whenever the memory might.

use bytemuck::{Pod, Zeroable};

use crate::hash::fold;

/// An epoch of 0 means that nothing can be assumed.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Trust {
    /// Lasts until the process execs or ends.
    pub process: u64,
    /// Lasts until the request ends. Named functions live that long.
    pub request: u64,
    /// Lasts until opcache restarts, and is common to all the processes that share its memory.
    pub shared: u64,
    pub shared_start: u64,
    pub shared_size: u64,
    /// Lasts until any oplines that have been [watched](super::Host::watch) are freed. Only an allocation trace sees that.
    pub watched: u64,
}

impl Trust {
    /// The epoch of an address if it lies in opcache's memory.
    #[inline(always)]
    pub fn of_shared(&self, address: u64) -> u64 {
        if address.wrapping_sub(self.shared_start) < self.shared_size { self.shared } else { 0 }
    }

    /// The epoch of the oplines of a closure or a script.
    #[inline(always)]
    pub fn of_oplines(&self, address: u64) -> u64 {
        match self.of_shared(address) {
            0 => self.watched,
            shared => shared,
        }
    }

    /// The epoch of a named function or a class.
    #[inline(always)]
    pub fn of_function(&self, address: u64) -> u64 {
        match self.of_shared(address) {
            0 => self.request,
            shared => shared,
        }
    }
}

/// A key that is valid for as long as `epoch` lasts; 0, which is no key, if there is no epoch.
#[inline(always)]
pub fn keyed(epoch: u64, a: u64, b: u64) -> u64 {
    if epoch == 0 { 0 } else { fold(fold(epoch, a), b) }
}
