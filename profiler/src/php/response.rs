//! Finds `fastcgi_finish_request()`, with which a script sends its response and then goes on working.
//!
//! No symbol names its C function, but its `zend_function_entry` has that function's address just after its name's.

use std::fs::File;

use memchr::memmem;

use super::image::Image;
use crate::linux::elf::Elf;

/// LiteSpeed has it under both names.
const NAMES: [&str; 2] = ["fastcgi_finish_request\0", "litespeed_finish_request\0"];
/// What it calls before it closes the connection, the last first. The compiler may have inlined either.
const STEPS: [&str; 2] = ["php_header", "php_output_end_all"];
/// How much of its code is searched for those calls.
const LENGTH: usize = 192;

/// The address in the file of the instruction at which the script's output is complete.
pub fn find_end(file: File) -> Option<u64> {
    let relocations = Elf::of(&file)?.relocations();
    let image = Image::new(file, |name| STEPS.contains(&name)).ok()?;
    let segments: Vec<_> = image.segments().collect();
    let places = |wanted: &[u8]| -> Vec<u64> {
        let each = segments.iter().map(|(start, bytes)| (*start, memmem::find_iter(bytes, wanted)));
        each.flat_map(|(start, found)| found.map(move |at| start.wrapping_add(at as u64))).collect()
    };
    // A pointer's value is in its relocation, or else in its place.
    let pointers_to = |value: u64| {
        let relocated = relocations.iter().filter(move |&&(_, to)| to == value).map(|&(at, _)| at);
        relocated.chain(places(&value.to_le_bytes()).into_iter().filter(|at| at % 8 == 0))
    };
    let pointer_at = |address: u64| match relocations.iter().find(|&&(at, _)| at == address) {
        Some(&(_, value)) => Some(value),
        None => Some(u64::from_le_bytes(image.code(address, 8).try_into().ok()?)),
    };

    let name =
        NAMES.iter().find_map(|name| places(name.as_bytes()).into_iter().find_map(|at| pointers_to(at).next()))?;
    let function = pointer_at(name.wrapping_add(8))?;
    let calls = calls(&image.code(function, LENGTH), function);
    let after = |step: &&str| calls.iter().find(|&&(callee, _)| Some(callee) == image.symbol(step));
    Some(STEPS.iter().find_map(after).map_or(function, |&(_, next)| next))
}

/// Each direct call's callee, and the address that it returns to.
#[cfg(target_arch = "x86_64")]
fn calls(code: &[u8], address: u64) -> Vec<(u64, u64)> {
    let instructions = iced_x86::Decoder::with_ip(64, code, address, iced_x86::DecoderOptions::NONE).into_iter();
    let calls = instructions.filter(|one| one.code() == iced_x86::Code::Call_rel32_64);
    calls.map(|call| (call.near_branch_target(), call.next_ip())).collect()
}

/// Each `bl`'s callee, and the address that it returns to.
#[cfg(target_arch = "aarch64")]
fn calls(code: &[u8], address: u64) -> Vec<(u64, u64)> {
    let words = code
        .as_chunks()
        .0
        .iter()
        .zip(0..)
        .map(|(&bytes, index)| (u32::from_le_bytes(bytes), address.wrapping_add(index * 4)));
    let calls = words.filter(|(word, _)| word >> 26 == 0b10_0101);
    calls.map(|(word, at)| (at.wrapping_add_signed(((word << 6) as i32 >> 4).into()), at.wrapping_add(4))).collect()
}
