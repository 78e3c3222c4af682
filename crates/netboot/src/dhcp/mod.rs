//! DHCP's socket loop. It keeps no leases: every address is a node's reservation.

mod decide;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::io;
use std::mem::{Discriminant, discriminant};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Instant;

use dhcproto::v4::SERVER_PORT;
use tokio::net::UdpSocket;
use undercroft_model::{Event, EventKind, MacAddr, Severity};
use uuid::Uuid;

use crate::recent::Recent;
use crate::service::{EXPLAIN_EVERY, Service};
use crate::{Error, socket};
use decide::{Answer, Silence, decide};
use request::{Client, Request};

pub(crate) struct Dhcp {
    service: Arc<Service>,
    socket: UdpSocket,
    explained: Recent<(MacAddr, Discriminant<Silence>)>,
    /// Apart from `explained`, so that a flood of unknown MACs cannot crowd out the nodes.
    strangers: Recent<MacAddr>,
}

impl Dhcp {
    pub(crate) fn bind(service: Arc<Service>) -> Result<Self, Error> {
        let interface = &service.config.interface;
        // Only a socket without an address hears broadcasts.
        let socket = socket::udp(interface, SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, SERVER_PORT))
            .and_then(UdpSocket::from_std)
            .map_err(|cause| Error::Bind { protocol: "DHCP", interface: interface.clone(), cause })?;
        let (explained, strangers) = (Recent::new(EXPLAIN_EVERY), Recent::new(EXPLAIN_EVERY));
        Ok(Self { service, socket, explained, strangers })
    }

    pub(crate) async fn serve(mut self) {
        let mut buffer = [0; 2048];
        loop {
            match self.socket.recv_from(&mut buffer).await {
                Ok((length, sender)) => match Request::parse(&buffer[..length]) {
                    Some(request) => self.handle(&request).await,
                    None => tracing::debug!(%sender, length, "not a DHCP request from an Ethernet client"),
                },
                Err(error) => socket::pause_after("DHCP", error).await,
            }
        }
    }

    async fn handle(&mut self, request: &Request) {
        let host = self.service.hosts.by_mac(request.mac);
        let node = host.as_ref().map(|host| host.node);
        let (kind, severity, message) = match decide(request, host.as_ref(), &self.service.config) {
            Ok(answer) => match self.send(request, &answer).await {
                Ok(()) => answer.describe(request.client),
                Err(error) => {
                    (EventKind::DhcpIgnored, Severity::Error, format!("cannot send a DHCP answer: {error}"))
                }
            },
            Err(why) if self.is_news(node, request.mac, why) => {
                (EventKind::DhcpIgnored, why.severity(), format!("DHCP not answered: {why}"))
            }
            Err(_) => return,
        };
        let event = Event::now(node, kind, message).with_mac(request.mac).with_severity(severity);
        self.service.events.record(event);
    }

    async fn send(&self, request: &Request, answer: &Answer) -> io::Result<()> {
        if request.client == Client::Ipxe {
            self.service.starting_ipxe.lock().insert(request.mac, Instant::now());
        }
        let packet = reply::encode(request, answer, &self.service.config).map_err(io::Error::other)?;
        self.socket.send_to(&packet, reply::destination(request, answer)).await.map(drop)
    }

    fn is_news(&mut self, node: Option<Uuid>, mac: MacAddr, why: Silence) -> bool {
        match node {
            Some(_) => self.explained.admit((mac, discriminant(&why)), Instant::now()),
            None => self.strangers.admit(mac, Instant::now()),
        }
    }
}
