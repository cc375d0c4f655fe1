//! The binaries that have been met. Each is read once, however many processes map it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;
use profiler_common::maps::FileKey;

use super::module::Module;
use super::symbols::private_file;
use crate::linux::mappings::mappings;
use crate::linux::memory::Memory;
use crate::php::key_of;

pub const VDSO: &str = "[vdso]";
const MAX_MODULES: usize = 4096;
const MAX_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct Catalog {
    /// `None` for a file that isn't a 64-bit ELF.
    modules: HashMap<FileKey, Option<Rc<Module>>>,
    vdso: Option<Rc<Module>>,
}

impl Catalog {
    pub fn get(&self, key: FileKey) -> Option<Rc<Module>> {
        self.modules.get(&key)?.clone()
    }

    pub fn add(&mut self, file: File, pid: u32, path: &Path) -> Option<Rc<Module>> {
        let key = key_of(&file.metadata().ok()?);
        self.modules.entry(key).or_insert_with(|| Module::new(file, pid, path).map(Rc::new)).clone()
    }

    /// Every 64-bit process has the same, so phpbpf's own serves.
    pub fn vdso(&mut self) -> Option<Rc<Module>> {
        if self.vdso.is_none() {
            let mut file = private_file()?;
            file.write_all(&own_vdso()?).ok()?;
            self.vdso = Module::new(file, std::process::id(), Path::new(VDSO)).map(Rc::new);
        }
        self.vdso.clone()
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.modules.values().flatten().chain(&self.vdso).map(|module| &**module)
    }

    pub fn is_large(&self) -> bool {
        self.modules.len() > MAX_MODULES || self.modules().map(Module::bytes).sum::<usize>() > MAX_BYTES
    }
}

pub fn own_vdso() -> Option<Vec<u8>> {
    let pid = std::process::id();
    let own = mappings(pid).ok()?.into_iter().find(|mapping| mapping.path == Path::new(VDSO))?.addresses;
    let mut image = vec![0; (own.end - own.start) as usize];
    Memory::open(pid).ok()?.read(own.start, &mut image)?;
    Some(image)
}
