//! Finds the PHP in a process. Each file is examined once.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{self};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::maps::FileKey;

use super::{Binary, CopiedVariables, HostExecutable, Overrides};
use crate::linux::files::open_regular;
use crate::linux::mappings::mappings;
use crate::linux::process::{process_stat, stat};
use crate::linux::user::{GET_ACCESS, can_read_any_process};
use crate::model::Text;

/// What is remembered of files that aren't PHP is dropped at this many, for hosts that build programs all day.
const MAX_REMEMBERED: usize = 50_000;
const MAX_UNINSPECTABLE: usize = 100;
/// A process with one of these in its name is likely to run PHP.
const USUAL_NAMES: [&str; 3] = ["php", "apache2", "httpd"];

#[derive(Debug, Default)]
pub struct Finder {
    overrides: Overrides,
    binaries: Vec<Rc<Binary>>,
    ids: HashMap<FileKey, u32>,
    other_executables: HashSet<FileKey>,
    other_libraries: HashSet<(u64, PathBuf)>,
    /// Of the executables that have loaded PHP.
    hosts: HashMap<FileKey, Arc<CopiedVariables>>,
    /// What seems to be PHP and can't be looked into, in words. Each is a warning too, unless it is quiet.
    pub uninspectable: BTreeSet<String>,
    is_quiet: bool,
}

/// A PHP binary as one process has it loaded.
#[derive(Clone, Debug)]
pub struct PhpProcess {
    pub pid: u32,
    pub binary: Rc<Binary>,
    /// See [`Finder::binary`].
    pub id: u32,
    /// What has been added to the binary's addresses.
    pub bias: u64,
    /// The binary is not the process's executable.
    pub embedded: bool,
    /// The executable, if it is another file.
    pub host: Option<HostExecutable>,
}

impl PhpProcess {
    /// Opens the very file that the process has loaded.
    pub fn open_binary(&self) -> io::Result<File> {
        // Its code may have been moved to huge pages, but not its data.
        let data = self.binary.writable.first().map_or(0, |data| data.start).wrapping_add(self.bias);
        let mapping = mappings(self.pid)?.into_iter().find(|mapping| mapping.addresses.contains(&data));
        mapping.ok_or(io::ErrorKind::NotFound)?.open(self.pid)
    }

    /// The address in the process of one of the variables that [`Binary::symbol`] knows.
    pub fn variable(&self, name: &str) -> Option<u64> {
        let own = self.binary.symbol(name)?.start.wrapping_add(self.bias);
        Some(self.host.as_ref().and_then(|host| host.variable(name)).unwrap_or(own))
    }
}

impl Finder {
    pub fn new(overrides: Overrides) -> Self {
        Self { overrides, ..Self::default() }
    }

    pub fn quiet() -> Self {
        Self { is_quiet: true, ..Self::default() }
    }

    pub fn binary(&self, id: u32) -> Option<&Rc<Binary>> {
        self.binaries.get(id as usize)
    }

