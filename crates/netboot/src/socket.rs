//! Sockets that hear one interface only.

use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::time::Duration;

use rustix::net::sockopt::{Ipv4PathMtuDiscovery, set_ip_mtu_discover};
use socket2::{Domain, Socket, Type};

/// Room for a whole rack that powers on at once. The kernel may grant less.
const RECEIVE_BUFFER: usize = 4 << 20;

pub(crate) fn udp(interface: &str, address: SocketAddrV4) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.bind_device(Some(interface.as_bytes()))?;
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    // Some PXE ROMs drop packets that carry the don't-fragment bit.
    set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::DONT)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Keeps a receive loop from spinning on an error that lasts.
pub(crate) async fn pause_after(protocol: &str, error: io::Error) {
    tracing::warn!(%error, "cannot receive {protocol}");
    tokio::time::sleep(Duration::from_millis(250)).await;
}
