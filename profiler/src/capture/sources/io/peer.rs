//! The other end of a socket, in words.

use std::net::{IpAddr, SocketAddr};

use profiler_common::io::Peer;

use crate::analysis::route::mask_secrets;
use crate::model::Text;

/// `10.0.0.5:3306`, or a unix socket's path.
pub fn describe(peer: &Peer) -> Text {
    let address = peer.address.get(..peer.address_length.into()).unwrap_or_default();
    let ip = match peer.family {
        Peer::IPV4 => <[u8; 4]>::try_from(address).map(IpAddr::from).ok(),
        Peer::IPV6 => <[u8; 16]>::try_from(address).map(IpAddr::from).ok(),
        _ => None,
    };
    if let Some(ip) = ip {
        return Text::new(SocketAddr::new(ip.to_canonical(), peer.port).to_string());
    }
    let (mark, name) = address.strip_prefix(&[0]).map_or(("", address), |name| ("@", name));
    let name = Text::new(name.split(|&byte| byte == 0).next().unwrap_or_default());
    Text::new(format!("{mark}{}", mask_secrets(&name)))
}
