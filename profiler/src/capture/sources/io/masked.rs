//! Masks each statement once. An application sends many of its statements again and again, values and all.

use std::hash::{BuildHasher, RandomState};

use foldhash::HashMap;

use crate::analysis::masking::{Dialect, mask_sql};
use crate::bpf::record::RawSend;
use crate::model::Text;

/// Past this many bytes, all are forgotten.
const MAX_REMEMBERED: usize = 1 << 20;
/// What an entry takes beside its text.
const OVERHEAD: usize = 64;

/// A statement is known by a hash with a random key, so its values aren't kept.
#[derive(Default)]
pub struct MaskedStatements {
    key: RandomState,
    by_hash: HashMap<u64, Text>,
    bytes: usize,
}

impl MaskedStatements {
    /// As [`mask_sql`].
    pub fn mask(&mut self, text: &[u8], dialect: Dialect, is_cut: bool) -> Text {
        if self.bytes > MAX_REMEMBERED {
            self.by_hash.clear();
            self.bytes = 0;
        }
        let masked = self.by_hash.entry(self.key.hash_one((text, dialect as u8, is_cut))).or_insert_with(|| {
            let masked = Text::new(mask_sql(text, dialect, is_cut));
            self.bytes += masked.len() + OVERHEAD;
            masked
        });
        masked.clone()
    }

    /// The statement that PHP's driver held, if it held one.
    pub fn held(&mut self, raw: &RawSend<'_>, dialect: Dialect) -> Option<Text> {
        let length = raw.sent.statement_length as usize;
        (length != 0).then(|| self.mask(raw.statement, dialect, length > raw.statement.len()))
    }
}
