//! The made-up addresses by which jeprof knows functions.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::model::{Frame, FrameKind};
use crate::render::formats::jeprof;

/// Each name has this many addresses, since jeprof may ask about the byte before the one it was given.
pub const SPAN: u64 = 16;

/// An address is a hash of the name, so it means the same in every profile and `jeprof --base` works.
#[derive(Default)]
pub struct SymbolTable(pub HashMap<u64, Box<str>>);

impl SymbolTable {
    pub fn address_of(&mut self, frame: &Frame) -> u64 {
        let prefix = if frame.kind == FrameKind::Label { "" } else { "PHP::" };
        let name = jeprof::escape(&format!("{prefix}{}", frame.name));
        let key = FixedState::default().hash_one(&name) >> 8;
        self.0.insert(key, name.into());
        key * SPAN + SPAN / 2
    }
}
