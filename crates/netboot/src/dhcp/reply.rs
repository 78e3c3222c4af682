//! An answer's bytes, and where they go.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::error::EncodeResult;
use dhcproto::v4::{
    CLIENT_PORT, DhcpOption, Message, MessageType, Opcode, OptionCode, SERVER_PORT, UnknownOption,
};
use dhcproto::{Encodable, Encoder};

use super::decide::{Answer, Lease};
use super::request::{Client, Request};
use crate::Config;

/// Addresses are reservations, so this only sets how soon a client learns of new settings.
const LEASE_SECONDS: u32 = 24 * 60 * 60;
/// BOOTP's size, which old ROMs and relays insist on.
const LEAST_BYTES: usize = 300;
const IPXE_OPTIONS: u8 = 175;
/// Sub-option 176, `no-pxedhcp`: do not wait for a proxyDHCP offer.
const NO_PROXY_DHCP: [u8; 3] = [176, 1, 1];

/// RFC 2131 §4.1. A client without its address cannot answer ARP, so it gets a broadcast whatever its flag.
pub(super) fn destination(request: &Request, answer: &Answer) -> SocketAddrV4 {
    match (request.relay, answer) {
        (Some(relay), _) => SocketAddrV4::new(relay, SERVER_PORT),
        (None, Answer::Ack(lease))
            if request.current == Some(lease.address) && request.requested.is_none() =>
        {
            SocketAddrV4::new(lease.address, CLIENT_PORT)
        }
        (None, _) => SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT),
    }
}

pub(super) fn encode(request: &Request, answer: &Answer, config: &Config) -> EncodeResult<Vec<u8>> {
    let (kind, lease) = match answer {
        Answer::Offer(lease) => (MessageType::Offer, Some(lease)),
        Answer::Ack(lease) => (MessageType::Ack, Some(lease)),
        Answer::Nak { .. } => (MessageType::Nak, None),
    };
    let mut options = vec![DhcpOption::MessageType(kind), DhcpOption::ServerIdentifier(config.address)];
    if let Some(lease) = lease {
        options.extend(network_options(lease, config));
        options.extend(boot_options(request, lease, config));
    }
    // RFC 3046 §2.2: returned unchanged, and last.
    options.extend(request.relay_info.clone().map(|info| raw(OptionCode::RelayAgentInformation, info)));
    options.push(DhcpOption::End);

    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes);
    // The options are written apart from the message, which would sort them.
    header(request, answer, config).encode(&mut encoder)?;
    options.iter().try_for_each(|option| option.encode(&mut encoder))?;
    bytes.resize(bytes.len().max(LEAST_BYTES), 0);
    Ok(bytes)
}

fn header(request: &Request, answer: &Answer, config: &Config) -> Message {
    let none = Ipv4Addr::UNSPECIFIED;
    let relay = request.relay.unwrap_or(none);
    let mut message = Message::new_with_id(request.xid, none, none, none, relay, &request.mac.0);
    message.set_opcode(Opcode::BootReply).set_flags(request.flags);
    let (Answer::Offer(lease) | Answer::Ack(lease)) = answer else {
        // Tells a relay to broadcast the refusal.
        message.set_flags(request.flags.set_broadcast());
        return message;
    };
    message.set_yiaddr(lease.address);
    if let Answer::Ack(_) = answer {
        message.set_ciaddr(request.current.unwrap_or(none));
    }
    // Old ROMs read only these two fields. Our names and URLs are well within the field's 128 bytes.
    if let Some(file) = &lease.file {
        message.set_siaddr(config.address).set_fname_str(file);
    }
    message
}

fn network_options(lease: &Lease, config: &Config) -> impl Iterator<Item = DhcpOption> {
    let network = &config.network;
    let list = |addresses: &[Ipv4Addr]| Some(addresses.to_vec()).filter(|list| !list.is_empty());
    let options = [
        Some(DhcpOption::AddressLeaseTime(LEASE_SECONDS)),
        Some(DhcpOption::SubnetMask(network.cidr.netmask())),
        list(network.gateway.as_slice()).map(DhcpOption::Router),
        list(&network.dns).map(DhcpOption::DomainNameServer),
        list(&network.ntp).map(DhcpOption::NtpServers),
        Some(DhcpOption::InterfaceMtu(network.mtu)),
        lease.hostname.clone().map(DhcpOption::Hostname),
    ];
    options.into_iter().flatten()
}

/// No menu and no `PXEClient` class: either would send firmware looking for a boot server.
fn boot_options(request: &Request, lease: &Lease, config: &Config) -> Vec<DhcpOption> {
    let Some(file) = &lease.file else { return Vec::new() };
    // Some ROMs read a name up to a NUL, whatever the option's length.
    let terminated = |text: &str| [text.as_bytes(), &[0]].concat();
    let for_client = match request.client {
        Client::Ipxe => raw(IPXE_OPTIONS.into(), NO_PROXY_DHCP.into()),
        Client::UefiHttp => DhcpOption::ClassIdentifier(b"HTTPClient".into()),
        _ => DhcpOption::TFTPServerName(terminated(&config.address.to_string())),
    };
    let guid = request.guid.map(|guid| DhcpOption::ClientMachineIdentifier(guid.into()));
    [for_client, DhcpOption::BootfileName(terminated(file))].into_iter().chain(guid).collect()
}

fn raw(code: OptionCode, data: Vec<u8>) -> DhcpOption {
    DhcpOption::Unknown(UnknownOption::new(code, data))
}
