//! What this kernel and this user allow.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use procfs::process::{MountInfo, Process};
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;

use super::process;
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

/// [`release_free_memory`] leaves the end of each thread's heap. glibc lets that grow to twice the largest block that has
/// been freed, unless it is given a limit.
pub fn limit_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets how soon free memory is returned.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10)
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
    version_of(&release(), &uname.version().to_string_lossy())
}

fn version_of(release: &str, build: &str) -> [u32; 3] {
    let parse = |text: &str| {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
        [(); 3].map(|()| numbers.next().unwrap_or(0))
    };
    let released = parse(release);
    // A package's version may begin with an epoch, as in `1:6.12.47`.
    let package = build.split_once("Debian ").and_then(|(_, rest)| rest.split(' ').next()?.rsplit(':').next());
    package.map(parse).filter(|packaged| packaged[..2] == released[..2]).unwrap_or(released)
}

/// Before this, BPF maps count as locked memory.
pub fn maps_are_locked_memory() -> bool {
    version() < [5, 11, 0]
}

/// A process of the host's, through which a container or a sandbox can see the host's files: the first process, or else
/// phpbpf's furthest ancestor that it may look into. With it come a handle on its root, and the path to that.
static OUTERMOST: LazyLock<Option<(u32, OwnedFd, PathBuf)>> = LazyLock::new(|| {
    let ancestors: Vec<_> = process::ancestors(std::process::id()).collect();
    [1].into_iter().chain(ancestors.into_iter().rev()).find_map(|pid| {
        let root = rustix::fs::open(format!("/proc/{pid}/root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", root.as_raw_fd()));
        path.join("sys/fs/cgroup").exists().then_some((pid, root, path))
    })
});

/// Where the host's files are.
pub fn root() -> &'static Path {
    OUTERMOST.as_ref().map_or(Path::new("/"), |(.., path)| path)
}

/// Those beneath [`root`].
pub fn mounts() -> Vec<MountInfo> {
    let pid = OUTERMOST.as_ref().map_or(std::process::id(), |&(pid, ..)| pid);
    Process::new(pid as i32).and_then(|process| process.mountinfo()).map(|mounts| mounts.0).unwrap_or_default()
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
    let status = || Process::new(pid as i32).and_then(|process| process.status());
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

#[cfg(test)]
mod tests {
    #[test]
    fn debians_version_is_read_past_an_epoch_and_only_if_it_fits_the_release() {
        for (release, build, version) in [
            ("6.1.0-18-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)", [6, 1, 76]),
            ("6.12.47+rpt-rpi-v8", "#1 SMP PREEMPT Debian 1:6.12.47-1+rpt1 (2025-09-16)", [6, 12, 47]),
            ("6.8.12-4-pve", "#1 SMP Debian 12 build", [6, 8, 12]),
            ("5.15.0-91-generic", "#101-Ubuntu SMP Tue Nov 14 13:30:08 UTC 2023", [5, 15, 0]),
        ] {
            assert_eq!(super::version_of(release, build), version);
        }
    }
}
