//! Code that signs its return address, as Debian's for arm64 does, says so with
//! `DW_CFA_AARCH64_negate_ra_state`. framehop takes that for an error, and falls back on frame pointers.
//! Signatures are masked off in any case, so each such instruction is turned into `DW_CFA_nop`.

const NEGATE_RA_STATE: u8 = 0x2d;

/// Of an `.eh_frame`. An entry that isn't laid out as compilers do it is left alone.
pub fn erase(mut table: &mut [u8]) -> Option<()> {
    loop {
        let (length, rest) = table.split_first_chunk_mut()?;
        let entry;
        (entry, table) = rest.split_at_mut_checked(u32::from_le_bytes(*length) as usize)?;
        // The link to the common entry, the start and the size take four bytes each. Then comes sized data.
        if let Some(&extra @ (0 | 4 | 8)) = entry.get(12).filter(|_| entry[..4] != [0; 4]) {
            erase_in(entry, 13 + usize::from(extra));
        }
    }
}

fn erase_in(rules: &mut [u8], mut at: usize) -> Option<()> {
    loop {
        let opcode = rules.get_mut(at)?;
        if *opcode == NEGATE_RA_STATE {
            *opcode = 0;
        }
        // The bytes of its fixed operand, and how many LEB128 ones it has, from DWARF 5, section 7.24.
        let (fixed, variable) = match *opcode {
            0 | 0x0a | 0x0b | 0x40..=0x7f | 0xc0.. => (0, 0),
            0x02..=0x04 => (1 << (*opcode - 2), 0),
            0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..=0xbf => (0, 1),
            0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => (0, 2),
            _ => return None,
        };
        at += 1 + fixed;
        for _ in 0..variable {
            at += 1 + rules.get(at..)?.iter().position(|byte| byte & 0x80 == 0)?;
        }
    }
}
