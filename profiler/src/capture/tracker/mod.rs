//! Tells the BPF programs which executables and processes are PHP, and where its state is.
//!
//! Once an executable is known, the programs adopt each process that runs it by themselves. User
//! space adds what only a running process can show: opcache, the JIT, a library's address.

pub mod hooks;
mod starting;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};
use profiler_common::maps::{Engine, FileKey, Opcache};

use self::hooks::Hooks;
use self::starting::Starting;
use crate::bpf::programs::{Plain, ProcessMaps};
use crate::linux::process;
use crate::linux::thread_pointers::thread_pointers;
use crate::linux::user::{GET_ACCESS, can_read_any_process};
use crate::model::Text;
use crate::php::{Binary, Finder, Hints, Overrides, PhpProcess, Refusal};
use crate::target::Target;
use crate::target::survey::{self, TargetProcess};

/// Where php-fpm is, when it isn't on PATH.
const SERVER_DIRECTORIES: [&str; 3] = ["/usr/sbin", "/usr/local/sbin", "/usr/lib/cgi-bin"];

/// `BPF_EXIST`
const ONLY_IF_PRESENT: u64 = 2;

pub struct ProcessTracker {
    tables: ProcessMaps,
    finder: Finder,
    /// While requests are counted.
    pub hooks: Option<Hooks>,
    /// The processes whose hooks have been closed, and that have yet to get new ones.
    unhooked: Vec<u32>,
    starting: Starting,
    /// What is known of each binary, by id, with the file's addresses; `None` once it is refused.
    templates: HashMap<u32, Option<Engine>>,
    /// What has been said of a binary, so that it is said once.
    said: HashSet<String>,
    /// The last refusal, for a capture that ends with nothing.
    pub refusal: Option<String>,
    /// A process that was looked at could be profiled. A filter may have left it out even so.
    pub has_met_php: bool,
}

impl ProcessTracker {
    pub fn new(tables: ProcessMaps, finder: Finder) -> Self {
        Self {
            tables,
            finder,
            hooks: None,
            unhooked: Vec::new(),
            starting: Starting::default(),
            templates: HashMap::default(),
            said: HashSet::default(),
            refusal: None,
            has_met_php: false,
        }
    }

    pub fn binary(&self, id: u32) -> Option<&Binary> {
        self.finder.binary(id).map(|binary| &**binary)
    }

    /// Follows these processes and their descendants. The kernel adds those born from now on.
    pub fn select_families(&mut self, roots: &[u32]) -> Result<()> {
        let mut selected = HashSet::default();
        // A process can fork after the list is read and before it is selected, so read until none is new.
        for _ in 0..4 {
            let before = selected.len();
            for pid in process::with_descendants(roots)? {
                if selected.insert(pid) {
                    self.select(pid)?;
                }
            }
            if selected.len() == before {
                break;
            }
        }
        Ok(())
    }

    pub fn select(&mut self, pid: u32) -> Result<()> {
        self.tables.selected.insert(pid, 1, 0).context("the target has too many processes; profile a part of it")
    }

    pub fn deselect(&mut self, pid: u32) {
        let _ = self.tables.selected.remove(&pid);
    }

    /// Stops the walking of a process that has this identity.
    pub fn ignore(&mut self, identity: u64) {
        let _ = self.tables.ignored.insert(identity, 1, 0);
    }

