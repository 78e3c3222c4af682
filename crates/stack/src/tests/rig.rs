//! A site without machines. A stand-in takes the conductor's work, and plays the deployed systems.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use undercroft_conductor::Conductor;
use undercroft_model::ProvisionState::{Active, Available, DeployFailed, Deploying};
use undercroft_model::{
    ALLOW_ERASE, Action, Digest, Fault, Image, ImageTable, MacAddr, Network, NextBoot, Node, Plan, Port,
    Stack, StackStatus, boot_files,
};
use undercroft_store::{Lease, SiteKey, Store, Work};
use uuid::Uuid;

use crate::record::{Record, Version};
use crate::{Error, NewStack, Settings, Sources, Stacks, Update};

/// A system written from this image stays silent.
pub(super) const DUD: &str = "dud";

#[derive(Default)]
pub(super) struct Machines {
    /// Such as `n0 deploy v1`, `n0 wipe` and `n0 off`.
    pub(super) log: Vec<String>,
    /// The nodes whose deploys fail, and whose fault that is.
    pub(super) failing: HashMap<String, Option<Fault>>,
    /// A node that loses its BMC during the next piece of work, so that the conductor refuses it.
    pub(super) unplug: Option<&'static str>,
}

pub(super) struct Rig {
    pub(super) stacks: Arc<Stacks>,
    pub(super) machines: Arc<Mutex<Machines>>,
    pub(super) id: Uuid,
    _tasks: tokio::task::JoinSet<()>,
    _dir: tempfile::TempDir,
}

pub(super) fn image(name: &str, content: &str) -> Image {
    Image {
        name: name.into(),
        digest: Digest::of(content.as_bytes()),
        format: "raw".into(),
        bytes: 1 << 20,
        stored_bytes: 1,
        table: ImageTable::Gpt { free_entries: 100, sector_size: 512 },
        created_at: Timestamp::UNIX_EPOCH,
    }
}

pub(super) fn network(name: &str, third: u8, external: bool) -> Network {
    let address = |last: u8| Ipv4Addr::new(198, 18, third, last);
    let network = json!({
        "name": name, "cidr": format!("{}/24", address(0)), "pools": [{"start": address(10), "end": address(99)}],
        "dns": [], "ntp": [], "mtu": 1500, "external": external,
    });
    serde_json::from_value(network).unwrap()
}

pub(super) fn node(index: u8) -> Node {
    let settings = json!({
        "name": format!("n{index}"), "driver": "ipmi", "driver_info": {"ipmi_address": format!("bmc{index}")},
        "resource_class": "baremetal", "properties": {"cpus": 4, "memory_mb": 4096},
    });
    let (id, created_at) = (Uuid::from_u128(u128::from(index) + 1), Timestamp::UNIX_EPOCH);
    let mac = MacAddr([2, 0, 0, 0, 0, index]);
    Node {
        state: Available,
        ports: vec![Port { id, ..Port::new(id, mac, true, created_at) }],
        ..Node::new(id, serde_json::from_value(settings).unwrap(), created_at)
    }
}

/// The first file is the template, and any whose name ends in `.env` an environment.
pub(super) fn sources(files: &[(&str, &str)]) -> Sources {
    let names = files.iter().map(|(name, _)| (*name).to_owned());
    Sources {
        files: files.iter().map(|(name, text)| ((*name).to_owned(), (*text).to_owned())).collect(),
        templates: names.clone().take(1).filter(|name| !name.ends_with(".env")).collect(),
        environments: names.filter(|name| name.ends_with(".env")).collect(),
        ..Sources::default()
    }
}

pub(super) fn hot(body: &str) -> String {
    format!("heat_template_version: wallaby\n{body}")
}

pub(super) fn new_stack(name: &str, sources: Sources) -> NewStack {
    let (project, parameters, tags) = ("p".into(), BTreeMap::new(), Vec::new());
    NewStack { name: name.into(), project, sources, parameters, timeout_mins: None, tags }
}

/// A change of parameters that keeps all else, with consent.
pub(super) fn setting(parameters: Value) -> Update {
    Update {
        parameters: serde_json::from_value(parameters).unwrap(),
        keep_existing: true,
        tags: Some(vec![ALLOW_ERASE.into()]),
        ..Update::default()
    }
}

