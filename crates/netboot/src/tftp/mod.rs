//! Read-only TFTP, for the loaders and for what GRUB fetches.

mod packet;
mod transfer;

use std::collections::BTreeMap;
use std::io::{self, Cursor};
use std::net::{SocketAddr, SocketAddrV4};
use std::sync::Arc;

use tokio::io::{AsyncRead, BufReader};
use tokio::net::UdpSocket;
use tokio::task::{AbortHandle, JoinSet};
use undercroft_model::boot_files::{
    BIOS_FULL_LOADER, BIOS_LOADER, GRUB_NET, INITRAMFS, KERNEL, SHIM, UEFI_LOADER,
};
use undercroft_model::{EventKind, MacAddr, Severity};

use crate::service::{Refused, Service};
use crate::setup::{RESCUE_INITRD, RESCUE_KERNEL};
use crate::{Config, Error, script, socket};
use packet::{Packet, Refusal, Request, USUAL_BLOCK};
use transfer::{Stop, Transfer};

/// A name that we offer in order to refuse it, which sends firmware on to its next boot entry at once.
pub(crate) const NEXT_ENTRY: &str = "try-the-next-entry.efi";

const PORT: u16 = 69;
const FILES: [&str; 9] = [
    BIOS_LOADER,
    BIOS_FULL_LOADER,
    UEFI_LOADER,
    SHIM,
    GRUB_NET,
    KERNEL,
    INITRAMFS,
    RESCUE_KERNEL,
    RESCUE_INITRD,
];
/// The starts of names that shim and GRUB ask for in every boot, and do without.
const OPTIONAL: [&str; 4] = ["grub/", "revocations", "shim_certificate", NEXT_ENTRY];
/// Each transfer holds a socket, a file and a buffer.
const MAX_TRANSFERS: usize = 2048;
/// Firmware has one at a time, but a size probe that it abandons lingers for some seconds.
const MAX_TRANSFERS_EACH: usize = 16;
const READ_BYTES: usize = 64 << 10;
/// The IPv4, UDP and TFTP headers.
const OVERHEAD: u16 = 32;
/// Firmware keeps to Ethernet's MTU, even on a network with jumbo frames.
const FIRMWARE_MTU: u16 = 1500;

pub(crate) struct Tftp {
    service: Arc<Service>,
    socket: Arc<UdpSocket>,
    transfers: JoinSet<SocketAddr>,
    by_client: BTreeMap<SocketAddr, (Request, AbortHandle)>,
}

impl Tftp {
    pub(crate) fn bind(service: Arc<Service>) -> Result<Self, Error> {
        let Config { interface, address, .. } = &service.config;
        let socket = socket::udp(&service.config, SocketAddrV4::new(*address, PORT))
            .map_err(|cause| Error::Bind { protocol: "TFTP", interface: interface.clone(), cause })?;
        Ok(Self { service, socket: Arc::new(socket), transfers: JoinSet::new(), by_client: BTreeMap::new() })
    }

    pub(crate) async fn serve(mut self) {
        let mut buffer = [0; 1024];
        loop {
            tokio::select! {
                Some(Ok(client)) = self.transfers.join_next() => {
                    if !self.is_sending(client) {
                        self.by_client.remove(&client);
                    }
                }
                received = self.socket.recv_from(&mut buffer) => match received {
                    Ok((length, client)) => self.handle(client, &buffer[..length]).await,
                    Err(error) => socket::pause_after("TFTP", error).await,
                },
            }
        }
    }

    fn is_sending(&self, client: SocketAddr) -> bool {
        self.by_client.get(&client).is_some_and(|(_, task)| !task.is_finished())
    }

    /// Those to other ports of the client's address.
    fn other_transfers(&self, client: SocketAddr) -> usize {
        let ports = SocketAddr::new(client.ip(), 0)..=SocketAddr::new(client.ip(), u16::MAX);
        self.by_client
            .range(ports)
            .filter(|(port, (_, task))| **port != client && !task.is_finished())
            .count()
    }

