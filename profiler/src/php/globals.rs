//! Recognises `executor_globals` by what PHP puts in it.

use profiler_common::layout::*;

use super::PhpProcess;
use crate::linux::memory::Memory;

/// More data and bss than this is not searched.
const MAX_SEARCH: u64 = 256 << 20;
/// `_IS_ERROR`, the type of `EG(error_zval)`: 20 on PHP 7.1 and 7.2, and 15 since. 7.0 has a null there.
const ERROR_TYPES: [u8; 3] = [15, 20, TYPE_NULL as u8];
/// `IS_UNUSED`, the type of an operand that an opline lacks: 8 on early PHP 7, and 0 since.
const UNUSED: [u8; 2] = [8, 0];
const EG_ERROR_TYPE: u32 = EG_NULL_TYPE + 16;

/// Whether `EG(exception_op)`, which `zend_startup` fills in, is where the layout says. It comes after
/// nearly all the fields that are read, so a build that has moved those has moved it too.
pub fn fits(memory: &Memory, executor: u64, layout: &Layout) -> bool {
    (0..3).all(|index| {
        let bytes = memory.get::<[u8; 2]>(executor, layout.eg_exception_op + index * OPLINE_SIZE + OPLINE_OPCODE);
        // In one process of 256, every pointer has the opcode's value in this place. It isn't followed by `IS_UNUSED`.
        bytes.is_some_and(|[opcode, operand]| opcode == OPCODE_HANDLE_EXCEPTION as u8 && UNUSED.contains(&operand))
    })
}

/// Whether `init_executor` has run, as it does at the start of each request. It holds for every layout.
pub fn has_run(memory: &Memory, executor: u64) -> bool {
    memory.get(executor, EG_NULL_TYPE) == Some(TYPE_NULL)
        && memory.get(executor, EG_ERROR_TYPE).is_some_and(|kind| ERROR_TYPES.contains(&kind))
}

/// Each writable segment's address and content.
pub fn writable_words<'a>(memory: &'a Memory, php: &'a PhpProcess) -> impl Iterator<Item = (u64, Vec<u64>)> + 'a {
    php.binary.writable.iter().take(8).map(|segment| {
        let start = segment.start.wrapping_add(php.bias) & !7;
        (start, memory.words(start, ((segment.end - segment.start).min(MAX_SEARCH) / 8) as usize))
    })
}

/// The executor's globals in a binary with no symbols, once it has begun a request.
pub fn search(memory: &Memory, php: &PhpProcess) -> Option<u64> {
    // `symtable_cache_limit` points to the end of the cache just before it, or on 7.x to its last entry.
    const LIMIT: u64 = 288;
    writable_words(memory, php).find_map(|(start, words)| {
        let addresses = (0u64..).map(|index| start.wrapping_add(index * 8));
        let limits = addresses.zip(words).filter(|&(address, word)| [0, 8].contains(&address.wrapping_sub(word)));
        limits.map(|(address, _)| address.wrapping_sub(LIMIT)).take(10_000).find(|&executor| has_run(memory, executor))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pointers_that_contain_the_opcode_are_not_oplines() {
        let memory = Memory::open(std::process::id()).unwrap();
        let layout = crate::php::versions::layouts().next().unwrap();
        let fits_filled_with = |word: u64| {
            let words = std::hint::black_box(vec![word; 512]);
            fits(&memory, words.as_ptr().addr() as u64, &layout)
        };
        let opcode = u64::from(OPCODE_HANDLE_EXCEPTION) << 32;
        assert!(fits_filled_with(opcode));
        assert!(!fits_filled_with(0x5500_1234_5670 | opcode));
    }
}
