//! x86-64 instructions, reduced to their [`Effect`]s.

use iced_x86::{
    Code, ConditionCode, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess, OpKind, Register as R,
};

use super::instruction::{Effect, Instruction, Register};

/// The order of `struct pt_regs`.
const SAVED: [R; 15] = [
    R::R15,
    R::R14,
    R::R13,
    R::R12,
    R::RBP,
    R::RBX,
    R::R11,
    R::R10,
    R::R9,
    R::R8,
    R::RAX,
    R::RCX,
    R::RDX,
    R::RSI,
    R::RDI,
];
/// rdi, rsi and rdx.
pub const ARGUMENTS: [Register; 3] = [112, 104, 96];

fn register(register: R) -> Option<Register> {
    SAVED.iter().position(|&saved| saved == register.full_register()).map(|index| index as Register * 8)
}

pub fn decode(code: &[u8], address: u64) -> Vec<Instruction> {
    let mut factory = InstructionInfoFactory::new();
    let decoded =
        Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().take_while(|one| !one.is_invalid());
    let instructions = decoded.map(|one| {
        let used = factory.info(&one).used_registers().iter();
        let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
        Instruction {
            address: one.ip(),
            effect: effect(&one),
            writes: written.filter_map(|used| register(used.register())).collect(),
        }
    });
    instructions.collect()
}

/// The address of the variable that a function which only returns one reads.
pub fn first_global(code: &[u8], address: u64) -> Option<u64> {
    let decoded = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    let mut straight = decoded.take_while(|one| one.flow_control() == FlowControl::Next);
    straight.find(iced_x86::Instruction::is_ip_rel_memory_operand).map(|one| one.ip_rel_memory_address())
}

pub fn is_call(code: &[u8]) -> bool {
    code.first() == Some(&0xe8)
}

/// The address after each instruction that may put `target` in a register: a `lea`, or without PIE a `mov`.
pub fn after_references(code: &[u8], address: u64, target: u64) -> Vec<u64> {
    let after = |offset: usize| address.wrapping_add(offset as u64);
    let relative = memchr::memchr_iter(0x8d, code).filter_map(|at| {
        let &[operands, a, b, c, d] = code[at + 1..].first_chunk()?;
        let end = after(at + 6);
        (operands & 0xc7 == 5 && end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()) == target)
            .then_some(end)
    });
    let immediate = (target as u32).to_le_bytes();
    let absolute = memchr::memmem::find_iter(code, &immediate).filter(|&at| at > 0 && code[at - 1] & 0xf8 == 0xb8);
    relative.chain(absolute.map(|at| after(at + 4))).collect()
}

fn effect(one: &iced_x86::Instruction) -> Effect {
    let reads_memory =
        one.op_kinds().any(|kind| kind == OpKind::Memory) && one.memory_index() == R::None && !one.has_segment_prefix();
    let is_copy = matches!(one.code(), Code::Mov_r64_rm64 | Code::Mov_rm64_r64)
        && one.op_kinds().all(|kind| kind == OpKind::Register);
    match one.flow_control() {
        FlowControl::ConditionalBranch if one.condition_code() == ConditionCode::ne => Effect::BranchIfNotZero,
        FlowControl::ConditionalBranch => Effect::OtherBranch,
        FlowControl::Call | FlowControl::UnconditionalBranch => Effect::GoTo(one.near_branch_target()),
        FlowControl::Next if is_copy => {
            register(one.op1_register()).map_or(Effect::Other, |from| Effect::Copy { from })
        }
        FlowControl::Next => match register(one.memory_base()).filter(|_| reads_memory) {
            Some(base) => Effect::Load { base, offset: one.memory_displacement64(), width: one.memory_size().size() },
            None => Effect::Other,
        },
        _ => Effect::Leave,
    }
}
