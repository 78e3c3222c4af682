//! A resource as it is stored: what exists of it, what the plan makes of it, and the work under way.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use undercroft_model::{Action, StackStatus};
use uuid::Uuid;

use crate::fabric::{Lease, Link};
use crate::kinds::Kind;
use crate::packed::Packed;
use crate::types::{Server, Spec};

/// Stands for a resource's own Metadata among the names of its properties.
pub(crate) const METADATA: &str = "Metadata";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Inside a nested stack or a group, `PARENT/NAME`.
    pub(crate) name: String,
    /// A live record comes after all that it depends on.
    pub(crate) position: usize,
    pub(crate) fate: Fate,
    pub(crate) status: StackStatus,
    pub(crate) reason: String,
    pub(crate) updated_at: Timestamp,
    pub(crate) depends_on: Vec<String>,
    /// What exists, or is being made now. Each draft of a plan shares it, instead of copying the whole stack.
    pub(crate) current: Option<Arc<Version>>,
    /// What ran before the rebuild that is under way.
    pub(crate) previous: Option<Arc<Version>>,
    /// What is planned and has not begun.
    pub(crate) next: Option<Step>,
    pub(crate) work: Option<Work>,
    /// A server's, from the start of a deploy until its system is known to be up. It outlasts a failure.
    pub(crate) trial: Option<Trial>,
    /// The plan promised not to wipe the current version's node.
    pub(crate) leave: bool,
    /// The plan found a first deploy under way, which may be a running system by the time that it is erased.
    pub(crate) in_flight: bool,
    /// Its node may have been powered off, for a replacement or a rebuild that has not begun.
    pub(crate) fenced: bool,
    /// The planned version's node has been asked to take its image ahead of the deploy.
    pub(crate) written_early: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    Live,
    /// No longer in the template. Until its deletion begins, another update can take it back.
    Removed,
    /// Replaced, or partly deleted. Its name may be another record's too.
    Retired,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) causes: Vec<String>,
    /// No cause is known for sure.
    pub(crate) uncertain: bool,
    /// The action may turn out milder, since its gravest causes are not known.
    pub(crate) tentative: bool,
    pub(crate) version: Version,
}

impl Step {
    pub(crate) fn new(action: Action, version: Version) -> Self {
        Self { action, causes: Vec::new(), uncertain: false, tentative: false, version }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "work", rename_all = "snake_case")]
pub(crate) enum Work {
    /// For a wait condition's signals. The clock may not have started.
    Waiting {
        deadline: Option<Timestamp>,
    },
    /// For the old node to be off, before the new one takes its place, or to be on again if none does.
    Fencing,
    Deploying,
    /// For the new system to show life. Its dependants need not wait for that.
    Proving {
        deadline: Timestamp,
    },
    Freeing,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// It takes the place of a running system, and so counts as unavailable.
    pub(crate) rolling: bool,
    /// It has had its one spare.
    pub(crate) spared: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) id: String,
    /// Heat's generated name, for what the template does not name.
    pub(crate) label: String,
    pub(crate) kind: Kind,
    /// As written.
    pub(crate) type_name: String,
    pub(crate) properties: Map<String, Value>,
    /// Kept as evaluated, so that it is the same at every poll.
    pub(crate) metadata: Packed,
    /// The properties that wait for a value, and [`METADATA`] if that does.
    pub(crate) unknown: BTreeSet<String>,
    /// `deletion_policy: Retain`.
    pub(crate) retain: bool,
    /// `None` while too much is unknown.
    pub(crate) spec: Option<Spec>,
    pub(crate) grant: Grant,
}

/// What a resource has been given, as opposed to what it asks for.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Grant {
    /// An access key's secret, a handle's URL, a random string or a private key.
    pub(crate) secret: Option<String>,
    /// A wait condition's, once it has its signals.
    pub(crate) data: Option<String>,
    pub(crate) vlan: Option<u16>,
    /// One for each of the spec's address requests.
    pub(crate) leases: Option<Vec<Lease>>,
    /// A server's addresses, other than its node's.
    pub(crate) links: Option<Vec<Link>>,
    pub(crate) home: Option<Home>,
    /// A system has run on that node, so its disk may hold somebody's data.
    pub(crate) ran: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Home {
    pub(crate) node: Uuid,
    pub(crate) node_name: String,
    pub(crate) address: Ipv4Addr,
    pub(crate) mac: undercroft_model::MacAddr,
}

