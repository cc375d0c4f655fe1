//! Tells the BPF programs which executables and processes are PHP, and where its state is.
//!
//! Once an executable is known, the programs adopt each process that runs it by themselves. User
//! space adds what only a running process can show: opcache, the JIT, a library's address.

mod binaries;
mod engines;
pub mod hooks;
mod selected;
mod starting;

use std::time::Duration;

use anyhow::{Result, bail};
use foldhash::HashSet;
use procfs::process::Stat;
use profiler_common::maps::{Engine, FileKey};
use profiler_common::wire::Notice;

use self::binaries::Binaries;
use self::engines::Engines;
use self::hooks::Hooks;
use self::selected::Selected;
use self::starting::Starting;
use crate::bpf::programs::Programs;
use crate::linux::process;
use crate::linux::thread_pointers::thread_pointers;
use crate::model::Losses;
use crate::php::{Finder, Hints, PhpProcess};
use crate::target::Target;
use crate::target::survey::TargetProcess;

/// How often a process that keeps exec'ing is looked at. The programs tell of its last exec themselves.
const LOOKS: usize = 3;

pub struct ProcessTracker {
    pub binaries: Binaries,
    pub engines: Engines,
    pub selected: Selected,
    /// While a source needs breakpoints.
    pub hooks: Option<Hooks>,
    /// The processes whose hooks have been closed, and that have yet to get new ones.
    unhooked: Vec<u32>,
    starting: Starting,
    /// A process that was looked at could be profiled. A filter may have left it out even so.
    pub has_met_php: bool,
}

impl ProcessTracker {
    pub fn new(programs: &mut Programs, finder: Finder, hooks: Option<Hooks>) -> Result<Self> {
        Ok(Self {
            binaries: Binaries::new(programs, finder)?,
            engines: Engines(programs.take_map("ENGINES")?),
            selected: Selected::new(programs)?,
            hooks,
            unhooked: Vec::new(),
            starting: Starting::default(),
            has_met_php: false,
        })
    }

    /// Attaches to the processes that are running, and says how many can be profiled.
    pub fn attach(&mut self, target: &Target, members: &[TargetProcess]) -> Result<usize> {
        let accepted = members.iter().filter(|member| self.look_remotely(&member.php)).count();
        if accepted == 0
            && !target.pids.is_empty()
            && let Some(refusal) = &self.binaries.refusal
        {
            bail!("{refusal}");
        }
        Ok(accepted)
    }

    /// Under ZTS a thread pointer leads to the globals. One that the programs send comes too late for a
    /// wait that has begun, and for an idle server's next request.
    fn look_remotely(&mut self, php: &PhpProcess) -> bool {
        let pointers = if php.binary.threaded { thread_pointers(php.pid) } else { Vec::new() };
        pointers
            .into_iter()
            .any(|(_, pointer)| self.look_at(php.pid, Some(pointer)) && self.engines.ready(php.pid).is_some())
            || self.look_at(php.pid, None)
    }

    /// Examines a process, at the start or because the programs ask. False unless it can be profiled.
    pub fn look_at(&mut self, pid: u32, thread_pointer: Option<u64>) -> bool {
        let engine = self.examine(pid, Hints { thread_pointer, started: false });
        // Hooking one can close the hooks of others, so each gets a single turn.
        let mut seen = HashSet::default();
        while let Some(other) = self.unhooked.pop() {
            if seen.insert(other) {
                self.examine(other, Hints::default());
            }
        }
        let is_php = engine.is_some_and(|engine| engine.has(Engine::READY | Engine::PENDING));
        self.has_met_php |= is_php;
        is_php
    }

    pub fn on_notice(&mut self, &Notice { pid, thread_pointer, .. }: &Notice) {
        self.look_at(pid, Some(thread_pointer).filter(|&pointer| pointer != 0));
        if thread_pointer == 0 {
            self.hook_workers(pid);
        }
    }

    /// A server that has just exec'd may have forked before it had hooks to pass on.
    fn hook_workers(&mut self, master: u32) {
        let has_hooks = |engines: &Engines, pid| engines.get(pid).map(|engine| engine.hooks != 0);
        if has_hooks(&self.engines, master) != Some(true) {
            if self.hooks.is_some() && self.binaries.find(master).is_some_and(|php| php.binary.sapi == "fpm") {
                self.starting.add(master);
            }
            return;
        }
        for worker in process::children(master) {
            if has_hooks(&self.engines, worker) == Some(false) {
                self.look_at(worker, None);
            }
        }
        log::debug!("process {master} and its workers have hooks");
    }

    /// How soon [`Self::hook_new_servers`] has more to do.
    pub fn next_look(&self) -> Option<Duration> {
        (!self.starting.is_empty()).then_some(Starting::INTERVAL)
    }

    /// Hooks each php-fpm that has just started, once it has a worker in the target.
    pub fn hook_new_servers(&mut self) {
        for worker in self.starting.new_workers() {
            let member = self.binaries.find(worker).map(TargetProcess::of);
            let is_wanted = self.hooks.as_ref().zip(member).is_some_and(|(hooks, member)| hooks.wants(&member));
            if is_wanted
                && self.look_at(worker, None)
                && let Some(master) = process::parent_of(worker)
            {
                self.hook_workers(master);
            }
        }
    }

    /// Adds what the hooks have missed since the last call.
    pub fn count_losses(&mut self, losses: &mut Losses) {
        if let Some(hooks) = &mut self.hooks {
            std::mem::take(&mut hooks.losses).iter().for_each(|(loss, n)| losses.add(loss, n));
        }
    }

