//! Where to put uprobes so as to see every call of an allocator.

#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
mod arch;

mod code;
mod instruction;
mod libc;
mod messages;
mod probes;
mod zend;

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::probes::{Action, MmHeapLayout, Probe};

pub use self::messages::{Message, find_message};
use self::probes::{FileProbes, PAST_BREAKPOINT, Untraceable, exported};
use super::PhpProcess;
use super::image::{FileCode, Image};
use crate::linux::mappings::{Mapping, mappings};
use crate::linux::memory::Memory;

/// All the probes for one process.
#[derive(Default)]
pub struct ProbePlan {
    pub files: Vec<Arc<FileProbes>>,
    /// At the process's addresses.
    pub calls: Vec<(u64, Probe)>,
    returns: Vec<u64>,
    pub heap: MmHeapLayout,
    /// Threads other than the main one may call the allocator.
    pub any_thread: bool,
}

impl ProbePlan {
    /// Of every probe, in the process.
    pub fn addresses(&self) -> Vec<u64> {
        self.calls.iter().map(|&(address, _)| address).chain(self.returns.iter().copied()).collect()
    }
}

/// Works out each file's probes once.
pub struct ProbePlanner {
    malloc: bool,
    probes_by_binary: HashMap<u32, Arc<FileProbes>>,
}

impl ProbePlanner {
    /// For libc's allocator if `malloc`, and otherwise for PHP's.
    pub fn new(malloc: bool) -> Self {
        Self { malloc, probes_by_binary: HashMap::default() }
    }

    /// Whether PHP's `module_initialized` is set. By then opcache has copied any code that it is going to.
    pub fn has_started(&mut self, php: &PhpProcess) -> Option<bool> {
        let image = &self.in_php(php, &FileCode::of(php.pid).ok()?).ok()?.0.image;
        let getter = image.symbol(HAS_STARTED)?;
        let flag = arch::first_global(&image.code(getter, 32), getter)?;
        Some(Memory::open(php.pid).ok()?.get::<u8>(flag.wrapping_add(php.bias), 0u32)? == 1)
    }

    pub fn plan(&mut self, php: &PhpProcess) -> Result<ProbePlan, Untraceable> {
        let code = FileCode::of(php.pid)?;
        let mut parts = vec![self.in_php(php, &code)?];
        if self.malloc {
            let (probes, part) = libc::probes(php.pid, &code)?;
            parts.push((Arc::new(probes), part));
        }
        let any_thread = self.malloc || php.binary.threaded || php.embedded;
        let mut plan = ProbePlan { heap: parts[0].0.heap, any_thread, ..ProbePlan::default() };
        for (probes, part) in parts {
            let live = |address| probes.image.offset(address).and_then(|offset| code.address(part, offset));
            let live = |address| live(address).ok_or(Untraceable::Remapped);
            for &(address, probe) in &probes.calls {
                plan.calls.push((live(address)?, probe));
            }
            for &address in &probes.returns {
                plan.returns.push(live(address)?);
            }
            plan.files.push(probes);
        }
        Ok(plan)
    }

    fn in_php<'a>(
        &mut self,
        php: &PhpProcess,
        code: &'a FileCode,
    ) -> Result<(Arc<FileProbes>, &'a Mapping), Untraceable> {
        let start = php.binary.start_code.wrapping_add(php.bias);
        // If all of its code has been moved, the next code in memory is another file's.
        let mappings = mappings(php.pid)?;
        let header =
            mappings.iter().rfind(|part| part.addresses.start <= start && part.offset == 0 && part.is_of_file());
        let is_php = |part: &&Mapping| header.is_some_and(|header| header.inode == part.inode);
        let part = code.0.iter().find(|part| part.addresses.end > start).filter(is_php).ok_or(Untraceable::Remapped)?;
        if let Some(probes) = self.probes_by_binary.get(&php.id) {
            return Ok((Arc::clone(probes), part));
        }
        let prefixes = ["_emalloc", "_efree", "_erealloc", "zend_mm_shutdown", "zend_memory_usage", "php_request_s"];
        let wanted = |name: &str| {
            [HAS_STARTED, SEND_HEADERS].contains(&name) || prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        let image = Image::new(part.open(php.pid)?, wanted)?;
        let mut probes = FileProbes { image, calls: Vec::new(), returns: Vec::new(), heap: MmHeapLayout::default() };
        if !self.malloc {
            zend::add_probes(&mut probes)?;
        }
        for (name, offset, action) in [
            (REQUEST_START, PAST_BREAKPOINT, Action::RequestStart),
            ("php_request_shutdown", 0, Action::RequestEnd),
            (SEND_HEADERS, PAST_BREAKPOINT, Action::Headers),
            ("zend_memory_usage", 0, Action::Mark),
        ] {
            probes.calls.push((exported(&probes.image, name)?.wrapping_add(offset), Probe::new(action)));
        }
        let probes = Arc::new(probes);
        self.probes_by_binary.insert(php.id, Arc::clone(&probes));
        Ok((probes, part))
    }
}

/// Runs each decoder on `code`, as if it were loaded where `place` says.
#[cfg(any(fuzzing, test))]
pub fn decode_everything(code: std::fs::File, place: u8) {
    let start = u64::from_le_bytes([place; 8]);
    let image = Image::raw(code, start);
    code::heap_check(&image, start);
    code::field_read(&image, start, 8);
    arch::first_global(&image.code(start, 32), start);
    find_message(&image, &image.segments().collect::<Vec<_>>(), "%z");
}

const REQUEST_START: &str = "php_request_startup";
const HAS_STARTED: &str = "php_get_module_initialized";
const SEND_HEADERS: &str = "sapi_send_headers";
