//! The current thread's user-mode registers.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use profiler_common::probes::Probe;

use crate::kernel::{Task, field};
use crate::maps::setting;

/// Offsets in `struct pt_regs`. PHP pins its opline to r15 (`ZEND_VM_IP_GLOBAL_REG`), or passes it in r13.
#[cfg(bpf_target_arch = "x86_64")]
mod offset {
    pub const OPLINE: u32 = 0;
    pub const TAIL_CALL_OPLINE: u32 = 16;
    pub const RESULT: u32 = 80;
    pub const FIRST_ARGUMENT: u32 = 112;
    pub const SECOND_ARGUMENT: u32 = 104;
    /// A system call's number and its first two arguments.
    pub const CALL: [u32; 3] = [120, 112, 104];
    /// Its next three.
    pub const LATER_ARGUMENTS: [u32; 3] = [96, 56, 72];
    pub const IP: u32 = 128;
    pub const SP: u32 = 152;
    pub const FRAME_POINTER: u32 = 32;
    pub const LINK: Option<u32> = None;
}

/// Offsets in `struct pt_regs`. PHP pins its opline to x28 (`ZEND_VM_IP_GLOBAL_REG`), or passes it in x21.
#[cfg(bpf_target_arch = "aarch64")]
mod offset {
    pub const OPLINE: u32 = 224;
    pub const TAIL_CALL_OPLINE: u32 = 168;
    pub const RESULT: u32 = 0;
    pub const FIRST_ARGUMENT: u32 = 0;
    pub const SECOND_ARGUMENT: u32 = 8;
    /// A system call's number and its first two arguments.
    pub const CALL: [u32; 3] = [280, 272, 8];
    /// Its next three.
    pub const LATER_ARGUMENTS: [u32; 3] = [16, 24, 32];
    pub const IP: u32 = 256;
    pub const SP: u32 = 248;
    pub const FRAME_POINTER: u32 = 232;
    pub const LINK: Option<u32> = Some(240);
}

/// The address of the `pt_regs` that was saved when the thread last entered the kernel, whether by
/// the interrupt that is being served or by a system call that it has interrupted.
#[derive(Clone, Copy)]
pub struct Registers {
    address: u64,
    is_typed: bool,
}

impl Registers {
    #[inline(always)]
    pub fn current() -> Self {
        let offset = setting!(kernel.stack_registers);
        if offset == 0 {
            // SAFETY: user space has checked that the kernel has both helpers.
            return Self { address: unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as u64, is_typed: true };
        }
        let stack: u64 = field(Task::current().0, setting!(kernel.task_stack));
        Self { address: stack.wrapping_add(offset.into()), is_typed: false }
    }

    /// Those that a uprobe program is given.
    #[inline(always)]
    pub fn at(context: *mut core::ffi::c_void) -> Self {
        Self { address: context as u64, is_typed: true }
    }

    /// The one at a constant offset. Where the verifier knows the pointer's type, that needs no helper.
    #[inline(always)]
    fn fixed(self, offset: u32) -> u64 {
        if !self.is_typed {
            return field(self.address, offset);
        }
        // SAFETY: the verifier checks that the offset is within a `pt_regs`.
        unsafe { ((self.address + u64::from(offset)) as *const u64).read_volatile() }
    }

    /// The one at this offset; 0 for [`Probe::NO_REGISTER`].
    #[inline(always)]
    pub fn get(self, offset: u16) -> u64 {
        // The verifier allows a plain load only at a constant offset, and these two are the usual ones.
        let first = self.fixed(offset::FIRST_ARGUMENT);
        let second = self.fixed(offset::SECOND_ARGUMENT);
        match u32::from(offset) {
            offset::FIRST_ARGUMENT => first,
            offset::SECOND_ARGUMENT => second,
            _ if offset == Probe::NO_REGISTER => 0,
            other => field(self.address, other),
        }
    }

    /// Of a function that is being entered.
    #[inline(always)]
    pub fn first_argument(self) -> u64 {
        self.fixed(offset::FIRST_ARGUMENT)
    }

    /// The number of the system call that the thread is in, which is out of range if there is none, and its first arguments.
    #[inline(always)]
    pub fn system_call(self) -> (u64, [u64; 2]) {
        let [number, first, second] = offset::CALL;
        (field::<u32>(self.address, number).into(), [self.fixed(first), self.fixed(second)])
    }

    /// The third to the fifth of that system call.
    #[inline(always)]
    pub fn later_arguments(self) -> [u64; 3] {
        let [third, fourth, fifth] = offset::LATER_ARGUMENTS;
        [self.fixed(third), self.fixed(fourth), self.fixed(fifth)]
    }

    /// What a function has just returned.
    #[inline(always)]
    pub fn result(self) -> u64 {
        self.fixed(offset::RESULT)
    }

    /// The tail-call VM passes it as the second argument of a `preserve_none` function.
    #[inline(always)]
    pub fn opline(self, has_tail_calls: bool) -> u64 {
        if has_tail_calls { self.fixed(offset::TAIL_CALL_OPLINE) } else { self.fixed(offset::OPLINE) }
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> u64 {
        self.fixed(offset::FRAME_POINTER)
    }

    #[inline(always)]
    pub fn link(self) -> u64 {
        offset::LINK.map_or(0, |offset| self.fixed(offset))
    }

    #[inline(always)]
    pub fn ip(self) -> u64 {
        self.fixed(offset::IP)
    }

    #[inline(always)]
    pub fn sp(self) -> u64 {
        self.fixed(offset::SP)
    }
}
