//! What matters of an instruction, on either architecture.

/// A general register, as its offset in `pt_regs`.
pub type Register = u16;

/// What matters of an instruction here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Copy {
        from: Register,
    },
    /// It reads `width` bytes at `base + offset`.
    Load {
        base: Register,
        offset: u64,
        width: usize,
    },
    /// It takes the address of a page, so a load through the result is one of a global.
    #[cfg_attr(target_arch = "x86_64", expect(dead_code, reason = "only arm64 has such an instruction"))]
    Page,
    BranchIfNotZero,
    OtherBranch,
    /// A direct call or jump.
    GoTo(u64),
    /// A return, or an indirect call or jump.
    Leave,
    Other,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub address: u64,
    pub effect: Effect,
    pub writes: Vec<Register>,
}
