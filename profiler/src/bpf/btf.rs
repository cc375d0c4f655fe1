//! Reads the offsets of the kernel's structures from its BTF.

use anyhow::{Context, Result};
use btf_rs::{Backend, Btf, Struct, Type};
use profiler_common::maps::KernelLayout;

use crate::linux::host::BTF;

/// `THREAD_SIZE`, on kernels too old to have `bpf_task_pt_regs`.
const KERNEL_STACK: u32 = 16 << 10;

pub fn open() -> Result<Btf> {
    // Only recent kernels let the file be mapped, which is much quicker.
    let btf = Btf::from_file_with_backend(BTF, Backend::Mmap).or_else(|_| Btf::from_file(BTF));
    btf.with_context(|| format!("can't read {BTF}"))
}

pub fn has_tracepoint(btf: &Btf, name: &str) -> bool {
    btf.resolve_types_by_name(&format!("btf_trace_{name}")).is_ok_and(|types| !types.is_empty())
}

pub fn kernel_layout(btf: &Btf) -> Result<KernelLayout> {
    let named = |name: &str| btf.resolve_types_by_name(name).unwrap_or_default();
    let structure = |name: &str| {
        let found = named(name).into_iter().find_map(|kind| members(btf, kind));
        found.with_context(|| format!("this kernel's BTF has no struct {name}; please report the kernel"))
    };
    // The first of `paths` that exists: fields get renamed.
    let offset = |outer: &Struct, paths: &[&str]| {
        let found = paths.iter().find_map(|path| offset_of(btf, outer, path));
        found.with_context(|| format!("this kernel's BTF has no field {}; please report the kernel", paths[0]))
    };

    let task = structure("task_struct")?;
    let mm = structure("mm_struct")?;
    let pid = structure("pid")?;
    let inode = structure("inode")?;
    let sock = structure("sock")?;
    let optional = |name, path| structure(name).and_then(|outer| offset(&outer, &[path])).unwrap_or(0);
    let has_helper = !named("bpf_task_pt_regs").is_empty();
    Ok(KernelLayout {
        task_flags: offset(&task, &["flags"])?,
        task_stack: offset(&task, &["stack"])?,
        task_state: offset(&task, &["__state", "state"])?,
        task_files: offset(&task, &["files"])?,
        task_mm: offset(&task, &["mm"])?,
        task_tid: offset(&task, &["pid"])?,
        task_comm: offset(&task, &["comm"])?,
        task_leader: offset(&task, &["group_leader"])?,
        task_parent: offset(&task, &["real_parent"])?,
        task_pid_struct: offset(&task, &["thread_pid"])?,
        task_signal: offset(&task, &["signal"])?,
        task_sleeps: offset(&task, &["nvcsw"])?,
        task_fs: offset(&task, &["fs"])?,
        fs_sequence: offset(&structure("fs_struct")?, &["seq"])?,
        task_exit_code: offset(&task, &["exit_code"])?,
        task_run_time: offset(&task, &["se.sum_exec_runtime"])?,
        task_start_time: offset(&task, &["start_time"])?,
        task_thread_pointer: offset(&task, &["thread.fsbase", "thread.uw.tp_value"])?,
        signal_live: offset(&structure("signal_struct")?, &["live"])?,
        signal_cpu_timer: offset(&structure("signal_struct")?, &["it"]).unwrap_or(0),
        signal_cpu_time: offset(&structure("signal_struct")?, &["cputimer"]).unwrap_or(0),
        pid_level: offset(&pid, &["level"])?,
        pid_numbers: offset(&pid, &["numbers"])?,
        namespace_inode: offset(&structure("pid_namespace")?, &["ns.inum"])?,
        mm_start_code: offset(&mm, &["start_code"])?,
        mm_exec_vm: offset(&mm, &["exec_vm"])?,
        mm_arg_start: offset(&mm, &["arg_start"])?,
        mm_arg_end: offset(&mm, &["arg_end"])?,
        mm_env_end: offset(&mm, &["env_end"])?,
        mm_exe_file: offset(&mm, &["exe_file"])?,
        files_table: offset(&structure("files_struct")?, &["fdt"])?,
        table_files: offset(&structure("fdtable")?, &["fd"])?,
        inode_mode: offset(&inode, &["i_mode"])?,
        file_inode: offset(&structure("file")?, &["f_inode"])?,
        inode_number: offset(&inode, &["i_ino"])?,
        inode_size: offset(&inode, &["i_size"])?,
        inode_mtime: offset(&inode, &["i_mtime_sec", "__i_mtime", "i_mtime"])?,
        file_private: offset(&structure("file")?, &["private_data"])?,
        socket_sock: offset(&structure("socket")?, &["sk"])?,
        sock_family: offset(&sock, &["__sk_common.skc_family"])?,
        sock_type: offset(&sock, &["sk_type"])?,
        sock_port: offset(&sock, &["__sk_common.skc_dport"])?,
        sock_ipv4: offset(&sock, &["__sk_common.skc_daddr"])?,
        sock_backlog: offset(&sock, &["sk_max_ack_backlog"])?,
        sock_ipv6: optional("sock", "__sk_common.skc_v6_daddr"),
        unix_peer: optional("unix_sock", "peer"),
        unix_address: optional("unix_sock", "addr"),
        address_length: optional("unix_address", "len"),
        address_name: optional("unix_address", "name"),
        stack_registers: if has_helper { 0 } else { KERNEL_STACK - structure("pt_regs")?.size() as u32 },
    })
}

/// The struct or union that a type is, under any typedefs and qualifiers.
fn members(btf: &Btf, mut kind: Type) -> Option<Struct> {
    loop {
        match kind {
            Type::Struct(members) | Type::Union(members) => return Some(members),
            Type::Typedef(_) | Type::Const(_) | Type::Volatile(_) | Type::TypeTag(_) => {
                kind = btf.resolve_chained_type(kind.as_btf_type()?).ok()?;
            }
            _ => return None,
        }
    }
}

/// `path` is field names joined by dots. Anonymous members are looked into, as in C.
fn offset_of(btf: &Btf, outer: &Struct, path: &str) -> Option<u32> {
    let (field, rest) = path.split_once('.').map_or((path, None), |(field, rest)| (field, Some(rest)));
    outer.members.iter().find_map(|member| {
        let inside = |path| offset_of(btf, &members(btf, btf.resolve_chained_type(member).ok()?)?, path);
        let within = match &*btf.resolve_name(member).unwrap_or_default() {
            "" => inside(path)?,
            name if name == field => rest.map_or(Some(0), inside)?,
            _ => return None,
        };
        Some(member.bit_offset() / 8 + within)
    })
}
