//! Follows the return addresses in a copy of a C stack. Where there is no table it stops, and never guesses.

use framehop::FrameAddress;
use profiler_common::native::NativeStack;

use super::module::Module;
use super::space::{AddressSpace, CodeAddress};
use super::tables::{Cache, UnwindRegisters};
use crate::model::{CodeLocation, Frame, FrameId, TableOf};

const MAX_FRAMES: usize = 1024;
/// The exported functions that make a PHP frame current, and then enter the VM to run it.
const LAUNCHERS: [&str; 3] = ["zend_call_function", "zend_generator_resume", "zend_execute"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// `execute_ex`, or JIT code that runs in its frame.
    Interpreter,
    /// One of [`LAUNCHERS`].
    Launcher,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct NativeCall {
    pub frame: FrameId,
    pub kind: CallKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// There is no caller.
    Root,
    /// Code in PHP's own binary that has no table, as at the bottom of a Fiber's stack.
    Assembly,
    #[default]
    Cut,
}

#[derive(Debug, Default)]
pub struct Unwound {
    /// The leaf first.
    pub calls: Vec<NativeCall>,
    pub end: End,
}

pub fn unwind(
    header: &NativeStack,
    stack: &[u8],
    space: &AddressSpace,
    cache: &mut Cache,
    frames: &mut TableOf<Frame>,
) -> Unwound {
    // A process that is giving up its memory runs only in the kernel.
    if header.space.start_code == 0 {
        return Unwound { calls: Vec::new(), end: End::Root };
    }
    let mut walk = Walk { header, stack, space, cache, frames, registers: registers(header), calls: Vec::new() };
    let mut address = header.ip;
    let end = loop {
        match walk.visit(address) {
            // The instruction after a call that never returns can be another function's.
            Ok(returns_to) if walk.calls.len() < MAX_FRAMES => address = returns_to.wrapping_sub(1),
            Ok(_) => break End::Cut,
            Err(end) => break end,
        }
    };
    Unwound { calls: walk.calls, end }
}

#[cfg(target_arch = "x86_64")]
fn registers(header: &NativeStack) -> UnwindRegisters {
    UnwindRegisters::new(header.ip, header.sp, header.frame_pointer)
}

/// Pointer authentication signs a return address in the bits above the 48 that Linux gives a process.
#[cfg(target_arch = "aarch64")]
fn registers(header: &NativeStack) -> UnwindRegisters {
    let mask = framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1);
    UnwindRegisters::new_with_ptr_auth_mask(mask, header.link, header.sp, header.frame_pointer)
}

struct Walk<'a> {
    header: &'a NativeStack,
    stack: &'a [u8],
    space: &'a AddressSpace,
    cache: &'a mut Cache,
    frames: &'a mut TableOf<Frame>,
    registers: UnwindRegisters,
    calls: Vec<NativeCall>,
}

impl Walk<'_> {
    /// Adds the frame that is running at `address`, and gives its return address.
    fn visit(&mut self, address: u64) -> Result<u64, End> {
        // Memory that is writable too can be mapped without changing the space's key.
        let unlisted = (self.calls.is_empty() && self.space.is_current).then_some(CodeAddress::Generated);
        match self.space.place(address).or(unlisted).ok_or(End::Cut)? {
            CodeAddress::File(module, in_file) => self.visit_file(module, in_file, address),
            CodeAddress::Jit if self.header.interpreter != 0 => self.visit_jit(),
            CodeAddress::Jit | CodeAddress::Generated => {
                self.push_generated("[generated code]", CodeLocation::Generated, CallKind::Other);
                Err(End::Cut)
            }
        }
    }

    fn visit_file(&mut self, module: &Module, in_file: u64, address: u64) -> Result<u64, End> {
        let is_leaf = self.calls.is_empty();
        let start = module.tables().and_then(|tables| tables.function(in_file));
        let frame = module.frame(start.unwrap_or(in_file), self.frames);
        let caller = match start {
            Some(_) => self.step(module, in_file, is_leaf),
            None if module.is_entry(in_file) => Err(End::Root),
            None => Err(if module.is_php() && !is_leaf { End::Assembly } else { End::Cut }),
        };
        if !module.is_php() {
            self.calls.push(NativeCall { frame, kind: CallKind::Other });
            return caller;
        }

        // The compiler moves rare paths of `execute_ex` out of its range, where they have no exported
        // name. They return to where it does.
        let mut returns = module.interpreter_returns.borrow_mut();
        let returns_to = caller.ok().and_then(|caller| self.within(module, caller));
        let name = &*self.frames[frame].name;
        let kind = if address.wrapping_sub(self.header.interpreter) < self.header.interpreter_size {
            returns.extend(returns_to);
            CallKind::Interpreter
        } else if name == "execute_ex.cold" || returns_to.is_some_and(|caller| returns.contains(&caller)) {
            CallKind::Interpreter
        } else if LAUNCHERS.contains(&name) {
            CallKind::Launcher
        } else {
            CallKind::Other
        };
        self.calls.push(NativeCall { frame, kind });
        // With no `execute_ex` to go by, only the calls from here down are sure to be the running function's.
        if self.header.interpreter == 0 { Err(End::Cut) } else { caller }
    }

    /// The hybrid VM jumps to JIT code, which therefore has the frame of any handler in `execute_ex`.
    fn visit_jit(&mut self) -> Result<u64, End> {
        self.push_generated("[JIT code]", CodeLocation::Php, CallKind::Interpreter);
        let handler = self.header.interpreter.wrapping_add(self.header.interpreter_size / 2);
        let Some(CodeAddress::File(php, handler)) = self.space.place(handler) else { return Err(End::Cut) };
        // Some JIT code moves the stack pointer. That shows as a caller which doesn't start the VM.
        let caller = self.step(php, handler, false).map_err(|_| End::Cut)?;
        let start = self.within(php, caller).and_then(|caller| php.tables()?.function(caller)).ok_or(End::Cut)?;
        let frame = php.frame(start, self.frames);
        if LAUNCHERS.contains(&&*self.frames[frame].name) { Ok(caller) } else { Err(End::Cut) }
    }

    fn push_generated(&mut self, name: &str, home: CodeLocation, kind: CallKind) {
        self.calls.push(NativeCall { frame: self.frames.intern(Frame::native(home, "", name)), kind });
    }

    /// The address in `module`'s file, if it is one of its own.
    fn within(&self, module: &Module, address: u64) -> Option<u64> {
        match self.space.place(address)? {
            CodeAddress::File(found, in_file) if std::ptr::eq(found, module) => Some(in_file),
            _ => None,
        }
    }

    fn step(&mut self, module: &Module, in_file: u64, is_leaf: bool) -> Result<u64, End> {
        let at = match is_leaf {
            true => Some(FrameAddress::from_instruction_pointer(in_file)),
            false => FrameAddress::from_return_address(in_file.wrapping_add(1)),
        };
        let stack = self.stack;
        let sp = self.header.sp;
        let read = |address: u64| {
            let from = stack.get(usize::try_from(address.checked_sub(sp)?).ok()?..)?;
            from.first_chunk().map(|word| u64::from_ne_bytes(*word))
        };
        let (tables, at) = module.tables().zip(at).ok_or(End::Cut)?;
        tables.step(at, &mut self.registers, self.cache, read).map_err(|_| End::Cut)?.ok_or(End::Root)
    }
}