    /// Examines the PHP that is installed, so that a script's very first run is covered from its start.
    pub fn learn_installed(&mut self, command: Option<&Path>) {
        let path = env::var_os("PATH").unwrap_or_default();
        let directories: Vec<_> = env::split_paths(&path).chain(SERVER_DIRECTORIES.map(PathBuf::from)).collect();
        let entries = directories.iter().flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten());
        let installed = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"php"));
        for path in installed.map(|entry| entry.path()).chain(command.map(Path::to_owned)) {
            if let Ok((key, Some(id))) = self.finder.executable(&path) {
                self.publish(key, id);
            }
        }
    }

    /// Attaches to the processes that are running, and says how many can be profiled.
    pub fn attach(&mut self, target: &Target, members: &[TargetProcess]) -> Result<usize> {
        let accepted = members.iter().filter(|member| self.look_remotely(&member.php)).count();
        if accepted == 0
            && !target.pids.is_empty()
            && let Some(refusal) = &self.refusal
        {
            bail!("{refusal}");
        }
        Ok(accepted)
    }

    /// Under ZTS a thread pointer leads to the globals. One that the programs send comes too late for a
    /// wait that has begun, and for an idle server's next request.
    fn look_remotely(&mut self, php: &PhpProcess) -> bool {
        let pointers = if php.binary.threaded { thread_pointers(php.pid) } else { Vec::new() };
        pointers.into_iter().any(|pointer| self.look_at(php.pid, Some(pointer)) && self.engine(php.pid).is_some())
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

    /// A server that has just exec'd may have forked before it had hooks to pass on.
    pub fn hook_workers(&mut self, master: u32) {
        let has_hooks = |tables: &ProcessMaps, pid| tables.engines.get(&pid, 0).map(|engine| engine.0.hooks != 0).ok();
        if has_hooks(&self.tables, master) != Some(true) {
            if self.hooks.is_some() && self.find(master).is_some_and(|php| php.binary.sapi == "fpm") {
                self.starting.add(master);
            }
            return;
        }
        for worker in process::children(master) {
            if has_hooks(&self.tables, worker) == Some(false) {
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
            let member = self.find(worker).map(TargetProcess::of);
            let is_wanted = self.hooks.as_ref().zip(member).is_some_and(|(hooks, member)| hooks.wants(&member));
            if is_wanted && self.look_at(worker, None) {
                if let Some(master) = process::parent_of(worker) {
                    self.hook_workers(master);
                }
            }
        }
    }

    /// What the programs know of a process.
    pub fn engine(&self, pid: u32) -> Option<Engine> {
        self.tables.engines.get(&pid, 0).ok().map(|engine| engine.0).filter(|engine| engine.has(Engine::READY))
    }

    /// Takes out all breakpoints, for good.
    pub fn unhook(&mut self) {
        self.refusal = self.refusal.take().or(self.hooks.take().and_then(|hooks| hooks.refusal));
        // The programs must no longer wait for a hook to say that a request has ended.
        self.change_engines(|engine| (engine.response_end != 0).then_some(Engine { response_end: 0, ..engine }));
    }

    pub fn find(&mut self, pid: u32) -> Option<PhpProcess> {
        self.finder.process(pid).ok()?.1
    }

    pub fn members(&mut self, target: &Target) -> Vec<TargetProcess> {
        survey::survey(target, &mut self.finder).map(|survey| survey.members).unwrap_or_default()
    }

    /// Tells the programs what a process shows now, and gives that.
    pub fn examine(&mut self, pid: u32, hints: Hints) -> Option<Engine> {
        let before = process::stat(pid);
        let (executable, php) = self.finder.process(pid).ok()?;
        if php.as_ref().is_none_or(|php| php.embedded) {
            let _ = self.tables.binaries.insert(Plain(executable), Plain(Engine::default()), 0);
        }
        let Some(php) = php else {
            let _ = self.tables.engines.remove(&pid);
            return None;
        };
        let parent = before.as_ref().and_then(process::forked_from);
        let inherited = parent.and_then(|parent| self.engine(parent)).unwrap_or_default().opcache;
        let engine = self.inspect(&php, inherited, hints);
        if !php.embedded {
            self.publish(executable, php.id);
        }
        let (engine, before) = engine.zip(before)?;

        // Apache loads PHP again at a graceful restart, and it can land elsewhere.
        let hooked = self.engine(pid).filter(|hooked| hooked.hooks != 0);
        if let Some(moved) = hooked.filter(|hooked| engine.has(Engine::READY) && hooked.throw != engine.throw) {
            if let Some(hooks) = &mut self.hooks {
                hooks.close(moved.hooks);
            }
            self.note_closed(&[moved.hooks]);
        }

        // A thread that runs no PHP must not undo what one that does has shown.
        let current = self.tables.engines.get(&pid, 0).map_or(Engine::default(), |engine| engine.0);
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
        let known = self.tables.engines.get(&parent, 0).map_or(Engine::default(), |engine| engine.0);
        let is_news = engine.has(Engine::INSPECTED) && !known.has(Engine::INSPECTED);
        // Under --pid or a command, the programs take any process that has an engine to be selected.
        let is_followed = self.tables.selected.get(&parent, 0).is_ok() == self.tables.selected.get(&pid, 0).is_ok();
        if (is_news || to_hook.is_some() && known.hooks == 0) && is_followed && self.is_forked_from(&php, parent) {
            self.set_engine(
                parent,
                if known.has(Engine::INSPECTED) { known } else { engine },
                to_hook,
                before.startcode,
            );
        }
        Some(engine)
    }

    /// The process's engine: an empty one if its binary is refused, and `None` if it can't be read.
    fn inspect(&mut self, php: &PhpProcess, opcache: Opcache, hints: Hints) -> Option<Engine> {
        let known = match self.templates.get(&php.id) {
            Some(None) => return Some(Engine::default()),
            Some(&Some(known)) => Ok(known),
            None => php.binary.engine(php.id),
        };
        match known.and_then(|known| php.inspect(Engine { opcache, ..known }, hints)) {
            Ok(running) => {
                log::debug!("process {}: {:x?}", php.pid, running.engine);
                if php.binary.version.is_some_and(|version| !version.is_tested()) {
                    self.warn_once(format!("{} has a layout that no test has run against", php.binary.describe()));
                }
                // Where a library's thread-local storage is depends on its host.
                if !(php.embedded && php.binary.threaded) {
                    self.templates.insert(php.id, Some(php.template(running.engine)));
                }
                Some(running.engine)
            }
            Err(Refusal::Unreadable(error)) if error.kind() != std::io::ErrorKind::PermissionDenied => None,
            Err(refusal) => {
                let message = format!("can't profile {}: {refusal}", php.binary.describe());
                self.refusal = Some(message.clone());
                self.warn_once(message);
                if matches!(refusal, Refusal::Unreadable(_)) {
                    return None;
                }
                self.templates.insert(php.id, None);
                Some(Engine::default())
            }
        }
    }

    fn warn_once(&mut self, message: String) {
        if self.said.insert(message.clone()) {
            log::warn!("{message}");
        }
    }

    /// Lets the programs adopt the processes of a PHP executable.
    fn publish(&mut self, key: FileKey, id: u32) {
        let Some(binary) = self.finder.binary(id) else { return };
        let known = self.templates.get(&id).copied().unwrap_or_else(|| binary.engine(id).ok());
        let mut engine = known.unwrap_or_default();
        engine.relocate(binary.start_code.wrapping_neg());
        let _ = self.tables.binaries.insert(Plain(key), Plain(engine), 0);
    }

    /// If the process has exec'd or ended meanwhile, the hook that removes its entry has already run.
    fn set_engine(&mut self, pid: u32, mut engine: Engine, to_hook: Option<&TargetProcess>, start_code: u64) {
        let current = self.tables.engines.get(&pid, 0).map_or(Engine::default(), |current| current.0);
        engine.hooks = current.hooks;
        engine.collecting = current.collecting;
        engine.collections = current.collections;
        engine.response_end = current.response_end;
        engine.lacks_register = current.lacks_register;
        if let Some((hooks, member)) = self
            .hooks
            .as_mut()
            .zip(to_hook)
            .filter(|_| engine.hooks == 0 && engine.has(Engine::READY | Engine::PENDING))
        {
            hooks.sweep(|| self.tables.engines.iter().flatten().map(|(_, engine)| engine.0.hooks).collect());
            let closed = hooks.attach(pid, member, &mut engine);
            self.note_closed(&closed);
        }
        let _ = self.tables.engines.insert(pid, Plain(engine), 0);
        if process::stat(pid).is_none_or(|now| now.startcode != start_code) {
            let _ = self.tables.engines.remove(&pid);
        }
    }

    /// Has [`Self::look_at`] hook again the processes that held these sets of hooks.
    fn note_closed(&mut self, sets: &[u64]) {
        if sets.is_empty() {
            return;
        }
        let without_hooks =
            |engine: Engine| sets.contains(&engine.hooks).then_some(Engine { hooks: 0, response_end: 0, ..engine });
        let holders = self.change_engines(without_hooks);
        self.unhooked.extend(holders);
    }

    /// Replaces each engine for which `change` gives another, unless its process has gone meanwhile. Gives their pids.
    fn change_engines(&mut self, change: impl Fn(Engine) -> Option<Engine>) -> Vec<u32> {
        let engines = self.tables.engines.iter().flatten();
        let changed: Vec<_> = engines.filter_map(|(pid, Plain(engine))| Some((pid, change(engine)?))).collect();
        for &(pid, engine) in &changed {
            let _ = self.tables.engines.insert(pid, Plain(engine), ONLY_IF_PRESENT);
        }
        changed.into_iter().map(|(pid, _)| pid).collect()
    }

    /// The same binary at the same randomised address. A binary that isn't position-independent gives no such sign.
    fn is_forked_from(&mut self, child: &PhpProcess, parent: u32) -> bool {
        let same = |php: PhpProcess| (php.id, php.bias) == (child.id, child.bias) && php.bias != 0;
        self.finder.process(parent).is_ok_and(|(_, php)| php.is_some_and(same))
    }
}

/// The PHP processes that are in the target now. A `--pid` must have one.
pub fn find_members(target: &Target, overrides: Overrides) -> Result<(Finder, Vec<TargetProcess>)> {
    let mut finder = Finder::new(overrides);
    if !target.command.is_empty() {
        return Ok((finder, Vec::new()));
    }
    let survey = survey::survey(target, &mut finder)?;
    // A large pool is slow to survey, and the members of a lone pid have shown enough.
    for &pid in target.pids.iter().filter(|_| target.pids.len() > 1 || survey.members.is_empty()) {
        let family = survey::survey(&Target { pids: vec![pid], ..Target::default() }, &mut finder)?;
        if family.members.is_empty() && !family.denied.is_empty() {
            bail!("can't look into process {pid}; {GET_ACCESS}");
        } else if family.members.is_empty() {
            let name = Text::new(process::stat(pid).map(|stat| stat.comm).unwrap_or_default());
            bail!(
                "process {pid} ({name}) is not PHP, and has no PHP among its descendants; `phpbpf ps` lists the \
                 PHP processes, and --target-regex or --cgroup waits for ones to come"
            );
        }
    }
    if !survey.denied.is_empty() && !can_read_any_process() {
        log::warn!("other users' PHP may be missed or lack lines; {GET_ACCESS}");
    }
    Ok((finder, survey.members))
}
