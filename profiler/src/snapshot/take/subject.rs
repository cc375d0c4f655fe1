//! A PHP whose heap can be copied, and the making of a snapshot from a copy.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use foldhash::HashMap;
use profiler_common::layout::FRAME_OPLINE;
use profiler_common::maps::Engine;
use profiler_common::phase::BAILOUT_REACH;
use profiler_common::values::ValueLayout;

use super::copy::{Buffers, Copied};
use super::heap::MmHeap;
use super::plan::MemoryMap;
use crate::linux::mappings::{Mapping, mappings};
use crate::linux::ptrace::Pauser;
use crate::linux::task::{Registers, Task};
use crate::linux::{host, process};
use crate::model::{Process, Text, Time};
use crate::php::landmarks::Landmarks;
use crate::php::remote::ThreadReader;
use crate::php::{Hints, HostExecutable, PhpProcess, Refusal, functions};
use crate::snapshot::file::{Cause, ExportedVariables, Flaw, Layouts, Roots, Snapshot, SnapshotInfo, StackEntry};
use crate::target::survey::TargetProcess;

/// A thread can wake while it is looked at, and fall asleep before it is paused.
const LOOKS: usize = 5;
/// Internal functions seldom call one another directly.
const MAX_INTERNAL_FRAMES: usize = 16;

pub const NO_HEAP: &str = "it doesn't use PHP's allocator; run it without USE_ZEND_ALLOC=0";
const TOO_OLD: &str = "a heap can be read only from PHP 7.3 on; `record -e alloc` works on older versions";

/// Reads each binary once.
#[derive(Default)]
pub struct Builds(HashMap<u32, Arc<Landmarks>>);

impl Builds {
    pub fn of(&mut self, php: &PhpProcess) -> Result<Arc<Landmarks>> {
        if let Some(landmarks) = self.0.get(&php.id) {
            return Ok(Arc::clone(landmarks));
        }
        let file = php.open_binary().context("its binary can't be read")?;
        Ok(Arc::clone(self.0.entry(php.id).or_insert(Arc::new(Landmarks::of(file)?))))
    }
}

/// Under ZTS it knows only the threads that had run PHP when it was made.
pub struct SnapshotTarget {
    pub reader: ThreadReader,
    pub process: Process,
    pub host: Text,
    layouts: Layouts,
    landmarks: Arc<Landmarks>,
    bias: u64,
    /// The program that has loaded PHP as a library.
    program: Option<HostExecutable>,
    base: u64,
    /// The C library's code, and the page in which the kernel steps over a uprobe.
    helpers: Vec<Range<u64>>,
}

/// A snapshot that no longer needs its thread to be held.
pub struct Unfinished {
    pub taken: SnapshotInfo,
    roots: Roots,
    copied: Copied,
}

impl SnapshotTarget {
    pub fn of(php: &PhpProcess, builds: &mut Builds) -> Result<Self> {
        let engine = php.inspect(php.binary.engine(php.id)?, Hints::default())?.engine;
        let TargetProcess { command_line, placement, .. } = TargetProcess::of(php.clone());
        let mut subject = Self::new(php, ThreadReader::new(php, &engine)?, builds.of(php)?)?;
        subject.host = Text::new(host::name());
        subject.process = Process {
            name: Text::new(process::stat(php.pid).map(|stat| stat.comm).unwrap_or_default()),
            pool: Text::new(command_line.pool()),
            container: Text::new(placement.short_container()),
            container_name: Text::new(&placement.container_name),
            pod: Text::new(&placement.pod),
            ..subject.process
        };
        let is_helper = |mapping: &Mapping| {
            let name = mapping.path.file_name().unwrap_or_default().to_string_lossy();
            mapping.executable && ["libc.", "libc-", "ld-musl", "[uprobes"].iter().any(|start| name.starts_with(start))
        };
        subject.helpers = mappings(php.pid)?.into_iter().filter(is_helper).map(|code| code.addresses).collect();
        Ok(subject)
    }