    /// Takes out all breakpoints, for good.
    pub fn unhook(&mut self, losses: &mut Losses) {
        self.count_losses(losses);
        let refusal = self.hooks.take().and_then(|hooks| hooks.refusal);
        self.binaries.refusal = self.binaries.refusal.take().or(refusal);
        // The programs must no longer wait for a hook to say that a request has ended.
        self.engines.change(|engine| (engine.headers != 0).then_some(Engine { headers: 0, ..engine }));
    }

    /// Tells the programs what a process shows now, and gives that.
    pub fn examine(&mut self, pid: u32, hints: Hints) -> Option<Engine> {
        let had_engine = self.engines.get(pid).is_some();
        let (before, executable, php) = (0..LOOKS).find_map(|_| self.look_between_execs(pid))?;
        let Some(php) = php else {
            // A newer entry is that of a PHP which the process has just become.
            if had_engine {
                self.engines.remove(pid);
            }
            return None;
        };
        let parent = process::forked_from(&before);
        let inherited = parent.and_then(|parent| self.engines.ready(parent)).unwrap_or_default().opcache;
        let engine = self.binaries.inspect(&php, inherited, hints);
        if !php.embedded {
            self.binaries.publish(executable, php.id);
        }
        let engine = engine?;

        // Apache loads PHP again at a graceful restart, and it can land elsewhere.
        let hooked = self.engines.ready(pid).filter(|hooked| hooked.hooks != 0);
        if let Some(moved) = hooked.filter(|hooked| engine.has(Engine::READY) && hooked.throw != engine.throw) {
            if let Some(hooks) = &mut self.hooks {
                hooks.close(moved.hooks);
            }
            self.note_closed(&[moved.hooks]);
        }

        // A thread that runs no PHP must not undo what one that does has shown.
        let current = self.engines.get(pid).unwrap_or_default();
        let best = if !engine.has(Engine::INSPECTED) && php.binary.threaded && current.has(Engine::INSPECTED) {
            current
        } else {
            engine
        };
        let hooks = self.hooks.as_ref().filter(|_| current.hooks == 0);
        let member = hooks.and_then(|hooks| Some(TargetProcess::of(php.clone())).filter(|member| hooks.wants(member)));
        let to_hook = member.as_ref();
        self.set_engine(pid, best, to_hook, before.startcode);
        if engine.has(Engine::INSPECTED) && !current.has(Engine::INSPECTED) {
            let opcache = if engine.opcache.size == 0 { "without opcache" } else { "with opcache" };
            let jit = if engine.has(Engine::JIT) { " and a JIT buffer" } else { "" };
            log::debug!("process {pid} runs {opcache}{jit}: {}", php.binary.describe());
        }
        // A server's master runs no script, so it is never inspected itself; its later workers inherit this.
        let parent = before.ppid as u32;
        let known = self.engines.get(parent).unwrap_or_default();
        let is_news = engine.has(Engine::INSPECTED) && !known.has(Engine::INSPECTED);
        // Under --pid or a command, the programs take any process that has an engine to be selected.
        let is_followed = self.selected.has(parent) == self.selected.has(pid);
        if (is_news || to_hook.is_some() && known.hooks == 0) && is_followed && self.is_forked_from(&php, parent) {
            let best = if known.has(Engine::INSPECTED) { known } else { engine };
            self.set_engine(parent, best, to_hook, before.startcode);
        }
        Some(engine)
    }

    /// `None` if the process execs meanwhile, since the look has then seen parts of two programs.
    fn look_between_execs(&mut self, pid: u32) -> Option<(Stat, FileKey, Option<PhpProcess>)> {
        // In the middle of an exec, the new executable has no address yet.
        let before = process::stat(pid).filter(|stat| stat.startcode != 0)?;
        let (executable, php) = self.binaries.examine(pid)?;
        (process::stat(pid)?.startcode == before.startcode).then_some((before, executable, php))
    }

    /// If the process has exec'd or ended meanwhile, the hook that removes its entry has already run.
    fn set_engine(&mut self, pid: u32, mut engine: Engine, to_hook: Option<&TargetProcess>, start_code: u64) {
        let current = self.engines.get(pid).unwrap_or_default();
        engine.hooks = current.hooks;
        engine.collecting = current.collecting;
        engine.collections = current.collections;
        engine.headers = current.headers;
        engine.worker_end = current.worker_end;
        engine.job_watches = current.job_watches;
        engine.lacks_register = current.lacks_register;
        if let Some((hooks, member)) = self
            .hooks
            .as_mut()
            .zip(to_hook)
            .filter(|_| engine.hooks == 0 && engine.has(Engine::READY | Engine::PENDING))
        {
            hooks.sweep(|| self.engines.all(|engine| engine.hooks));
            let closed = hooks.attach(pid, member, &mut engine);
            self.note_closed(&closed);
        }
        self.engines.set(pid, engine);
        if process::stat(pid).is_none_or(|now| now.startcode != start_code) {
            self.engines.remove(pid);
        }
    }

    /// Has [`Self::look_at`] hook again the processes that held these sets of hooks.
    fn note_closed(&mut self, sets: &[u64]) {
        if sets.is_empty() {
            return;
        }
        let without_hooks =
            |engine: Engine| sets.contains(&engine.hooks).then_some(Engine { hooks: 0, headers: 0, ..engine });
        let holders = self.engines.change(without_hooks);
        self.unhooked.extend(holders);
    }

    /// The same binary at the same randomised address. A binary that isn't position-independent gives no such sign.
    fn is_forked_from(&mut self, child: &PhpProcess, parent: u32) -> bool {
        let same = |php: PhpProcess| (php.id, php.bias) == (child.id, child.bias) && php.bias != 0;
        self.binaries.find(parent).is_some_and(same)
    }
}
