//! The kernel's sockets: whether one leads to a server, and to which.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use profiler_common::io::Peer;
use profiler_common::waits::{FILE_TYPE, SOCKET_FILE};
use profiler_common::words::at_most;

use crate::kernel::{Task, field, mode_of};
use crate::maps::setting;
use crate::user;

/// `SOCK_DGRAM`
const DATAGRAM: u16 = 2;
/// `sizeof(sun_path)`
const MAX_PATH: usize = 108;

/// The address of a `struct sock`.
#[derive(Clone, Copy)]
pub struct Socket(pub u64);

impl Socket {
    /// One of the current thread's, unless the descriptor is something else.
    #[inline(always)]
    pub fn of(descriptor: u32) -> Option<Self> {
        let file = Task::current().file(descriptor);
        if mode_of(file) & FILE_TYPE != SOCKET_FILE {
            return None;
        }
        Some(Self(field(field(file, setting!(kernel.file_private)), setting!(kernel.socket_sock))))
    }

    /// Fills in `peer`. False if the other end is no server: it has connected to PHP, or is half of a pair.
    /// `destination` is the `sockaddr` that the system call was given, or 0.
    #[inline(always)]
    pub fn read_server(self, destination: u64, peer: &mut Peer) -> bool {
        peer.family = field(self.0, setting!(kernel.sock_family));
        peer.is_datagram = (field::<u16>(self.0, setting!(kernel.sock_type)) == DATAGRAM).into();
        peer.port = 0;
        if peer.is_datagram != 0 && destination != 0 {
            return read_destination(destination, peer);
        }
        let (address, length) = match peer.family {
            Peer::IPV4 => (self.0.wrapping_add(setting!(kernel.sock_ipv4).into()), 4),
            Peer::IPV6 => (self.0.wrapping_add(setting!(kernel.sock_ipv6).into()), 16),
            Peer::UNIX => self.unix_path(),
            _ => return false,
        };
        if peer.family != Peer::UNIX {
            // A connection that was accepted has its listener's backlog.
            if field::<u32>(self.0, setting!(kernel.sock_backlog)) != 0 {
                return false;
            }
            peer.port = u16::from_be(field(self.0, setting!(kernel.sock_port)));
        }
        let length = at_most(length, MAX_PATH);
        peer.address_length = length as u16;
        // SAFETY: the helper writes only within `address`, and checks the source itself.
        unsafe { bpf_probe_read_kernel(peer.address.as_mut_ptr().cast(), length as u32, address as *const _) };
        length != 0
    }

    /// Where the other end's path is, and its length. Only a server's end has one.
    #[inline(always)]
    fn unix_path(self) -> (u64, usize) {
        let other: u64 = field(self.0, setting!(kernel.unix_peer));
        let address: u64 = field(other, setting!(kernel.unix_address));
        // The length counts the two bytes of the family, which the name begins with.
        let length = field::<u32>(address, setting!(kernel.address_length)).saturating_sub(2);
        let path = address.wrapping_add(setting!(kernel.address_name).into()).wrapping_add(2);
        (path, if setting!(kernel.unix_peer) == 0 { 0 } else { length as usize })
    }
}

#[inline(always)]
fn read_destination(destination: u64, peer: &mut Peer) -> bool {
    let head = user::word(destination);
    peer.family = head as u16;
    let (offset, length) = match peer.family {
        Peer::IPV4 => (4, 4),
        Peer::IPV6 => (8, 16),
        Peer::UNIX => (2, MAX_PATH),
        _ => return false,
    };
    if peer.family != Peer::UNIX {
        peer.port = u16::from_be((head >> 16) as u16);
    }
    peer.address_length = length as u16;
    user::read(destination.wrapping_add(offset), &mut peer.address[..at_most(length, MAX_PATH)])
}
