//! Who is at the other end of a connection.

use std::io;
use std::net::SocketAddr;

use netlink_packet_core::{NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_LISTEN};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::net::{TcpState, tcp, tcp6};
use tokio::net::{TcpStream, UnixStream};

/// Each local one has its uid, or why that isn't known.
pub enum Peer {
    Unix(io::Result<u32>),
    Loopback(io::Result<u32>),
    Remote,
}

impl Peer {
    pub fn of_unix(stream: &UnixStream) -> Self {
        Self::Unix(stream.peer_cred().map(|credentials| credentials.uid()))
    }

    pub fn of_tcp(stream: &TcpStream) -> Self {
        match (stream.peer_addr().map(canonical), stream.local_addr().map(canonical)) {
            (Ok(client), Ok(server)) if client.ip().is_loopback() => Self::Loopback(owner(client, server)),
            _ => Self::Remote,
        }
    }
}

/// A listener on `[::]` sees IPv4 addresses in IPv6's form.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// What the kernel says of a TCP socket.
#[derive(Debug, PartialEq)]
struct Entry {
    uid: u32,
    inode: u64,
    is_listener: bool,
}

/// The uid that made the client's socket.
fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<u32> {
    // A kernel can be built without the means to ask for one socket.
    let socket = look_up(client, server).or_else(|_| search_tables(client, server))?;
    // A socket that has been closed is said to be root's. For one that is gone, the kernel gives a listener on its port.
    if socket.inode == 0 || socket.is_listener {
        return Err(io::Error::other("it has closed its socket"));
    }
    Ok(socket.uid)
}

/// Asks the kernel for one socket. /proc/net/tcp would list them all, and a web server has very many.
fn look_up(source: SocketAddr, destination: SocketAddr) -> io::Result<Entry> {
    let request = InetRequest {
        family: if source.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address: source.ip(),
            source_port: source.port(),
            destination_address: destination.ip(),
            destination_port: destination.port(),
            interface_id: 0,
            // It matches any socket.
            cookie: [0xff; 8],
        },
    };
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST;
    let mut message = NetlinkMessage::new(header, SockDiagMessage::InetRequest(request).into());
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let socket = Socket::new(NETLINK_SOCK_DIAG)?;
    // Once it is connected to the kernel, no process can send to it. The kernel has answered when `send` returns.
    socket.connect(&netlink_sys::SocketAddr::new(0, 0))?;
    socket.send(&bytes, 0)?;
    let mut answer = Vec::with_capacity(4096);
    socket.recv(&mut answer, libc::MSG_DONTWAIT)?;
    match NetlinkMessage::deserialize(&answer).map_err(io::Error::other)?.payload {
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => Ok(Entry {
            uid: response.header.uid,
            inode: response.header.inode.into(),
            is_listener: response.header.state == TCP_LISTEN,
        }),
        NetlinkPayload::Error(error) => Err(error.to_io()),
        _ => Err(io::Error::other("the kernel's answer describes no socket")),
    }
}

fn search_tables(source: SocketAddr, destination: SocketAddr) -> io::Result<Entry> {
    let mut sockets = [tcp, tcp6].into_iter().flat_map(|table| table().unwrap_or_default());
    let socket = sockets
        .find(|socket| canonical(socket.local_address) == source && canonical(socket.remote_address) == destination)
        .ok_or_else(|| io::Error::other("its socket isn't in /proc/net/tcp"))?;
    Ok(Entry { uid: socket.uid, inode: socket.inode, is_listener: socket.state == TcpState::Listen })
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener, TcpStream};

    use super::{look_up, owner, search_tables};

    #[test]
    fn a_socket_has_an_owner_only_while_it_is_open() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        let me = rustix::process::geteuid().as_raw();
        assert_eq!(owner(client, server).unwrap(), me);
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(owner(client, server).unwrap(), me);
        drop(stream);
        assert_eq!(owner(client, server).unwrap_err().to_string(), "it has closed its socket");
    }

    #[test]
    fn the_tables_say_what_netlink_says() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let client = stream.local_addr().unwrap();
        assert_eq!(search_tables(client, server).unwrap(), look_up(client, server).unwrap());
    }

    #[test]
    fn a_listener_is_not_taken_for_a_client() {
        let [first, second] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        assert!(owner(first.local_addr().unwrap(), second.local_addr().unwrap()).is_err());
    }
}
