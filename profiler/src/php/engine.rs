//! Works out the [`Engine`] that tells the BPF programs how to walk a process.

use std::io;

use profiler_common::maps::Engine;

use super::versions::{self, Version};
use super::{Binary, PhpProcess, Vm, frameless, functions, globals, opcache, tsrm};
use crate::linux::memory::Memory;
use crate::linux::user::GET_ACCESS;
use crate::model::Text;

/// Why a PHP can't be profiled.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "this phpbpf supports PHP {}; upgrade it, or name a version with the same structures with --php-version",
        versions::supported()
    )]
    Unsupported,
    #[error(
        "its structures aren't laid out as PHP {0}'s are, so its stacks would be misread; \
         check --php-version if you gave it, or else report the build"
    )]
    Layout(Version),
    #[error("its memory can't be read ({0}); {GET_ACCESS}")]
    Unreadable(#[from] io::Error),
}

/// What is known of a process apart from its memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// Of a thread that may run PHP. Under ZTS, the globals can't be found without one.
    pub thread_pointer: Option<u64>,
    /// It is about to begin a request, so PHP and its extensions have started.
    pub started: bool,
}

/// What a look at a running process found.
#[derive(Debug)]
pub struct Inspection {
    pub engine: Engine,
    /// The address of `executor_globals`, if it is known and there is only one.
    pub executor: Option<u64>,
}

impl Binary {
    /// "PHP 8.2.37 (/usr/bin/php8.2)"
    pub fn describe(&self) -> String {
        format!("PHP {} ({})", self.release, Text::new(self.path.as_os_str().as_encoded_bytes()))
    }

    /// Whether its layout must be seen to fit a running function before any sample is taken.
    fn is_doubtful(&self) -> bool {
        self.forced || self.version.is_some_and(|version| !version.is_tested())
    }

    /// Whether its host may keep a script running from one request to the next, as FrankenPHP does in worker mode.
    pub fn may_keep_scripts(&self) -> bool {
        ["embed", "frankenphp"].contains(&self.sapi)
    }

    /// What the file alone says, with the file's addresses.
    pub fn engine(&self, id: u32) -> Result<Engine, Refusal> {
        let version = self.version.ok_or(Refusal::Unsupported)?;
        let address = |name| self.symbol(name).map_or(0, |symbol| symbol.start);
        let interpreter = self.symbol("execute_ex").unwrap_or_default();
        let flag = |flag, set: bool| if set { flag } else { 0 };
        let executor = address("executor_globals");
        Ok(Engine {
            executor,
            sapi: address("sapi_globals"),
            core: address("core_globals"),
            frameless: address("zend_flf_functions"),
            interpreter: interpreter.start,
            interpreter_size: (interpreter.end - interpreter.start) as u32,
            request_start: address(if self.may_keep_scripts() { "sapi_activate" } else { "php_request_startup" }),
            request_end: address("zend_mm_shutdown"),
            throw: address("zend_throw_exception_internal"),
            layout: version.index(),
            binary: id,
            flags: if executor == 0 || self.is_doubtful() { Engine::PENDING } else { Engine::READY }
                | flag(Engine::FASTCGI, ["fpm", "cgi"].contains(&self.sapi))
                | flag(Engine::FPM, self.sapi == "fpm")
                | flag(Engine::APACHE, self.sapi == "apache")
                | flag(Engine::LITESPEED, self.sapi == "litespeed")
                | flag(Engine::TAIL_CALLS, self.vm == Vm::TailCalls)
                | flag(Engine::HIDES_OPLINE, self.vm == Vm::Calls)
                | flag(Engine::THREADED, self.threaded)
                | flag(Engine::JIT, version.has_jit()),
            ..Engine::default()
        })
    }
}

