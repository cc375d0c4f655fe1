//! Reads the first instructions of the allocator's functions, on either architecture.

use super::arch;
use super::instruction::{Effect, Instruction, Register};
use crate::php::image::Image;

pub fn instructions(image: &Image, function: u64) -> Vec<Instruction> {
    arch::decode(&image.code(function, 192), function)
}

/// The branch with which each function of the allocator leaves for a custom heap.
///
/// It is the place for a probe. The kernel emulates a branch, at a fifth of the cost of stepping over
/// the loads that these functions start with, and by then the heap is in a register, even under ZTS.
#[derive(Debug)]
pub struct HeapCheck {
    pub address: u64,
    pub heap: Register,
    /// Where the first two arguments are by then.
    pub arguments: [Option<Register>; 2],
    /// Where the function first calls or jumps after it.
    pub next: Option<u64>,
    /// That is the very next thing it does.
    pub forwards: bool,
}

pub fn heap_check(image: &Image, function: u64) -> Option<HeapCheck> {
    let mut holders = [vec![arch::ARGUMENTS[0]], vec![arch::ARGUMENTS[1]]];
    let mut heap = None;
    let mut rest = instructions(image, function).into_iter();
    let address = loop {
        let Instruction { address, effect, writes } = rest.next()?;
        match effect {
            Effect::BranchIfNotZero => break address,
            Effect::OtherBranch | Effect::GoTo(_) | Effect::Leave => return None,
            // `use_custom_heap` is the heap's first int.
            Effect::Load { base, offset: 0, width: 4 } => heap = Some(base),
            _ => {}
        }
        heap = heap.filter(|heap| !writes.contains(heap));
        for holders in &mut holders {
            let copied = matches!(effect, Effect::Copy { from } if holders.contains(&from));
            holders.retain(|holder| !writes.contains(holder));
            holders.extend(writes.iter().filter(|_| copied));
        }
    };
    let transfer = rest.enumerate().find(|(_, next)| matches!(next.effect, Effect::GoTo(_) | Effect::Leave));
    let next = transfer
        .and_then(|(index, next)| if let Effect::GoTo(target) = next.effect { Some((index, target)) } else { None });
    Some(HeapCheck {
        address,
        heap: heap?,
        arguments: holders.map(|holders| holders.first().copied()),
        next: next.map(|(_, target)| target),
        forwards: next.is_some_and(|(index, _)| index == 0),
    })
}

/// The offset of the first word that `function` reads from a structure, beyond `least`.
pub fn field_read(image: &Image, function: u64, least: u64) -> Option<u64> {
    let mut pages = Vec::new();
    for Instruction { effect, writes, .. } in instructions(image, function) {
        match effect {
            Effect::Load { base, offset, width: 8 } if offset >= least && !pages.contains(&base) => {
                return Some(offset);
            }
            Effect::Page => pages.extend(writes),
            _ => pages.retain(|page| !writes.contains(page)),
        }
    }
    None
}
