//! The bytes that the VM reads as it enters and leaves a function. A watchpoint on them sees each call, and costs other
//! calls nothing. Code from the JIT reads none of them.

use profiler_common::layout::*;
use profiler_common::values::at;

use super::versions::Version;
use crate::linux::debug_registers::Condition;
use crate::linux::memory::Memory;

const MAX_OPLINES: u32 = 1 << 16;

/// Those of one function, whoever calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionPoints {
    /// The handler of its first opline after those that receive arguments. `None` if a loop may jump back to that.
    pub entry: Option<Condition>,
    /// Its number of variables, which is read as they are freed, after a return or an exception.
    pub exit: Condition,
}

/// Those of one opline that calls, whatever it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SitePoints {
    pub opline: u64,
    /// Its handler.
    pub call: Condition,
    /// The next opline's handler, and its own opcode, which is read as an exception comes back to it.
    pub exits: [Condition; 2],
}

/// `None` for a generator, whose call is over before its work begins.
pub fn of_function(memory: &Memory, version: Version, function: u64) -> Option<FunctionPoints> {
    let layout = version.layout();
    let values = version.value_layout();
    let flags: u32 = memory.get(function, FUNCTION_FLAGS)?;
    if flags & values.acc_generator != 0 {
        return None;
    }
    let oplines: u64 = memory.get(function, layout.function_oplines)?;
    let count = memory.get::<u32>(function, layout.function_opline_count)?.min(MAX_OPLINES);
    let parameters: u32 = memory.get(function, values.function_parameters)?;
    let first = parameters.checked_add((flags & values.acc_variadic != 0).into()).filter(|&first| first < count)?;

    let opline = |index: u32| at(oplines, index * OPLINE_SIZE);
    // A jump's operand is its distance in bytes.
    let jumps_back = |index: u32| {
        let distance = ((first.wrapping_sub(index)).wrapping_mul(OPLINE_SIZE)) as i32;
        let operands = memory.get::<[i32; 2]>(opline(index), OPLINE_OPERANDS);
        operands.is_none_or(|operands| operands.contains(&distance))
    };
    let entry = (!(first + 1..count).any(jumps_back)).then_some(read_of(opline(first), 8));
    Some(FunctionPoints { entry, exit: read_of(at(function, values.function_variable_count), 4) })
}

/// `None` unless it is an opline that calls.
pub fn of_site(memory: &Memory, version: Version, opline: u64) -> Option<SitePoints> {
    let opcode = version.opcode_name(memory.get(opline, OPLINE_OPCODE)?);
    let exits = [read_of(at(opline, OPLINE_SIZE), 8), read_of(at(opline, OPLINE_OPCODE), 1)];
    let calls = ["ZEND_DO_FCALL", "ZEND_DO_UCALL", "ZEND_DO_FCALL_BY_NAME"].contains(&&*opcode);
    calls.then_some(SitePoints { opline, call: read_of(opline, 8), exits })
}

fn read_of(address: u64, length: u8) -> Condition {
    Condition::ReadOrWrite { address, length }
}
