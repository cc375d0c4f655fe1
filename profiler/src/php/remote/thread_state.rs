//! What a thread that isn't running is in the middle of. It follows `prepare_walk` in the BPF programs.

use std::io;

use foldhash::HashMap;
use profiler_common::layout::*;
use profiler_common::maps::Engine;
use profiler_common::phase;
use profiler_common::values::{TYPE_STRING, ValueLayout, at};
use profiler_common::walk::{Start, Trust};
use profiler_common::wire::{Ending, MAX_STRING, Phase};

use super::stack;
use crate::linux::memory::Memory;
use crate::linux::process;
use crate::linux::task::{Registers, Task};
use crate::model::{Frame, Pseudo, Text, Time};
use crate::php::marks::HOOK_FUNCTIONS;
use crate::php::storage::{self, ZtsThread};
use crate::php::{PhpProcess, naming, request};

#[derive(Clone, Debug)]
pub struct ThreadState {
    pub phase: Phase,
    /// Each with its line, the root first. As in a sample, the root can be a [`Pseudo`] frame.
    pub frames: Vec<(Frame, u32)>,
    /// The `zend_execute_data` of each frame; 0 where there is none.
    pub addresses: Vec<u64>,
    /// A request or a script has begun, and not ended.
    pub in_request: bool,
    /// `None` unless the request is an HTTP one.
    pub method: Option<Text>,
    pub path: Option<Text>,
    /// As the client sent it, so it is private.
    pub url: Vec<u8>,
    /// Zero where PHP hasn't set it.
    pub request_start: Time,
    /// The addresses of the thread's executor and SAPI globals; 0 for those that it lacks.
    pub globals: (u64, u64),
}

/// Reads the threads of one process. Under ZTS it takes milliseconds to make, and knows only the threads of that time.
pub struct ThreadReader {
    pub memory: Memory,
    pub layout: Layout,
    pub engine: Engine,
    values: ValueLayout,
    pid: u32,
    threads: HashMap<u32, ZtsThread>,
}

impl ThreadState {
    fn stackless(phase: Phase) -> Self {
        let mut thread_state = Self {
            phase,
            frames: Vec::new(),
            addresses: Vec::new(),
            in_request: false,
            method: None,
            path: None,
            url: Vec::new(),
            request_start: Time(0),
            globals: (0, 0),
        };
        thread_state.add_root(Ending::Root);
        thread_state
    }

    fn add_root(&mut self, ending: Ending) {
        let root = match (ending, self.phase) {
            (Ending::Truncated, _) => Pseudo::Truncated,
            (Ending::Root, Phase::Startup) => Pseudo::Startup,
            (Ending::Root, Phase::Shutdown) => Pseudo::Shutdown,
            (Ending::Root, Phase::Outside) => Pseudo::OutsidePhp,
            (Ending::Root, Phase::Running) if !self.frames.is_empty() => return,
            _ => Pseudo::Incomplete,
        };
        self.frames.insert(0, (root.into(), 0));
        self.addresses.insert(0, 0);
    }
}

impl ThreadReader {
    pub fn new(php: &PhpProcess, engine: &Engine) -> io::Result<Self> {
        let tids = || Task::all(php.pid).into_iter().filter_map(|task| Some((task.inner_tid()?, task.tid))).collect();
        Self::of(Memory::open(php.pid)?, php, engine, tids)
    }

    /// `tids` is as for [`storage::find`].
    pub fn of(
        memory: Memory,
        php: &PhpProcess,
        engine: &Engine,
        tids: impl FnOnce() -> HashMap<u32, u32>,
    ) -> io::Result<Self> {
        let version = php.binary.version.ok_or(io::ErrorKind::Unsupported)?;
        let layout = version.layout();
        let threads =
            if php.binary.threaded { storage::find(&memory, php, &layout, &tids()) } else { HashMap::default() };
        Ok(Self { memory, layout, engine: *engine, values: version.value_layout(), pid: php.pid, threads })
    }

    /// Under ZTS, the address of each extension's globals in a thread.
    pub fn resources(&self, tid: u32) -> Vec<u64> {
        self.threads.get(&tid).map_or_else(Vec::new, |thread| thread.resources(&self.memory))
    }

    /// Under ZTS, that of a thread that has run PHP, for [`PhpProcess::inspect`].
    pub fn a_thread_pointer(&self) -> Option<u64> {
        self.threads.values().map(|thread| thread.handle).max().filter(|_| cfg!(target_arch = "x86_64"))
    }

