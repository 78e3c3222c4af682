//! Sockets that hear one interface only.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use rustix::net::netdevice;
use rustix::net::sockopt::{Ipv4PathMtuDiscovery, set_ip_mtu_discover};
use socket2::{Domain, SockAddr, SockAddrStorage, SockFilter, Socket, Type};
use tokio::io::unix::AsyncFd;
use tokio::net::UdpSocket;

use crate::Config;

/// Room for a whole rack that powers on at once. The kernel may grant less.
const RECEIVE_BUFFER: usize = 4 << 20;

pub(crate) fn udp(config: &Config, address: SocketAddrV4) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.bind_device(Some(config.interface.as_bytes()))?;
    socket.set_freebind_v4(config.floating)?;
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    // Some PXE ROMs drop packets that carry the don't-fragment bit.
    set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::DONT)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into())
}

/// Whether the address is on another machine just now. Connecting sends nothing, and fails even where the
/// system lets a program bind any address.
pub(crate) fn is_elsewhere(address: Ipv4Addr) -> bool {
    let tried = std::net::UdpSocket::bind((address, 0)).and_then(|socket| socket.connect((address, 9)));
    tried.is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EADDRNOTAVAIL | libc::ENETUNREACH)))
}

/// Hears the packets of one Ethernet type that pass `filter`, from their network header on.
#[expect(unsafe_code, reason = "neither tokio, socket2 nor rustix has packet sockets")]
pub(crate) fn packets(interface: &str, protocol: i32, filter: &[SockFilter]) -> io::Result<AsyncFd<Socket>> {
    let socket = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), None)?;
    socket.attach_filter(filter)?;
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: `sockaddr_ll` is one of the platform's address types, and is valid when zeroed.
    let address = unsafe { storage.view_as::<libc::sockaddr_ll>() };
    address.sll_family = libc::AF_PACKET as u16;
    address.sll_protocol = (protocol as u16).to_be();
    address.sll_ifindex = netdevice::name_to_index(&socket, interface)?.cast_signed();
    // SAFETY: the family and the length are those of the `sockaddr_ll` that the storage holds.
    socket.bind(&unsafe { SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as libc::socklen_t) })?;
    // SAFETY: the `Socket` owns its descriptor, and is never replaced.
    Ok(unsafe { AsyncFd::register(socket) }?)
}

/// Keeps a receive loop from spinning on an error that lasts.
pub(crate) async fn pause_after(protocol: &str, error: io::Error) {
    tracing::warn!(%error, "cannot receive {protocol}");
    tokio::time::sleep(Duration::from_millis(250)).await;
}
