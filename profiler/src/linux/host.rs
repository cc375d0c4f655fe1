//! What this kernel and this user allow.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use rustix::thread::CapabilitySet;

use super::user::has;

pub const BTF: &str = "/sys/kernel/btf/vmlinux";
const OLDEST_KERNEL: [u32; 3] = [5, 10, 0];
/// `PROC_PID_INIT_INO` and `PROC_USER_INIT_INO`
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const INITIAL_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

/// Fails, with the cause and the fix, unless capture can be expected to work.
pub fn require_capture() -> Result<()> {
    privileges()?;
    kernel()?;
    btf()?;
    own_proc()
}

pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// The programs' clock, in nanoseconds.
pub fn monotonic() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The time of day at which that clock stood at zero, in microseconds since the Unix epoch.
pub fn boot_time() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (since_epoch.as_micros() as u64).wrapping_sub(monotonic() / 1000)
}

/// Reading the kernel's BTF, or a report, takes tens of megabytes for a moment, which glibc would keep.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free memory to the kernel.
    unsafe {
        libc::malloc_trim(0)
    };
}

pub fn online_cpus() -> Result<Vec<u32>> {
    aya::util::online_cpus().map_err(unreadable)
}

/// How many there can ever be.
pub fn possible_cpus() -> Result<u32> {
    Ok(aya::util::nr_cpus().map_err(unreadable)? as u32)
}

fn unreadable((path, error): (&str, std::io::Error)) -> anyhow::Error {
    anyhow::Error::new(error).context(format!("can't read {path}"))
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Major, minor and patch. Debian keeps the last at 0 in the release, and has the true one in the version.
fn version() -> [u32; 3] {
    let uname = rustix::system::uname();
    let text =
        uname.version().to_string_lossy().split_once("Debian ").map_or_else(release, |(_, rest)| rest.to_owned());
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    [(); 3].map(|()| numbers.next().unwrap_or(0))
}

pub fn kernel() -> Result<()> {
    ensure!(
        version() >= OLDEST_KERNEL,
        "this is Linux {}, and phpbpf needs 5.10 or later; upgrade the kernel",
        release()
    );
    Ok(())
}

/// For a while, x86-64 kernels ended a return probe with a system call that seccomp could deny, fatally.
pub fn return_probes_can_kill(pid: u32) -> bool {
    let affected = [[6, 11, 0]..[6, 12, 14], [6, 13, 0]..[6, 13, 3]].iter().any(|range| range.contains(&version()));
    let status = || procfs::process::Process::new(pid as i32).and_then(|process| process.status());
    cfg!(target_arch = "x86_64")
        && affected
        && status().is_ok_and(|status| status.seccomp.is_some_and(|mode| mode != 0))
}

/// Before this, arm64 didn't step over a breakpoint that ran a BPF program, and the thread spun on it.
pub fn breakpoints_can_run_programs() -> bool {
    cfg!(target_arch = "x86_64") || version() >= [6, 6, 0]
}

pub fn btf() -> Result<()> {
    ensure!(
        fs::exists(BTF).unwrap_or(false),
        "{BTF} is missing; use a kernel built with CONFIG_DEBUG_INFO_BTF=y, as distributions' are, and mount /sys"
    );
    Ok(())
}

pub fn privileges() -> Result<()> {
    if namespace("user").is_some_and(|inode| inode != INITIAL_USER_NAMESPACE) {
        bail!(
            "capturing needs the host's root, and this is a user namespace; run phpbpf on the host, or with --userns=host"
        );
    }
    let missing = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
    let missing: Vec<_> = missing.into_iter().filter(|&(needed, _)| !has(needed)).map(|(_, name)| name).collect();
    if missing.is_empty() || has(CapabilitySet::SYS_ADMIN) {
        return Ok(());
    }
    let fix = if rustix::process::geteuid().is_root() {
        "in a container, add --privileged or those capabilities"
    } else {
        "run phpbpf with sudo, or see `phpbpf doctor`"
    };
    bail!("capturing needs privileges that this process lacks ({}); {fix}", missing.join(" and "))
}

/// Debian's kernels add a level at which `CAP_PERFMON` isn't enough, and start at it.
pub fn perf_restriction() -> Option<&'static str> {
    let level: i32 = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()?;
    (level > 2 && !has(CapabilitySet::SYS_ADMIN)).then_some(
        "this kernel keeps perf events for CAP_SYS_ADMIN; grant that, or run `sysctl kernel.perf_event_paranoid=2`",
    )
}

/// Pids from the kernel are looked up in /proc, so the two must agree.
pub fn own_proc() -> Result<()> {
    let seen = fs::read_link("/proc/self").ok();
    ensure!(
        seen.is_some_and(|pid| pid.as_os_str() == &*std::process::id().to_string()),
        "/proc doesn't belong to phpbpf's pid namespace; mount a fresh one (unshare --mount-proc), or run phpbpf on the host"
    );
    Ok(())
}

/// The inode of phpbpf's pid namespace, unless it is the host's.
pub fn pid_namespace() -> Option<u32> {
    namespace("pid").filter(|&inode| inode != INITIAL_PID_NAMESPACE).map(|inode| inode as u32)
}

pub const IN_PID_NAMESPACE: &str = "phpbpf is in a pid namespace, and sees only the processes inside it; \
    to see the host's, use `docker run --pid=host`, or `hostPID: true` in Kubernetes";

fn namespace(kind: &str) -> Option<u64> {
    fs::metadata(format!("/proc/self/ns/{kind}")).ok().map(|metadata| metadata.ino())
}

/// For how long the CPUs have been idle since the boot, added up.
pub fn idle_time() -> Option<std::time::Duration> {
    <procfs::Uptime as procfs::Current>::current().ok().map(|uptime| uptime.idle_duration())
}
