//! A DHCP client for every sim machine. They share one socket, since each would hear all broadcasts.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dhcproto::Encodable;
use dhcproto::v4::{
    Architecture, CLIENT_PORT, DhcpOption, Flags, Message, MessageType, Opcode, OptionCode, SERVER_PORT,
    UnknownOption, borrowed,
};
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use undercroft_model::{BootMode, MacAddr};
use uuid::Uuid;

use crate::faults::{Faults, SimFault};

/// Seconds to wait after each transmission.
const WAITS: [u64; 4] = [1, 2, 4, 8];
const DEAFNESS: Duration = Duration::from_millis(100);
const STALE_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 255, 254);
/// An entry of option 175, in which iPXE lists its features.
const IPXE_HAS_TFTP: [u8; 3] = [21, 1, 1];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Pxe,
    Http,
    /// A NIC's own iPXE, which can only use TFTP.
    LeanIpxe,
    Ipxe,
}

pub(super) struct Client<'a> {
    pub mac: MacAddr,
    pub uuid: Uuid,
    pub faults: &'a Faults,
    pub firmware: BootMode,
    pub stage: Stage,
}

pub(super) struct Lease {
    pub address: Ipv4Addr,
    /// The TFTP server.
    pub server: Ipv4Addr,
    pub file: String,
}

struct Reply {
    mac: MacAddr,
    xid: u32,
    kind: MessageType,
    identifier: Ipv4Addr,
    address: Ipv4Addr,
    server: Ipv4Addr,
    header_file: Vec<u8>,
    option_file: Option<Vec<u8>>,
    class: Vec<u8>,
    has_vendor_options: bool,
    bytes: usize,
}

type Listeners = Mutex<HashMap<MacAddr, mpsc::Sender<Reply>>>;

/// The sim machines' end of the provisioning network.
pub(crate) struct Network {
    socket: Arc<UdpSocket>,
    listeners: Arc<Listeners>,
}

impl Network {
    pub(crate) fn open(interface: &str) -> Result<Self> {
        let open = || {
            let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
            socket.bind_device(Some(interface.as_bytes()))?;
            socket.set_broadcast(true)?;
            socket.set_nonblocking(true)?;
            socket.set_recv_buffer_size(4 << 20)?;
            socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, CLIENT_PORT)).into())?;
            UdpSocket::from_std(socket.into())
        };
        let socket = Arc::new(open().context("cannot open the sim machines' DHCP socket")?);
        let listeners = Arc::new(Listeners::default());
        tokio::spawn(deliver(socket.clone(), listeners.clone()));
        Ok(Self { socket, listeners })
    }

    pub(super) async fn lease(&self, client: &Client<'_>) -> Result<Lease> {
        let (sender, mut replies) = mpsc::channel(4);
        if client.has(SimFault::PxeIgnoresOffers) {
            self.listeners.lock().remove(&client.mac);
        } else {
            self.listeners.lock().insert(client.mac, sender.clone());
        }
        let mut message = client.discover();
        let offer = self.exchange(client, &message, MessageType::Offer, &mut replies).await?;
        let options = message.set_ciaddr(Ipv4Addr::UNSPECIFIED).opts_mut();
        options.insert(DhcpOption::MessageType(MessageType::Request));
        options.insert(DhcpOption::RequestedIpAddress(offer.address));
        options.insert(DhcpOption::ServerIdentifier(offer.identifier));
        let ack = self.exchange(client, &message, MessageType::Ack, &mut replies).await?;
        Ok(Lease { address: ack.address, server: ack.server, file: client.file(&ack)? })
    }

    async fn exchange(
        &self,
        client: &Client<'_>,
        message: &Message,
        wanted: MessageType,
        replies: &mut mpsc::Receiver<Reply>,
    ) -> Result<Reply> {
        let packet = message.to_vec()?;
        let deafness = if client.has(SimFault::PxeSlowToListen) { DEAFNESS } else { Duration::ZERO };
        for wait in WAITS {
            let sent = tokio::time::Instant::now();
            self.socket.send_to(&packet, (Ipv4Addr::BROADCAST, SERVER_PORT)).await?;
            let deadline = sent + Duration::from_secs(wait);
            while let Ok(Some(reply)) = tokio::time::timeout_at(deadline, replies.recv()).await {
                match reply.kind {
                    _ if reply.xid != message.xid() || sent.elapsed() < deafness => {}
                    kind if kind == wanted => return Ok(reply),
                    MessageType::Nak => bail!("the DHCP server took back its offer"),
                    _ => {}
                }
            }
        }
        bail!("no DHCP server answered")
    }
}

async fn deliver(socket: Arc<UdpSocket>, listeners: Arc<Listeners>) {
    let mut buffer = [0; 2048];
    while let Ok(length) = socket.recv(&mut buffer).await {
        if let Some(reply) = parse(&buffer[..length])
            && let Some(listener) = listeners.lock().get(&reply.mac)
        {
            // A machine that is no longer listening misses it, as on a wire.
            let _ = listener.try_send(reply);
        }
    }
}

