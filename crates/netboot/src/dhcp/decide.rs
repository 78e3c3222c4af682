//! Whether and how to answer a request (RFC 2131 §4.3). No IO.

use std::net::Ipv4Addr;

use dhcproto::v4::MessageType;
use undercroft_model::{EventKind, NextBoot, Severity, hostname};

use super::request::{Client, Request};
use crate::files::{BIOS_LOADER, UEFI_LOADER};
use crate::hosts::{Unserved, served};
use crate::{Config, Host, script};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Offer(Lease),
    Ack(Lease),
    Nak { asked: Ipv4Addr, reserved: Ipv4Addr },
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Lease {
    pub(super) address: Ipv4Addr,
    pub(super) hostname: Option<String>,
    /// A loader's name on TFTP, or a URL.
    pub(super) file: Option<String>,
}

/// Why a request gets no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Silence {
    #[error(transparent)]
    Unserved(#[from] Unserved),
    #[error("it came through the relay {0}, which is outside the provisioning network")]
    ForeignRelay(Ipv4Addr),
    #[error("the node chose another DHCP server, {0}; only one should answer on this network")]
    OtherServer(Ipv4Addr),
    #[error("the node declined {0}, which means that another machine is using that address")]
    Declined(Ipv4Addr),
    #[error("the node released {0}, which stays reserved for it")]
    Released(Ipv4Addr),
    #[error("it names no address")]
    Incomplete,
    #[error("messages of type {0:?} are not served")]
    OtherMessage(MessageType),
}

pub(super) fn decide(request: &Request, host: Option<&Host>, config: &Config) -> Result<Answer, Silence> {
    let (host, reserved) = served(host)?;
    if let Some(relay) = request.relay.filter(|relay| !config.network.cidr.contains(relay)) {
        return Err(Silence::ForeignRelay(relay));
    }
    let lease = Lease {
        address: reserved,
        hostname: host.hostname.as_deref().map(hostname),
        file: boot_file(request, host.boot, config),
    };
    match (request.kind, request.server) {
        (MessageType::Discover, _) => Ok(Answer::Offer(lease)),
        (_, Some(server)) if server != config.address => Err(Silence::OtherServer(server)),
        // A client that is selecting or rebooting names the address in an option; one that is renewing or
        // rebinding, in the header.
        (MessageType::Request, _) => match request.requested.or(request.current) {
            Some(asked) if asked == reserved => Ok(Answer::Ack(lease)),
            Some(asked) => Ok(Answer::Nak { asked, reserved }),
            None => Err(Silence::Incomplete),
        },
        (MessageType::Decline, _) => Err(Silence::Declined(request.requested.unwrap_or(reserved))),
        (MessageType::Release, _) => Err(Silence::Released(reserved)),
        (kind, _) => Err(Silence::OtherMessage(kind)),
    }
}

fn boot_file(request: &Request, boot: NextBoot, config: &Config) -> Option<String> {
    match request.client {
        Client::Bios => Some(BIOS_LOADER.into()),
        Client::Uefi => Some(UEFI_LOADER.into()),
        Client::Ipxe => Some(script::url(config, request.mac)),
        // This entry often lies between PXE and the disk. It gives up at once on a 404, but would wait a
        // minute for an offer.
        Client::UefiHttp if boot == NextBoot::Disk => Some(config.url("try-the-next-entry.efi")),
        Client::UefiHttp | Client::Unsupported(_) | Client::System => None,
    }
}

impl Answer {
    /// The timeline's entry for this answer.
    pub(super) fn describe(&self, client: Client) -> (EventKind, Severity, String) {
        let (kind, verb, lease) = match self {
            Self::Offer(lease) => (EventKind::DhcpOffer, "offered", lease),
            Self::Ack(lease) => (EventKind::DhcpAck, "leased", lease),
            Self::Nak { asked, reserved } => {
                let message = format!("refused {asked} to {client}: the node's address is {reserved}");
                return (EventKind::DhcpNak, Severity::Warning, message);
            }
        };
        let (severity, rest) = match (&lease.file, client) {
            (Some(_), Client::UefiHttp) => (Severity::Info, ", to send it on to the disk".into()),
            (Some(file), _) => (Severity::Info, format!(", to boot {file}")),
            (None, Client::System) => (Severity::Info, String::new()),
            (None, _) => (Severity::Warning, ", with no loader: use PXE on BIOS or x86-64 UEFI".into()),
        };
        (kind, severity, format!("{verb} {} to {client}{rest}", lease.address))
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
