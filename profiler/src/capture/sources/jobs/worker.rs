//! One process whose jobs are counted: its functions, and its watchpoints.

use std::io;
use std::os::fd::OwnedFd;

use profiler_common::layout::FRAME_FUNCTION;
use profiler_common::maps::Engine;
use profiler_common::marks::Role;

use super::plan::{Function, Knowledge, Method, Program, Watch};
use crate::linux::debug_registers;
use crate::linux::memory::Memory;
use crate::php::declared::{self, Searched, Tables};
use crate::php::marks::{Marked, Marks};
use crate::php::remote::ThreadReader;
use crate::php::versions::Version;
use crate::php::{PhpProcess, watch_points};

/// How many frames are searched for one that is running.
const MAX_FRAMES: usize = 256;

pub struct Worker {
    pub tid: u32,
    pub memory: Memory,
    pub version: Version,
    /// The address of the thread's globals.
    pub executor: u64,
    /// Its index in `workers::ALL`; `None` for the user's own functions.
    pub kind: Option<usize>,
    /// Its functions stay where they are for as long as it runs. A server's do only in opcache's memory.
    pub is_script: bool,
    pub known: Knowledge,
    pub method: Method,
    searched: Searched,
    registers: Vec<(Watch, OwnedFd)>,
}

impl Worker {
    pub fn of(php: &PhpProcess, tid: u32, engine: &Engine, is_script: bool) -> Option<Self> {
        let reader = ThreadReader::new(php, engine).ok()?;
        let (executor, _) = reader.globals(tid);
        Some(Self {
            tid,
            memory: reader.memory,
            version: php.binary.version?,
            executor,
            kind: None,
            is_script,
            known: Knowledge::default(),
            method: Method::ByFunction,
            searched: Searched::default(),
            registers: Vec::new(),
        })
    }

    /// The marks that are its own, with their indexes.
    pub fn marks<'a>(&self, marks: &'a Marks) -> impl Iterator<Item = (usize, &'a Marked)> + use<'a> {
        let kind = self.kind;
        marks.functions.iter().enumerate().filter(move |(_, one)| one.worker == kind && one.role != Role::Hook)
    }

    /// The function of a mark that has no wildcard.
    pub fn find(&self, marked: &Marked) -> Option<u64> {
        Tables::new(&self.memory, &self.version.value_layout(), self.executor).get(&marked.pattern)
    }

    /// Adds the functions that have been compiled since the last time, and says whether there were any.
    pub fn search(&mut self, marks: &Marks, engine: &Engine) -> bool {
        if !self.is_script || self.has_all(marks) {
            return false;
        }
        let layout = self.version.value_layout();
        let patterns: Vec<_> = self.marks(marks).map(|(_, one)| &one.pattern).collect();
        self.known.may_grow = patterns.iter().any(|pattern| pattern.has_wildcard());
        let mut found =
            Tables::new(&self.memory, &layout, self.executor).search(&layout, &patterns, &mut self.searched);
        // A class is searched once, and may have had a method from a trait since.
        found.extend(
            self.marks(marks).filter(|(_, one)| !one.pattern.has_wildcard()).filter_map(|(_, one)| self.find(one)),
        );
        found.into_iter().filter(|&function| self.learn(function, marks, engine)).count() > 0
    }

    /// Whether no further function could change its watchpoints.
    pub fn has_all(&self, marks: &Marks) -> bool {
        let is_found = |index| self.known.functions.iter().any(|function| function.mark == index);
        self.method == Method::BySite
            || self.marks(marks).all(|(index, one)| !one.pattern.has_wildcard() && is_found(index))
    }

    /// Takes in a `zend_function`. True if it is one of its own that wasn't known.
    pub fn learn(&mut self, address: u64, marks: &Marks, engine: &Engine) -> bool {
        self.describe(address, marks, engine).is_some_and(|function| self.known.add(function))
    }

    fn describe(&self, address: u64, marks: &Marks, engine: &Engine) -> Option<Function> {
        if !self.is_script && address.wrapping_sub(engine.opcache.start) >= engine.opcache.size {
            return None;
        }
        let name = declared::name_of(&self.memory, address)?;
        let (mark, marked) = self.marks(marks).find(|(_, one)| one.pattern.matches(&name))?;
        let points = watch_points::of_function(&self.memory, self.version, address)?;
        Some(Function { name, address, mark, role: marked.role, points })
    }

    /// Takes in the opline that has called a job, or 0 if C has.
    pub fn learn_site(&mut self, opline: u64) {
        match self.known.site {
            Some(site) => self.known.is_site_unfit |= site.opline != opline,
            None if self.is_script => self.known.site = watch_points::of_site(&self.memory, self.version, opline),
            None => {}
        }
    }

    /// The innermost frame of a function, and that frame's caller.
    pub fn frame_of(&self, function: u64) -> Option<(u64, u64)> {
        let layout = self.version.layout();
        let caller = |&frame: &u64| self.memory.get(frame, layout.frame_caller);
        let mut frames =
            std::iter::successors(self.memory.get(self.executor, layout.eg_frame), caller).take(MAX_FRAMES);
        let frame = frames.find(|&frame| self.memory.get(frame, FRAME_FUNCTION) == Some(function))?;
        Some((frame, caller(&frame)?))
    }

    /// Moves its watchpoints to where they should be now, and says whether any has moved. `programs` are in the order
    /// of `Program::ALL`.
    pub fn watch(&mut self, programs: &[OwnedFd]) -> io::Result<bool> {
        let (method, wanted) = self.known.plan();
        self.method = method;
        let missing: Vec<_> = wanted.iter().filter(|&&watch| !self.has(watch)).copied().collect();
        for &watch in &missing {
            while let Err(error) = self.add(watch, programs) {
                // Old exits make room first. An end that is missed is found out later, and a start never is.
                let unwanted = self.registers.iter().enumerate().filter(|(_, (old, _))| !wanted.contains(old));
                let (index, _) =
                    unwanted.min_by_key(|(_, ((program, _), _))| *program != Program::Exit).ok_or(error)?;
                self.registers.remove(index);
            }
        }
        self.registers.retain(|(watch, _)| wanted.contains(watch));
        Ok(!missing.is_empty())
    }

    fn has(&self, wanted: Watch) -> bool {
        self.registers.iter().any(|&(watch, _)| watch == wanted)
    }

    fn add(&mut self, watch @ (program, condition): Watch, programs: &[OwnedFd]) -> io::Result<()> {
        let event = debug_registers::run_inherited(self.tid, condition, &programs[program as usize])?;
        self.registers.push((watch, event));
        Ok(())
    }
}
