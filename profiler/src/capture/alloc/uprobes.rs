//! Attaches a set of uprobes to one process. Never to a file for all: a PHP that copies its code
//! to huge pages while a probe is in it copies the breakpoint too, and dies of it.
//!
//! Linux 6.6 can attach and detach a whole set at once. aya can't do that yet, and takes seconds to
//! detach probes one by one, so both ways are done here, with system calls.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Map, MapData};
use aya_obj::Object;
use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_prog_type};
use perf_event_open_sys::bindings::perf_event_attr;

use crate::capture::programs::OBJECT;
use crate::capture::{bpf, perf};
use crate::php::allocator::{Baseline, Plan, Probes};

const PMU: &str = "/sys/bus/event_source/devices/uprobe/type";
/// In both `perf_event_attr.config` and a multi-uprobe link's flags.
const RETURN: u32 = 1;

pub struct Uprobes {
    usual: Programs,
    /// For a process that allocates on several threads, if the usual way would miss all but the first.
    for_threads: Option<Programs>,
}

struct Programs {
    /// The number of the kernel's uprobe event source, unless whole sets are attached.
    one_by_one: Option<u32>,
    on_call: OwnedFd,
    on_return: OwnedFd,
    on_nothing: OwnedFd,
}

/// Sets of probes. They stay until they are dropped, which can take seconds.
pub type Links = Vec<Vec<OwnedFd>>;