impl PhpProcess {
    /// Completes and checks `known`, which is [`Binary::engine`] or [`PhpProcess::template`] of an earlier
    /// result. It may carry the opcache of the process that this one was forked from, or of a sibling.
    pub fn inspect(&self, known: Engine, Hints { thread_pointer, started }: Hints) -> Result<Inspection, Refusal> {
        let version = self.binary.version.ok_or(Refusal::Unsupported)?;
        let layout = version.layout();
        let memory = Memory::open(self.pid)?;
        let mut engine = Engine { opcache: Default::default(), ..known };
        engine.relocate(self.bias);
        engine.flags |= if self.embedded { Engine::EMBEDDED } else { 0 };
        // `known` may come from a process with another host, which had copies of other variables.
        for (address, name) in [
            (&mut engine.executor, "executor_globals"),
            (&mut engine.sapi, "sapi_globals"),
            (&mut engine.core, "core_globals"),
            (&mut engine.frameless, "zend_flf_functions"),
        ] {
            *address = self.variable(name).unwrap_or(*address);
        }

        let executor = if self.binary.threaded {
            thread_pointer.and_then(|pointer| tsrm::search(&memory, pointer, &layout)).map(|located| {
                engine.tls = located.path;
                engine.executor = located.offset;
                self.locate_threaded(&memory, &mut engine);
                located.executor
            })
        } else {
            let executor = Some(engine.executor).filter(|&address| address != 0);
            executor.or_else(|| globals::search(&memory, self)).inspect(|&address| engine.executor = address)
        };
        let Some(executor) = executor else { return Ok(Inspection { engine, executor: None }) };

        // Before its first request, PHP may not have set up its globals, its functions or opcache.
        let has_run = globals::has_run(&memory, executor);
        // The second look rules out a process that has just ended.
        if has_run && !globals::fits(&memory, executor, &layout) && globals::has_run(&memory, executor) {
            return Err(Refusal::Layout(version));
        }
        if self.binary.is_doubtful() && engine.has(Engine::PENDING) {
            match functions::fit(&memory, executor, &layout).filter(|_| has_run) {
                Some(true) => {}
                Some(false) => return Err(Refusal::Layout(version)),
                None => return Ok(Inspection { engine, executor: None }),
            }
        }
        engine.flags = engine.flags & !Engine::PENDING | Engine::READY;

        if started || has_run {
            if layout.opcode_frameless != 0 && engine.frameless == 0 {
                engine.frameless = frameless::search(&memory, self).unwrap_or(0);
            }
            engine.opcache = opcache::find(self.pid, &memory, known.opcache)?.unwrap_or_default();
            let jit = engine.opcache.jit_positions != 0;
            engine.flags = (engine.flags | Engine::INSPECTED) & !(if jit { 0 } else { Engine::JIT });
        }
        Ok(Inspection { engine, executor: (!self.binary.threaded).then_some(executor) })
    }

    /// What `engine` says of every process that runs this binary, with the file's addresses.
    pub fn template(&self, mut engine: Engine) -> Engine {
        engine.relocate(self.bias.wrapping_neg());
        let jit = if self.binary.version.is_some_and(Version::has_jit) { Engine::JIT } else { 0 };
        let flags = engine.flags & !(Engine::INSPECTED | Engine::EMBEDDED) | jit;
        Engine { flags, hooks: 0, opcache: Default::default(), ..engine }
    }

    fn locate_threaded(&self, memory: &Memory, engine: &mut Engine) {
        // Resources are numbered from 1.
        let offset = |name| Some(u64::from(memory.get::<u32>(self.variable(name)?, 0u32)?.checked_sub(1)?) * 8);
        if let Some(sapi) = offset("sapi_globals_id") {
            engine.sapi = sapi;
            engine.flags |= Engine::HAS_SAPI;
        }
        engine.core = offset("core_globals_id").unwrap_or(0);
    }

    /// The address of `executor_globals` in each thread that has its own, by tid. `engine` is from [`Self::inspect`].
    /// `threads` gives the ids and pointers of those to look at, and is called only under ZTS.
    pub fn executors(
        &self,
        engine: &Engine,
        memory: &Memory,
        threads: impl FnOnce() -> Vec<(u32, u64)>,
    ) -> impl Iterator<Item = (u32, u64)> {
        let only = (!self.binary.threaded && engine.executor != 0).then_some((self.pid, engine.executor));
        let threads = if self.binary.threaded { threads() } else { Vec::new() };
        let locate =
            |(tid, pointer)| Some((tid, tsrm::search(memory, pointer, &self.binary.version?.layout())?.executor));
        only.into_iter().chain(threads.into_iter().filter_map(locate))
    }

    /// The address of one of PHP's C functions.
    pub fn function(&self, name: &str) -> Option<u64> {
        Some(self.binary.symbol(name)?.start.wrapping_add(self.bias))
    }
}
