//! Which code a process has at each address.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;
use profiler_common::native::SpaceKey;

use super::catalog::{Catalog, VDSO};
use super::module::Module;
use crate::linux::files::open_regular;
use crate::linux::mappings::{Mapping, mappings};

const MAX_SPACES: usize = 4096;
/// In one process.
const MAX_REGIONS: usize = 1024;
/// How many samples pass between checks on the catalog's size.
const CHECK_EVERY: u32 = 32;

#[derive(Default)]
pub struct AddressSpace {
    /// With `mm->start_code`. It is placed by that alone, which serves once the process has gone, and
    /// after `opcache.huge_code_pages` has replaced its mapping with a copy.
    executable: Option<(Rc<Module>, u64)>,
    /// In order.
    regions: Vec<Region>,
    /// The map was read while the process had this arrangement, or a later one.
    pub is_current: bool,
}

#[derive(Clone)]
struct Region {
    addresses: Range<u64>,
    /// With the region's offset in its file.
    module: Option<(Rc<Module>, u64)>,
    shared: bool,
}

pub enum CodeAddress<'a> {
    /// With the address that the file gives it.
    File(&'a Module, u64),
    /// Shared memory, which is where opcache's JIT puts its code.
    Jit,
    /// Other code with no file, such as a compiled regular expression.
    Generated,
}

impl AddressSpace {
    pub fn place(&self, address: u64) -> Option<CodeAddress<'_>> {
        if let Some((module, start)) = &self.executable
            && let Some(address) = module.past_start_code(address.wrapping_sub(*start))
        {
            return Some(CodeAddress::File(module, address));
        }
        let region = self.regions.get(self.regions.partition_point(|region| region.addresses.end <= address))?;
        let distance = address.checked_sub(region.addresses.start)?;
        Some(match &region.module {
            Some((module, offset)) => CodeAddress::File(module, module.at_offset(offset.checked_add(distance)?)?),
            None if region.shared => CodeAddress::Jit,
            None => CodeAddress::Generated,
        })
    }
}

#[derive(Default)]
pub struct AddressSpaces {
    pub catalog: Catalog,
    known: HashMap<SpaceKey, Rc<AddressSpace>>,
    /// The last that was read since each exec, by a key with no count of pages.
    latest: HashMap<SpaceKey, Rc<AddressSpace>>,
    samples: u32,
}

impl AddressSpaces {
    pub fn of(&mut self, pid: u32, key: SpaceKey) -> Rc<AddressSpace> {
        if let Some(space) = self.known.get(&key) {
            return Rc::clone(space);
        }
        let lineage = SpaceKey { executable_pages: 0, ..key };
        let earlier = self.latest.get(&lineage).map(|space| space.regions.clone()).unwrap_or_default();
        let read = self.read(pid, key);
        let executable = self.catalog.get(key.executable).map(|module| (module, key.start_code));
        let Some(mut regions) = read else {
            // This isn't kept, since a sibling may still be there to be read.
            return Rc::new(AddressSpace { executable, regions: earlier, is_current: false });
        };
        // PHP unloads its extensions as it ends, which may have been since the sample.
        let is_free = |old: &Region| {
            let next = regions.get(regions.partition_point(|new| new.addresses.end <= old.addresses.start));
            next.is_none_or(|new| new.addresses.start >= old.addresses.end)
        };
        let unloaded: Vec<_> = earlier.into_iter().filter(is_free).take(MAX_REGIONS).collect();
        regions.extend(unloaded);
        regions.sort_unstable_by_key(|region| region.addresses.start);
        let space = Rc::new(AddressSpace { executable, regions, is_current: true });
        self.known.insert(key, Rc::clone(&space));
        self.latest.insert(lineage, Rc::clone(&space));
        space
    }

    /// Keeps memory and descriptors bounded on a host where programs come and go. True if binaries were dropped.
    pub fn forget_if_large(&mut self) -> bool {
        self.samples = self.samples.wrapping_add(1);
        let large = self.samples.is_multiple_of(CHECK_EVERY) && self.catalog.is_large();
        if large {
            self.catalog = Catalog::default();
        }
        if large || self.known.len() > MAX_SPACES {
            self.known.clear();
            self.latest.clear();
        }
        large
    }

    /// `None` if the process has ended, or has become another program.
    fn read(&mut self, pid: u32, key: SpaceKey) -> Option<Vec<Region>> {
        let mut all = mappings(pid).ok()?;
        let stat = procfs::process::Process::new(pid as i32).and_then(|process| process.stat()).ok()?;
        if (stat.startcode, stat.arg_start) != (key.start_code, Some(key.arguments)) || key.start_code == 0 {
            return None;
        }
        let link = format!("/proc/{pid}/exe");
        self.catalog.add(open_regular(link.as_ref()).ok()?, pid, &fs::read_link(&link).ok()?);
        all.retain(|mapping| mapping.executable);
        Some(all.iter().take(MAX_REGIONS).filter_map(|mapping| self.region(pid, mapping)).collect())
    }

    fn region(&mut self, pid: u32, mapping: &Mapping) -> Option<Region> {
        let module = if mapping.path == Path::new(VDSO) {
            Some(self.catalog.vdso()?)
        } else if mapping.inode != 0 && !mapping.shared {
            Some(self.catalog.add(mapping.open(pid).ok()?, pid, &mapping.path)?)
        } else {
            None
        };
        let module = module.map(|module| (module, mapping.offset));
        Some(Region { addresses: mapping.addresses.clone(), module, shared: mapping.shared })
    }
}