impl Client<'_> {
    /// The iPXE that the server sends has none of the firmware's faults.
    fn has(&self, fault: SimFault) -> bool {
        self.stage != Stage::Ipxe && self.faults.has(fault)
    }

    fn architecture(&self) -> u16 {
        let uefi = (self.firmware == BootMode::Uefi) != self.has(SimFault::PxeWrongArchitecture);
        match (self.stage, uefi) {
            (Stage::Http, _) => 16,
            (_, false) => 0,
            (_, true) if self.has(SimFault::PxeArchitecture9) => 9,
            (_, true) => 7,
        }
    }

    /// With the options that PXE requires of a client (RFC 4578).
    fn discover(&self) -> Message {
        let none = Ipv4Addr::UNSPECIFIED;
        let own = if self.has(SimFault::PxeStaleAddress) { STALE_ADDRESS } else { none };
        let mut message = Message::new(own, none, none, none, &self.mac.0);
        if !self.has(SimFault::PxeNoBroadcastFlag) {
            message.set_flags(Flags::default().set_broadcast());
        }
        let options = message.opts_mut();
        options.insert(DhcpOption::MessageType(MessageType::Discover));
        options
            .insert(DhcpOption::ParameterRequestList(vec![OptionCode::SubnetMask, OptionCode::BootfileName]));
        let kind = if self.stage == Stage::Http { "HTTP" } else { "PXE" };
        let class = format!("{kind}Client:Arch:{:05}:UNDI:002001", self.architecture());
        options.insert(DhcpOption::ClassIdentifier(class.into_bytes()));
        options.insert(DhcpOption::ClientSystemArchitecture(Architecture(self.architecture())));
        options.insert(DhcpOption::ClientNetworkInterface(1, 2, 1));
        if !self.has(SimFault::PxeNoGuid) {
            let uuid = self.uuid;
            let guid =
                if self.has(SimFault::PxeBigEndianGuid) { uuid.into_bytes() } else { uuid.to_bytes_le() };
            options.insert(DhcpOption::ClientMachineIdentifier([&[0], &guid[..]].concat()));
        }
        if self.faults.has(SimFault::PxeChangingId) {
            options.insert(DhcpOption::ClientIdentifier(Uuid::new_v4().into_bytes().into()));
        }
        if matches!(self.stage, Stage::Ipxe | Stage::LeanIpxe) {
            options.insert(DhcpOption::UserClass(b"iPXE".into()));
        }
        if self.stage == Stage::LeanIpxe {
            options.insert(DhcpOption::Unknown(UnknownOption::new(175.into(), IPXE_HAS_TFTP.into())));
        }
        message
    }

    fn file(&self, reply: &Reply) -> Result<String> {
        let fits = self.stage != Stage::Http || reply.class.starts_with(b"HTTPClient");
        ensure!(fits, "the DHCP lease is not for an HTTP client");
        let has_menu = reply.has_vendor_options || reply.class.starts_with(b"PXEClient");
        ensure!(!(has_menu && self.has(SimFault::PxeNoMenus)), "the DHCP lease leads to a PXE menu");
        let header_only = self.has(SimFault::PxeHeaderOnly);
        ensure!(!header_only || reply.bytes >= 300, "the DHCP reply is shorter than BOOTP allows");
        let name = match &reply.option_file {
            Some(name) if self.has(SimFault::PxeNeedsNul) => [name, &[0xff][..]].concat(),
            Some(name) if !header_only => name.clone(),
            _ => reply.header_file.clone(),
        };
        let name = name.split(|byte| *byte == 0).next().filter(|name| !name.is_empty());
        Ok(String::from_utf8_lossy(name.context("the DHCP lease names no boot file")?).into_owned())
    }
}

fn parse(packet: &[u8]) -> Option<Reply> {
    let message = borrowed::Message::new(packet).ok()?;
    // `chaddr` trusts `hlen`.
    if message.opcode() != Opcode::BootReply || message.hlen() != 6 {
        return None;
    }
    let option = |code| Some(message.opts().find(|option| option.code() == code)?.data().to_vec());
    Some(Reply {
        mac: MacAddr(message.chaddr().try_into().ok()?),
        xid: message.xid(),
        kind: (*option(OptionCode::MessageType)?.first()?).into(),
        identifier: <[u8; 4]>::try_from(option(OptionCode::ServerIdentifier)?).ok()?.into(),
        address: message.yiaddr(),
        server: message.siaddr(),
        header_file: message.fname().to_vec(),
        option_file: option(OptionCode::BootfileName),
        class: option(OptionCode::ClassIdentifier).unwrap_or_default(),
        has_vendor_options: option(OptionCode::VendorExtensions).is_some(),
        bytes: packet.len(),
    })
}
