//! Finds `zend_flf_functions` in a binary with no symbols. Without it, the functions that PHP 8.4
//! calls with no frame, such as `preg_match`, would be charged to their callers.

use profiler_common::layout::*;

use super::PhpProcess;
use super::globals::writable_words;
use crate::linux::memory::{Memory, is_pointer};

/// Only this table starts with an array that holds all of these, and one of them twice.
const MEMBERS: [&[u8]; 3] = [b"implode", b"in_array", b"str_replace"];
const MAX_ENTRIES: usize = 256;
const MAX_CANDIDATES: usize = 50_000;

pub fn search(memory: &Memory, php: &PhpProcess) -> Option<u64> {
    writable_words(memory, php).find_map(|(start, words)| {
        let own = start..start.saturating_add(words.len() as u64 * 8);
        // The table is malloc'ed, and most pointers here lead back into the binary.
        let outside =
            |word: u64| is_pointer(word) && !(php.binary.base.wrapping_add(php.bias)..own.end).contains(&word);
        let mut candidates =
            own.clone().step_by(8).zip(&words).filter(|&(_, &word)| outside(word)).take(MAX_CANDIDATES);
        candidates.find(|&(_, &table)| is_the_table(memory, table)).map(|(address, _)| address)
    })
}

fn is_the_table(memory: &Memory, table: u64) -> bool {
    if memory.get(table, 0u32).and_then(|first| internal_name(memory, first)).is_none() {
        return false;
    }
    let entries = memory.words(table, MAX_ENTRIES);
    let names: Vec<_> = entries.iter().map_while(|&function| internal_name(memory, function)).collect();
    // There is an entry for each number of arguments, which no function table has.
    names.windows(2).any(|pair| pair[0] == pair[1])
        && MEMBERS.iter().all(|member| names.iter().any(|name| name == member))
}

fn internal_name(memory: &Memory, function: u64) -> Option<Vec<u8>> {
    if !is_pointer(function) || memory.get(function, FUNCTION_TYPE) != Some(INTERNAL_FUNCTION as u8) {
        return None;
    }
    let string = memory.get(function, FUNCTION_NAME)?;
    let mut name = vec![0; memory.get::<u64>(string, STRING_LENGTH).filter(|&length| length < 64)? as usize];
    memory.read(string.checked_add(STRING_BYTES.into())?, &mut name)?;
    Some(name)
}
