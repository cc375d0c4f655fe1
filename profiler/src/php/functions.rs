//! Finds the function that is running, and checks a layout against it. From 7.3 to 8.3, `executor_globals`
//! stays the same where it is read, and only this tells the versions apart.

use profiler_common::layout::*;

use crate::linux::memory::{Memory, is_pointer};

/// A function can be freed while it is read, so one look that fails proves nothing.
const LOOKS: usize = 16;
/// How many internal frames may lie above the first that is written in PHP.
const MAX_FRAMES: usize = 64;
/// `offsetof(zend_string, gc.u.type_info)`, whose low bits hold `IS_STRING`.
const STRING_TYPE: u32 = 4;
const TYPE_STRING: u8 = 6;

/// `None` unless PHP code is running.
pub fn fit(memory: &Memory, executor: u64, layout: &Layout) -> Option<bool> {
    let running = || innermost(memory, executor, layout, MAX_FRAMES).map(|(_, function)| function);
    for _ in 0..LOOKS {
        if has_file_and_code(memory, running()?, layout) == Some(true) {
            return Some(true);
        }
    }
    // Reads also fail once the process has ended.
    running().map(|_| false)
}

/// The first of the innermost `depth` frames whose function is written in PHP, and that function.
pub fn innermost(memory: &Memory, executor: u64, layout: &Layout, depth: usize) -> Option<(u64, u64)> {
    let frames =
        std::iter::successors(memory.get(executor, layout.eg_frame), |&frame| memory.get(frame, layout.frame_caller));
    let mut calls = frames.take(depth).filter_map(|frame| Some((frame, memory.get(frame, FRAME_FUNCTION)?)));
    calls.find(|&(_, function)| {
        memory.get::<u8>(function, FUNCTION_TYPE).is_some_and(|kind| [USER_FUNCTION, EVAL_CODE].contains(&kind.into()))
    })
}

fn has_file_and_code(memory: &Memory, function: u64, layout: &Layout) -> Option<bool> {
    let pointer = |offset: u32| memory.get(function, offset).filter(|&word| is_pointer(word));
    let file = pointer(layout.function_file)?;
    let oplines = pointer(layout.function_oplines)?;
    let last = memory.get::<u32>(function, layout.function_opline_count)?.checked_sub(1)?;
    let last_line: u32 = memory.get(oplines, u64::from(last) * u64::from(OPLINE_SIZE) + u64::from(OPLINE_LINE))?;
    let first_line: u32 = memory.get(function, layout.function_line)?;
    Some(memory.get::<u8>(file, STRING_TYPE)? & 0xf == TYPE_STRING && (1..=last_line).contains(&first_line))
}
