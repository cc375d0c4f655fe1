//! What is at the other end of a descriptor, and the processes that a thread waits for.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use super::sockets::{self, Sockets};
use crate::analysis::route::mask_secrets;
use crate::linux::process;
use crate::linux::task::Task;
use crate::model::Text;
use crate::php::request::Private;

/// How many of a process's children, and of their descriptors, are searched for a pipe.
const MAX_SEARCHED: usize = 64;

#[derive(Serialize)]
pub struct OpenFile {
    pub kind: FileKind,
    pub fd: Option<i32>,
    /// A path, or the address of a socket's peer.
    pub name: Option<String>,
    /// The child, the holder of the lock, or who has the other end of a pipe or a unix socket.
    pub process: Option<PeerProcess>,
    /// Of a socket.
    #[serde(skip)]
    inode: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FileKind {
    Tcp,
    Udp,
    Unix,
    /// Of another protocol.
    Socket,
    Pipe,
    File,
    Lock,
    Child,
}

#[derive(Serialize)]
pub struct PeerProcess {
    pub pid: u32,
    /// Not its arguments, which can hold secrets.
    pub name: String,
}

impl PeerProcess {
    fn of(pid: u32) -> Option<Self> {
        Some(Self { pid, name: Text::new(process::stat(pid)?.comm).to_string() })
    }
}

impl OpenFile {
    fn new(kind: FileKind, fd: Option<i32>) -> Self {
        Self { kind, fd, name: None, process: None, inode: 0 }
    }

    pub fn file(path: &[u8], private: &Private) -> Self {
        Self { name: Some(shown(&Text::new(path), private)), ..Self::new(FileKind::File, None) }
    }

    /// Takes its name from the `sockaddr` that `connect` was given.
    pub fn connects_to(&mut self, address: &[u8], private: &Private) {
        self.name = self.name.take().or_else(|| sockets::unix_path(address).map(|path| shown(&path, private)));
    }

    pub fn add_peer(&mut self, pid: u32, sockets: &Sockets) {
        match self.kind {
            FileKind::Tcp => self.name = sockets.peer(pid, ["tcp", "tcp6"], self.inode),
            FileKind::Udp => self.name = sockets.peer(pid, ["udp", "udp6"], self.inode),
            _ => {}
        }
    }
}

/// A session's file is named after its cookie, so names are whole only where cookies are shown.
fn shown(path: &str, private: &Private) -> String {
    if private.cookie {
        return path.to_owned();
    }
    // An application can choose an id that doesn't look random.
    match path.split_once("/sess_") {
        Some((directory, _)) => format!("{}/sess_…", mask_secrets(directory)),
        None => mask_secrets(path),
    }
}

fn link(task: Task, fd: i32) -> PathBuf {
    format!("/proc/{}/task/{}/fd/{fd}", task.pid, task.tid).into()
}

/// It never opens or examines the file itself, whose file system may be what is stuck.
pub fn describe(task: Task, fd: i32, private: &Private) -> Option<OpenFile> {
    let target = fs::read_link(link(task, fd)).ok()?;
    let inode = |kind: &str| target.to_str()?.strip_prefix(kind)?.strip_suffix(']')?.parse::<u64>().ok();
    if inode("pipe:[").is_some() {
        let has_it = |&child: &u32| {
            let open = fs::read_dir(format!("/proc/{child}/fd")).into_iter().flatten().flatten();
            open.take(MAX_SEARCHED).any(|entry| fs::read_link(entry.path()).is_ok_and(|other| other == target))
        };
        let process = child_pids(task).into_iter().take(MAX_SEARCHED).find(has_it).and_then(PeerProcess::of);
        return Some(OpenFile { process, ..OpenFile::new(FileKind::Pipe, Some(fd)) });
    }
    let Some(inode) = inode("socket:[") else {
        return Some(OpenFile { fd: Some(fd), ..OpenFile::file(target.as_os_str().as_encoded_bytes(), private) });
    };

    let mut protocol = [0; 32];
    let _ = rustix::fs::getxattr(link(task, fd), "system.sockprotoname", &mut protocol[..]);
    let kinds = [("TCP", FileKind::Tcp), ("UDP", FileKind::Udp), ("UNIX", FileKind::Unix)];
    let kind = kinds.into_iter().find(|(name, _)| protocol.starts_with(name.as_bytes()));
    let mut socket = OpenFile { inode, ..OpenFile::new(kind.map_or(FileKind::Socket, |(_, kind)| kind), Some(fd)) };
    if socket.kind == FileKind::Unix {
        let (name, peer) = sockets::unix_peer(task.pid, fd).unwrap_or_default();
        socket.name = name.map(|name| shown(&name, private));
        socket.process = peer.filter(|&peer| peer != task.pid).and_then(PeerProcess::of);
    }
    Some(socket)
}

pub fn lock(task: Task, fd: i32, private: &Private) -> Option<OpenFile> {
    // A request that waits is listed under the lock that is in its way, with the same number and an arrow:
    // `1: FLOCK ADVISORY WRITE 10 …`, then `1: -> FLOCK ADVISORY WRITE 20 …`.
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    let mut holder = None;
    let waited_for = locks.lines().find_map(|line| {
        let is_waiting = line.contains("->");
        let pid: Option<u32> = line.split_whitespace().nth(4 + usize::from(is_waiting))?.parse().ok();
        holder = if is_waiting { holder } else { pid };
        (is_waiting && pid == Some(task.pid)).then_some(holder)
    });
    let file = describe(task, fd, private)?;
    Some(match waited_for {
        Some(holder) => OpenFile { kind: FileKind::Lock, process: holder.and_then(PeerProcess::of), ..file },
        None => file,
    })
}

/// The child that has `wanted` for its pid in the thread's own namespace, or all if that isn't positive.
pub fn children(task: Task, wanted: i32) -> impl Iterator<Item = OpenFile> {
    let is_wanted = move |&pid: &u32| wanted <= 0 || Task::of(pid).inner_tid() == Some(wanted as u32);
    let children = child_pids(task).into_iter().filter(is_wanted);
    children.map(|pid| OpenFile { process: PeerProcess::of(pid), ..OpenFile::new(FileKind::Child, None) })
}

fn child_pids(task: Task) -> Vec<u32> {
    match task.file("children") {
        Some(list) => list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
        // The kernel was built without CONFIG_PROC_CHILDREN.
        None => {
            let family = process::with_descendants(&[task.pid]).unwrap_or_default();
            family.into_iter().filter(|&pid| process::parent_of(pid) == Some(task.pid)).collect()
        }
    }
}