    /// `None` if the process is gone. The caller sees to it that the thread doesn't run.
    pub fn thread_state(&self, tid: u32, registers: Registers) -> Option<ThreadState> {
        let Self { memory, layout, engine, .. } = self;
        let (executor, sapi) = self.globals(tid);
        if executor == 0 {
            return Some(ThreadState::stackless(Phase::Outside));
        }
        let byte = |offset: u32| memory.get::<u8>(executor, offset).map(u32::from);
        let word = |offset: u32| memory.get::<u64>(executor, offset);
        if byte(layout.eg_exception_op + OPLINE_OPCODE)? != OPCODE_HANDLE_EXCEPTION {
            return Some(ThreadState::stackless(before_any_request(tid)));
        }

        let frame = word(layout.eg_frame)?;
        let active = byte(layout.eg_active)? != 0;
        let in_shutdown = layout.eg_flags != 0 && byte(layout.eg_flags)? & EG_IN_SHUTDOWN != 0;
        let is_parked = active && !in_shutdown && frame == 0;
        if !phase::owns_globals(engine, tid == self.pid, word(layout.eg_bailout)?, registers.sp, is_parked) {
            return Some(ThreadState::stackless(Phase::Outside));
        }

        let is_script = memory.get::<u32>(sapi, layout.sg_argc) != Some(0);
        let mut thread_state = if frame == 0 {
            let has_thrown = phase::has_thrown(
                memory.get(executor, layout.eg_object_count)?,
                word(layout.eg_opline_before_exception)?,
            );
            let phase = phase::without_frame(active, in_shutdown || has_thrown, is_script);
            ThreadState::stackless(phase.unwrap_or_else(|| before_any_request(tid)))
        } else {
            let interpreting = registers.ip.wrapping_sub(engine.interpreter) < engine.interpreter_size.into();
            let start = Start {
                frame,
                live_opline: if engine.has(Engine::TAIL_CALLS) { registers.tail_call_opline } else { registers.opline },
                is_opline_hidden: engine.has(Engine::HIDES_OPLINE).into(),
                exception_op: executor.wrapping_add(layout.eg_exception_op.into()),
                opline_before_exception: word(layout.eg_opline_before_exception)?,
                frameless: engine.frameless,
                maybe_jit: (engine.has(Engine::JIT) && !interpreting).into(),
                // Nothing moves during the walk.
                repetitive: 0,
                trust: Trust { process: 1, request: 1, shared: 1, shared_start: 0, shared_size: u64::MAX, watched: 0 },
            };
            let stack::RemoteStack { mut frames, addresses, ending } = stack::walk(memory, layout, start);
            for ((frame, _), &address) in frames.iter_mut().zip(&addresses) {
                if let Some(hook) = self.hook_of(frame, address) {
                    *frame = naming::with_hook(frame, &hook);
                }
            }
            let phase = if in_shutdown { Phase::Shutdown } else { Phase::Running };
            let mut thread_state = ThreadState { frames, addresses, ..ThreadState::stackless(phase) };
            thread_state.add_root(ending);
            thread_state
        };
        thread_state.globals = (executor, sapi);
        let has_started = memory.get::<u8>(sapi, layout.sg_request_time - SG_STARTED_TO_TIME) != Some(0);
        thread_state.in_request = if frame == 0 { active } else { is_script || has_started };
        if thread_state.in_request && sapi != 0 {
            let start = memory.get::<f64>(sapi, layout.sg_request_time);
            thread_state.request_start = Time((start.unwrap_or_default() * 1e6) as u64);
            if let Some((method, url)) = request::method_and_url(memory, engine.flags, sapi) {
                thread_state.method = Some(method.text());
                thread_state.path = Some(request::path_of(&url));
                thread_state.url = url;
            }
        }
        Some(thread_state)
    }

    /// The first argument of a call of one of WordPress's hook functions.
    fn hook_of(&self, frame: &Frame, address: u64) -> Option<Vec<u8>> {
        if !HOOK_FUNCTIONS.contains(&&*frame.name) {
            return None;
        }
        let (kind, string) = self.values.resolve(self.values.slot(address, 0), |address| self.memory.word(address));
        self.memory.c_string(at(string, STRING_BYTES), MAX_STRING).filter(|_| kind == TYPE_STRING)
    }

    /// The addresses of a thread's executor and SAPI globals; 0 for those that it lacks.
    pub fn globals(&self, tid: u32) -> (u64, u64) {
        if !self.engine.has(Engine::THREADED) {
            return (self.engine.executor, self.engine.sapi);
        }
        self.threads.get(&tid).map_or((0, 0), |thread| (thread.executor, thread.sapi))
    }
}

fn before_any_request(tid: u32) -> Phase {
    phase::before_any_request(process::age(tid).map_or(u64::MAX, |age| age.as_nanos() as u64))
}
