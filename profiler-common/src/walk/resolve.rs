//! From a frame's function and opline to its name and line, with as few reads as [`Trust`](super::Trust) allows.

use super::{Function, Host, Start, Step, Walk, keyed, require};
use crate::layout::*;
use crate::wire::{Ending, NameKind, RawSite};

/// How much of a `zend_function` every type has.
const FUNCTION_HEAD: usize = 24;

impl Walk {
    /// The id and line for a frame. The id is 0 for a frame that is not shown.
    #[inline(always)]
    pub(super) fn resolve(
        &mut self,
        host: &mut impl Host,
        function: u64,
        saved_opline: u64,
        info: u32,
    ) -> Step<(u64, u32)> {
        let mut key = self.caller_key(function, saved_opline, info);
        if let Some(known) = self.recall_caller(host, key) {
            return Ok(known);
        }

        let thrown = saved_opline.wrapping_sub(self.start.exception_op) < u64::from(3 * OPLINE_SIZE);
        let running_key = if self.running && !thrown { self.running_key(function) } else { 0 };
        if let Some(known) = self.recall_running(host, running_key, function) {
            return Ok(known);
        }

        self.load_function(host, function)?;
        let Some(described) = self.describe() else {
            // `Closure::__invoke` frees its own function a moment before it returns.
            return require(self.running).map(|()| (0, 0));
        };
        if described.kind == NameKind::Internal {
            // The bottom of a Fiber is an internal function with no name.
            let name = if described.name == 0 { 0 } else { self.name(host, function, described)? };
            if self.running {
                key = if running_key == 0 { 0 } else { self.internal_key(function) };
            }
            // A method may be a copy that `Closure::call` has made, which only its name tells from the last.
            if name != 0 && key != 0 && described.class == 0 && self.stays_put(described) {
                host.remember(key, name, 0);
            }
            return Ok((name, 0));
        }

        let mut opline = if thrown { self.start.opline_before_exception } else { saved_opline };
        if self.running {
            // opcache clears the refcount of what it stores, and the JIT compiles nothing else.
            let maybe_compiled = self.start.maybe_jit != 0 && self.function.u64(self.layout.function_refcount) == 0;
            if maybe_compiled || self.start.is_opline_hidden != 0 {
                return Ok((self.name(host, function, described)?, 0));
            }
            if self.owns(self.start.live_opline) {
                opline = self.start.live_opline;
            }
        }
        if !self.owns(opline) {
            // A function that has no opline yet is being entered. One that is unwinding has lost its place.
            let line = if self.running && !thrown { described.line } else { 0 };
            return Ok((self.name(host, function, described)?, line));
        }

        if !self.stays_put(described) {
            // The function is a passing copy, but the oplines of a closure or a script are its own.
            let own_oplines = described.kind != NameKind::Function;
            key = keyed(if own_oplines { self.start.trust.of_oplines(opline) } else { 0 }, 0, opline);
            if let Some(known) = self.recall_caller(host, key) {
                return Ok(known);
            }
        }

        let name = self.name(host, function, described)?;
        if !host.read(opline, self.small.bytes_mut(OPLINE_SIZE as usize)) {
            return Ok((name, 0));
        }
        let line = self.small.u32(OPLINE_LINE);
        let opcode = u32::from(self.small.u8(OPLINE_OPCODE));
        let unwinding = thrown && opline == self.start.opline_before_exception;
        if self.layout.opcode_frameless != 0 && opcode.wrapping_sub(self.layout.opcode_frameless) < 4 && !unwinding {
            self.push_frameless(host)?;
        } else if self.running {
            self.opcode = if unwinding { OPCODE_HANDLE_EXCEPTION } else { opcode } as u16;
            if running_key != 0 && opline == self.start.live_opline && self.stays_put(described) {
                host.remember(running_key, name, line.saturating_mul(256) | opcode);
            }
        } else if key != 0 && !thrown {
            host.remember(key, name, line);
        }
        Ok((name, line))
    }

    #[inline(always)]
    pub(super) fn caller_key(&self, function: u64, opline: u64, info: u32) -> u64 {
        // A frame says itself that it runs a script, with `ZEND_CALL_CODE`, which saves reading the function.
        let is_script = info & (self.layout.call_top / TOP_OVER_CODE) != 0;
        let trust = &self.start.trust;
        let (epoch, function) =
            if is_script { (trust.of_oplines(opline), 0) } else { (trust.of_function(function), function) };
        keyed(epoch, function, opline)
    }

    /// For the running frame, by the opline in the register; the 1 sets it apart from a caller's.
    #[inline(always)]
    fn running_key(&self, function: u64) -> u64 {
        let Start { repetitive, maybe_jit, live_opline, trust, .. } = &self.start;
        if *repetitive == 0 || *maybe_jit != 0 {
            0
        } else {
            keyed(trust.of_function(function), function, live_opline.rotate_left(1) | 1)
        }
    }

    /// For an internal function that is running. The 2 sets it apart from any running key, and from a caller's.
    #[inline(always)]
    fn internal_key(&self, function: u64) -> u64 {
        keyed(self.start.trust.of_function(function), function, 2)
    }

    /// The running frame's id and line, with its opcode; or the id of a plain internal function.
    #[inline(always)]
    fn recall_running(&mut self, host: &mut impl Host, key: u64, function: u64) -> Option<(u64, u32)> {
        if key == 0 {
            return None;
        }
        let Some((name, packed)) = host.recall(key) else {
            return host.recall(self.internal_key(function));
        };
        self.opcode = packed as u16 % 256;
        Some((name, packed / 256))
    }

