//! What the four protocols share.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use undercroft_model::{Event, EventKind, EventSink, MacAddr, Severity};

use crate::hosts::Unserved;
use crate::recent::Recent;
use crate::{Config, Host, Hosts};

/// Longer than iPXE waits for a router.
const IPXE_START: Duration = Duration::from_secs(20);
/// An unanswered client keeps asking; its timeline needs the reason only this often.
pub(crate) const EXPLAIN_EVERY: Duration = Duration::from_secs(60);

/// Why a TFTP or HTTP request is refused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Refused {
    NotALoader,
    Busy,
    Upload,
    Unreadable(&'static str),
    Script(Unserved),
}

pub(crate) struct Service {
    pub(crate) config: Config,
    pub(crate) hosts: Arc<dyn Hosts>,
    pub(crate) events: Arc<dyn EventSink>,
    /// The MACs on which iPXE has had our DHCP answer, and has yet to fetch its script.
    pub(crate) starting_ipxe: Mutex<Recent<MacAddr>>,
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
            starting_ipxe: Mutex::new(Recent::new(IPXE_START)),
            explained: Mutex::new(Recent::new(EXPLAIN_EVERY)),
            strangers: Mutex::new(Recent::new(EXPLAIN_EVERY)),
        }
    }

    /// Whether a refusal is worth an event, which it is once a minute.
    pub(crate) fn is_news(&self, client: SocketAddr, why: Refused) -> bool {
        match self.host_at(client) {
            Some(_) => self.explained.lock().admit((client.ip(), why), Instant::now()),
            None => self.strangers.lock().admit(client.ip(), Instant::now()),
        }
    }

    /// Records an event for the node that holds the client's address, if one does.
    pub(crate) fn record_for(&self, client: SocketAddr, kind: EventKind, severity: Severity, text: String) {
        let node = self.host_at(client).map(|host| host.node);
        self.events.record(Event::now(node, kind, text).with_severity(severity));
    }

    fn host_at(&self, client: SocketAddr) -> Option<Host> {
        match client.ip().to_canonical() {
            IpAddr::V4(address) => self.hosts.by_address(address),
            IpAddr::V6(_) => None,
        }
    }
}
