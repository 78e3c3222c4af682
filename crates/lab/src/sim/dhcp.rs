//! A DHCP client for every sim machine. They share one socket, since each would hear all broadcasts.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dhcproto::Encodable;
use dhcproto::v4::{
    Architecture, CLIENT_PORT, DhcpOption, Flags, Message, MessageType, Opcode, OptionCode, SERVER_PORT,
    borrowed,
};
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use undercroft_model::{BootMode, MacAddr};

/// Seconds to wait after each transmission.
const WAITS: [u64; 4] = [1, 2, 4, 8];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Firmware,
    Ipxe,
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
    lease: Lease,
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

    pub(super) async fn lease(&self, mac: MacAddr, firmware: BootMode, stage: Stage) -> Result<Lease> {
        let (sender, mut replies) = mpsc::channel(4);
        self.listeners.lock().insert(mac, sender);
        let mut message = discover(mac, firmware, stage);
        let offer = self.exchange(&message, MessageType::Offer, &mut replies).await?;
        let options = message.opts_mut();
        options.insert(DhcpOption::MessageType(MessageType::Request));
        options.insert(DhcpOption::RequestedIpAddress(offer.lease.address));
        options.insert(DhcpOption::ServerIdentifier(offer.identifier));
        let ack = self.exchange(&message, MessageType::Ack, &mut replies).await?;
        Some(ack.lease).filter(|lease| !lease.file.is_empty()).context("the DHCP lease names no boot file")
    }

    async fn exchange(
        &self,
        message: &Message,
        wanted: MessageType,
        replies: &mut mpsc::Receiver<Reply>,
    ) -> Result<Reply> {
        let packet = message.to_vec()?;
        for wait in WAITS {
            self.socket.send_to(&packet, (Ipv4Addr::BROADCAST, SERVER_PORT)).await?;
            let deadline = tokio::time::Instant::now() + Duration::from_secs(wait);
            while let Ok(Some(reply)) = tokio::time::timeout_at(deadline, replies.recv()).await {
                match reply.kind {
                    _ if reply.xid != message.xid() => {}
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

/// With the options that PXE requires of a client (RFC 4578).
fn discover(mac: MacAddr, firmware: BootMode, stage: Stage) -> Message {
    let architecture = match firmware {
        BootMode::Bios => Architecture::X86_Bios,
        BootMode::Uefi => Architecture::X64,
    };
    let none = Ipv4Addr::UNSPECIFIED;
    let mut message = Message::new(none, none, none, none, &mac.0);
    message.set_flags(Flags::default().set_broadcast());
    let options = message.opts_mut();
    options.insert(DhcpOption::MessageType(MessageType::Discover));
    options.insert(DhcpOption::ParameterRequestList(vec![OptionCode::SubnetMask, OptionCode::BootfileName]));
    let class = format!("PXEClient:Arch:{:05}:UNDI:002001", architecture.0);
    options.insert(DhcpOption::ClassIdentifier(class.into_bytes()));
    options.insert(DhcpOption::ClientSystemArchitecture(architecture));
    options.insert(DhcpOption::ClientNetworkInterface(1, 2, 1));
    if stage == Stage::Ipxe {
        options.insert(DhcpOption::UserClass(b"iPXE".into()));
    }
    message
}

fn parse(packet: &[u8]) -> Option<Reply> {
    let message = borrowed::Message::new(packet).ok()?;
    // `chaddr` trusts `hlen`.
    if message.opcode() != Opcode::BootReply || message.hlen() != 6 {
        return None;
    }
    let option = |code| Some(message.opts().find(|option| option.code() == code)?.data().to_vec());
    let file = option(OptionCode::BootfileName).unwrap_or_else(|| message.fname().to_vec());
    Some(Reply {
        mac: MacAddr(message.chaddr().try_into().ok()?),
        xid: message.xid(),
        kind: (*option(OptionCode::MessageType)?.first()?).into(),
        identifier: <[u8; 4]>::try_from(option(OptionCode::ServerIdentifier)?).ok()?.into(),
        lease: Lease {
            address: message.yiaddr(),
            server: message.siaddr(),
            file: String::from_utf8_lossy(&file).trim_end_matches('\0').to_owned(),
        },
    })
}
