//! The names of containers and pods, from what their runtimes leave on the host.

use std::fs;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use procfs::process::Process;
use serde_json::Value;

use super::files::{open_inside, open_regular};
use super::{host, process};

const MAX_REMEMBERED: usize = 10_000;
/// A runtime may note a name a moment after it has started the container.
const BETWEEN_SEARCHES: Duration = Duration::from_secs(2);
const MAX_JSON: u64 = 4 << 20;

/// By id, with the time of the search. A name that wasn't found is empty.
static NAMES: LazyLock<Mutex<HashMap<String, (String, Instant)>>> = LazyLock::new(Mutex::default);

/// Empty if it isn't known.
pub fn name(id: &str) -> String {
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if names.len() >= MAX_REMEMBERED {
        names.clear();
    }
    if let Some((name, searched)) = names.get(id)
        && (!name.is_empty() || searched.elapsed() < BETWEEN_SEARCHES)
    {
        return name.clone();
    }
    let name = roots().find_map(|root| in_files(root, id)).or_else(|| of_conmon(id)).unwrap_or_default();
    names.insert(id.to_owned(), (name.clone(), Instant::now()));
    name
}

fn in_files(root: &Path, id: &str) -> Option<String> {
    of_kubelet(root, id).or_else(|| of_docker(root, id)).or_else(|| of_nerdctl(root, id))
}

/// It makes a link for each container, named `POD_NAMESPACE_NAME-ID.log`.
fn of_kubelet(root: &Path, id: &str) -> Option<String> {
    let ending = format!("-{id}.log");
    file_names(&root.join("var/log/containers"))
        .find_map(|link| Some(link.strip_suffix(&ending)?.split('_').nth(2)?.into()))
}

fn of_docker(root: &Path, id: &str) -> Option<String> {
    let chosen = json_text(&root.join("etc/docker/daemon.json"), "/data-root");
    let homes = chosen.as_deref().into_iter().chain(["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"]);
    let mut files = homes.map(|home| root.join(format!("./{home}/containers/{id}/config.v2.json")));
    Some(files.find_map(|file| json_text(&file, "/Name"))?.trim_start_matches('/').to_owned())
}

fn of_nerdctl(root: &Path, id: &str) -> Option<String> {
    let tasks = root.join("run/containerd/io.containerd.runtime.v2.task");
    let mut files = file_names(&tasks).map(|namespace| tasks.join(namespace).join(id).join("config.json"));
    files.find_map(|file| json_text(&file, "/annotations/nerdctl~1name"))
}

/// Podman and CRI-O start one of these to watch each container, with `-c ID` and `-n NAME`.
fn of_conmon(id: &str) -> Option<String> {
    let monitors =
        process::all_pids().into_iter().filter(|&pid| process::stat(pid).is_some_and(|stat| stat.comm == "conmon"));
    let claims = monitors.filter_map(|pid| {
        let monitor = Process::new(pid as i32).ok()?;
        // Any process can call itself so. None that is in a container is believed, and root's comes first.
        let status = monitor.status().ok().filter(|status| status.nspid.as_ref().is_none_or(|pids| pids.len() == 1))?;
        let words = monitor.cmdline().ok()?;
        let value_of = |flag| Some(&words.windows(2).find(|pair| pair[0] == flag)?[1]);
        (value_of("-c")? == id).then_some((status.ruid, value_of("-n")?.clone()))
    });
    claims.min().map(|(_, name)| name)
}

/// The kubelet makes a directory for each, named `NAMESPACE_NAME_UID`. Where that is out of sight, the pod's host name
/// stands in; by default they are the same.
pub fn pod_name(uid: &str, pid: u32) -> Option<String> {
    let mut logs = roots().flat_map(|root| file_names(&root.join("var/log/pods")));
    logs.find_map(|name| Some(name.strip_suffix(uid)?.split('_').nth(1)?.to_owned())).or_else(|| {
        let mut name = String::new();
        open_inside(pid, "/etc/hostname".as_ref()).ok()?.take(253).read_to_string(&mut name).ok()?;
        name.lines().next().map(str::to_owned)
    })
}

/// A container may have been given a runtime's directory as a mount.
fn roots() -> impl Iterator<Item = &'static Path> {
    [Path::new("/"), host::root()].into_iter()
}

fn file_names(directory: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

fn json_text(file: &Path, pointer: &str) -> Option<String> {
    let json: Value = serde_json::from_reader(BufReader::new(open_regular(file).ok()?.take(MAX_JSON))).ok()?;
    Some(json.pointer(pointer)?.as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn each_runtimes_files_give_the_name() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("var/log/containers/shop-7d9f_default_php-fpm-aaa.log", ""),
            ("var/lib/docker/containers/bbb/config.v2.json", r#"{"ID":"bbb","Name":"/shop-web"}"#),
            ("etc/docker/daemon.json", r#"{"data-root":"/data/docker"}"#),
            ("data/docker/containers/ccc/config.v2.json", r#"{"Name":"/blog"}"#),
            (
                "run/containerd/io.containerd.runtime.v2.task/default/ddd/config.json",
                r#"{"annotations":{"nerdctl/name":"api"}}"#,
            ),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let names = ["aaa", "bbb", "ccc", "ddd", "eee"].map(|id| super::in_files(root.path(), id).unwrap_or_default());
        assert_eq!(names, ["php-fpm", "shop-web", "blog", "api", ""]);
    }
}