pub(super) fn rewriting(template: &str) -> Update {
    Update { sources: sources(&[("t.yaml", template)]), ..setting(json!({})) }
}

/// Each resource that is not kept, as `ACTION NAME`.
pub(super) fn changes(plan: &Plan) -> Vec<String> {
    let changed = plan.resources.iter().filter(|resource| resource.action != Action::Keep);
    changed.map(|resource| format!("{} {}", resource.action, resource.name)).collect()
}

pub(super) fn refusal<T>(result: Result<T, Error>) -> String {
    result.err().expect("it should be refused").to_string()
}

impl Rig {
    pub(super) async fn new(nodes: u8) -> Self {
        let dir = tempfile::tempdir().unwrap();
        boot_files::ALL.iter().for_each(|file| std::fs::write(dir.path().join(file), "stand-in").unwrap());
        let url = format!("sqlite://{}/db?mode=rwc", dir.path().display());
        let store = Store::open(&url, SiteKey::new(b"site")).await.unwrap();
        let member =
            undercroft_store::Member { name: "only".into(), id: Uuid::nil(), groups: vec![String::new()] };
        store.join(member).await.unwrap();
        let mut writer = store.write().await.unwrap();
        for name in ["v1", "v2", DUD] {
            writer.put_entry(&image(name, name)).await.unwrap();
        }
        writer.put_entry(&network("ctlplane", 0, false)).await.unwrap();
        writer.put_entry(&network("public", 1, true)).await.unwrap();
        for index in 0..nodes {
            writer.add_node(&node(index)).await.unwrap();
        }
        writer.commit().await.unwrap();

        let settings = undercroft_conductor::Settings {
            boot: Some(undercroft_netboot::Setup::new(dir.path().into())),
            ..Default::default()
        };
        let conductor = Conductor::new(store.clone(), settings).await.unwrap();
        let node_url = Some("http://198.18.0.1:8080".into());
        let stacks = Stacks::new(
            store,
            conductor,
            Settings { node_url, vlans: Some(100..=101), ..Settings::default() },
        );
        let (machines, mut tasks) = (Arc::<Mutex<Machines>>::default(), tokio::task::JoinSet::new());
        tasks.spawn(stacks.clone().run());
        let (site, shared) = (stacks.clone(), machines.clone());
        tasks.spawn(async move {
            site.store.dispatch(Work::Node, |lease, _| stand_in(site.clone(), shared.clone(), lease)).await;
        });
        Self { stacks, machines, id: Uuid::nil(), _tasks: tasks, _dir: dir }
    }

    /// With a stack of this one template that has been created.
    pub(super) async fn with(nodes: u8, template: &str) -> Self {
        let mut rig = Self::new(nodes).await;
        let stack = rig.create(sources(&[("t.yaml", template)])).await.unwrap();
        assert_eq!(stack.status, StackStatus::CreateComplete, "{}", stack.reason);
        rig.log();
        rig
    }

    pub(super) async fn create(&mut self, sources: Sources) -> Result<Stack, Error> {
        self.id = self.stacks.create(new_stack("s", sources)).await?.0.id;
        Ok(self.settled(self.id).await)
    }

    pub(super) async fn plan(&self, update: Update) -> Result<Plan, Error> {
        self.stacks.plan_update(self.id, update).await
    }

    pub(super) async fn try_update(&self, update: Update) -> (Plan, Stack) {
        (self.stacks.update(self.id, update).await.unwrap(), self.settled(self.id).await)
    }

    pub(super) async fn update(&self, update: Update) -> Plan {
        let (plan, stack) = self.try_update(update).await;
        assert_eq!(stack.status, StackStatus::UpdateComplete, "{}", stack.reason);
        plan
    }

    /// Deletes the stack, and checks that it leaves nothing but nodes in maintenance.
    pub(super) async fn delete(&self) {
        self.stacks.delete(self.id).await.unwrap();
        let stack = self.settled(self.id).await;
        assert_eq!(stack.status, StackStatus::DeleteComplete, "{}", stack.reason);
        let mut reader = self.stacks.store.read().await.unwrap();
        let (spared, freed): (Vec<_>, Vec<_>) =
            reader.nodes().await.unwrap().into_iter().partition(|n| n.maintenance);
        assert!(freed.iter().all(|node| node.state == Available));
        assert!(spared.iter().chain(&freed).all(|node| node.stack.is_none()));
        assert_eq!(reader.reservations().await.unwrap().len(), spared.len());
        assert!(self.stacks.networks().await.unwrap().is_empty());
    }

