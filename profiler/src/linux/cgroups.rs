//! Which cgroups, container and pod a process is in. Runtimes name their cgroups after these, so no
//! daemon needs asking.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashMap;
use procfs::process::{MountInfo, Process};

use super::mappings::open_inside;

/// The kubelet makes a directory here for each pod, named `NAMESPACE_NAME_UID`.
const POD_LOGS: &str = "/var/log/pods";
const MAX_REMEMBERED: usize = 10_000;
/// The id of the unified hierarchy's root. Where only cgroup v1 is in use, every process has it.
const ROOT_CGROUP: u64 = 1;

static CGROUP_MOUNTS: LazyLock<Vec<MountInfo>> = LazyLock::new(|| {
    let mounts = Process::myself().and_then(|me| me.mountinfo()).map(|mounts| mounts.0).unwrap_or_default();
    mounts.into_iter().filter(|mount| mount.fs_type.starts_with("cgroup")).collect()
});

/// What doesn't apply is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// One for each hierarchy.
    pub cgroups: Vec<PathBuf>,
    pub container: String,
    pub pod: String,
    pub pod_uid: String,
}

#[derive(Debug, Default)]
pub struct Placements {
    by_cgroup_id: HashMap<u64, Placement>,
}

impl Placements {
    /// For a process that may have ended since BPF saw it in the cgroup `id` of the unified hierarchy.
    pub fn of_seen(&mut self, pid: u32, parent: u32, id: u64) -> Placement {
        if id <= ROOT_CGROUP {
            return Placement::of(pid).or_else(|| Placement::of(parent)).unwrap_or_default();
        }
        if self.by_cgroup_id.len() >= MAX_REMEMBERED {
            self.by_cgroup_id.clear();
        }
        // Where v1 is mounted too, processes that share a unified cgroup can differ in the others.
        let hybrid = CGROUP_MOUNTS.iter().any(|mount| mount.fs_type == "cgroup");
        let known = self.by_cgroup_id.get(&id);
        if let Some(known) = known.filter(|_| !hybrid) {
            return known.clone();
        }
        let path = || known.and_then(|known| known.cgroups.last().cloned()).or_else(|| cgroup_with_id(id));
        // The process may also have moved, so what /proc says must agree with the id.
        let live = Placement::of(pid)
            .filter(|live| live.cgroups.last().and_then(|path| id_of(path)).is_none_or(|now| now == id));
        let Some(placement) = live.or_else(|| known.cloned()).or_else(|| Some(Placement::new(vec![path()?], pid)))
        else {
            return Placement::of(parent).unwrap_or_default();
        };
        self.by_cgroup_id.insert(id, placement.clone());
        placement
    }
}

impl Placement {
    pub fn of(pid: u32) -> Option<Self> {
        let text = fs::read(format!("/proc/{pid}/cgroup")).ok()?;
        let text = String::from_utf8_lossy(&text);
        // The unified hierarchy is on the last line.
        Some(Self::new(text.lines().filter_map(|line| Some(line.splitn(3, ':').nth(2)?.into())).collect(), pid))
    }

    fn new(cgroups: Vec<PathBuf>, pid: u32) -> Self {
        let names = || cgroups.iter().flat_map(|path| path.iter().rev()).filter_map(|name| name.to_str());
        let container = names().find_map(container_id).unwrap_or_default().to_owned();
        let pod_uid = names().find_map(pod_uid).unwrap_or_default();
        let pod = if pod_uid.is_empty() { String::new() } else { pod_name(&pod_uid, pid).unwrap_or(pod_uid.clone()) };
        Self { cgroups, container, pod, pod_uid }
    }

    /// As `docker ps` shows it.
    pub fn short_container(&self) -> &str {
        self.container.get(..12).filter(|_| is_hex_id(&self.container)).unwrap_or(&self.container)
    }
}

/// A cgroup's path within its hierarchy, from that or from its directory under `/sys/fs/cgroup`.
pub fn cgroup_path(path: &Path) -> PathBuf {
    let inside = CGROUP_MOUNTS.iter().filter_map(|mount| Some((mount, path.strip_prefix(&mount.mount_point).ok()?)));
    match inside.min_by_key(|(_, rest)| rest.as_os_str().len()) {
        Some((mount, rest)) => Path::new(&mount.root).join(rest),
        None => Path::new("/").join(path),
    }
}

