//! Ends iPXE's wait for an IPv6 router, by telling it that there is none.
//!
//! This uses a packet socket because an ICMPv6 one cannot send until the interface has a link-local
//! address, which a new bridge gets only seconds after its first machine starts.

mod packet;

use std::io;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::time::Instant;

use rustix::net::{RecvFlags, SendFlags, SocketAddrAny, netdevice};
use socket2::{Domain, SockFilter, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use undercroft_model::{Event, EventKind};

use crate::hosts::served;
use crate::service::Service;
use crate::socket;
use packet::Solicitation;

const ALL_ROUTERS: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 2);

pub(crate) struct Advertiser {
    service: Arc<Service>,
    socket: AsyncFd<Socket>,
    /// Makes the network card and the switches pass solicitations on to us.
    _membership: Option<Socket>,
}

impl Advertiser {
    /// Nodes boot without advertisements too, so a failure is only a warning.
    pub(crate) fn bind_if_possible(service: Arc<Service>) -> Option<Self> {
        if !service.config.router_advertisements {
            return None;
        }
        let warn = |error: &io::Error| {
            tracing::warn!(%error, "cannot send router advertisements, which need CAP_NET_RAW; \
                                    iPXE will wait 16 s in each boot");
        };
        Self::bind(service).inspect_err(warn).ok()
    }

    fn bind(service: Arc<Service>) -> io::Result<Self> {
        let interface = &service.config.interface;
        let socket = socket::packets(interface, libc::ETH_P_IPV6, &solicitations_only())?;
        let index = netdevice::name_to_index(socket.get_ref(), interface)?;
        let warn = |error: &io::Error| {
            tracing::warn!(%error, "cannot join IPv6's all-routers group; iPXE may wait 16 s in each boot");
        };
        let membership = join_all_routers(index).inspect_err(warn).ok();
        Ok(Self { service, socket, _membership: membership })
    }

    pub(crate) async fn serve(self) {
        let mut buffer = [0; 256];
        loop {
            let receive =
                |socket: &Socket| Ok(rustix::net::recvfrom(socket, &mut buffer, RecvFlags::empty())?);
            match self.socket.async_io(Interest::READABLE, receive).await {
                Ok((length, _, sender)) => {
                    if let Some((solicitation, sender)) = Solicitation::parse(&buffer[..length]).zip(sender) {
                        self.answer(&solicitation, &sender);
                    }
                }
                Err(error) => socket::pause_after("router solicitations", error).await,
            }
        }
    }

    fn answer(&self, &Solicitation { mac, source }: &Solicitation, sender: &SocketAddrAny) {
        // A deployed system solicits too, and must hear only from real routers.
        if self.service.starting_ipxe.lock().get(&mac, Instant::now()).is_none() {
            return;
        }
        let host = self.service.hosts.by_mac(mac);
        let Ok((host, _)) = served(host.as_ref()) else { return };
        let packet = packet::advertisement(self.service.config.address, source);
        match rustix::net::sendto(self.socket.get_ref(), &packet, SendFlags::empty(), sender) {
            Ok(_) => {
                let message = "told iPXE not to wait for an IPv6 router";
                let event = Event::now(Some(host.node), EventKind::RouterAdvertisement, message);
                self.service.events.record(event.with_mac(mac));
            }
            Err(error) => tracing::warn!(%mac, %error, "cannot send a router advertisement"),
        }
    }
}

/// Keeps the interface's other IPv6 traffic in the kernel, by the byte where ICMPv6 has its type.
fn solicitations_only() -> [SockFilter; 4] {
    use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET};
    [
        SockFilter::new((BPF_LD | BPF_B | BPF_ABS) as u16, 0, 0, packet::HEADER_BYTES as u32),
        SockFilter::new((BPF_JMP | BPF_JEQ) as u16, 0, 1, packet::SOLICITATION.into()),
        SockFilter::new(BPF_RET as u16, 0, 0, u32::MAX),
        SockFilter::new(BPF_RET as u16, 0, 0, 0),
    ]
}

fn join_all_routers(interface: u32) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV6, Type::DGRAM, None)?;
    socket.join_multicast_v6(&ALL_ROUTERS, interface)?;
    Ok(socket)
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(bytes: &[u8]) {
    if let Some(heard) = packet::Solicitation::parse(bytes) {
        assert!(heard.source.is_unicast_link_local());
        packet::advertisement(crate::testing::SERVER, heard.source);
    }
}
