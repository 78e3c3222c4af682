//! What netboot needs to know about each node, in memory, and what its traffic gives us to do.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;
use undercroft_model::{Identity, MacAddr, NextBoot, Node, hostname};
use undercroft_netboot::{Asking, Host, Hosts};
use undercroft_store::{NodeObserver, Teller};
use uuid::Uuid;

use crate::hints::Hint;
use crate::strangers::Strangers;
use crate::{Settings, addresses, identity, runs_new_system};

/// Firmware repeats its requests, so what does not fit is dropped.
const QUEUED_SIGHTINGS: usize = 4096;

pub(crate) enum Sighting {
    Asking(Asker),
    RescueFetched(Uuid),
}

/// Firmware that has asked for an address.
pub(crate) struct Asker {
    pub(crate) mac: MacAddr,
    pub(crate) identity: Identity,
    pub(crate) rack: Option<String>,
}

/// What must be stored before an [`Asker`] can be answered.
pub(crate) enum Errand {
    /// It is this node, in another rack than we thought.
    Move(Uuid),
    /// It says that it is this node, which we have powered on to find its MAC.
    Claim(Uuid),
    Discover,
    /// It would be discovered, but for the limit.
    TurnAway,
}

pub(crate) struct Roster {
    tables: RwLock<Tables>,
    /// `None` while discovery is off.
    discovery_limit: Option<usize>,
    sightings: mpsc::Sender<Sighting>,
    pub(crate) strangers: Mutex<Strangers>,
    others: Teller,
}

struct Entry {
    host: Host,
    label: String,
    macs: Vec<MacAddr>,
    boot_macs: Vec<MacAddr>,
    /// The token of the ISO that it is to boot.
    media: Option<Uuid>,
    rack: Option<String>,
    movable: bool,
    /// Whether its deploy has come to starting the new system.
    starting: bool,
    identity: Identity,
}

