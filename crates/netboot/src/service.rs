//! What the protocols share.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::fs::File;
use undercroft_model::boot_files::{INITRAMFS, KERNEL};
use undercroft_model::{Event, EventKind, EventSink, MacAddr, Mark, NextBoot, Severity};

use crate::hosts::{Unserved, served};
use crate::iso::Isos;
use crate::linux::Linux;
use crate::recent::Recent;
use crate::setup::{RESCUE_INITRD, RESCUE_KERNEL, is_rescue};
use crate::{Config, DhcpMode, Host, Hosts};

/// Longer than iPXE waits for a router.
const IPXE_START: Duration = Duration::from_secs(20);
/// Longer than a loader needs for its downloads.
const LOADER_LIFE: Duration = Duration::from_secs(15 * 60);
/// An unanswered client keeps asking; its timeline needs the reason only this often.
pub(crate) const EXPLAIN_EVERY: Duration = Duration::from_secs(60);

/// Why a TFTP or HTTP request is refused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Refused {
    NotABootFile,
    Busy,
    Upload,
    NotInRescue,
    Unreadable(&'static str),
    Script(Unserved),
}

pub(crate) struct Service {
    pub(crate) config: Config,
    pub(crate) hosts: Arc<dyn Hosts>,
    pub(crate) events: Arc<dyn EventSink>,
    pub(crate) isos: Isos,
    /// The MACs on which iPXE has had our DHCP answer, and has yet to fetch its script.
    pub(crate) starting_ipxe: Mutex<Recent<MacAddr>>,
    /// Under proxyDHCP, the addresses that loaders have from the other server.
    borrowed: Mutex<Recent<Ipv4Addr, MacAddr>>,
    explained: Mutex<Recent<(IpAddr, Refused)>>,
    /// Apart from `explained`, so that a flood of unknown addresses cannot crowd out the nodes.
    strangers: Mutex<Recent<IpAddr>>,
}

impl Service {
    pub(crate) fn new(config: Config, hosts: Arc<dyn Hosts>, events: Arc<dyn EventSink>) -> Self {
        Self {
            config,
            hosts,
            events,
            isos: Isos::new(),
            starting_ipxe: Mutex::new(Recent::new(IPXE_START)),
            borrowed: Mutex::new(Recent::new(LOADER_LIFE)),
            explained: Mutex::new(Recent::new(EXPLAIN_EVERY)),
            strangers: Mutex::new(Recent::new(EXPLAIN_EVERY)),
        }
    }

    /// Notes that a node's DHCP request names `address`, whose downloads then count as the node's. Asking for a
    /// node's script must not do this, since any browser can.
    pub(crate) fn seen_at(&self, address: IpAddr, mac: MacAddr) {
        if let (DhcpMode::Proxy, IpAddr::V4(address)) = (self.config.setup.dhcp, address) {
            self.borrowed.lock().insert(address, mac, Instant::now());
        }
    }

    /// The node with this MAC and what it boots, which is nothing of ours if that is its disk.
    pub(crate) fn order_for(
        &self,
        client: SocketAddr,
        mac: MacAddr,
    ) -> Result<(Host, Option<Linux>), Unserved> {
        let host = self.hosts.by_mac(mac);
        match served(host.as_ref()) {
            Ok((host, _)) => Ok((host.clone(), Linux::ordered(&self.config, host, Some(mac)))),
            Err(why) => {
                if self.is_news(client, Refused::Script(why)) {
                    let message = format!("no boot script for {}: {why}", client.ip());
                    let event = Event::now(host.map(|host| host.node), EventKind::BootScript, message);
                    self.events.record(event.with_mac(mac).with_severity(Severity::Warning));
                }
                Err(why)
            }
        }
    }

    /// Like [`Self::order_for`], for a loader that is being sent its script.
    pub(crate) fn script_for(&self, client: SocketAddr, mac: MacAddr) -> Result<Option<Linux>, Unserved> {
        let (host, linux) = self.order_for(client, mac)?;
        let target = linux.as_ref().map_or("the disk", |linux| linux.title);
        let message = format!("sent {} the script that boots {target}", client.ip());
        let event = Event::now(Some(host.node), EventKind::BootScript, message);
        self.events.record(event.with_mac(mac).with_mark(Mark::Script));
        Ok(linux)
    }

    /// The operator's rescue system may hold keys, so it goes only to a node that is being rescued.
    pub(crate) fn may_have(&self, client: SocketAddr, kind: EventKind, name: &str) -> bool {
        let may = !is_rescue(name) || self.host_at(client).is_some_and(|host| host.boot == NextBoot::Rescue);
        if !may {
            let message = format!("refused {name} to {}, which is not being rescued", client.ip());
            self.refuse(client, kind, Refused::NotInRescue, message);
        }
        may
    }

    /// A boot file and its size. The timeline says why, if there is none.
    pub(crate) async fn open(
        &self,
        client: SocketAddr,
        kind: EventKind,
        name: &'static str,
    ) -> Option<(File, u64)> {
        if !self.may_have(client, kind, name) {
            return None;
        }
        let open = async {
            let file = File::open(self.config.setup.path(name)).await?;
            let size = file.metadata().await?.len();
            io::Result::Ok((file, size))
        };
        let explain = |error: &io::Error| {
            self.refuse(client, kind, Refused::Unreadable(name), self.config.setup.unreadable(name, error));
        };
        open.await.inspect_err(explain).ok()
    }

    /// Records a whole download.
    pub(crate) fn sent(&self, client: SocketAddr, kind: EventKind, name: &str, size: u64) {
        let node = self.host_at(client).map(|host| host.node);
        let mark = match name {
            KERNEL | RESCUE_KERNEL => Mark::Kernel,
            INITRAMFS | RESCUE_INITRD => Mark::Ramdisk,
            _ => Mark::Loader,
        };
        let message = format!("sent {name} to {} ({size} bytes)", client.ip());
        self.events.record(Event::now(node, kind, message).with_mark(mark));
        if let Some(node) = node.filter(|_| name == RESCUE_INITRD) {
            self.hosts.rescue_fetched(node);
        }
    }

    /// Records a refusal, at most once a minute.
    pub(crate) fn refuse(&self, client: SocketAddr, kind: EventKind, why: Refused, message: String) {
        if self.is_news(client, why) {
            let ours = matches!(why, Refused::Unreadable(_));
            self.record_for(client, kind, if ours { Severity::Error } else { Severity::Warning }, message);
        }
    }

    /// Records an event for the node that holds the client's address, if one does.
    pub(crate) fn record_for(&self, client: SocketAddr, kind: EventKind, severity: Severity, text: String) {
        let node = self.host_at(client).map(|host| host.node);
        self.events.record(Event::now(node, kind, text).with_severity(severity));
    }

    fn is_news(&self, client: SocketAddr, why: Refused) -> bool {
        match self.host_at(client) {
            Some(_) => self.explained.lock().admit((client.ip(), why), Instant::now()),
            None => self.strangers.lock().admit(client.ip(), Instant::now()),
        }
    }

    fn host_at(&self, client: SocketAddr) -> Option<Host> {
        let IpAddr::V4(address) = client.ip().to_canonical() else { return None };
        self.hosts.by_address(address).or_else(|| {
            let mac = *self.borrowed.lock().get(&address, Instant::now())?;
            self.hosts.by_mac(mac)
        })
    }
}