    pub fn new(php: &PhpProcess, reader: ThreadReader, landmarks: Arc<Landmarks>) -> Result<Self> {
        Ok(Self {
            reader,
            process: Process { pid: php.pid, php_version: Text::new(&php.binary.release), ..Process::default() },
            host: Text::default(),
            layouts: Layouts::of(php.binary.version.ok_or(Refusal::Unsupported)?).context(TOO_OLD)?,
            landmarks,
            bias: php.bias,
            program: php.host.clone(),
            base: php.binary.base.wrapping_add(php.bias),
            helpers: Vec::new(),
        })
    }

    pub fn task(&self, tid: u32) -> Task {
        Task { pid: self.process.pid, tid }
    }

    /// `None` until the thread has begun a request, or if PHP's allocator is off.
    pub fn heap(&self, tid: u32) -> Option<MmHeap> {
        let memory = &self.reader.memory;
        let executor = Some(self.reader.globals(tid).0).filter(|&address| address != 0)?;
        let word = |address| memory.word(address);
        // A Fiber that is starting has no VM stack until it has allocated one, which can be what hits the limit.
        let by_frame = || ValueLayout::heap_of(memory.get(executor, self.layouts.stack.eg_frame)?, word);
        MmHeap::at(memory, self.layouts.values.heap(executor, word).or_else(by_frame)?)
    }

    pub fn is_in_request(&self, tid: u32) -> bool {
        let ThreadReader { memory, layout, .. } = &self.reader;
        let executor = self.reader.globals(tid).0;
        let has_frame = || memory.get::<u64>(executor, layout.eg_frame).is_some_and(|frame| frame != 0);
        executor != 0 && (memory.get::<u8>(executor, layout.eg_active) == Some(1) || has_frame())
    }

    /// The address at which the innermost function that is written in PHP saves its opline.
    pub fn saved_opline(&self, tid: u32) -> Option<u64> {
        let ThreadReader { memory, layout, .. } = &self.reader;
        let (frame, _) = functions::innermost(memory, self.reader.globals(tid).0, layout, MAX_INTERNAL_FRAMES)?;
        Some(frame.wrapping_add(FRAME_OPLINE.into()))
    }

    /// Without ZTS all threads share the globals, and a host may run PHP on any of them.
    pub fn is_running_php(&self, tid: u32) -> bool {
        let ThreadReader { memory, layout, engine, .. } = &self.reader;
        let owns_the_bailout = || {
            let bailout = memory.get::<u64>(self.reader.globals(tid).0, layout.eg_bailout).unwrap_or(0);
            let task = self.task(tid);
            let pauser = Pauser::default();
            let look = || {
                let paused = || task.is_running().then(|| pauser.while_paused(task, |registers| registers.sp).ok())?;
                task.while_asleep(|blocked| blocked.registers.sp).or_else(paused)
            };
            // One that is being watched can't be paused, but the main thread's stack is known.
            let is_on_main_stack = || {
                let top = process::stat(tid).filter(|_| tid == task.pid).map(|stat| stat.startstack);
                top.is_some_and(|top| top.wrapping_sub(bailout) <= BAILOUT_REACH)
            };
            (0..LOOKS)
                .find_map(|_| look())
                .map_or_else(is_on_main_stack, |sp| bailout.wrapping_sub(sp) <= BAILOUT_REACH)
        };
        let is_its_own = match engine.has(Engine::EMBEDDED) {
            _ if engine.has(Engine::THREADED) => true,
            true => owns_the_bailout(),
            false => tid == self.process.pid,
        };
        is_its_own && self.is_in_request(tid)
    }

    /// Whether a thread that is at this instruction is surely not in the middle of an allocation, which
    /// for a large block includes a call of `mmap` or `memcpy`.
    pub fn is_settled(&self, ip: u64) -> bool {
        !self.is_in_allocator(ip) && !self.helpers.iter().any(|code| code.contains(&ip))
    }

    fn is_in_allocator(&self, ip: u64) -> bool {
        self.landmarks.is_in_allocator(ip.wrapping_sub(self.bias))
    }

    /// Done before the thread is held, this halves the time that a copy takes.
    pub fn buffers(&self, tid: u32) -> Result<Buffers> {
        let heap = self.heap(tid).context(NO_HEAP)?;
        self.in_live_space(|space| Buffers::for_plan(&space.plan(&heap)))
    }