/// The directories of a process's cgroup and of its ancestors, in the hierarchy that limits CPU time.
pub fn cpu_directories(pid: u32) -> Option<Vec<PathBuf>> {
    let cgroups = Process::new(pid as i32).ok()?.cgroups().ok()?.0;
    let of_v1 = cgroups.iter().find(|cgroup| cgroup.controllers.iter().any(|name| name == "cpu"));
    let (cgroup, mount) = match of_v1 {
        Some(cgroup) => (cgroup, CGROUP_MOUNTS.iter().find(|mount| mount.super_options.contains_key("cpu"))?),
        None => (cgroups.iter().find(|cgroup| cgroup.hierarchy == 0)?, unified_mount()?),
    };
    let path = Path::new(&cgroup.pathname).strip_prefix(&mount.root).ok()?;
    Some(path.ancestors().map(|path| mount.mount_point.join(path)).collect())
}

fn unified_mount() -> Option<&'static MountInfo> {
    CGROUP_MOUNTS.iter().find(|mount| mount.fs_type == "cgroup2")
}

/// A cgroup's id is its directory's inode.
fn id_of(cgroup: &Path) -> Option<u64> {
    let mount = unified_mount()?;
    Some(fs::metadata(mount.mount_point.join(cgroup.strip_prefix(&mount.root).ok()?)).ok()?.ino())
}

fn cgroup_with_id(id: u64) -> Option<PathBuf> {
    let mut pending = vec![unified_mount()?.mount_point.clone()];
    while let Some(directory) = pending.pop() {
        if fs::metadata(&directory).is_ok_and(|metadata| metadata.ino() == id) {
            return Some(cgroup_path(&directory));
        }
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        pending.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    None
}

fn is_hex_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// From `ID`, `docker-ID.scope`, `cri-containerd-ID.scope`, `lxc.payload.NAME` and the like.
fn container_id(name: &str) -> Option<&str> {
    name.strip_prefix("lxc.payload.").or_else(|| name.split(['-', '.', ':']).find(|part| is_hex_id(part)))
}

/// From `podUID` or `kubepods-burstable-podUID.slice`, where systemd has turned `-` into `_`.
fn pod_uid(name: &str) -> Option<String> {
    let uid = name.split(".slice").next()?.rsplit_once("pod")?.1.replace('_', "-");
    (uid.len() >= 32 && uid.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())).then_some(uid)
}

/// Where the kubelet's logs are out of sight, the pod's host name stands in; by default they are the same.
fn pod_name(uid: &str, pid: u32) -> Option<String> {
    let logged = fs::read_dir(POD_LOGS).into_iter().flatten().flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        Some(name.strip_suffix(uid)?.split('_').nth(1)?.to_owned())
    });
    logged.or_else(|| {
        let mut name = String::new();
        open_inside(pid, "/etc/hostname".as_ref()).ok()?.take(253).read_to_string(&mut name).ok()?;
        name.lines().next().map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use super::Placement;

    #[test]
    fn each_runtime_s_cgroup_names_give_the_container_and_pod() {
        let id = "ab".repeat(32);
        let uid = "0f1e2d3c-1111-2222-3333-444455556666";
        let systemd_uid = uid.replace('-', "_");
        for (path, container, pod) in [
            (format!("/docker/{id}"), &*id, ""),
            (format!("/system.slice/docker-{id}.scope"), &id, ""),
            (format!("/machine.slice/libpod-{id}.scope/container"), &id, ""),
            (format!("/kubepods/burstable/pod{uid}/{id}"), &id, uid),
            (format!("/kubepods.slice/kubepods-pod{systemd_uid}.slice/cri-containerd-{id}.scope"), &id, uid),
            (format!("/system.slice/kubepods-burstable-pod{systemd_uid}.slice:cri-containerd:{id}"), &id, uid),
            ("/lxc.payload.web/system.slice/php-fpm.service".to_owned(), "web", ""),
            ("/system.slice/php8.2-fpm.service".to_owned(), "", ""),
        ] {
            let placement = Placement::new(vec![path.clone().into()], 0);
            assert_eq!((&*placement.container, &*placement.pod_uid), (container, pod), "{path}");
        }
    }
}
