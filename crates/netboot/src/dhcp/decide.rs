//! Whether and how to answer a request (RFC 2131 §4.3, and PXE 2.1 for a proxy). No IO.

use std::net::Ipv4Addr;

use dhcproto::v4::MessageType;
use ipnet::Ipv4Net;
use undercroft_model::boot_files::{BIOS_FULL_LOADER, BIOS_LOADER, SHIM, UEFI_LOADER};
use undercroft_model::{BootMode, EventKind, Mark, NextBoot, Segment, Severity, hostname};

use super::Port;
use super::client::Client;
use super::request::Request;
use crate::hosts::{Unserved, served};
use crate::linux::dashed;
use crate::tftp::NEXT_ENTRY;
use crate::{Config, DhcpMode, Host};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Offer(Grant),
    Ack(Grant),
    Nak { asked: Ipv4Addr, reserved: Ipv4Addr },
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Grant {
    /// A proxy gives none.
    pub(super) lease: Option<Lease>,
    /// A loader's name on TFTP, or a URL.
    pub(super) file: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Lease {
    pub(super) address: Ipv4Net,
    pub(super) gateway: Option<Ipv4Addr>,
    pub(super) hostname: Option<String>,
}

/// Why a request gets no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Silence {
    #[error(transparent)]
    Unserved(#[from] Unserved),
    #[error("it was relayed from the subnet of {0}, which is not one of [[ctlplane.racks]]")]
    ForeignRelay(Ipv4Addr),
    #[error("the node asks from {subnet}, but its address is {reserved}; check its rack")]
    Elsewhere { subnet: Ipv4Net, reserved: Ipv4Addr },
    #[error("the node chose another DHCP server, {0}; only one should answer on this network")]
    OtherServer(Ipv4Addr),
    #[error("the node declined {0}, which means that another machine is using that address")]
    Declined(Ipv4Addr),
    #[error("the node released {0}, which stays reserved for it")]
    Released(Ipv4Addr),
    #[error("it names no address")]
    Incomplete,
    #[error("there is no loader for {0}; use BIOS or x86-64 UEFI")]
    NoLoader(Client),
    #[error("messages of type {0:?} are not served")]
    OtherMessage(MessageType),
}

/// Whether a proxy has a part in this exchange. The rest is between the client and the other server.
pub(super) fn concerns_a_proxy(request: &Request, port: Port) -> bool {
    let kinds: &[MessageType] = match port {
        Port::Server => &[MessageType::Discover],
        Port::BootServer => &[MessageType::Request, MessageType::Inform],
    };
    request.client != Client::System && kinds.contains(&request.kind)
}

/// The subnet that the client is on.
pub(super) fn segment<'a>(request: &Request, config: &'a Config) -> Result<Segment<'a>, Silence> {
    let network = &config.network;
    // A client that has its address writes to us directly, past its relay.
    let direct =
        request.current.filter(|_| request.kind != MessageType::Discover && request.requested.is_none());
    let direct = direct.filter(|address| network.segment_of(*address).is_some());
    let address = request.link().or(direct).unwrap_or(config.address);
    network.segment_of(address).ok_or(Silence::ForeignRelay(address))
}

pub(super) fn decide(request: &Request, host: Option<&Host>, config: &Config) -> Result<Answer, Silence> {
    let segment = segment(request, config)?;
    let (host, reserved) = served(host)?;
    if !segment.cidr.contains(&reserved) {
        return Err(Silence::Elsewhere { subnet: segment.cidr, reserved });
    }
    let file = boot_file(request, host, config);
    if config.setup.dhcp == DhcpMode::Proxy {
        let grant = Grant { lease: None, file: Some(file.ok_or(Silence::NoLoader(request.client))?) };
        return Ok(if request.kind == MessageType::Discover {
            Answer::Offer(grant)
        } else {
            Answer::Ack(grant)
        });
    }
    let hostname = host.hostname.as_deref().map(hostname);
    let lease = Lease { address: segment.with_prefix(reserved), gateway: segment.gateway, hostname };
    let grant = Grant { lease: Some(lease), file };
    match (request.kind, request.server) {
        (MessageType::Discover, _) => Ok(Answer::Offer(grant)),
        (_, Some(server)) if server != config.address => Err(Silence::OtherServer(server)),
        // A client that is selecting or rebooting names the address in an option; one that is renewing or
        // rebinding, in the header.
        (MessageType::Request, _) => match request.requested.or(request.current) {
            Some(asked) if asked == reserved => Ok(Answer::Ack(grant)),
            Some(asked) => Ok(Answer::Nak { asked, reserved }),
            None => Err(Silence::Incomplete),
        },
        (MessageType::Decline, _) => Err(Silence::Declined(request.requested.unwrap_or(reserved))),
        (MessageType::Release, _) => Err(Silence::Released(reserved)),
        (kind, _) => Err(Silence::OtherMessage(kind)),
    }
}

