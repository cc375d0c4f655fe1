//! The host's cgroups, by their paths on the host, even if phpbpf is in a container.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use procfs::process::MountInfo;

use super::host;

static HIERARCHIES: LazyLock<Vec<Hierarchy>> = LazyLock::new(|| {
    host::mounts().into_iter().filter(|mount| mount.fs_type.starts_with("cgroup")).map(Hierarchy::new).collect()
});

struct Hierarchy {
    mount: MountInfo,
    /// Where phpbpf finds the mount, and the cgroup that is there.
    directory: PathBuf,
    mounted: PathBuf,
    /// The kernel gives each path relative to this cgroup, which is the root of phpbpf's cgroup namespace.
    namespace_root: PathBuf,
}

impl Hierarchy {
    fn new(mount: MountInfo) -> Self {
        let directory = host::root().join(relative(&mount.mount_point));
        let depth = Path::new(&mount.root).components().filter(|part| *part == Component::ParentDir).count();
        let mounted = if depth == 0 { mount.root.clone().into() } else { "/".into() };
        let mut hierarchy = Self { mount, directory, mounted, namespace_root: "/".into() };
        if depth > 0
            && let Some(root) = hierarchy.find_namespace_root(depth)
        {
            hierarchy.namespace_root = root;
        }
        hierarchy
    }

    /// It is the cgroup at that depth under which phpbpf finds itself.
    fn find_namespace_root(&self, depth: usize) -> Option<PathBuf> {
        let pid = std::process::id();
        let (_, own) = memberships(pid)?.into_iter().find(|(controllers, _)| self.has(controllers))?;
        let candidates = (0..depth).fold(vec![self.directory.clone()], |level, _| {
            level.iter().flat_map(|directory| subdirectories(directory)).collect()
        });
        let root = candidates.into_iter().find(|root| {
            let members = fs::read_to_string(root.join(relative(&own)).join("cgroup.procs")).unwrap_or_default();
            members.lines().any(|line| line.parse() == Ok(pid))
        });
        self.cgroup_at(&root?)
    }

    /// `controllers` is as in `/proc/PID/cgroup`.
    fn has(&self, controllers: &str) -> bool {
        let first = controllers.split(',').next().unwrap_or_default();
        let (key, value) = first.split_once('=').map_or((first, None), |(key, value)| (key, Some(value)));
        match self.mount.fs_type == "cgroup2" {
            true => controllers.is_empty(),
            false => self.mount.super_options.get(key).is_some_and(|own| own.as_deref() == value),
        }
    }

    fn cgroup_at(&self, directory: &Path) -> Option<PathBuf> {
        Some(self.mounted.join(directory.strip_prefix(&self.directory).ok()?))
    }

    fn directory_of(&self, cgroup: &Path) -> Option<PathBuf> {
        Some(self.directory.join(cgroup.strip_prefix(&self.mounted).ok()?))
    }
}

fn hierarchy(controllers: &str) -> Option<&'static Hierarchy> {
    HIERARCHIES.iter().find(|hierarchy| hierarchy.has(controllers))
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn subdirectories(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// The controllers of each hierarchy, and the process's cgroup there as the kernel gives it.
fn memberships(pid: u32) -> Option<Vec<(String, PathBuf)>> {
    let text = fs::read(format!("/proc/{pid}/cgroup")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let lines = text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    Some(lines.map(|(controllers, path)| (controllers.to_owned(), path.into())).collect())
}

/// From a path such as `/../../system.slice`.
fn on_host(controllers: &str, path: &Path) -> PathBuf {
    let mut resolved = hierarchy(controllers).map_or("/".into(), |hierarchy| hierarchy.namespace_root.clone());
    for part in relative(path).components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    resolved
}

/// One for each hierarchy. The unified one's is the last.
pub fn of_process(pid: u32) -> Option<Vec<PathBuf>> {
    Some(memberships(pid)?.iter().map(|(controllers, path)| on_host(controllers, path)).collect())
}

/// Whether cgroup v1 is mounted.
pub fn has_v1() -> bool {
    HIERARCHIES.iter().any(|hierarchy| hierarchy.mount.fs_type == "cgroup")
}

/// A cgroup's path within its hierarchy, from that or from its directory under `/sys/fs/cgroup`.
pub fn cgroup_path(path: &Path) -> PathBuf {
    let inside = HIERARCHIES.iter().filter_map(|one| Some((one, path.strip_prefix(&one.mount.mount_point).ok()?)));
    match inside.min_by_key(|(_, rest)| rest.as_os_str().len()) {
        Some((hierarchy, rest)) => hierarchy.mounted.join(rest),
        None => Path::new("/").join(path),
    }
}

/// The directories of a process's cgroup and of its ancestors, in the hierarchy that limits CPU time.
pub fn cpu_directories(pid: u32) -> Option<Vec<PathBuf>> {
    let all = memberships(pid)?;
    let of_v1 = all.iter().find(|(controllers, _)| controllers.split(',').any(|name| name == "cpu"));
    let (controllers, path) = of_v1.or(all.iter().find(|(controllers, _)| controllers.is_empty()))?;
    let hierarchy = hierarchy(controllers)?;
    Some(on_host(controllers, path).ancestors().filter_map(|cgroup| hierarchy.directory_of(cgroup)).collect())
}

/// In the unified hierarchy, where a cgroup's id is its directory's inode.
pub fn id_of(cgroup: &Path) -> Option<u64> {
    Some(fs::metadata(hierarchy("")?.directory_of(cgroup)?).ok()?.ino())
}

pub fn with_id(id: u64) -> Option<PathBuf> {
    let unified = hierarchy("")?;
    let mut pending = vec![unified.directory.clone()];
    while let Some(directory) = pending.pop() {
        if fs::metadata(&directory).is_ok_and(|metadata| metadata.ino() == id) {
            return unified.cgroup_at(&directory);
        }
        pending.extend(subdirectories(&directory));
    }
    None
}
