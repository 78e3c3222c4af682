//! Read-only TFTP for the two loaders. No other module knows async-tftp.

use std::io::{self, Cursor, Read};
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_tftp::packet::Error as Refusal;
use async_tftp::server::{Handler, TftpServer, TftpServerBuilder};
use futures_util::io::{AsyncRead, Sink};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use undercroft_model::{EventKind, Severity};

use crate::files::{self, BIOS_LOADER, UEFI_LOADER};
use crate::recent::Recent;
use crate::service::{Refused, Service};
use crate::{Error, socket};

const PORT: u16 = 69;
/// Short, because async-tftp ignores a client's abort, and that client's port until the retries run out.
const RESEND_AFTER: Duration = Duration::from_secs(1);
const RESENDS: u32 = 4;
const GIVE_UP_AFTER: Duration = RESEND_AFTER.saturating_mul(RESENDS + 1);
const MAX_WINDOW: u16 = 8;
/// Each transfer holds a socket and a copy of its loader.
const MAX_TRANSFERS: usize = 2048;
/// The IPv4, UDP and TFTP headers.
const OVERHEAD: u16 = 32;
/// Firmware keeps to Ethernet's MTU, even on a network with jumbo frames.
const FIRMWARE_MTU: u16 = 1500;

pub(crate) struct Tftp(TftpServer<Loaders>);

impl Tftp {
    pub(crate) async fn bind(service: Arc<Service>) -> Result<Self, Error> {
        let interface = service.config.interface.clone();
        Self::open(service).await.map_err(|cause| Error::Bind { protocol: "TFTP", interface, cause })
    }

    async fn open(service: Arc<Service>) -> io::Result<Self> {
        let config = &service.config;
        let socket = socket::udp(&config.interface, SocketAddrV4::new(config.address, PORT))?;
        let block_size = config.network.mtu.clamp(512 + OVERHEAD, FIRMWARE_MTU) - OVERHEAD;
        let loaders = Loaders {
            service,
            slots: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            requests: Arc::new(Mutex::new(Recent::new(GIVE_UP_AFTER * 2))),
        };
        let builder = TftpServerBuilder::with_handler(loaders)
            .timeout(RESEND_AFTER)
            .ignore_client_timeout()
            .max_send_retries(RESENDS)
            .block_size_limit(block_size)
            .window_size_limit(MAX_WINDOW)
            .std_socket(socket)
            .map_err(io::Error::other)?;
        builder.build().await.map(Self).map_err(io::Error::other)
    }

    pub(crate) async fn serve(self) {
        if let Err(error) = self.0.serve().await {
            tracing::error!(%error, "TFTP has stopped; restart the server");
        }
    }
}

/// The loader that `asked` names, allowing for the spellings that firmware uses.
fn loader(asked: &str) -> Option<&'static str> {
    let asked = asked.trim_start_matches(['/', '\\']);
    [BIOS_LOADER, UEFI_LOADER].into_iter().find(|name| name.eq_ignore_ascii_case(asked))
}

#[derive(Clone)]
struct Loaders {
    service: Arc<Service>,
    slots: Arc<Semaphore>,
    /// When each address last began a transfer.
    requests: Arc<Mutex<Recent<IpAddr>>>,
}

impl Loaders {
    fn record(&self, client: SocketAddr, severity: Severity, message: String) {
        self.service.record_for(client, EventKind::Tftp, severity, message);
    }

    fn refuse(&self, client: SocketAddr, why: Refused, message: String) {
        if self.service.is_news(client, why) {
            let ours = matches!(why, Refused::Unreadable(_));
            self.record(client, if ours { Severity::Error } else { Severity::Warning }, message);
        }
    }
}

impl Handler for Loaders {
    type Reader = Transfer;
    type Writer = Sink;

