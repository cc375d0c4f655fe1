//! Finds where the allocator reports that memory has run out. Those functions have no symbols, and
//! distributions patch them, but each is passed the format of its message.

use super::arch;
use super::code::instructions;
use super::instruction::Effect;
use crate::php::image::Image;

/// More references than this are not the allocator's.
const MAX_REFERENCES: usize = 16;
const MAX_JUMPS: usize = 4;
const CALLEE_SIZE: u64 = 256;

/// A format whose two numbers are a limit and the size that was asked for. Addresses are those in the file.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub format: u64,
    /// An instruction at which the format and its numbers are consecutive arguments.
    pub site: u64,
}

/// `segments` are the image's. `None` unless one site sees every use.
pub fn find_message(image: &Image, segments: &[(u64, Vec<u8>)], format: &str) -> Option<Message> {
    let format = segments
        .iter()
        .find_map(|(start, bytes)| start.checked_add(memchr::memmem::find(bytes, format.as_bytes())? as u64))?;
    let references = segments.iter().flat_map(|(start, bytes)| arch::after_references(bytes, *start, format));
    let calls: Vec<_> = references.take(MAX_REFERENCES).filter_map(|after| next_call(image, after)).collect();
    let &(call, callee) = calls.iter().max_by_key(|one| calls.iter().filter(|other| other.1 == one.1).count())?;
    // A lone call may be of fprintf, which much else calls too.
    let site = if calls.iter().all(|other| other.0 == call) { call } else { callee };
    // The compiler may have put the format into the callee as well.
    calls
        .iter()
        .all(|other| other.1 == callee || other.0.wrapping_sub(callee) < CALLEE_SIZE)
        .then_some(Message { format, site })
}

/// Its address, and the callee's. The compiler makes calls that never return share their last instructions.
fn next_call(image: &Image, mut from: u64) -> Option<(u64, u64)> {
    for _ in 0..MAX_JUMPS {
        let transfer =
            instructions(image, from).into_iter().find(|one| matches!(one.effect, Effect::GoTo(_) | Effect::Leave))?;
        let Effect::GoTo(target) = transfer.effect else { break };
        if arch::is_call(&image.code(transfer.address, 4)) {
            return Some((transfer.address, target));
        }
        from = target;
    }
    None
}