    /// Of a live thread, which the caller keeps from running.
    pub fn copy(&self, tid: u32, registers: Registers, cause: Cause, buffers: &mut Buffers) -> Result<Unfinished> {
        let start = Instant::now();
        let mut unfinished = self.in_live_space(|space| self.copy_from(space, tid, registers, cause, buffers))?;
        unfinished.taken.pause = start.elapsed();
        Ok(unfinished)
    }

    fn in_live_space<T>(&self, work: impl FnOnce(&MemoryMap) -> Result<T>) -> Result<T> {
        let pid = self.process.pid;
        let mappings = mappings(pid)?;
        let pagemap = File::open(format!("/proc/{pid}/pagemap")).ok();
        work(&self.space(&mappings, pagemap.as_ref()))
    }

    pub fn space<'a>(&'a self, mappings: &'a [Mapping], pagemap: Option<&'a File>) -> MemoryMap<'a> {
        let threaded = self.reader.engine.has(Engine::THREADED);
        MemoryMap { memory: &self.reader.memory, mappings, pagemap, php: self.base, threaded }
    }

    pub fn copy_from(
        &self,
        space: &MemoryMap,
        tid: u32,
        registers: Registers,
        cause: Cause,
        buffers: &mut Buffers,
    ) -> Result<Unfinished> {
        let taken = self.describe(tid, registers, cause)?;
        let heap = self.heap(tid).context(NO_HEAP)?;
        let stack_end =
            space.mapping_at(registers.sp).map_or(registers.sp, |index| space.mappings[index].addresses.end);
        let roots = Roots {
            heap: heap.address,
            heap_offsets: heap.offsets,
            c_stack: (registers.sp, stack_end),
            ..self.roots(tid)
        };
        let pid = (cause != Cause::Core).then_some(self.process.pid);
        Ok(Unfinished { taken, roots, copied: Copied::new(space.memory, pid, space.plan(&heap), buffers)? })
    }

    /// What the thread is doing.
    pub fn describe(&self, tid: u32, registers: Registers, cause: Cause) -> Result<SnapshotInfo> {
        let thread_state = self.reader.thread_state(tid, registers).context("it has ended")?;
        // The allocator reports a limit before it has changed anything.
        let is_torn = self.is_in_allocator(registers.ip) && !matches!(cause, Cause::Limit { .. });
        Ok(SnapshotInfo {
            process: self.process.clone(),
            tid,
            threaded: self.reader.engine.has(Engine::THREADED),
            host: self.host.clone(),
            time: Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64),
            cause,
            url: thread_state.path.unwrap_or_default(),
            stack: thread_state.frames.into_iter().rev().map(|(frame, line)| StackEntry { frame, line }).collect(),
            flaws: is_torn.then_some(Flaw::Torn).into_iter().collect(),
            ..SnapshotInfo::default()
        })
    }

    /// Where the process has the variable that the binary has at `address`.
    fn locate(&self, name: &str, address: u64) -> u64 {
        self.program.as_ref().and_then(|host| host.variable(name)).unwrap_or(address.wrapping_add(self.bias))
    }

    fn roots(&self, tid: u32) -> Roots {
        let (executor, sapi) = self.reader.globals(tid);
        let thread_resources = self.reader.resources(tid);
        let variable = |name: &str| Some(self.locate(name, self.landmarks.variable(name)?));
        let resource = |name| {
            let id: u32 = self.reader.memory.get(variable(&format!("{name}_id"))?, 0u32)?;
            thread_resources.get(id.checked_sub(1)? as usize).copied()
        };
        let [compiler, core, basic] = ["compiler_globals", "core_globals", "basic_globals"]
            .map(|name| variable(name).or_else(|| resource(name)).unwrap_or(0));
        Roots { executor, compiler, sapi, core, basic, thread_resources, ..Roots::default() }
    }

    /// Does the rest, which needs neither the thread nor the process.
    pub fn finish(&self, Unfinished { mut taken, mut roots, copied }: Unfinished) -> Snapshot {
        let variables = self.landmarks.variables().map(|(name, at)| {
            let start = self.locate(name, at.start);
            (name.to_owned(), (start, start.wrapping_add(at.end - at.start)))
        });
        roots.symbols = variables.collect::<ExportedVariables>();
        let (regions, is_partial) = copied.finish();
        taken.flaws.extend(is_partial.then_some(Flaw::Partial));
        Snapshot { taken, layouts: self.layouts, roots, regions, sites: None }
    }
}
