//! arm64 instructions, reduced to their [`Effect`]s. A few bit patterns cover a function's prologue.

use super::instruction::{Effect, Instruction, Register};

/// x0, x1 and x2.
pub const ARGUMENTS: [Register; 3] = [0, 8, 16];

pub fn decode(code: &[u8], address: u64) -> Vec<Instruction> {
    let words = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    words.zip(0..).map(|(word, index)| instruction(word, address.wrapping_add(index * 4))).collect()
}

/// The address of the variable that a function which only returns one reads.
pub fn first_global(code: &[u8], address: u64) -> Option<u64> {
    let mut base = None;
    for (word, index) in code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).zip(0..) {
        let offset = u64::from(word >> 10 & 0xfff);
        if word & 0x9f00_0000 == 0x9000_0000 {
            base = Some(page_of(word, address.wrapping_add(index * 4)));
        } else if word & 0xffc0_0000 == 0x9100_0000 {
            // add xD, xN, #offset
            base = Some(base?.wrapping_add(offset));
        } else if word & 0x3fc0_0000 == 0x3940_0000 {
            // ldrb or ldr, [xN, #offset]
            return Some(base?.wrapping_add(offset << (word >> 30)));
        }
    }
    None
}

/// What the `adrp` at `address` gives.
fn page_of(word: u32, address: u64) -> u64 {
    let pages = i64::from((word << 8) as i32 >> 13) << 2 | i64::from(word >> 29 & 3);
    (address & !0xfff).wrapping_add_signed(pages << 12)
}

/// Of a `b` or a `bl`.
pub fn is_call(code: &[u8]) -> bool {
    code.get(3).is_some_and(|byte| byte & 0x80 != 0)
}

/// The address after each `add` that, with an earlier `adrp`, puts `target` in a register.
pub fn after_references(code: &[u8], address: u64, target: u64) -> Vec<u64> {
    let mut pages = [0; 32];
    let mut found = Vec::new();
    for (&bytes, index) in code.as_chunks().0.iter().zip(0..) {
        let word = u32::from_le_bytes(bytes);
        let here = address.wrapping_add(index * 4);
        if word & 0x9f00_0000 == 0x9000_0000 {
            pages[word as usize % 32] = page_of(word, here);
        } else if word & 0xffc0_0000 == 0x9100_0000
            && pages[(word >> 5) as usize % 32] | u64::from(word >> 10 & 0xfff) == target
        {
            found.push(here.wrapping_add(4));
        }
    }
    found
}

fn instruction(word: u32, address: u64) -> Instruction {
    let register = |shift: u32| (word >> shift & 31) as Register * 8;
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (effect, writes) = if is(0xffe0_ffe0, 0xaa00_03e0) {
        // mov xD, xM
        (Effect::Copy { from: register(16) }, vec![register(0)])
    } else if is(0xbfc0_0000, 0xb940_0000) {
        // ldr wT or xT, [xN, #offset]
        let width = 1 << (word >> 30);
        (
            Effect::Load { base: register(5), offset: u64::from(word >> 10 & 0xfff) * width as u64, width },
            vec![register(0)],
        )
    } else if is(0x9f00_0000, 0x9000_0000) {
        // adrp
        (Effect::Page, vec![register(0)])
    } else if is(0x7f00_0000, 0x3500_0000) {
        // cbnz
        (Effect::BranchIfNotZero, vec![])
    } else if is(0x7c00_0000, 0x3400_0000) || is(0xff00_0000, 0x5400_0000) {
        // cbz, tbz, tbnz, b.cond
        (Effect::OtherBranch, vec![])
    } else if is(0x7c00_0000, 0x1400_0000) {
        // b, bl
        (Effect::GoTo(address.wrapping_add_signed(i64::from((word << 6) as i32 >> 4))), vec![])
    } else if is(0xfe00_0000, 0xd600_0000) {
        // br, blr, ret
        (Effect::Leave, vec![])
    } else if is(0x0ac0_0000, 0x0800_0000) || is(0x3a40_0000, 0x2800_0000) {
        // Stores, and stores of a pair.
        (Effect::Other, vec![])
    } else if is(0x3a40_0000, 0x2840_0000) {
        // ldp
        (Effect::Other, vec![register(0), register(10)])
    } else {
        // All else names its destination in the low bits; hints name the zero register.
        (Effect::Other, vec![register(0)])
    };
    Instruction { address, effect, writes }
}
