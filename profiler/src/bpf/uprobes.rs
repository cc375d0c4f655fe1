//! Loads the uprobe programs, for whichever way of [attaching](crate::linux::uprobes) this kernel has.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::{fs, io};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Map, MapData};
use aya_obj::Object;
use aya_obj::generated::{bpf_attach_type, bpf_cmd, bpf_prog_type};

use crate::linux::bpf_syscall;
use crate::linux::uprobes::link;

const PMU: &str = "/sys/bus/event_source/devices/uprobe/type";

pub struct UprobePrograms {
    usual: ProbePrograms,
    /// For a process that allocates on several threads, if the usual way would miss all but the first.
    for_threads: Option<ProbePrograms>,
}

pub struct ProbePrograms {
    /// The number of the kernel's uprobe event source, unless whole sets are attached.
    pub one_by_one: Option<u32>,
    pub on_call: OwnedFd,
    pub on_return: OwnedFd,
    pub on_nothing: OwnedFd,
}

impl UprobePrograms {
    /// Loads the programs against the maps that `ebpf` has made, none of which may have been taken from it.
    pub fn load(object: &[u8], ebpf: &Ebpf) -> Result<Self> {
        let object = relocated(object, ebpf)?;
        let one_by_one = || {
            let source = fs::read_to_string(PMU).ok().and_then(|number| number.trim().parse().ok());
            let source = source.context("this kernel has no uprobes; use one built with CONFIG_UPROBE_EVENTS=y")?;
            ProbePrograms::load(&object, Some(source))
        };
        let in_sets = ProbePrograms::load(&object, None)?;
        let looks_for_the_file = |pid| {
            let attempt = link(&in_sets.on_nothing, c"/proc/self/fd/-", &[0], 0, pid);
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

    /// `any_thread` says that the process may hit the probes on any of its threads.
    pub fn programs(&self, any_thread: bool) -> &ProbePrograms {
        self.for_threads.as_ref().filter(|_| any_thread).unwrap_or(&self.usual)
    }
}

/// The BPF object, pointing at the maps that have been made, and its BTF in the kernel.
fn relocated(object: &[u8], ebpf: &Ebpf) -> Result<(Object, OwnedFd)> {
    let mut object = Object::parse(object)?;
    let btf = object.fixup_and_sanitize_btf(aya::features().btf().context("the kernel doesn't take BTF")?)?;
    let btf = btf.context("the BPF object has no BTF")?.to_bytes();
    let btf = bpf_syscall::create(bpf_cmd::BPF_BTF_LOAD, |attr| {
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

impl ProbePrograms {
    fn load((object, btf): &(Object, OwnedFd), one_by_one: Option<u32>) -> Result<Self> {
        let attach_type = if one_by_one.is_some() { 0 } else { bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32 };
        let load = |name: &str| {
            let program = object.programs.get(name).with_context(|| format!("no {name} program"))?;
            let function = object.functions.get(&program.function_key()).context("a program has no code")?;
            let function_info = function.func_info.func_info_bytes();
            let loaded = bpf_syscall::create(bpf_cmd::BPF_PROG_LOAD, |attr| {
                // SAFETY: every member of the union is plain integers.
                let load = unsafe { &mut attr.__bindgen_anon_3 };
                load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
                load.expected_attach_type = attach_type;
                load.insns = function.instructions.as_ptr().expose_provenance() as u64;
                load.insn_cnt = function.instructions.len() as u32;
                load.license = program.license.as_ptr().expose_provenance() as u64;
                load.prog_btf_fd = btf.as_raw_fd() as u32;
                load.func_info = function_info.as_ptr().expose_provenance() as u64;
                load.func_info_cnt = function.func_info.len() as u32;
                load.func_info_rec_size = function.func_info_rec_size as u32;
                load.prog_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as _);
            });
            loaded.with_context(|| {
                format!("the kernel refused the {name} program; `phpbpf doctor` checks the usual causes")
            })
        };
        let program = |name| load(if cfg!(feature = "empty-probes") { "on_nothing" } else { name });
        let on_call = program("on_call")?;
        let on_return = program("on_return")?;
        Ok(Self { one_by_one, on_call, on_return, on_nothing: load("on_nothing")? })
    }
}
