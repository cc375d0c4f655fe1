//! Reads the memory of the current process. A page that is absent makes a read fail, never fault.

use aya_ebpf::helpers::generated::bpf_probe_read_user;

#[inline(always)]
pub fn read(address: u64, into: &mut [u8]) -> bool {
    // SAFETY: the helper writes only within `into`, and checks the source itself.
    unsafe { bpf_probe_read_user(into.as_mut_ptr().cast(), into.len() as u32, address as *const _) == 0 }
}

/// The word at `address`, or 0.
#[inline(always)]
pub fn word(address: u64) -> u64 {
    let mut value = 0u64;
    read(address, bytemuck::bytes_of_mut(&mut value));
    value
}
