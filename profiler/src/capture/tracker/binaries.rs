//! What is known of each executable, and the map from which the programs adopt the processes that run it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use aya::maps::MapData;
use foldhash::{HashMap, HashSet};
use profiler_common::maps::{Engine, FileKey, Opcache};

use crate::bpf::programs::{Plain, Programs};
use crate::php::{Binary, Finder, Hints, PhpProcess, Refusal};
use crate::target::Target;
use crate::target::survey::{self, TargetProcess};

/// Where php-fpm is, when it isn't on PATH.
const SERVER_DIRECTORIES: [&str; 3] = ["/usr/sbin", "/usr/local/sbin", "/usr/lib/cgi-bin"];

pub struct Binaries {
    map: aya::maps::HashMap<MapData, Plain<FileKey>, Plain<Engine>>,
    finder: Finder,
    /// What is known of each binary, by id, with the file's addresses; `None` once it is refused.
    templates: HashMap<u32, Option<Engine>>,
    /// What has been said of a binary, so that it is said once.
    said: HashSet<String>,
    /// The last refusal, for a capture that ends with nothing.
    pub refusal: Option<String>,
}

impl Binaries {
    pub fn new(programs: &mut Programs, finder: Finder) -> Result<Self> {
        let map = programs.take_map("BINARIES")?;
        Ok(Self { map, finder, templates: HashMap::default(), said: HashSet::default(), refusal: None })
    }

    /// The process's executable and its PHP. If that executable isn't PHP, the programs are told so.
    pub fn examine(&mut self, pid: u32) -> Option<(FileKey, Option<PhpProcess>)> {
        let (executable, php) = self.finder.process(pid).ok()?;
        if php.as_ref().is_none_or(|php| php.embedded) {
            let _ = self.map.insert(Plain(executable), Plain(Engine::default()), 0);
        }
        Some((executable, php))
    }

    pub fn get(&self, id: u32) -> Option<&Binary> {
        self.finder.binary(id).map(|binary| &**binary)
    }

    /// Examines the PHP that is installed or that `command` names, so that a script's very first run is covered from
    /// its start. A wrapper, such as `env` or `sudo`, has PHP among its arguments.
    pub fn learn_installed(&mut self, command: &[OsString]) {
        let path = env::var_os("PATH").unwrap_or_default();
        let directories: Vec<_> = env::split_paths(&path).chain(SERVER_DIRECTORIES.map(PathBuf::from)).collect();
        let entries = directories.iter().flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten());
        let mut words = command.iter().map(PathBuf::from);
        let program = words.next();
        let is_named_php = |path: &PathBuf| path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"php");
        for path in entries.map(|entry| entry.path()).chain(words).filter(is_named_php).chain(program) {
            if let Ok((key, Some(id))) = self.finder.executable(&path) {
                self.publish(key, id);
            }
        }
    }

    pub fn find(&mut self, pid: u32) -> Option<PhpProcess> {
        self.finder.process(pid).ok()?.1
    }

    pub fn survey(&mut self, target: &Target) -> Vec<TargetProcess> {
        survey::survey(target, &mut self.finder).map(|survey| survey.members).unwrap_or_default()
    }

    /// The process's engine: an empty one if its binary is refused, and `None` if it can't be read.
    pub fn inspect(&mut self, php: &PhpProcess, opcache: Opcache, hints: Hints) -> Option<Engine> {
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
    pub fn publish(&mut self, key: FileKey, id: u32) {
        let Some(binary) = self.finder.binary(id) else { return };
        let known = self.templates.get(&id).copied().unwrap_or_else(|| binary.engine(id).ok());
        let mut engine = known.unwrap_or_default();
        engine.relocate(binary.start_code.wrapping_neg());
        let _ = self.map.insert(Plain(key), Plain(engine), 0);
    }
}