    async fn handle(&mut self, client: SocketAddr, packet: &[u8]) {
        let (why, refusal, what) = match Packet::parse(packet) {
            Some(Packet::Read(_)) if self.other_transfers(client) >= MAX_TRANSFERS_EACH => {
                (Refused::Busy, Refusal::Other, format!("more than {MAX_TRANSFERS_EACH} transfers at once"))
            }
            Some(Packet::Read(request)) if self.transfers.len() < MAX_TRANSFERS => {
                return self.start(client, request);
            }
            // An error would end the client's boot through no fault of its own. Without an answer it asks again.
            Some(Packet::Read(_)) => {
                let message =
                    format!("{} must wait, since {MAX_TRANSFERS} transfers are under way", client.ip());
                return self.service.refuse(client, EventKind::Tftp, Refused::Busy, message);
            }
            Some(Packet::Write) => (Refused::Upload, Refusal::Denied, "an upload".into()),
            _ => return,
        };
        self.service.refuse(client, EventKind::Tftp, why, format!("refused {what} from {}", client.ip()));
        // A client that misses this asks again.
        let _ = self.socket.send_to(&packet::error(refusal, &what), client).await;
    }

    /// A client's port has one transfer. The same request again is a repeat; another one replaces it.
    fn start(&mut self, client: SocketAddr, request: Request) {
        if let Some((earlier, task)) = self.by_client.get(&client) {
            if *earlier == request && !task.is_finished() {
                return;
            }
            task.abort();
        }
        let (service, listener, asked) = (self.service.clone(), self.socket.clone(), request.clone());
        let task = self.transfers.spawn(async move {
            if let Err(error) = answer(&service, &listener, client, &asked).await {
                tracing::warn!(%client, %error, "cannot answer a TFTP request");
            }
            client
        });
        self.by_client.insert(client, (request, task));
    }
}

async fn answer(
    service: &Service,
    listener: &UdpSocket,
    client: SocketAddr,
    request: &Request,
) -> io::Result<()> {
    let (config, name) = (&service.config, &request.name);
    let Some((content, size)) = open(service, client, name).await else {
        return listener.send_to(&packet::error(Refusal::NotFound, "no such file"), client).await.map(drop);
    };
    let socket = socket::udp(config, SocketAddrV4::new(config.address, 0))?;
    socket.connect(client).await?;
    let mut transfer = Transfer::new(socket, request.terms(size, largest_block(config)));
    let (ended, done) = (transfer.send(content).await, transfer.bytes_done());
    let (severity, why) = match ended {
        // A script has had its event.
        Ok(()) if !FILES.contains(&name.as_str()) => return Ok(()),
        Ok(()) => {
            service.sent(client, EventKind::Tftp, name, size);
            return Ok(());
        }
        // Firmware asks for the size, aborts, and asks again.
        Err(Stop::Aborted) if done == 0 => return Ok(()),
        Err(why @ Stop::Aborted) => (Severity::Info, why),
        Err(why) => (Severity::Warning, why),
    };
    let message = format!("sending {name} to {} stopped after {done} of {size} bytes: {why}", client.ip());
    service.record_for(client, EventKind::Tftp, severity, message);
    Ok(())
}

type Content = (Box<dyn AsyncRead + Send + Unpin>, u64);

async fn open(service: &Service, client: SocketAddr, name: &str) -> Option<Content> {
    let text = |text: String| -> Content {
        let size = text.len() as u64;
        (Box::new(Cursor::new(text)), size)
    };
    if let Some(name) = FILES.into_iter().find(|known| *known == name) {
        let (file, size) = service.open(client, EventKind::Tftp, name).await?;
        return Some((Box::new(BufReader::with_capacity(READ_BYTES, file)), size));
    }
    if name == "grub/grub.cfg" {
        return Some(text(script::GRUB_START.into()));
    }
    if let Some(mac) = name.strip_prefix("grub/node-").and_then(|mac| mac.parse::<MacAddr>().ok()) {
        let linux = service.script_for(client, mac).ok()?;
        return Some(text(linux.map_or("exit\n".into(), |it| script::grub(it.kernel, it.initrd, &it.args))));
    }
    if !OPTIONAL.iter().any(|start| name.starts_with(start)) {
        let message = format!("{} asked for \"{name:.80}\", which is not a boot file", client.ip());
        service.refuse(client, EventKind::Tftp, Refused::NotABootFile, message);
    }
    None
}

/// ROMs cope badly with fragments.
fn largest_block(config: &Config) -> u16 {
    let unfragmented = config.network.mtu.clamp(USUAL_BLOCK + OVERHEAD, FIRMWARE_MTU) - OVERHEAD;
    config.tftp_block_size.map_or(unfragmented, |cap| cap.min(unfragmented))
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(packet: &[u8]) {
    if let Some(Packet::Read(request)) = Packet::parse(packet) {
        assert!(request.name.bytes().all(|byte| byte.is_ascii_graphic()) && !request.name.starts_with('/'));
        let terms = request.terms(u64::MAX, 1400);
        assert!((8..=1400).contains(&terms.block_size) && (1..=8).contains(&terms.window));
    }
}
