//! Finds the cycle collector's state. It has no symbol, but `gc_enabled()` reads the byte before `gc_active`.

use super::PhpProcess;
use crate::linux::memory::Memory;

/// The addresses of `GC_G(gc_active)` and `GC_G(gc_runs)`. Under ZTS each thread has its own.
pub fn find(php: &PhpProcess) -> Option<(u64, u64)> {
    let version = php.binary.version?.layout().version;
    // The collector was rewritten in 7.3, and its fields were put in another order in 7.4.
    let runs = if version == 703 { 36 } else { 24 };
    let function = php.binary.symbol("gc_enabled").filter(|_| version >= 703 && !php.binary.threaded)?;
    let address = function.start.wrapping_add(php.bias);
    let code: [u8; 64] = Memory::open(php.pid).ok()?.get(address, 0u32)?;
    let enabled = first_byte_read(&code, address)?;
    let is_data = php.binary.writable.iter().any(|data| data.contains(&enabled.wrapping_sub(php.bias)));
    is_data.then(|| (enabled.wrapping_add(1), enabled.wrapping_add(runs)))
}

#[cfg(target_arch = "x86_64")]
fn first_byte_read(code: &[u8], address: u64) -> Option<u64> {
    let mut instructions = iced_x86::Decoder::with_ip(64, code, address, iced_x86::DecoderOptions::NONE).into_iter();
    let read = instructions.find(|one| one.is_ip_rel_memory_operand() && one.memory_size().size() == 1)?;
    Some(read.ip_rel_memory_address())
}

/// From an `adrp`, and the `ldrb` that goes through its register.
#[cfg(target_arch = "aarch64")]
fn first_byte_read(code: &[u8], address: u64) -> Option<u64> {
    let mut pages = [None; 32];
    for (&bytes, index) in code.as_chunks().0.iter().zip(0..) {
        let word = u32::from_le_bytes(bytes);
        if word & 0x9f00_0000 == 0x9000_0000 {
            let distance = i64::from((word << 8) as i32 >> 13) << 14 | i64::from(word >> 29 & 3) << 12;
            pages[word as usize % 32] = Some((address.wrapping_add(index * 4) & !0xfff).wrapping_add_signed(distance));
        } else if word & 0xffc0_0000 == 0x3940_0000 {
            return Some(pages[(word >> 5) as usize % 32]?.wrapping_add((word >> 10 & 0xfff).into()));
        }
    }
    None
}