impl Version {
    pub(crate) fn server(&self) -> Option<&Server> {
        match &self.spec {
            Some(Spec::Server(server)) => Some(server),
            _ => None,
        }
    }

    pub(crate) fn node(&self) -> Option<Uuid> {
        self.grant.home.as_ref().map(|home| home.node)
    }

    pub(crate) fn leases(&self) -> &[Lease] {
        self.grant.leases.as_deref().unwrap_or_default()
    }

    pub(crate) fn links(&self) -> &[Link] {
        self.grant.links.as_deref().unwrap_or_default()
    }

    /// What the template calls it, or else its generated name.
    pub(crate) fn name(&self) -> &str {
        let given = self.properties.get("name").and_then(Value::as_str);
        given.filter(|name| !name.is_empty()).unwrap_or(&self.label)
    }

    /// Drops what every walk computes afresh, and none reads from an earlier draft.
    pub(crate) fn forget_values(&mut self) {
        self.metadata = Packed::default();
        match &mut self.spec {
            // Its properties tell whether its key was generated.
            Some(Spec::KeyPair { .. }) => return,
            Some(Spec::Server(server)) => server.user_data = None,
            Some(Spec::Group { .. }) => {}
            _ => self.spec = None,
        }
        self.properties = Map::new();
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.spec.is_some() && self.unknown.is_empty()
    }

    /// The texts by which another resource's property can name this one.
    fn aliases(&self) -> impl Iterator<Item = String> {
        let url = self.grant.secret.clone().filter(|_| self.kind.is_handle());
        let named = matches!(self.kind, Kind::Flavor | Kind::KeyPair).then(|| alias(self.kind, self.name()));
        [Some(self.id.clone()), url, named].into_iter().flatten()
    }
}

fn alias(kind: Kind, name: &str) -> String {
    format!("{kind} {name}")
}

impl Record {
    pub(crate) fn new(name: String, now: Timestamp) -> Self {
        Self {
            name,
            position: 0,
            fate: Fate::Live,
            status: StackStatus::InitComplete,
            reason: String::new(),
            updated_at: now,
            depends_on: Vec::new(),
            current: None,
            previous: None,
            next: None,
            work: None,
            trial: None,
            leave: false,
            in_flight: false,
            fenced: false,
            written_early: false,
        }
    }

    pub(crate) fn draft(&self) -> Option<&Version> {
        self.next.as_ref().map(|step| &step.version)
    }

    pub(crate) fn current_mut(&mut self) -> Option<&mut Version> {
        self.current.as_mut().map(Arc::make_mut)
    }

    pub(crate) fn take_current(&mut self) -> Option<Version> {
        self.current.take().map(Arc::unwrap_or_clone)
    }

    /// What it will be once the plan is carried out.
    pub(crate) fn target(&self) -> Option<&Version> {
        self.draft().or(self.current.as_deref())
    }

    /// What it is, or else what it will be.
    pub(crate) fn shown(&self) -> Option<&Version> {
        self.current.as_deref().or(self.draft())
    }

