//! A resource as it is stored, and the values that templates read from it.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use undercroft_model::{CTLPLANE, Digest, MacAddr, StackStatus};
use undercroft_template::Resources;
use uuid::Uuid;

use crate::kinds::Kind;
use crate::spec::Spec;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub physical_id: String,
    pub status: StackStatus,
    pub reason: String,
    pub updated_at: Timestamp,
    pub depends_on: Vec<String>,
    /// As evaluated when the resource was created, so that it is the same at every poll.
    pub metadata: Value,
    /// A server's.
    pub placement: Option<Placement>,
    /// The resource's place in the template.
    pub(crate) position: usize,
    pub(crate) kind: Kind,
    pub(crate) spec: Option<Spec>,
    /// An access key's secret, or a handle's URL.
    pub(crate) secret: Option<String>,
    /// A wait condition's.
    pub(crate) wait: Option<Wait>,
}

/// What the plan gave a server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placement {
    pub node: Uuid,
    pub node_name: String,
    pub address: Ipv4Addr,
    pub image_name: String,
    pub(crate) mac: MacAddr,
    pub(crate) image: Digest,
    pub(crate) public_keys: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Wait {
    /// The servers that are given the handle.
    pub(crate) receivers: Vec<String>,
    pub(crate) deadline: Option<Timestamp>,
    /// The signals' data, once there are enough of them.
    pub(crate) data: Option<String>,
}

impl Record {
    pub fn type_name(&self) -> String {
        self.kind.to_string()
    }

    /// The attributes that hold no secret.
    pub fn attributes(&self) -> Map<String, Value> {
        let public =
            self.kind.attributes().iter().filter(|name| !matches!(**name, "SecretAccessKey" | "Data"));
        public.map(|name| ((*name).to_owned(), self.attribute(name).unwrap_or_default())).collect()
    }

    /// What `Ref` gives.
    pub(crate) fn reference(&self) -> &str {
        match (self.kind, &self.secret) {
            (Kind::AccessPolicy, _) => &self.name,
            (kind, Some(url)) if kind.is_handle() => url,
            _ => &self.physical_id,
        }
    }

    /// `None` while it is not known.
    pub(crate) fn attribute(&self, name: &str) -> Option<Value> {
        Some(match (name, &self.placement, &self.spec) {
            ("networks", Some(place), _) => json!({CTLPLANE: [place.address]}),
            ("first_address", Some(place), _) => json!(place.address),
            ("addresses", Some(Placement { address, mac, .. }), _) => json!({CTLPLANE: [{
                "addr": address, "version": 4, "OS-EXT-IPS-MAC:mac_addr": mac, "OS-EXT-IPS:type": "fixed",
            }]}),
            ("name", _, Some(Spec::Server(server))) => json!(server.name),
            ("UserName", _, Some(Spec::AccessKey { user })) => json!(user),
            ("SecretAccessKey", ..) => json!(self.secret.as_ref()?),
            ("Data", ..) => json!(self.wait.as_ref()?.data.as_ref()?),
            _ => return None,
        })
    }
}

/// A stack's records in the template's order, by name and by what `Ref` gives for them.
#[derive(Default)]
pub(crate) struct Records {
    all: Vec<Record>,
    by_name: HashMap<String, usize>,
    by_reference: HashMap<String, usize>,
}

impl Records {
    pub(crate) fn new(mut all: Vec<Record>) -> Self {
        all.sort_by_key(|record| record.position);
        let by_name = all.iter().enumerate().map(|(at, record)| (record.name.clone(), at)).collect();
        let by_reference =
            all.iter().enumerate().map(|(at, record)| (record.reference().to_owned(), at)).collect();
        Self { all, by_name, by_reference }
    }

    pub(crate) fn all(&self) -> &[Record] {
        &self.all
    }

    pub(crate) fn all_mut(&mut self) -> &mut [Record] {
        &mut self.all
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Record> {
        self.all.get(*self.by_name.get(name)?)
    }

    pub(crate) fn referenced(&self, reference: &str) -> Option<&Record> {
        self.all.get(*self.by_reference.get(reference)?)
    }

    pub(crate) fn into_vec(self) -> Vec<Record> {
        self.all
    }
}

impl Resources for Records {
    fn reference(&self, name: &str) -> Option<Value> {
        Some(self.named(name)?.reference().into())
    }

    fn attribute(&self, name: &str, attribute: &str) -> Option<Value> {
        self.named(name)?.attribute(attribute)
    }
}

/// Shows only the resources that have started and are not deleted, as outputs see them.
pub(crate) struct Started<'a>(pub(crate) &'a Records);

impl Started<'_> {
    fn named(&self, name: &str) -> Option<&Record> {
        self.0.named(name).filter(|record| {
            !matches!(record.status, StackStatus::InitComplete | StackStatus::DeleteComplete)
        })
    }
}

impl Resources for Started<'_> {
    fn reference(&self, name: &str) -> Option<Value> {
        Some(self.named(name)?.reference().into())
    }

    fn attribute(&self, name: &str, attribute: &str) -> Option<Value> {
        self.named(name)?.attribute(attribute)
    }
}