impl Uprobes {
    /// Loads the programs against the maps that `ebpf` has made, none of which may have been taken from it.
    pub fn load(ebpf: &Ebpf) -> Result<Self> {
        let object = relocated(ebpf)?;
        let one_by_one = || {
            let source = fs::read_to_string(PMU).ok().and_then(|number| number.trim().parse().ok());
            let source = source.context("this kernel has no uprobes; use one built with CONFIG_UPROBE_EVENTS=y")?;
            Programs::load(&object, Some(source))
        };
        let in_sets = Programs::load(&object, None)?;
        let looks_for_the_file = |pid| {
            let attempt = link(&in_sets.on_nothing, &c"/proc/self/fd/-".into(), &[0], 0, pid);
            attempt.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        if !looks_for_the_file(std::process::id()) {
            return Ok(Self { usual: one_by_one()?, for_threads: None });
        }
        // At first a set fired for one thread only. The fix, in 6.10 and backported, also rejects a negative pid.
        let for_threads = looks_for_the_file(u32::MAX).then(one_by_one).transpose()?;
        Ok(Self { usual: in_sets, for_threads })
    }

    pub fn detach_quickly(&self, any_thread: bool) -> bool {
        self.programs(any_thread).one_by_one.is_none()
    }

    pub fn attach(&self, pid: u32, plan: &Plan) -> io::Result<Links> {
        let (programs, mut links) = (self.programs(plan.any_thread), Links::new());
        for probes in &plan.files {
            let calls = probes.calls.iter().map(|&(address, _)| address);
            links.push(programs.attach_set(&programs.on_call, probes, calls, 0, pid)?);
            links.push(programs.attach_set(
                &programs.on_return,
                probes,
                probes.returns.iter().copied(),
                RETURN,
                pid,
            )?);
        }
        Ok(links)
    }

    /// A child inherits its parent's breakpoints. Those of a set would go on trapping, to no purpose,
    /// until these links are dropped; the kernel removes the other kind by itself.
    pub fn clear_inherited(&self, child: u32, plan: &Plan) -> io::Result<Links> {
        let files = plan.files.iter().filter(|_| self.detach_quickly(plan.any_thread));
        let sets = files.map(|probes| {
            let calls = probes.calls.iter().map(|&(address, _)| address);
            let all: BTreeSet<_> = calls.chain(probes.returns.iter().copied()).collect();
            self.usual.attach_set(&self.usual.on_nothing, probes, all, 0, child)
        });
        sets.collect()
    }

    fn programs(&self, any_thread: bool) -> &Programs {
        self.for_threads.as_ref().filter(|_| any_thread).unwrap_or(&self.usual)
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

/// The BPF object, pointing at the maps that have been made, and its BTF in the kernel.
fn relocated(ebpf: &Ebpf) -> Result<(Object, OwnedFd)> {
    let mut object = Object::parse(OBJECT)?;
    let btf = object.fixup_and_sanitize_btf(aya::features().btf().context("the kernel doesn't take BTF")?)?;
    let btf = btf.context("the BPF object has no BTF")?.to_bytes();
    let btf = bpf::create(bpf_cmd::BPF_BTF_LOAD, |attr| {
        attr.__bindgen_anon_7.btf = btf.as_ptr().expose_provenance() as u64;
        attr.__bindgen_anon_7.btf_size = btf.len() as u32;
    })?;
    let maps = std::mem::take(&mut object.maps);
    let loaded =
        maps.iter().filter_map(|(name, map)| Some((&**name, data(ebpf.map(name)?)?.fd().as_fd().as_raw_fd(), map)));
    let text = object.functions.keys().map(|&(section, _)| section).collect();
    object.relocate_maps(loaded, &text)?;
    object.relocate_calls(&text)?;
    object.sanitize_functions(aya::features());
    Ok((object, btf))
}

fn data(map: &Map) -> Option<&MapData> {
    match map {
        Map::Array(data) | Map::PerCpuArray(data) | Map::HashMap(data) | Map::LruHashMap(data) | Map::RingBuf(data) => {
            Some(data)
        }
        _ => None,
    }
}

impl Programs {
    fn load((object, btf): &(Object, OwnedFd), one_by_one: Option<u32>) -> Result<Self> {
        let attach_type = if one_by_one.is_some() { 0 } else { bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32 };
        let load = |name: &str| {
            let program = object.programs.get(name).with_context(|| format!("no {name} program"))?;
            let function = object.functions.get(&program.function_key()).context("a program has no code")?;
            let function_info = function.func_info.func_info_bytes();
            let loaded = bpf::create(bpf_cmd::BPF_PROG_LOAD, |attr| {
                // SAFETY: every member of the union is plain integers.
                let load = unsafe { &mut attr.__bindgen_anon_3 };
                (load.prog_type, load.expected_attach_type) = (bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32, attach_type);
                load.insns = function.instructions.as_ptr().expose_provenance() as u64;
                load.insn_cnt = function.instructions.len() as u32;
                load.license = program.license.as_ptr().expose_provenance() as u64;
                load.prog_btf_fd = btf.as_raw_fd() as u32;
                load.func_info = function_info.as_ptr().expose_provenance() as u64;
                (load.func_info_cnt, load.func_info_rec_size) =
                    (function.func_info.len() as u32, function.func_info_rec_size as u32);
                load.prog_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as _);
            });
            loaded.with_context(|| {
                format!("the kernel refused the {name} program; `phpbpf doctor` checks the usual causes")
            })
        };
        let program = |name| load(if Baseline::chosen() == Some(Baseline::Empty) { "on_nothing" } else { name });
        let (on_call, on_return) = (program("on_call")?, program("on_return")?);
        Ok(Self { one_by_one, on_call, on_return, on_nothing: load("on_nothing")? })
    }

    fn attach_set(
        &self,
        program: &OwnedFd,
        Probes { image, .. }: &Probes,
        addresses: impl IntoIterator<Item = u64>,
        flags: u32,
        pid: u32,
    ) -> io::Result<Vec<OwnedFd>> {
        let path = CString::new(format!("/proc/self/fd/{}", image.file.as_raw_fd()))?;
        let offsets: Vec<_> = addresses.into_iter().filter_map(|address| image.offset(address)).collect();
        match self.one_by_one {
            None if offsets.is_empty() => Ok(Vec::new()),
            None => Ok(vec![link(program, &path, &offsets, flags, pid)?]),
            Some(source) => offsets.iter().map(|&offset| event(source, program, &path, offset, flags, pid)).collect(),
        }
    }
}

fn event(source: u32, program: &OwnedFd, path: &CString, offset: u64, flags: u32, pid: u32) -> io::Result<OwnedFd> {
    let mut attr = perf_event_attr::default();
    (attr.type_, attr.size, attr.config) = (source, size_of::<perf_event_attr>() as u32, flags.into());
    attr.__bindgen_anon_3.uprobe_path = path.as_ptr().expose_provenance() as u64;
    attr.__bindgen_anon_4.probe_offset = offset;
    perf::run_program(perf::open(&mut attr, pid)?, program.as_raw_fd())
}

fn link(program: &OwnedFd, path: &CString, offsets: &[u64], flags: u32, pid: u32) -> io::Result<OwnedFd> {
    bpf::create(bpf_cmd::BPF_LINK_CREATE, |attr| {
        // SAFETY: every member of the unions is plain integers.
        let (create, set) = unsafe {
            (&mut attr.link_create, &mut std::mem::zeroed::<bpf_attr>().link_create.__bindgen_anon_3.uprobe_multi)
        };
        set.path = path.as_ptr().expose_provenance() as u64;
        set.offsets = offsets.as_ptr().expose_provenance() as u64;
        (set.cnt, set.flags, set.pid) = (offsets.len() as u32, flags, pid);
        create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        create.attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
        create.__bindgen_anon_3.uprobe_multi = *set;
    })
}
