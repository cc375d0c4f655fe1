//! The socket that is listened on.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, lchown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use nix::sys::socket::{AddressFamily, Backlog, SockFlag, SockType, UnixAddr, bind, listen, socket};
use rustix::fs::{Mode, fchmod};

use super::guard::Guard;
use crate::linux::user;
use crate::serve::Token;
use crate::usage::UsageError;

#[derive(Clone, Debug)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("unix:").or(text.starts_with('/').then_some(text)) {
            Some(path) if !path.is_empty() => Ok(Self::Unix(path.into())),
            _ => (text.replace("localhost:", "127.0.0.1:").parse().map(Self::Tcp))
                .map_err(|_| "give an address and a port, such as 127.0.0.1:8088 or [::1]:8088, or unix:PATH"),
        }
    }
}

pub struct Listener {
    pub(super) socket: Socket,
    pub(super) guard: Guard,
    /// For the user.
    pub(super) name: String,
    pub(super) file: Option<SocketFile>,
}

pub(super) enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// It is removed when this is dropped.
pub(super) struct SocketFile(PathBuf);

impl Listener {
    pub fn bind(address: &Address, token: Option<Token>) -> Result<Self> {
        let cannot = |address: &dyn std::fmt::Display| format!("cannot listen on {address}; choose another --listen");
        let (socket, name, file) = match address {
            Address::Tcp(address) if token.is_none() && !address.ip().is_loopback() => {
                let fix = "put one in a file and add --token-file, or set PHPBPF_TOKEN";
                return Err(UsageError(format!("other hosts can reach {address}, so it needs a token; {fix}")).into());
            }
            Address::Tcp(address) => {
                let socket = TcpListener::bind(address).with_context(|| cannot(address))?;
                let name = format!("http://{}/", socket.local_addr()?);
                (Socket::Tcp(socket), name, None)
            }
            Address::Unix(path) => {
                let socket = bind_private(path).with_context(|| cannot(&path.display()))?;
                (Socket::Unix(socket), format!("unix:{}", path.display()), Some(SocketFile(path.clone())))
            }
        };
        Ok(Self { guard: Guard::new(token), socket, name, file })
    }
}

/// Only its owner can connect. One that was left by a crash is replaced.
fn bind_private(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        fs::remove_file(path)?;
    }
    let socket = socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    // Linux gives the file the socket's mode, so it is never open to others.
    fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
    bind(socket.as_raw_fd(), &UnixAddr::new(path)?)?;
    listen(&socket, Backlog::MAXCONN)?;
    if let Some((uid, gid)) = user::invoking() {
        lchown(path, Some(uid), Some(gid))?;
    }
    Ok(socket.into())
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
