//! Tells apart closures that begin on one line. PHP gives them the same name, and keeps no column.

use profiler_common::hash::mix;
use profiler_common::layout::*;
use profiler_common::values::{STRING_HASH, TYPE_FLOAT, TYPE_INTEGER, TYPE_STRING, at};
use profiler_common::walk::Function;
use profiler_common::wire::Name;

use crate::user;

/// How many oplines are compared, of a closure that is all on one line.
const OPLINES: u32 = 24;

/// It is the same in each process that compiles the closure in the same way.
#[inline(always)]
pub fn hash(closure: &Function, version: u32) -> u32 {
    let extent = mix(closure.last_line.into(), closure.opline_count.into());
    // Before 7.3, an operand doesn't lead to its literal.
    if closure.last_line != closure.line || version < 703 {
        return extent as u32 & !Name::ON_ONE_LINE;
    }
    hash_oplines(extent, closure.oplines, closure.opline_count) as u32 | Name::ON_ONE_LINE
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn hash_oplines(mut hash: u64, oplines: u64, count: u32) -> u64 {
    for index in (0..OPLINES).take_while(|&index| index < count) {
        hash = hash_opline(hash, at(oplines, index * OPLINE_SIZE));
    }
    hash
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn hash_opline(hash: u64, address: u64) -> u64 {
    // The opcode, and then the types of the two operands.
    let kinds = user::word(at(address, OPLINE_LINE)) >> ((OPLINE_OPCODE - OPLINE_LINE) * 8);
    let operands = user::word(at(address, OPLINE_OPERANDS));
    let hash = mix(mix(hash, kinds), operand(address, (kinds >> 8) as u8, operands as i32));
    mix(hash, operand(address, (kinds >> 16) as u8, (operands >> 32) as i32))
}

/// A literal's value, or else 0.
#[inline(always)]
fn operand(opline: u64, kind: u8, offset: i32) -> u64 {
    if u32::from(kind) != OPERAND_LITERAL {
        return 0;
    }
    let zval = opline.wrapping_add_signed(offset.into());
    match user::word(at(zval, 8)) as u32 & 0xff {
        TYPE_INTEGER | TYPE_FLOAT => user::word(zval),
        TYPE_STRING => user::word(at(user::word(zval), STRING_HASH)),
        other => other.into(),
    }
}