    /// The running frame's saved opline is stale, so it can't be looked up as a caller's is.
    #[inline(always)]
    fn recall_caller(&self, host: &mut impl Host, key: u64) -> Option<(u64, u32)> {
        if self.running || key == 0 { None } else { host.recall(key) }
    }

    #[inline(always)]
    fn load_function(&mut self, host: &mut impl Host, function: u64) -> Step {
        let whole = self.layout.function_line as usize + 8;
        if host.read(function, self.function.bytes_mut(whole)) {
            return Ok(());
        }
        // An internal function is shorter, and the page after it may be absent.
        require(host.read(function, self.function.bytes_mut(FUNCTION_HEAD)))?;
        require(u32::from(self.function.u8(FUNCTION_TYPE)) == INTERNAL_FUNCTION)
    }

    /// Of the function last loaded.
    #[inline(always)]
    fn describe(&self) -> Option<Function> {
        let name = self.function.u64(FUNCTION_NAME);
        let class = self.function.u64(FUNCTION_CLASS);
        match u32::from(self.function.u8(FUNCTION_TYPE)) {
            INTERNAL_FUNCTION => return Some(Function::without_code(NameKind::Internal, name, class)),
            USER_FUNCTION | EVAL_CODE => {}
            _ => return None,
        }
        let function = Function {
            kind: NameKind::Function,
            name,
            class,
            file: self.function.u64(self.layout.function_file),
            line: self.function.u32(self.layout.function_line),
            last_line: self.function.u32(self.layout.function_line + 4),
            opline_count: self.function.u32(self.layout.function_opline_count),
            oplines: self.function.u64(self.layout.function_oplines),
        };
        // A fake closure wraps a named function, as `strlen(...)` does.
        let closure_flags = self.flags() & (self.layout.acc_closure | self.layout.acc_fake_closure);
        Some(if name == 0 {
            Function { kind: NameKind::Script, class: 0, line: 1, ..function }
        } else if closure_flags == self.layout.acc_closure {
            Function { kind: NameKind::Closure, name: 0, class: 0, ..function }
        } else {
            function
        })
    }

    /// After the first step: whether the running frame's function only stands in for another, as that of a call which
    /// goes on to `__call` does. It has no code.
    #[inline(always)]
    pub fn is_in_trampoline(&self) -> bool {
        u32::from(self.function.u8(FUNCTION_TYPE)) != INTERNAL_FUNCTION
            && self.function.u32(self.layout.function_opline_count) == 0
    }

    #[inline(always)]
    fn flags(&self) -> u32 {
        self.function.u32(FUNCTION_FLAGS)
    }

    /// Whether the function last loaded keeps its address for a whole request.
    #[inline(always)]
    fn stays_put(&self, function: Function) -> bool {
        function.kind != NameKind::Script && self.flags() & (self.layout.acc_closure | self.layout.acc_transient) == 0
    }

    /// Whether `opline` is one of those of the function last loaded.
    #[inline(always)]
    fn owns(&self, opline: u64) -> bool {
        let offset = opline.wrapping_sub(self.function.u64(self.layout.function_oplines));
        let count = self.function.u32(self.layout.function_opline_count);
        let size = u64::from(OPLINE_SIZE);
        offset.is_multiple_of(size) && offset / size < count.into()
    }

    /// The id of the function last loaded.
    #[inline(always)]
    fn name(&mut self, host: &mut impl Host, address: u64, function: Function) -> Step<u64> {
        let trust = &self.start.trust;
        let oplines = self.function.u64(self.layout.function_oplines);
        let key = if self.stays_put(function) {
            // An internal method can belong to an enum, which goes with the request.
            let permanent = function.kind == NameKind::Internal && function.class == 0;
            // In older versions, Closure::call runs a copy that has lost the closure's flag, always at one address.
            let code = if function.kind == NameKind::Internal { function.name } else { oplines };
            keyed(if permanent { trust.process } else { trust.of_function(address) }, address, code | 1)
        } else if matches!(function.kind, NameKind::Closure | NameKind::Script) && oplines != 0 {
            keyed(trust.of_oplines(oplines), oplines, 2)
        } else {
            0
        };
        if key != 0
            && let Some((name, _)) = host.recall(key)
        {
            return Ok(name);
        }
        if key != 0 && trust.watched != 0 && !self.stays_put(function) && trust.of_shared(oplines) == 0 {
            host.watch(oplines);
        }
        let name = host.identify(function);
        require(name != 0)?;
        if key != 0 {
            host.remember(key, name, 0);
        }
        Ok(name)
    }

    /// Adds the internal function that the opline last read calls without a frame.
    #[inline(always)]
    fn push_frameless(&mut self, host: &mut impl Host) -> Step {
        if self.start.frameless == 0 {
            return Ok(());
        }
        let index = u64::from(self.small.u32(OPLINE_EXTENDED));
        let table = self.word(host, self.start.frameless)?;
        let function = self.word(host, table.wrapping_add(index * 8))?;
        // Under an observer the call has a frame after all.
        if function == self.callee_function {
            return Ok(());
        }
        require(host.read(function, self.function.bytes_mut(FUNCTION_HEAD)))?;
        let name = self.function.u64(FUNCTION_NAME);
        let name = self.name(host, function, Function::without_code(NameKind::Internal, name, 0))?;
        if host.push(RawSite { name, line: 0, delegating: 0, top: 0 }) { Ok(()) } else { Err(Ending::Truncated) }
    }
}