    /// Identifies an executable, and gives its id if it is PHP.
    pub fn executable(&mut self, path: &Path) -> io::Result<(FileKey, Option<u32>)> {
        let key = key_of(&fs::metadata(path)?);
        if self.ids.contains_key(&key) || self.other_executables.contains(&key) {
            return Ok((key, self.ids.get(&key).copied()));
        }
        // The key is taken again from the open file, in case the process has just exec'd another.
        let file = open_regular(path)?;
        let name = fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)))?;
        let (key, id) = self.examine(&file, &name, true)?;
        if id.is_none() {
            remember(&mut self.other_executables, key);
        }
        Ok((key, id))
    }

    /// The process's executable, and its PHP if it has one there or in a library.
    pub fn process(&mut self, pid: u32) -> io::Result<(FileKey, Option<PhpProcess>)> {
        let found = self.look_into(pid);
        // Without the capabilities, each command says once that other users' PHP is out of reach.
        if let Err(error) = &found
            && error.kind() == io::ErrorKind::PermissionDenied
            && can_read_any_process()
            && let Some(stat) = stat(pid).filter(|stat| USUAL_NAMES.iter().any(|name| stat.comm.contains(name)))
        {
            self.note_uninspectable(format!("can't look into {}; {GET_ACCESS}", Text::new(stat.comm)));
        }
        found
    }

    fn look_into(&mut self, pid: u32) -> io::Result<(FileKey, Option<PhpProcess>)> {
        let (key, id) = self.executable(format!("/proc/{pid}/exe").as_ref())?;
        let Some(id) = id else { return Ok((key, self.library(pid, key)?)) };
        let binary = Rc::clone(&self.binaries[id as usize]);
        let bias = process_stat(pid)?.startcode.wrapping_sub(binary.start_code);
        Ok((key, Some(PhpProcess { pid, binary, id, bias, embedded: false, host: None })))
    }

    /// mod_php, libphp.so, or a PHP executable that was started through ld.so.
    fn library(&mut self, pid: u32, executable: FileKey) -> io::Result<Option<PhpProcess>> {
        let mappings = mappings(pid)?;
        let mut unopened = None;
        for code in mappings.iter().filter(|mapping| mapping.executable && mapping.inode != 0 && !mapping.shared) {
            let name = (code.inode, code.path.clone());
            if self.other_libraries.contains(&name) {
                continue;
            }
            let file = match code.open(pid) {
                Ok(file) => file,
                Err(error) => {
                    unopened = unopened.or(is_named_php(&code.path).then_some((&code.path, error)));
                    continue;
                }
            };
            let Some(id) = self.examine(&file, &code.path, false)?.1 else {
                remember(&mut self.other_libraries, name);
                continue;
            };
            let first = mappings.iter().rfind(|other| {
                other.inode == code.inode && other.offset == 0 && other.addresses.start <= code.addresses.start
            });
            let binary = Rc::clone(&self.binaries[id as usize]);
            let bias = first.map(|first| first.addresses.start.wrapping_sub(binary.base));
            let host = self.host(pid, executable);
            return Ok(bias.map(|bias| PhpProcess { pid, binary, id, bias, embedded: true, host }));
        }
        // A process that is ending has no files left.
        if let Some((path, error)) = unopened.filter(|_| stat(pid).is_some_and(|stat| stat.vsize != 0)) {
            let path = Text::new(path.as_os_str().as_encoded_bytes());
            self.note_uninspectable(match path.strip_suffix(" (deleted)") {
                Some(path) => format!(
                    "can't profile {path}, which has been replaced; restart its server, or give phpbpf CAP_SYS_ADMIN"
                ),
                None => format!("can't profile {path}, which can't be opened ({error}); {GET_ACCESS}"),
            });
        }
        Ok(None)
    }

    fn note_uninspectable(&mut self, message: String) {
        if self.uninspectable.len() < MAX_UNINSPECTABLE && self.uninspectable.insert(message.clone()) && !self.is_quiet
        {
            log::warn!("{message}");
        }
    }

    fn host(&mut self, pid: u32, executable: FileKey) -> Option<HostExecutable> {
        if let Entry::Vacant(unknown) = self.hosts.entry(executable) {
            let copies = CopiedVariables::of(&open_regular(format!("/proc/{pid}/exe").as_ref()).ok()?)?;
            unknown.insert(Arc::new(copies));
        }
        let copies = Arc::clone(self.hosts.get(&executable)?);
        Some(HostExecutable { bias: process_stat(pid).ok()?.startcode.wrapping_sub(copies.start_code), copies })
    }

    fn examine(&mut self, file: &File, path: &Path, is_executable: bool) -> io::Result<(FileKey, Option<u32>)> {
        let key = key_of(&file.metadata()?);
        if !self.ids.contains_key(&key)
            && let Some(binary) = Binary::examine(file, path, is_executable, &self.overrides)
        {
            log::debug!("{:?} is PHP {} ({})", binary.path, binary.release, binary.sapi);
            self.ids.insert(key, self.binaries.len() as u32);
            self.binaries.push(Rc::new(binary));
        }
        Ok((key, self.ids.get(&key).copied()))
    }
}

fn is_named_php(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().as_encoded_bytes();
    [&b"libphp"[..], b"mod_php", b"php"].iter().any(|start| name.starts_with(start))
}

pub fn key_of(metadata: &fs::Metadata) -> FileKey {
    FileKey { inode: metadata.ino(), size: metadata.len(), mtime: metadata.mtime() }
}

fn remember<T: Eq + std::hash::Hash>(set: &mut HashSet<T>, value: T) {
    if set.len() >= MAX_REMEMBERED {
        set.clear();
    }
    set.insert(value);
}
