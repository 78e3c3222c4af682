//! The network between a sim machine and the server, where a fault needs to watch it or to spoil it.

use std::collections::HashMap;
use std::future::pending;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_util::io::InspectReader;
use undercroft_model::MacAddr;
use undercroft_model::agent::BootParams;

use crate::console::Console;
use crate::faults::SimFault;
use crate::guest::http_client;
use crate::machine::Machine;
use crate::steps::Steps;

/// How long a slow switch port forwards nothing after the kernel has started.
const LEARNING: Duration = Duration::from_secs(2);
const DONT_FRAGMENT: u8 = 0x40;
/// How much of an image makes a step.
const STEP_MIB: usize = 2;

/// Keeps UDP packets with their IP headers, which an ordinary socket does not show.
pub(super) struct Sniffer(Socket);

impl Sniffer {
    pub(super) fn start() -> Result<Self> {
        let socket =
            Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::UDP)).context("cannot watch the wire")?;
        socket.set_nonblocking(true)?;
        socket.set_recv_buffer_size(4 << 20)?;
        Ok(Self(socket))
    }

    /// Among the DHCP replies for `mac`, and all that was sent to `address`.
    pub(super) fn saw_dont_fragment(mut self, mac: MacAddr, address: Ipv4Addr) -> bool {
        let mut packet = [0; 64];
        while self.0.read(&mut packet).is_ok() {
            // BOOTP follows 28 bytes of headers. A reply begins with 2, and has the MAC 28 bytes in.
            let is_ours = packet[16..20] == address.octets() || (packet[28] == 2 && packet[56..62] == mac.0);
            if is_ours && packet[6] & DONT_FRAGMENT != 0 {
                return true;
            }
        }
        false
    }
}

/// Leads the agent's connections through whatever the machine's faults do to them, until the result is dropped.
pub(super) async fn tamper(params: &mut BootParams, machine: &Machine) -> Result<JoinSet<io::Result<()>>> {
    let (own, mut relays) = (params.address.addr(), JoinSet::new());
    let divert = async |server: &mut SocketAddrV4| {
        let listener = TcpListener::bind((own, 0)).await?;
        let server = std::mem::replace(server, SocketAddrV4::new(own, listener.local_addr()?.port()));
        io::Result::Ok((listener, server))
    };
    if machine.shows(SimFault::SlowSwitchPort) {
        let (listener, server) = divert(&mut params.tls).await?;
        relays.spawn(forward(listener, own, server, LEARNING, |_| {}));
    }
    if machine.faults.has(SimFault::SingleStep) {
        let (listener, server) = divert(&mut params.http).await?;
        let (console, steps) = (machine.console.clone(), machine.steps.clone());
        let meter = Arc::new(Meter { console, steps, bytes: AtomicUsize::default() });
        relays.spawn(forward(listener, own, server, Duration::ZERO, move |bytes| meter.add(bytes.len())));
    }
    if let Some(kib) = machine.node.spec.pace.link {
        let (listener, server) = divert(&mut params.http).await?;
        let link = Arc::new(Link { http: http_client(own)?, server, kib, busy: Default::default() });
        let answer =
            move |uri: Uri| async move { link.carry(uri.path()).await.map_err(|_| StatusCode::BAD_GATEWAY) };
        relays.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    }
    let (breaks, stalls) =
        (machine.shows(SimFault::BrokenDownloads), machine.shows(SimFault::StalledDownload));
    if breaks || stalls {
        let (listener, server) = divert(&mut params.http).await?;
        let spoiler =
            Arc::new(Spoiler { http: http_client(own)?, server, breaks, stalls, tries: Mutex::default() });
        let answer = move |uri: Uri| async move {
            spoiler.answer(uri.path()).await.map_err(|_| StatusCode::BAD_GATEWAY)
        };
        relays.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    }
    Ok(relays)
}

