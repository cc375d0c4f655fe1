//! What `trace` prints beside a stack. It is read at the moment that the stack is, and sent just before it.
//!
//! The functions take `word`, which reads the process's memory and gives 0 where it can't.

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use crate::layout::*;
use crate::values::*;
use crate::wire::Tag;

pub const MAX_PEEKS: usize = 4;
/// How many frames from the leaf are searched for a name.
pub const PEEK_FRAMES: u32 = 64;
/// A longer string is cut.
pub const MAX_PEEKED: usize = 256;

/// The bits of `Settings::extras`.
pub mod wanted {
    /// The heap's size and the script's path.
    pub const BASICS: u32 = 1;
    pub const QUERY: u32 = 1 << 1;
    pub const COOKIE: u32 = 1 << 2;
    pub const PEEKS: u32 = 1 << 3;
    /// A [`Url`](crate::wire::Url) goes on past its `?`, for user space to pick keys from.
    pub const WHOLE_URL: u32 = 1 << 4;
    pub const TRACE_PARENT: u32 = 1 << 5;
}

/// Followed by its text, if it has any.
#[derive(Clone, Copy, Debug, Default, CheckedBitPattern, NoUninit, Zeroable)]
#[repr(C)]
pub struct Extra {
    pub tag: Tag,
    pub tid: u32,
    /// That of the sample, or of the start of the wait, that it belongs to.
    pub time: u64,
    /// One of the constants below; under [`Tag::Fact`], the index of its [`Step`](crate::lookup::Step).
    pub kind: u32,
    /// Of a variable: its `zval`'s type.
    pub value_type: u32,
    /// The heap's size and peak. Or a scalar, an array's count or an object's or resource's id, and
    /// then the whole length of the string or of the class's name.
    pub numbers: [u64; 2],
    /// Of a local variable: how many frames of PHP code lie above its own, and the line on which that
    /// one's function begins. The line is 0 for a global.
    pub above: u32,
    pub line: u32,
}

impl Extra {
    pub const HEAP: u32 = 0;
    pub const SCRIPT: u32 = 1;
    pub const QUERY: u32 = 2;
    pub const COOKIE: u32 = 3;
    /// Plus the index in the `PEEKS` map.
    pub const PEEK: u32 = 4;
}

/// The line on which the function of a frame begins, as a stack has it; 0 if it isn't PHP code.
#[inline(always)]
pub fn first_line(layout: &Layout, frame: u64, word: impl Fn(u64) -> u64) -> u32 {
    let function = word(at(frame, FRAME_FUNCTION));
    match word(at(function, FUNCTION_TYPE)) as u32 & 0xff {
        USER_FUNCTION | EVAL_CODE if word(at(function, FUNCTION_NAME)) == 0 => 1,
        USER_FUNCTION | EVAL_CODE => half(at(function, layout.function_line), word),
        _ => 0,
    }
}

/// Fills in an extra's value, and gives the address and whole length of its text. `None` if the variable is unset.
#[inline(always)]
pub fn describe(extra: &mut Extra, (kind, value): Value, word: impl Fn(u64) -> u64 + Copy) -> Option<(u64, usize)> {
    let number = |offset| u64::from(half(at(value, offset), word));
    let (number, string) = match kind {
        TYPE_UNDEFINED => return None,
        TYPE_STRING => (0, value),
        TYPE_ARRAY => (number(ARRAY_COUNT), 0),
        TYPE_OBJECT => (number(OBJECT_HANDLE), word(at(word(at(value, OBJECT_CLASS)), CLASS_NAME))),
        TYPE_RESOURCE => (number(RESOURCE_HANDLE), 0),
        _ => (value, 0),
    };
    let length = if string == 0 { 0 } else { word(at(string, STRING_LENGTH)) };
    extra.value_type = kind;
    extra.numbers = [number, length];
    Some((at(string, STRING_BYTES), length as usize))
}
