//! The `bpf` commands that aya doesn't offer.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use aya::maps::MapData;
use aya_obj::generated::{bpf_attr, bpf_cmd};

/// What `fill` gives the addresses of must outlive the call.
fn call(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: `bpf_attr` is plain integers, and the kernel only reads what they point to.
    unsafe {
        let mut attr: bpf_attr = std::mem::zeroed();
        fill(&mut attr);
        match libc::syscall(libc::SYS_bpf, command as i32, &raw mut attr, size_of::<bpf_attr>()) {
            ..0 => Err(io::Error::last_os_error()),
            result => Ok(result as i32),
        }
    }
}

/// A [`call`] of a command that makes a descriptor.
pub fn create(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: a result that isn't an error is a new descriptor.
    call(command, fill).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Zeroes every value of an array, in one call.
pub fn clear_array(array: &MapData) -> io::Result<()> {
    let info = array.info().map_err(io::Error::other)?;
    let keys: Vec<u32> = (0..info.max_entries()).collect();
    let values = vec![0u8; keys.len() * info.value_size() as usize];
    let cleared = call(bpf_cmd::BPF_MAP_UPDATE_BATCH, |attr| {
        // SAFETY: every member of the union is plain integers.
        let batch = unsafe { &mut attr.batch };
        batch.map_fd = array.fd().as_fd().as_raw_fd() as u32;
        batch.count = info.max_entries();
        batch.keys = keys.as_ptr().expose_provenance() as u64;
        batch.values = values.as_ptr().expose_provenance() as u64;
    });
    cleared.map(drop)
}
