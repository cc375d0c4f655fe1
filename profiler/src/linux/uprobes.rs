//! Attaches a set of uprobes to one process. Never to a file for all: a PHP that copies its code
//! to huge pages while a probe is in it copies the breakpoint too, and dies of it.
//!
//! Linux 6.6 can attach and detach a whole set at once. aya can't do that yet, and takes seconds to
//! detach probes one by one, so both ways are done here, with system calls.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::{fs, io};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd};
use perf_event_open_sys::bindings::perf_event_attr;
use serde::{Deserialize, Serialize};

use super::{bpf_syscall, perf};

/// In both `perf_event_attr.config` and a multi-uprobe link's flags.
const RETURN: u32 = 1;

/// Groups of probes. They stay until they are dropped, which can take seconds.
pub type Links = Vec<Vec<OwnedFd>>;

/// The probes for one process. Its descriptors are the programs for a call, a return and nothing, then each file.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeSet {
    /// The number of the kernel's uprobe event source, unless whole sets are attached.
    pub one_by_one: Option<u32>,
    pub files: Vec<Offsets>,
    /// Of every probe, in the process.
    pub addresses: Vec<u64>,
}

/// Where in a file the probes go.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offsets {
    pub calls: Vec<u64>,
    pub returns: Vec<u64>,
}

/// A set with its descriptors.
pub struct OpenSet {
    set: ProbeSet,
    on_call: OwnedFd,
    on_return: OwnedFd,
    on_nothing: OwnedFd,
    files: Vec<OwnedFd>,
}

impl OpenSet {
    pub fn new(set: ProbeSet, descriptors: Vec<OwnedFd>) -> io::Result<Self> {
        // The kernel passes fewer if this process may open no more.
        let too_few = || io::Error::from_raw_os_error(libc::EMFILE);
        let mut descriptors = descriptors.into_iter();
        let mut next = || descriptors.next().ok_or_else(too_few);
        let on_call = next()?;
        let on_return = next()?;
        let on_nothing = next()?;
        let files = set.files.iter().map(|_| next()).collect::<io::Result<_>>()?;
        Ok(Self { set, on_call, on_return, on_nothing, files })
    }

    pub fn detaches_quickly(&self) -> bool {
        self.set.one_by_one.is_none()
    }

    pub fn addresses(&self) -> Vec<u64> {
        self.set.addresses.clone()
    }

    /// After a failure too, `links` has what was attached.
    pub fn attach(&self, pid: u32, links: &mut Links) -> io::Result<()> {
        for (file, offsets) in self.files.iter().zip(&self.set.files) {
            self.attach_group(&self.on_call, file, &offsets.calls, 0, pid, links)?;
            self.attach_group(&self.on_return, file, &offsets.returns, RETURN, pid, links)?;
        }
        Ok(())
    }

    /// A child inherits its parent's breakpoints. Those of a set would go on trapping, to no purpose,
    /// until these links are dropped; the kernel removes the other kind by itself.
    pub fn cover_inherited(&self, child: u32) -> io::Result<Links> {
        let mut links = Links::new();
        for (file, offsets) in self.files.iter().zip(&self.set.files).filter(|_| self.detaches_quickly()) {
            let all: BTreeSet<u64> = offsets.calls.iter().chain(&offsets.returns).copied().collect();
            self.attach_group(&self.on_nothing, file, &Vec::from_iter(all), 0, child, &mut links)?;
        }
        Ok(links)
    }

    fn attach_group(
        &self,
        program: &OwnedFd,
        file: &OwnedFd,
        offsets: &[u64],
        flags: u32,
        pid: u32,
        links: &mut Links,
    ) -> io::Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let group = links.push_mut(Vec::new());
        let Some(source) = self.set.one_by_one else {
            group.push(link(program, &path, offsets, flags, pid)?);
            return Ok(());
        };
        for &offset in offsets {
            group.push(event(source, program, &path, offset, flags, pid)?);
        }
        Ok(())
    }
}

/// Whether a process has a uprobe's breakpoint at any of these addresses.
pub fn has_breakpoint(pid: u32, addresses: &[u64]) -> io::Result<bool> {
    // `int3`, or `brk #5`.
    let breakpoint: &[u8] = if cfg!(target_arch = "x86_64") { &[0xcc] } else { &[0xa0, 0x00, 0x20, 0xd4] };
    let memory = fs::File::open(format!("/proc/{pid}/mem"))?;
    for &address in addresses {
        let mut code = [0; 4];
        memory.read_exact_at(&mut code, address)?;
        if code.starts_with(breakpoint) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn event(source: u32, program: &OwnedFd, path: &CStr, offset: u64, flags: u32, pid: u32) -> io::Result<OwnedFd> {
    let mut attr = perf_event_attr { type_: source, config: flags.into(), ..Default::default() };
    attr.__bindgen_anon_3.uprobe_path = path.as_ptr().expose_provenance() as u64;
    attr.__bindgen_anon_4.probe_offset = offset;
    perf::run_program(perf::open(&mut attr, pid)?, program.as_raw_fd())
}

pub fn link(program: &OwnedFd, path: &CStr, offsets: &[u64], flags: u32, pid: u32) -> io::Result<OwnedFd> {
    bpf_syscall::create(bpf_cmd::BPF_LINK_CREATE, |attr| {
        // SAFETY: every member of the unions is plain integers.
        let (create, set) = unsafe {
            (&mut attr.link_create, &mut std::mem::zeroed::<bpf_attr>().link_create.__bindgen_anon_3.uprobe_multi)
        };
        set.path = path.as_ptr().expose_provenance() as u64;
        set.offsets = offsets.as_ptr().expose_provenance() as u64;
        set.cnt = offsets.len() as u32;
        set.flags = flags;
        set.pid = pid;
        create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        create.attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
        create.__bindgen_anon_3.uprobe_multi = *set;
    })
}