    pub(super) async fn settled(&self, id: Uuid) -> Stack {
        let mut changes = self.stacks.store.watch(id);
        for _ in 0..1000 {
            let stack = self.stacks.store.read().await.unwrap().stack(id).await.unwrap().unwrap();
            if !stack.status.is_in_progress() {
                return stack;
            }
            changes.changed(Duration::from_millis(60)).await;
        }
        panic!("the operation does not end");
    }

    /// Waits for the work that an operation has left under way.
    pub(super) async fn idle(&self) {
        while self.stacks.store.read().await.unwrap().nodes().await.unwrap().iter().any(|node| node.busy) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// What the machines have done since the last call.
    pub(super) fn log(&self) -> Vec<String> {
        std::mem::take(&mut self.machines.lock().log)
    }

    pub(super) async fn version(&self, name: &str) -> Version {
        let record = self.stacks.store.read().await.unwrap().resource::<Record>(self.id, name).await.unwrap();
        record.unwrap().take_current().unwrap()
    }

    pub(super) async fn output(&self, key: &str) -> Value {
        let details = self.stacks.details(&self.settled(self.id).await).await.unwrap();
        details.outputs.into_iter().find(|output| output.key == key).unwrap().value.unwrap()
    }

    pub(super) async fn edit_node(&self, name: &str, change: impl FnOnce(&mut Node)) -> Node {
        let mut writer = self.stacks.store.write().await.unwrap();
        let mut node = writer.find_node(name).await.unwrap().unwrap();
        change(&mut node);
        writer.save_node(&mut node).await.unwrap();
        writer.commit().await.unwrap();
        node
    }

    pub(super) async fn import(&self, image: Image) {
        let mut writer = self.stacks.store.write().await.unwrap();
        writer.put_entry(&image).await.unwrap();
        writer.commit().await.unwrap();
    }
}

async fn stand_in(stacks: Arc<Stacks>, machines: Arc<Mutex<Machines>>, lease: Lease) {
    let mut writer = stacks.store.write().await.unwrap();
    let mut node = writer.node(lease.subject).await.unwrap().unwrap();
    let image = node.settings.instance_info.image_source.clone().unwrap_or_default();
    let failing = machines.lock().failing.get(&node.label()).copied();
    let done = match (node.state, failing) {
        _ if node.target_power.is_some() => node.target_power.take().unwrap().to_string(),
        (Available, _) => "early".into(),
        (Deploying, None) => {
            (node.state, node.next_boot) = (Active, NextBoot::Disk);
            format!("deploy {image}")
        }
        (Deploying, Some(fault)) => {
            (node.state, node.fault, node.last_error) = (DeployFailed, fault, Some("it broke".into()));
            "fail".into()
        }
        _ => {
            (node.state, node.instance) = (Available, None);
            "wipe".into()
        }
    };
    machines.lock().log.push(format!("{} {done}", node.label()));
    let unplug = machines.lock().unplug.take();
    if let Some(name) = unplug {
        let mut other = writer.find_node(name).await.unwrap().unwrap();
        other.settings.driver_info = Default::default();
        writer.save_node(&mut other).await.unwrap();
    }
    writer.save_node(&mut node).await.unwrap();
    writer.end_operation(lease).await.unwrap();
    let (instance, digest) = (node.instance.unwrap_or_default().to_string(), Digest::of(DUD.as_bytes()));
    let server =
        writer.physical_resource::<Record>(&instance).await.unwrap().and_then(|(_, record)| record.current);
    writer.commit().await.unwrap();

    // A system that boots sends HOT's signal, if its user data ends in a handle's URL.
    let server = server.as_deref().and_then(Version::server);
    let booted = server.filter(|server| done.starts_with("deploy") && server.image.digest != digest);
    let url = booted.and_then(|server| server.user_data.as_ref()?.split_once("/waitcondition/"));
    if let Some((handle, token)) = url.and_then(|(_, rest)| rest.split_once('/')) {
        stacks.signal(node.address.unwrap().into(), handle, token, br#"{"data": "hello"}"#).await.unwrap();
    }
}
