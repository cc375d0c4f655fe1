//! The peers of another process's sockets, as its own network namespace has them.

use std::fs;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Mutex;

use foldhash::HashMap;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{UnixAddr, getpeername, getsockopt};
use procfs::net::TcpNetEntries;
use procfs::{FromReadSI, current_system_info};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::model::Text;

/// Peers by inode, for each namespace and table in /proc/PID/net.
type Tables = HashMap<(PathBuf, &'static str), HashMap<u64, SocketAddr>>;

/// A table lists every socket of a namespace, so it is read once for all the workers.
#[derive(Default)]
pub struct Sockets(Mutex<Tables>);

impl Sockets {
    pub fn peer(&self, pid: u32, names: [&'static str; 2], inode: u64) -> Option<String> {
        let namespace = fs::read_link(format!("/proc/{pid}/ns/net")).ok()?;
        let mut tables = self.0.lock().ok()?;
        let known = names.iter().find_map(|&name| tables.get(&(namespace.clone(), name))?.get(&inode).copied());
        // The socket can be newer than the copy of its table.
        let peer = known.or_else(|| {
            names.into_iter().find_map(|name| {
                // UDP's tables have the same columns.
                let entries =
                    TcpNetEntries::from_file(format!("/proc/{pid}/net/{name}"), current_system_info()).ok()?;
                let table = tables.entry((namespace.clone(), name)).or_default();
                table.extend(entries.0.iter().map(|entry| (entry.inode, entry.remote_address)));
                table.get(&inode).copied()
            })
        })?;
        (peer.port() != 0).then(|| SocketAddr::new(peer.ip().to_canonical(), peer.port()).to_string())
    }
}

/// The peer's path and pid. /proc has neither, so they are asked of a copy of the descriptor.
pub fn unix_peer(pid: u32, fd: i32) -> Option<(Option<String>, Option<u32>)> {
    let process = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
    let socket = pidfd_getfd(process, fd, PidfdGetfdFlags::empty()).ok()?;
    let address: UnixAddr = getpeername(socket.as_raw_fd()).ok()?;
    let name = match address.as_abstract() {
        Some(name) => Some(format!("@{}", Text::new(name))),
        None => address.path().map(|path| Text::new(path.as_os_str().as_encoded_bytes()).to_string()),
    };
    let peer = getsockopt(&socket, PeerCredentials).ok();
    Some((name, peer.map(|peer| peer.pid() as u32)))
}

/// The path in a `sockaddr`, if it is a `sockaddr_un`.
pub fn unix_path(address: &[u8]) -> Option<String> {
    Some(match address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())? {
        [0, name @ ..] => format!("@{}", Text::new(name)),
        path => Text::new(path.split(|&byte| byte == 0).next()?).to_string(),
    })
}
