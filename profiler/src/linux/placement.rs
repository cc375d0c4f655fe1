//! Which cgroups, container and pod a process is in. Runtimes name their cgroups after these, so no
//! daemon needs asking.

use std::path::PathBuf;

use foldhash::HashMap;

use super::{cgroups, containers, process};

const MAX_REMEMBERED: usize = 10_000;
/// The id of the unified hierarchy's root. Where only cgroup v1 is in use, every process has it.
const ROOT_CGROUP: u64 = 1;

/// What doesn't apply is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// One for each hierarchy.
    pub cgroups: Vec<PathBuf>,
    pub container: String,
    pub container_name: String,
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
        let hybrid = cgroups::has_v1();
        let known = self.by_cgroup_id.get(&id);
        if let Some(known) = known.filter(|_| !hybrid) {
            return known.clone();
        }
        let path = || known.and_then(|known| known.cgroups.last().cloned()).or_else(|| cgroups::with_id(id));
        // The process may also have moved, so what /proc says must agree with the id.
        let live = Placement::of(pid)
            .filter(|live| live.cgroups.last().and_then(|path| cgroups::id_of(path)).is_none_or(|now| now == id));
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
        Some(Self::new(cgroups::of_process(pid)?, pid))
    }

    /// Whether any process is in a container of that name.
    pub fn is_name_in_use(name: &str) -> bool {
        process::all_pids().into_iter().filter_map(Self::of).any(|placement| placement.container_name == name)
    }

    fn new(cgroups: Vec<PathBuf>, pid: u32) -> Self {
        let names = || cgroups.iter().flat_map(|path| path.iter().rev()).filter_map(|name| name.to_str());
        let container = names().find_map(container_id).unwrap_or_default().to_owned();
        let pod_uid = names().find_map(pod_uid).unwrap_or_default();
        let pod = if pod_uid.is_empty() {
            String::new()
        } else {
            containers::pod_name(&pod_uid, pid).unwrap_or(pod_uid.clone())
        };
        let container_name = if is_hex_id(&container) { containers::name(&container) } else { container.clone() };
        Self { cgroups, container, container_name, pod, pod_uid }
    }

    /// As `docker ps` shows it.
    pub fn short_container(&self) -> &str {
        self.container.get(..12).filter(|_| is_hex_id(&self.container)).unwrap_or(&self.container)
    }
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
    ((32..=36).contains(&uid.len()) && uid.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())).then_some(uid)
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
            (format!("/libpod_parent/libpod-{id}"), &id, ""),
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
