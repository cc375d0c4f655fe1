//! Why the kernel refuses BPF or perf events to a process that has the capabilities.

use std::{fs, io};

use procfs::process::Process;
use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use super::host;
use super::user::has;

/// The cause and the fix, if a cause can be found.
pub fn explain() -> Option<String> {
    let others = || lockdown().or_else(perf_paranoid).map(str::to_owned);
    seccomp().or_else(others).or_else(locked_memory)
}

fn seccomp() -> Option<String> {
    let is_filtered = Process::myself().and_then(|me| me.status()).is_ok_and(|status| status.seccomp == Some(2));
    let calls = [("bpf()", libc::SYS_bpf), ("perf_event_open()", libc::SYS_perf_event_open)];
    let denied: Vec<_> =
        calls.into_iter().filter(|&(_, call)| is_filtered && is_denied(call)).map(|(name, _)| name).collect();
    let fix = "run the container with `--security-opt seccomp=unconfined`, or in Kubernetes with the seccompProfile \
        Unconfined; under systemd, see SystemCallFilter";
    (!denied.is_empty()).then(|| format!("a seccomp filter denies {}; {fix}", denied.join(" and ")))
}

/// The kernel itself would find fault with the arguments.
fn is_denied(call: libc::c_long) -> bool {
    // SAFETY: the first argument is no command and no address, so either call fails before it touches anything.
    unsafe { libc::syscall(call, -1isize, 0isize, 0isize, 0isize, 0isize) };
    matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EPERM | libc::ENOSYS))
}

fn lockdown() -> Option<&'static str> {
    let mode = fs::read_to_string(host::root().join("sys/kernel/security/lockdown")).ok()?;
    mode.contains("[confidentiality]")
        .then_some("the kernel is in lockdown, which forbids reading its memory; boot with lockdown=integrity")
}

/// Debian's kernels add a level at which `CAP_PERFMON` isn't enough, and start at it.
pub fn perf_paranoid() -> Option<&'static str> {
    let level: i32 = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()?;
    (level > 2 && !has(CapabilitySet::SYS_ADMIN)).then_some(
        "this kernel keeps perf events for CAP_SYS_ADMIN; grant that, or run `sysctl kernel.perf_event_paranoid=2`",
    )
}

fn locked_memory() -> Option<String> {
    let limit = getrlimit(Resource::Memlock).current.filter(|_| host::maps_are_locked_memory())?;
    Some(format!(
        "before Linux 5.11 BPF maps count as locked memory, and the limit on that is {} KiB; grant CAP_SYS_RESOURCE, or \
         run the container with `--ulimit memlock=-1`",
        limit >> 10
    ))
}