/// Drops connections until `delay` has passed, and shows `see` what the server sends on the later ones.
async fn forward(
    listener: TcpListener,
    own: Ipv4Addr,
    server: SocketAddrV4,
    delay: Duration,
    see: impl Fn(&[u8]) + Clone + Send + 'static,
) -> io::Result<()> {
    let (began, mut connections) = (Instant::now(), JoinSet::new());
    loop {
        let (mut agent, _) = listener.accept().await?;
        if began.elapsed() >= delay {
            let see = see.clone();
            connections.spawn(async move {
                // The server knows a node by its address.
                let socket = TcpSocket::new_v4()?;
                socket.bind(SocketAddr::from((own, 0)))?;
                let mut server = InspectReader::new(socket.connect(server.into()).await?, see);
                tokio::io::copy_bidirectional(&mut agent, &mut server).await
            });
        }
    }
}

/// Counts what one boot's agent downloads, headers included, and gives the total when that boot ends.
struct Meter {
    console: Console,
    steps: Arc<Steps>,
    bytes: AtomicUsize,
}

impl Meter {
    fn add(&self, more: usize) {
        let before = self.bytes.fetch_add(more, Ordering::Relaxed);
        let [then, now] = [before, before + more].map(|bytes| (bytes >> 20) / STEP_MIB);
        if now > then {
            self.steps.reach(format_args!("image: after {} MiB", now * STEP_MIB));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.console.note(format_args!("bytes that the agent fetched: {}", self.bytes.get_mut()));
    }
}

/// Passes an image's manifest and chunks on at a given speed.
struct Link {
    http: reqwest::Client,
    server: SocketAddrV4,
    kib: NonZeroU32,
    busy: tokio::sync::Mutex<()>,
}

impl Link {
    async fn carry(&self, path: &str) -> reqwest::Result<Response> {
        let response = self.http.get(format!("http://{}{path}", self.server)).send().await?;
        let (status, content) = (response.status(), response.bytes().await?);
        let _turn = self.busy.lock().await;
        tokio::time::sleep(Duration::from_secs(content.len() as u64) / 1024 / self.kib.get()).await;
        Ok((status, content).into_response())
    }
}

/// Passes an image's manifest and chunks on, badly.
struct Spoiler {
    http: reqwest::Client,
    server: SocketAddrV4,
    breaks: bool,
    stalls: bool,
    /// By path.
    tries: Mutex<HashMap<String, u32>>,
}

impl Spoiler {
    async fn answer(&self, path: &str) -> reqwest::Result<Response> {
        let response = self.http.get(format!("http://{}{path}", self.server)).send().await?;
        let (status, mut content) = (response.status(), Vec::from(response.bytes().await?));
        let length = [(header::CONTENT_LENGTH, content.len())];
        let body = match self.count(path) {
            (true, _) if self.stalls => first_half(content, pending()),
            // The pause lets the first half leave.
            (_, 1) if self.breaks => first_half(content, tokio::time::sleep(Duration::from_millis(20))),
            (_, 2) if self.breaks => {
                content.last_mut().into_iter().for_each(|byte| *byte = !*byte);
                content.into()
            }
            _ => content.into(),
        };
        Ok((status, length, body).into_response())
    }

    /// Whether this is the first request of all, and which try it is for its path.
    fn count(&self, path: &str) -> (bool, u32) {
        let mut tries = self.tries.lock();
        (tries.is_empty(), *tries.entry(path.into()).and_modify(|count| *count += 1).or_insert(1))
    }
}

/// A body whose connection breaks after `wait`.
fn first_half(mut content: Vec<u8>, wait: impl Future<Output = ()> + Send + 'static) -> Body {
    content.truncate(content.len() / 2);
    let end = async {
        wait.await;
        Err(io::Error::from(io::ErrorKind::ConnectionReset))
    };
    Body::from_stream(stream::iter([Ok(Bytes::from(content))]).chain(stream::once(end)))
}
