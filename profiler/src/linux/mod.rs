//! Linux as phpbpf uses it: /proc, another process's memory, cgroups, ELF files, perf events and ptrace.
//! Nothing here knows of PHP.

pub mod bpf_syscall;
pub mod cgroups;
mod containers;
pub mod cpu_quota;
pub mod debug_registers;
pub mod elf;
pub mod files;
pub mod host;
pub mod limits;
pub mod mappings;
pub mod memory;
#[cfg(target_env = "gnu")]
pub mod nss;
pub mod perf;
pub mod placement;
pub mod process;
pub mod ptrace;
pub mod refusals;
pub mod task;
pub mod thread_pointers;
pub mod uprobes;
pub mod user;