    pub(crate) fn action(&self) -> Action {
        match (self.fate, &self.next) {
            (Fate::Live, Some(step)) => step.action,
            (Fate::Live, None) => Action::Keep,
            _ => Action::Delete,
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.fate == Fate::Live
    }

    /// The live ones come first.
    pub(crate) fn order(&self) -> (bool, usize) {
        (!self.is_live(), self.position)
    }

    /// The node that the current version has.
    pub(crate) fn home(&self) -> Option<&Home> {
        self.current.as_deref()?.grant.home.as_ref()
    }

    pub(crate) fn has_run(&self) -> bool {
        self.in_flight || self.current.as_deref().is_some_and(|current| current.grant.ran)
    }

    /// The running node that the plan erases for this record.
    pub(crate) fn erases(&self) -> Option<&Home> {
        let wipes = match self.action() {
            Action::Rebuild => true,
            Action::Replace | Action::Delete => !self.leave,
            _ => false,
        };
        self.home().filter(|_| wipes && self.has_run())
    }

    /// Whether it is a server that takes the place of a running system.
    pub(crate) fn rolls(&self) -> bool {
        let renewed = matches!(self.action(), Action::Rebuild | Action::Replace) && self.has_run();
        let is_server = self.target().is_some_and(|target| target.kind.is_server());
        self.is_live() && is_server && (renewed || self.trial.is_some_and(|trial| trial.rolling))
    }

    /// Whether an earlier roll has left it out of service.
    pub(crate) fn is_down(&self) -> bool {
        self.is_live() && (self.fenced || self.trial.is_some_and(|trial| trial.rolling))
    }

    /// Whether its replacement takes over an address that its present node has.
    pub(crate) fn hands_over_addresses(&self) -> bool {
        let versions = self.current.as_deref().zip(self.draft()).filter(|_| self.action() == Action::Replace);
        versions.is_some_and(|(old, new)| {
            old.links().iter().any(|link| new.links().iter().any(|l| l.place() == link.place()))
        })
    }

    /// Whether its rebuild is to spare the ephemeral partition that it has.
    pub(crate) fn preserves_ephemeral(&self) -> bool {
        let servers =
            self.current.as_deref().and_then(Version::server).zip(self.draft().and_then(Version::server));
        let preserves = servers
            .is_some_and(|(old, new)| new.preserves_ephemeral() && old.ephemeral().eq(new.ephemeral()));
        preserves && self.action() == Action::Rebuild && self.has_run()
    }

    /// The path of its parent with a slash, or nothing at the root.
    pub(crate) fn prefix(&self) -> &str {
        self.name.rfind('/').map_or("", |slash| &self.name[..=slash])
    }

    /// Its key in the store. No path begins with a slash.
    pub(crate) fn key(&self) -> String {
        match (self.fate, &self.current) {
            (Fate::Retired, Some(current)) => format!("/{}", current.id),
            _ => self.name.clone(),
        }
    }
}

/// A stack's records in order, by name, and by what refers to them.
#[derive(Clone, Default)]
pub(crate) struct Records {
    all: Vec<Record>,
    by_name: HashMap<String, usize>,
    by_alias: HashMap<String, usize>,
}

impl Records {
    pub(crate) fn stored(mut all: Vec<Record>) -> Self {
        all.sort_by_cached_key(Record::order);
        all.into_iter().collect()
    }

    /// Returns the record's position.
    pub(crate) fn push(&mut self, record: Record) -> usize {
        let position = self.all.len();
        if record.fate != Fate::Retired {
            self.by_name.insert(record.name.clone(), position);
        }
        if let Some(target) = record.target().filter(|_| record.is_live()) {
            self.by_alias.extend(target.aliases().map(|alias| (alias, position)));
        }
        if position == self.all.capacity() {
            // Doubling would take much of the allowance for room that is never used.
            self.all.reserve_exact(position.clamp(16, 2048));
        }
        self.all.push(Record { position, ..record });
        position
    }

    pub(crate) fn all(&self) -> &[Record] {
        &self.all
    }

    pub(crate) fn all_mut(&mut self) -> &mut [Record] {
        &mut self.all
    }

    /// Each live record's position and what it will be.
    pub(crate) fn targets(&self) -> impl Iterator<Item = (usize, &Version)> {
        let live = self.all.iter().filter(|record| record.is_live());
        live.filter_map(|record| Some((record.position, record.target()?)))
    }

    /// Every version that exists or is planned.
    pub(crate) fn versions(&self) -> impl Iterator<Item = &Version> {
        let present = self.all.iter().filter(|record| record.status != StackStatus::DeleteComplete);
        present.flat_map(|record| record.current.as_deref().into_iter().chain(record.draft()))
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Record> {
        self.all.get(*self.by_name.get(name)?)
    }

    pub(crate) fn referenced(&self, reference: &str) -> Option<&Version> {
        self.all.get(*self.by_alias.get(reference)?)?.target()
    }

    /// The stack's own flavor or key of this name.
    pub(crate) fn entry(&self, kind: Kind, name: &str) -> Option<&Version> {
        self.referenced(&alias(kind, name))
    }

    pub(crate) fn into_vec(self) -> Vec<Record> {
        self.all
    }
}

impl FromIterator<Record> for Records {
    fn from_iter<I: IntoIterator<Item = Record>>(all: I) -> Self {
        let mut records = Self::default();
        for record in all {
            records.push(record);
        }
        records
    }
}