    async fn read_req_open(
        &mut self,
        &client: &SocketAddr,
        path: &Path,
    ) -> Result<(Transfer, Option<u64>), Refusal> {
        let (asked, ip) = (path.to_string_lossy(), client.ip());
        let Some(name) = loader(&asked) else {
            let asked: String = asked.chars().take(80).collect();
            self.refuse(
                client,
                Refused::NotALoader,
                format!("{ip} asked for {asked:?}, which is not a loader"),
            );
            return Err(Refusal::FileNotFound);
        };
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            self.refuse(client, Refused::Busy, format!("refused {name} to {ip}: too many transfers"));
            return Err(Refusal::Msg("too many transfers; try again".into()));
        };
        let path = self.service.config.boot_dir.join(name);
        let content = tokio::fs::read(&path).await.map_err(|error| {
            self.refuse(client, Refused::Unreadable(name), files::unreadable(&path, &error));
            Refusal::FileNotFound
        })?;
        let (size, now) = (content.len() as u64, Instant::now());
        self.requests.lock().insert(ip, now);
        let transfer = Transfer {
            loaders: self.clone(),
            client,
            name,
            content: Cursor::new(content),
            blocks: 0,
            began: now,
            last_read: now,
            _slot: slot,
        };
        Ok((transfer, Some(size)))
    }

    async fn write_req_open(
        &mut self,
        client: &SocketAddr,
        _: &Path,
        _: Option<u64>,
    ) -> Result<Sink, Refusal> {
        self.refuse(*client, Refused::Upload, format!("refused an upload from {}", client.ip()));
        Err(Refusal::PermissionDenied)
    }
}

/// async-tftp does not say how a transfer ended, so we tell from how it read the file and when it let go.
struct Transfer {
    loaders: Loaders,
    client: SocketAddr,
    name: &'static str,
    content: Cursor<Vec<u8>>,
    blocks: u64,
    began: Instant,
    last_read: Instant,
    _slot: OwnedSemaphorePermit,
}

#[derive(Debug, PartialEq, Eq)]
enum Outcome {
    Complete,
    /// The client acknowledged nothing, as when firmware asks only for the size.
    Probe,
    Stopped,
}

/// The first block is read before anything is sent; later ones as acknowledgements make room.
fn outcome(blocks: u64, all_read: bool, since_last_read: Duration) -> Outcome {
    if all_read && since_last_read < GIVE_UP_AFTER {
        Outcome::Complete
    } else if blocks <= 1 {
        Outcome::Probe
    } else {
        Outcome::Stopped
    }
}

impl AsyncRead for Transfer {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, block: &mut [u8]) -> Poll<io::Result<usize>> {
        let bytes = self.content.read(block)?;
        self.blocks += u64::from(bytes > 0);
        self.last_read = Instant::now();
        Poll::Ready(Ok(bytes))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let (name, ip, now) = (self.name, self.client.ip(), Instant::now());
        let (read, size) = (self.content.position(), self.content.get_ref().len() as u64);
        let asked_again = self.loaders.requests.lock().last(&ip, now).is_some_and(|at| at > self.began);
        let (severity, message) = match outcome(self.blocks, read == size, now - self.last_read) {
            Outcome::Complete => (Severity::Info, format!("sent {name} to {ip} ({size} bytes)")),
            // The download that followed has its own event.
            Outcome::Probe if asked_again => return,
            Outcome::Probe => (Severity::Info, format!("{ip} asked about {name} but did not download it")),
            Outcome::Stopped => {
                (Severity::Warning, format!("sending {name} to {ip} stopped near byte {read} of {size}"))
            }
        };
        self.loaders.record(self.client, severity, message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loaders_have_names() {
        assert_eq!(loader("/undionly.kpxe"), Some(BIOS_LOADER));
        assert_eq!(loader("\\SNPONLY.EFI"), Some(UEFI_LOADER));
        for other in ["", "vmlinuz", "../admin-token", "../boot/snponly.efi"] {
            assert_eq!(loader(other), None, "{other}");
        }
    }

    #[test]
    fn a_file_that_was_read_to_its_end_may_still_not_have_arrived() {
        assert_eq!(outcome(100, true, RESEND_AFTER), Outcome::Complete);
        assert_eq!(outcome(100, true, GIVE_UP_AFTER), Outcome::Stopped);
        assert_eq!(outcome(50, false, GIVE_UP_AFTER), Outcome::Stopped);
        assert_eq!(outcome(1, false, GIVE_UP_AFTER), Outcome::Probe);
    }
}
