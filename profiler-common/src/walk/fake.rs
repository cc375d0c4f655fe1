//! A PHP process's memory, built by hand, for testing the walker.

use std::collections::HashMap;

use bytemuck::Zeroable;

use super::*;

pub const BASE: u64 = 0x10_0000;
pub const SIZE: u64 = 0x8000;
/// As in BPF.
pub const MAX_STEPS: usize = (STEPS * STEPS) as usize;

pub fn layout() -> Layout {
    Layout {
        frame_caller: 48,
        call_generator: 0x100_0000,
        function_opline_count: 96,
        function_oplines: 104,
        function_refcount: 136,
        function_file: 168,
        function_line: 176,
        acc_closure: 0x40_0000,
        acc_fake_closure: 0x80_0000,
        acc_transient: 0xc_0000,
        generator_frame: 56,
        generator_delegate: 152,
        opcode_frameless: 204,
        ..Layout::zeroed()
    }
}

/// A name's id is simply the address or number that stands in its place.
pub struct Fake {
    pub bytes: Vec<u8>,
    pub start: Start,
    pub depth: usize,
    /// Of the last walk.
    pub reads: usize,
    /// The oplines that it has been asked to watch.
    pub watched: Vec<u64>,
    used: u64,
    cache: HashMap<u64, (u64, u32)>,
    sites: Vec<RawSite>,
}

#[derive(Debug)]
pub struct Walked {
    /// Each name and line, the leaf first.
    pub stack: Vec<(u64, u32)>,
    pub delegating: Vec<u64>,
    pub ending: Ending,
    pub opcode: u16,
}

impl Host for Fake {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.reads += 1;
        let from = self.bytes.get(address.wrapping_sub(BASE) as usize..).and_then(|rest| rest.get(..into.len()));
        from.map(|from| into.copy_from_slice(from)).is_some()
    }

    fn identify(&mut self, function: Function) -> u64 {
        if function.name == 0 { function.file } else { function.name }
    }

    fn recall(&mut self, key: u64) -> Option<(u64, u32)> {
        self.cache.get(&key).copied()
    }

    fn remember(&mut self, key: u64, name: u64, line: u32) {
        self.cache.insert(key, (name, line));
    }

    fn watch(&mut self, oplines: u64) {
        self.watched.push(oplines);
    }

    fn push(&mut self, site: RawSite) -> bool {
        let fits = self.sites.len() < self.depth;
        self.sites.extend(fits.then_some(site));
        fits
    }

    fn room(&self) -> usize {
        self.depth - self.sites.len()
    }

    fn reserve(&self) -> usize {
        outer_frames(self.depth)
    }
}

impl Fake {
    pub fn new() -> Self {
        let start = Start { exception_op: 0x5000, ..Start::default() };
        Self {
            bytes: vec![0; SIZE as usize],
            start,
            depth: 1024,
            reads: 0,
            watched: Vec::new(),
            used: 0,
            cache: Default::default(),
            sites: Vec::new(),
        }
    }

    pub fn allocate(&mut self, size: u64) -> u64 {
        self.used += size;
        BASE + self.used - size
    }

    pub fn set<T: Pod>(&mut self, base: u64, offset: u32, value: T) {
        let at = (base - BASE) as usize + offset as usize;
        self.bytes[at..at + size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    }

    pub fn internal(&mut self, name: u64) -> u64 {
        let function = self.allocate(256);
        self.set(function, FUNCTION_TYPE, INTERNAL_FUNCTION);
        self.set(function, FUNCTION_NAME, name);
        function
    }

    /// It is declared on line 10, and has four oplines: opcodes 1 to 4, on lines 11 to 14.
    pub fn function(&mut self, name: u64) -> u64 {
        let function = self.allocate(256 + 4 * u64::from(OPLINE_SIZE));
        let layout = layout();
        self.set(function, FUNCTION_TYPE, USER_FUNCTION);
        self.set(function, FUNCTION_NAME, name);
        self.set(function, layout.function_line, 10u32);
        self.set(function, layout.function_opline_count, 4u32);
        self.set(function, layout.function_oplines, opline(function, 11));
        for line in 11..=14 {
            self.set(opline(function, line), OPLINE_LINE, line);
            self.set(opline(function, line), OPLINE_OPCODE, line - 10);
        }
        function
    }

    /// A frame that is on no stack.
    pub fn frame(&mut self, function: u64, line: u32) -> u64 {
        let frame = self.allocate(80);
        self.set(frame, FRAME_FUNCTION, function);
        self.set(frame, FRAME_OPLINE, if line == 0 { 0 } else { opline(function, line) });
        frame
    }

    /// Makes a new frame the running one.
    pub fn call(&mut self, function: u64, line: u32) -> u64 {
        let frame = self.frame(function, line);
        self.set(frame, layout().frame_caller, self.start.frame);
        self.start.frame = frame;
        frame
    }

    pub fn walk(&mut self) -> Walked {
        let mut walk = Walk {
            layout: layout(),
            start: self.start,
            // What another thread's walk has left behind.
            ending: Ending::Root,
            opcode: 1,
            running: false,
            part: Part::Middle,
            skipped: 1,
            last_skipped: [1; skip::MAX_OUTER],
            generator: 1,
            callee: 1,
            callee_function: 1,
            window_start: 0,
            window_end: u64::MAX,
            window: Words::ZERO,
            function: Words::ZERO,
            small: Words::ZERO,
        };
        self.reads = 0;
        self.sites = Vec::new();
        walk.begin();
        let _ = (0..MAX_STEPS).all(|_| walk.run_through_known(self) || !walk.end_at_root() && walk.step(self));
        Walked {
            stack: self.sites.iter().map(|site| (site.name, site.line)).collect(),
            delegating: self.sites.iter().filter(|site| site.delegating != 0).map(|site| site.name).collect(),
            ending: walk.ending,
            opcode: walk.opcode,
        }
    }
}

/// Of a [`Fake::function`].
pub fn opline(function: u64, line: u32) -> u64 {
    function + 256 + u64::from((line - 11) * OPLINE_SIZE)
}
