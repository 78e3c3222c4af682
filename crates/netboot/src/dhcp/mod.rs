//! DHCP's socket loop. It keeps no leases: every address is a node's reservation.

mod client;
mod decide;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod lookout;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::mem::{Discriminant, discriminant};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Instant;

use dhcproto::v4::{MessageType, SERVER_PORT};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use undercroft_model::{Event, EventKind, MacAddr, Severity};
use uuid::Uuid;

use crate::recent::Recent;
use crate::service::{EXPLAIN_EVERY, Service};
use crate::{Asking, DhcpMode, Error, Host, socket};
use client::Client;
use decide::{Answer, Silence, concerns_a_proxy, decide};
pub(crate) use lookout::Lookout;
use request::Request;

/// Beyond this many delayed answers, a client has to ask again.
const MAX_DELAYED: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub(crate) enum Port {
    Server = SERVER_PORT,
    /// Where firmware that has its address asks a proxy for its file.
    BootServer = 4011,
}

pub(crate) struct Dhcp {
    service: Arc<Service>,
    port: Port,
    socket: Arc<UdpSocket>,
    delayed: JoinSet<()>,
    explained: Recent<(MacAddr, Discriminant<Silence>)>,
    /// Apart from `explained`, so that a flood of unknown MACs cannot crowd out the nodes.
    strangers: Recent<MacAddr>,
}

impl Dhcp {
    pub(crate) fn bind(service: Arc<Service>, port: Port) -> Result<Self, Error> {
        let interface = &service.config.interface;
        // Only a socket without an address hears broadcasts.
        let socket = socket::udp(&service.config, SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port as u16))
            .map_err(|cause| Error::Bind { protocol: "DHCP", interface: interface.clone(), cause })?;
        let (explained, strangers) = (Recent::new(EXPLAIN_EVERY), Recent::new(EXPLAIN_EVERY));
        Ok(Self { service, port, socket: Arc::new(socket), delayed: JoinSet::new(), explained, strangers })
    }

    pub(crate) async fn serve(mut self) {
        let mut buffer = [0; 2048];
        loop {
            match self.socket.recv_from(&mut buffer).await {
                Ok((length, sender)) => match Request::parse(&buffer[..length]) {
                    Some(request) if request.mac == lookout::PROBE_MAC => {}
                    Some(request) => self.handle(request, sender).await,
                    None => tracing::debug!(%sender, length, "not a DHCP request from an Ethernet client"),
                },
                Err(error) => socket::pause_after("DHCP", error).await,
            }
        }
    }

    async fn handle(&mut self, mut request: Request, sender: SocketAddr) {
        // Every server hears a broadcast, also one that is cut off from the database and knows only the past.
        if self.service.config.floating && socket::is_elsewhere(self.service.config.address) {
            return;
        }
        let host = self.find_host(&request);
        if self.service.config.setup.dhcp == DhcpMode::Proxy && !concerns_a_proxy(&request, self.port) {
            return;
        }
        request.client = request.client.corrected(host.as_ref().and_then(|host| host.loader));
        let node = host.as_ref().map(|host| host.node);
        match decide(&request, host.as_ref(), &self.service.config) {
            Ok(answer) => {
                let to = match self.port {
                    Port::BootServer if !sender.ip().is_unspecified() => sender,
                    _ => reply::destination(&request, &answer).into(),
                };
                self.answer(node, request, answer, to).await;
            }
            Err(why) if self.is_news(node, request.mac, why) => {
                let event = Event::now(node, EventKind::DhcpIgnored, format!("DHCP not answered: {why}"));
                self.service.events.record(event.with_mac(request.mac).with_severity(why.severity()));
            }
            Err(_) => {}
        }
    }

    /// Also passes on what the request shows: that a machine wants to boot, or the address that it is taking.
    fn find_host(&self, request: &Request) -> Option<Host> {
        let Service { config, hosts, .. } = &*self.service;
        let (mac, discovering) = (request.mac, request.kind == MessageType::Discover);
        if discovering
            && request.client != Client::System
            && let Ok(segment) = decide::segment(request, config)
        {
            hosts.asking(&Asking { mac, guid: request.uuid(), rack: segment.rack });
        }
        let host = hosts.by_mac(mac)?;
        if let Some(address) = request.requested.or(request.current).filter(|_| !discovering) {
            self.service.seen_at(address.into(), mac);
        }
        Some(host)
    }

    async fn answer(&mut self, node: Option<Uuid>, request: Request, answer: Answer, to: SocketAddr) {
        let (service, socket, delay) =
            (self.service.clone(), self.socket.clone(), self.service.config.reply_delay);
        let send = async move {
            if request.client == Client::Ipxe {
                service.starting_ipxe.lock().insert(request.mac, (), Instant::now());
            }
            let sent = match reply::encode(&request, &answer, &service.config) {
                Ok(packet) => socket.send_to(&packet, to).await.map_err(|error| error.to_string()),
                Err(error) => Err(error.to_string()),
            };
            let mark = answer.mark(request.client).filter(|_| sent.is_ok());
            let (kind, severity, message) = match sent {
                Ok(_) => answer.describe(request.client),
                Err(why) => {
                    (EventKind::DhcpIgnored, Severity::Error, format!("cannot answer DHCP at {to}: {why}"))
                }
            };
            let event = Event::now(node, kind, message).with_mac(request.mac).with_mark(mark);
            service.events.record(event.with_severity(severity));
        };
        if delay.is_zero() {
            return send.await;
        }
        while self.delayed.try_join_next().is_some() {}
        if self.delayed.len() < MAX_DELAYED {
            self.delayed.spawn(async move {
                tokio::time::sleep(delay).await;
                send.await;
            });
        }
    }

    fn is_news(&mut self, node: Option<Uuid>, mac: MacAddr, why: Silence) -> bool {
        match node {
            Some(_) => self.explained.admit((mac, discriminant(&why)), Instant::now()),
            None => self.strangers.admit(mac, Instant::now()),
        }
    }
}
