//! What the four protocols share.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use undercroft_model::{Event, EventKind, EventSink, MacAddr, Severity};

use crate::recent::Recent;
use crate::{Config, Hosts};

/// Longer than iPXE waits for a router.
const IPXE_START: Duration = Duration::from_secs(20);

pub(crate) struct Service {
    pub(crate) config: Config,
    pub(crate) hosts: Arc<dyn Hosts>,
    pub(crate) events: Arc<dyn EventSink>,
    /// The MACs on which iPXE has had our DHCP answer, and has yet to fetch its script.
    pub(crate) starting_ipxe: Mutex<Recent<MacAddr>>,
}

impl Service {
    pub(crate) fn new(config: Config, hosts: Arc<dyn Hosts>, events: Arc<dyn EventSink>) -> Self {
        Self { config, hosts, events, starting_ipxe: Mutex::new(Recent::new(IPXE_START)) }
    }

    /// Records an event for the node that holds the client's address, if one does.
    pub(crate) fn record_for(&self, client: SocketAddr, kind: EventKind, severity: Severity, text: String) {
        let host = match client.ip().to_canonical() {
            IpAddr::V4(address) => self.hosts.by_address(address),
            IpAddr::V6(_) => None,
        };
        self.events.record(Event::now(host.map(|host| host.node), kind, text).with_severity(severity));
    }
}