impl Entry {
    fn of(node: &Node) -> Self {
        let boot_macs = Vec::from_iter(node.boot_macs());
        let host = Host {
            node: node.id,
            hostname: node.settings.name.as_deref().map(hostname),
            address: node.address,
            boot: node.next_boot,
            secure_boot: node.settings.properties.secure_boot(),
            mac: boot_macs.first().copied(),
            loader: node.settings.loader().ok().flatten(),
            unclaimed: node.findings.discovered && !matches!(node.settings.bmc(), Ok(Some(_))),
        };
        Self {
            host,
            label: node.label(),
            macs: node.ports.iter().map(|port| port.mac).collect(),
            boot_macs,
            media: node.media.filter(|_| matches!(node.next_boot, NextBoot::Agent | NextBoot::Rescue)),
            rack: node.settings.properties.rack.clone(),
            movable: addresses::is_movable(node),
            starting: node.busy && runs_new_system(node),
            identity: identity::best(node),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Mac(MacAddr),
    Address(Ipv4Addr),
    Media(Uuid),
}

#[derive(Default)]
struct Tables {
    entries: HashMap<Uuid, Entry>,
    index: HashMap<Key, Uuid>,
    /// Each node with its machine's [`Identity::uuid_key`], which several may share.
    machines: BTreeSet<([u8; 16], Uuid)>,
}

fn keys(entry: &Entry) -> impl Iterator<Item = Key> {
    let macs = entry.macs.iter().copied().map(Key::Mac);
    macs.chain(entry.host.address.map(Key::Address)).chain(entry.media.map(Key::Media))
}

impl Tables {
    fn entry(&self, key: Key) -> Option<&Entry> {
        self.entries.get(self.index.get(&key)?)
    }

    fn with_uuid(&self, identity: &Identity) -> impl Iterator<Item = &Entry> {
        let alike = identity
            .uuid_key()
            .into_iter()
            .flat_map(|key| self.machines.range((key, Uuid::nil())..=(key, Uuid::max())));
        alike
            .filter_map(|(_, node)| self.entries.get(node))
            .filter(|entry| entry.identity.same_uuid(identity) == Some(true))
    }
}

impl Roster {
    pub(crate) fn new(settings: &Settings, others: Teller) -> (Self, mpsc::Receiver<Sighting>) {
        let (sightings, receiver) = mpsc::channel(QUEUED_SIGHTINGS);
        let discovery_limit = settings.discovery.then_some(settings.discovery_limit);
        (
            Self {
                tables: RwLock::default(),
                discovery_limit,
                sightings,
                strangers: Mutex::default(),
                others,
            },
            receiver,
        )
    }

    pub(crate) fn errand(&self, asker: &Asker) -> Option<Errand> {
        let tables = self.tables.read();
        if let Some(entry) = tables.entry(Key::Mac(asker.mac)) {
            let moved = entry.movable && entry.boot_macs.contains(&asker.mac) && entry.rack != asker.rack;
            return moved.then_some(Errand::Move(entry.host.node));
        }
        match Vec::from_iter(tables.with_uuid(&asker.identity))[..] {
            [entry] if entry.macs.is_empty() && entry.host.boot == NextBoot::Agent => {
                Some(Errand::Claim(entry.host.node))
            }
            [] => {
                let limit = self.discovery_limit?;
                let waiting = tables.entries.values().filter(|entry| entry.host.unclaimed).count();
                Some(if waiting < limit { Errand::Discover } else { Errand::TurnAway })
            }
            // An enrolled machine, on an interface that it is not meant to boot from.
            _ => None,
        }
    }

    /// The other nodes that boot from one of these MACs, by id and name. Other ports prove nothing, since the
    /// link to a BMC has the same MAC in every machine of some makes.
    pub(crate) fn owners(&self, node: Uuid, macs: impl Iterator<Item = MacAddr>) -> Vec<(Uuid, String)> {
        let tables = self.tables.read();
        let owner = |mac| tables.entry(Key::Mac(mac)).filter(|entry| entry.boot_macs.contains(&mac));
        let others = macs.filter_map(owner).filter(|entry| entry.host.node != node);
        let mut owners = Vec::from_iter(others.map(|entry| (entry.host.node, entry.label.clone())));
        owners.sort();
        owners.dedup();
        owners
    }

    /// The other nodes whose machine has this UUID, by id and name.
    pub(crate) fn twins(&self, node: Uuid, identity: &Identity) -> Vec<(Uuid, String)> {
        let tables = self.tables.read();
        let others = tables.with_uuid(identity).filter(|entry| entry.host.node != node);
        others.map(|entry| (entry.host.node, entry.label.clone())).collect()
    }

    pub(crate) fn starting_at(&self, address: IpAddr) -> Option<Uuid> {
        let IpAddr::V4(address) = address else { return None };
        self.tables
            .read()
            .entry(Key::Address(address))
            .filter(|entry| entry.starting)
            .map(|entry| entry.host.node)
    }

    fn host(&self, key: Key) -> Option<Host> {
        self.tables.read().entry(key).map(|entry| entry.host.clone())
    }
}

impl NodeObserver for Roster {
    fn changed(&self, id: Uuid, node: Option<&Node>) {
        let Tables { entries, index, machines } = &mut *self.tables.write();
        let (old, machine) = (entries.remove(&id), |entry: &Entry| Some((entry.identity.uuid_key()?, id)));
        if let Some(old) = old.as_ref().and_then(machine) {
            machines.remove(&old);
        }
        for key in old.iter().flat_map(keys) {
            // The same commit may have given it to another node.
            if index.get(&key) == Some(&id) {
                index.remove(&key);
            }
        }
        if let Some(entry) = node.map(Entry::of) {
            index.extend(keys(&entry).map(|key| (key, id)));
            machines.extend(machine(&entry));
            entries.insert(id, entry);
        }
    }
}

impl Hosts for Roster {
    fn by_mac(&self, mac: MacAddr) -> Option<Host> {
        let tables = self.tables.read();
        let entry = tables.entry(Key::Mac(mac)).filter(|entry| entry.boot_macs.contains(&mac));
        entry.map(|entry| entry.host.clone())
    }

    fn by_address(&self, address: Ipv4Addr) -> Option<Host> {
        self.host(Key::Address(address))
    }

    fn by_media(&self, token: Uuid) -> Option<Host> {
        self.host(Key::Media(token))
    }

    fn asking(&self, asking: &Asking<'_>) {
        let identity = Identity::genuine(None, asking.guid);
        if self.by_mac(asking.mac).is_none() {
            self.strangers.lock().saw(asking.mac, identity.clone(), Timestamp::now());
            self.others.tell(&Hint::Stranger(asking.mac, asking.guid));
        }
        let asker = Asker { mac: asking.mac, identity, rack: asking.rack.map(str::to_owned) };
        if self.errand(&asker).is_some() {
            let _ = self.sightings.try_send(Sighting::Asking(asker));
        }
    }

    fn rescue_fetched(&self, node: Uuid) {
        let _ = self.sightings.try_send(Sighting::RescueFetched(node));
    }
}