fn boot_file(request: &Request, host: &Host, config: &Config) -> Option<String> {
    let (mac, to_disk) = (dashed(request.mac), host.boot == NextBoot::Disk);
    Some(match request.client {
        Client::Ipxe => config.url(&format!("script/{mac}")),
        Client::Pxe(BootMode::Bios) => BIOS_LOADER.into(),
        // The UNDI build would need the card's driver, which its own iPXE has taken over.
        Client::LeanIpxe(BootMode::Bios) => BIOS_FULL_LOADER.into(),
        // Firmware gives up at once on a file that is not there, but would wait a minute for an offer.
        Client::Pxe(BootMode::Uefi) if host.secure_boot && to_disk => NEXT_ENTRY.into(),
        Client::UefiHttp if to_disk => config.url(NEXT_ENTRY),
        Client::Pxe(BootMode::Uefi) if host.secure_boot => SHIM.into(),
        Client::UefiHttp if host.secure_boot => config.url(&format!("iso/{mac}.iso")),
        Client::Pxe(BootMode::Uefi) | Client::LeanIpxe(BootMode::Uefi) => UEFI_LOADER.into(),
        Client::UefiHttp => config.url(UEFI_LOADER),
        Client::Unsupported(_) | Client::System => return None,
    })
}

impl Answer {
    pub(super) fn mark(&self, client: Client) -> Option<Mark> {
        match self {
            _ if client == Client::System => Some(Mark::SystemDhcp),
            Self::Offer(Grant { lease: None, .. }) => Some(Mark::Directed),
            Self::Offer(Grant { file: Some(_), .. }) => Some(Mark::Offered),
            Self::Ack(Grant { file: Some(_), .. }) => Some(Mark::Leased),
            _ => None,
        }
    }

    /// The timeline's entry for this answer.
    pub(super) fn describe(&self, client: Client) -> (EventKind, Severity, String) {
        let (kind, verb, grant) = match self {
            Self::Offer(grant) => (EventKind::DhcpOffer, "offered", grant),
            Self::Ack(grant) => (EventKind::DhcpAck, "leased", grant),
            Self::Nak { asked, reserved } => {
                let message = format!("refused {asked} to {client}: the node's address is {reserved}");
                return (EventKind::DhcpNak, Severity::Warning, message);
            }
        };
        let (severity, rest) = match (&grant.file, client) {
            (Some(file), _) if file.ends_with(NEXT_ENTRY) => {
                (Severity::Info, ", to send it on to the disk".into())
            }
            (Some(file), _) => (Severity::Info, format!(", to boot {file}")),
            (None, Client::System) => (Severity::Info, String::new()),
            (None, _) => (Severity::Warning, ", with no loader: use BIOS or x86-64 UEFI".into()),
        };
        let message = match &grant.lease {
            Some(lease) => format!("{verb} {} to {client}{rest}", lease.address.addr()),
            None => format!("answered {client} as a proxy{rest}"),
        };
        (kind, severity, message)
    }
}

impl Silence {
    pub(super) fn severity(self) -> Severity {
        match self {
            Self::Unserved(Unserved::UnknownMac | Unserved::NoBootOrdered)
            | Self::Released(_)
            | Self::OtherMessage(_) => Severity::Info,
            _ => Severity::Warning,
        }
    }
}
