//! A conductor, one available node and its virtual BMC. The tests play the agent.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;
use undercroft_conductor::{Conductor, Deployment, Error, Request, Requester, Settings, runs_new_system};
use undercroft_model::agent::{Order, Registration, Report, Status, Task};
use undercroft_model::{
    BmcProtocol, Digest, EventKind, Hardware, Identity, MacAddr, Network, Node, NodeSettings, Port,
    ProvisionState, Trigger, boot_files,
};
use undercroft_netboot::{Asking, Host, Rescue, Setup};
use undercroft_store::{Member, SiteKey, Store};
use uuid::Uuid;

use crate::machine::Machine;

const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const MAC: MacAddr = MacAddr([2, 0, 0, 0, 0, 1]);
pub(crate) const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 18, 0, 10));
pub(crate) const MACHINE: Uuid = Uuid::from_u128(0x0123_4567_89ab_cdef);
pub(crate) const NODE: Uuid = Uuid::from_u128(1);
const SERVER: Uuid = Uuid::from_u128(2);

pub(crate) struct Rig {
    pub(crate) machine: Arc<Machine>,
    pub(crate) conductor: Arc<Conductor>,
    pub(crate) store: Store,
    running: JoinHandle<()>,
    pub(crate) settings: Settings,
    dir: TempDir,
}

pub(crate) fn deployment() -> Deployment {
    Deployment::of(undercroft_conductor::ImageSource::Imported(Digest::of(b"")), "image".into())
}

async fn open(dir: &TempDir) -> Store {
    let url = format!("sqlite://{}/db?mode=rwc", dir.path().display());
    let store = Store::open(&url, SiteKey::new(b"site")).await.unwrap();
    store.join(Member { name: "only".into(), id: SERVER, groups: vec![String::new()] }).await.unwrap();
    store
}

/// The report of the machine `uuid`.
pub(crate) fn hardware(uuid: Uuid) -> Hardware {
    Hardware {
        identity: Identity { serial: None, uuid: Some(uuid) },
        cpus: 1,
        memory_mb: 256,
        ..Default::default()
    }
}

pub(crate) fn done() -> Status {
    Status::Done { message: String::new() }
}

/// Polls for what no commit announces.
pub(crate) async fn eventually(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.expect("it happens");
}

impl Rig {
    pub(crate) async fn start(settings: Settings) -> Self {
        Self::with(BmcProtocol::Ipmi, settings).await
    }

    pub(crate) async fn with(protocol: BmcProtocol, settings: Settings) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for file in boot_files::ALL.into_iter().chain(boot_files::OPTIONAL) {
            std::fs::write(dir.path().join(file), "stand-in").unwrap();
        }
        let machine = Machine::new(dir.path().join("cd.iso"));
        let store = open(&dir).await;
        enrol(&store, machine.serve(protocol).await).await;

        let (kernel, initrd) = (dir.path().join(boot_files::KERNEL), dir.path().join(boot_files::INITRAMFS));
        let rescue = Some(Rescue { kernel, initrd, kernel_args: Vec::new() });
        let boot = Setup { media: Some(serve_iso().await), rescue, ..Setup::new(dir.path().into()) };
        let settings = Settings { boot: Some(boot), ..settings };
        let conductor = Conductor::new(store.clone(), settings.clone()).await.unwrap();
        Self { machine, running: tokio::spawn(conductor.clone().run()), conductor, store, settings, dir }
    }

    /// Drops the conductor wherever it is, and starts another on the same database.
    pub(crate) async fn restart(&mut self) {
        self.running.abort();
        let _ = (&mut self.running).await;
        self.store = open(&self.dir).await;
        self.conductor = Conductor::new(self.store.clone(), self.settings.clone()).await.unwrap();
        self.running = tokio::spawn(self.conductor.clone().run());
    }

    pub(crate) async fn ask(&self, request: Request) {
        self.try_to(request).await.unwrap();
    }

    pub(crate) async fn try_to(&self, request: Request) -> Result<(), Error> {
        let mut writer = self.store.write().await.unwrap();
        let mut node = writer.node(NODE).await.unwrap().unwrap();
        self.conductor.request(&mut writer, &mut node, request, Requester::Operator).await?;
        Ok(writer.commit().await?)
    }

    pub(crate) async fn change(&self, change: impl FnOnce(&mut Node)) {
        let mut writer = self.store.write().await.unwrap();
        let mut node = writer.node(NODE).await.unwrap().unwrap();
        change(&mut node);
        writer.save_node(&mut node).await.unwrap();
        writer.commit().await.unwrap();
    }

    pub(crate) async fn deploy(&self) {
        self.ask(Request::Deploy(Box::new(deployment()))).await;
    }

    pub(crate) async fn until(&self, holds: impl Fn(&Node) -> bool) -> Node {
        let mut changes = self.store.watch(NODE);
        let wait = async {
            loop {
                match self.store.read().await.unwrap().node(NODE).await.unwrap().filter(&holds) {
                    Some(node) => return node,
                    None => changes.changed(Duration::from_secs(1)).await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.expect("the node gets there")
    }

    pub(crate) async fn reaches(&self, state: ProvisionState) -> Node {
        self.until(|node| node.state == state).await
    }

    /// The token for the boot `boot_id` of the machine `uuid`.
    pub(crate) async fn register(&self, from: IpAddr, boot_id: u128, uuid: Uuid) -> Result<String, Error> {
        let registration =
            Registration { boot_id: Uuid::from_u128(boot_id), boot_mac: MAC, hardware: hardware(uuid) };
        Ok(self.conductor.register(from, registration).await?.token)
    }

    /// Plays the agent of the machine that has booted from `boot_mac`, which sends `reports`.
    pub(crate) async fn agent(
        &self,
        boot_mac: MacAddr,
        hardware: Hardware,
        reports: impl IntoIterator<Item = Status>,
    ) -> Result<Order, Error> {
        let from = self.conductor.hosts().by_mac(boot_mac).unwrap().address.unwrap().into();
        let registration = Registration { boot_id: Uuid::new_v4(), boot_mac, hardware };
        let token = self.conductor.register(from, registration).await?.token;
        let order = self.conductor.order(&token).await?.unwrap();
        for status in reports {
            self.conductor.report(&token, Report { order: order.id, status }).await?;
        }
        Ok(order)
    }

    /// Makes the request and plays its agent to the end.
    pub(crate) async fn play(&self, request: Request, reports: impl IntoIterator<Item = Status>) -> Task {
        self.ask(request).await;
        assert!(!runs_new_system(&self.node().await));
        self.waiting().await;
        let order = self.agent(MAC, hardware(MACHINE), reports).await.unwrap();
        self.idle().await;
        order.task
    }

    /// Firmware asks for an address once.
    pub(crate) fn dhcp(&self, mac: MacAddr, guid: Uuid, rack: Option<&str>) {
        self.conductor.hosts().asking(&Asking { mac, guid: Some(guid), rack });
    }

    /// Firmware asks until it has an address.
    pub(crate) async fn lease(&self, mac: MacAddr, guid: Uuid, rack: Option<&str>) -> Host {
        self.dhcp(mac, guid, rack);
        let host = || self.conductor.hosts().by_mac(mac);
        eventually(async || host().is_some()).await;
        host().unwrap()
    }

    pub(crate) async fn node(&self) -> Node {
        self.until(|_| true).await
    }

    pub(crate) async fn nodes(&self) -> Vec<Node> {
        self.store.read().await.unwrap().nodes().await.unwrap()
    }

    pub(crate) async fn waiting(&self) -> Node {
        self.until(|node| node.state.after(Trigger::Resume).is_some()).await
    }

    pub(crate) async fn idle(&self) -> Node {
        self.until(|node| !node.busy).await
    }

    /// Makes the node one that was enrolled with nothing but its BMC.
    pub(crate) async fn forget_macs(&self) {
        let node = self.node().await;
        let mut writer = self.store.write().await.unwrap();
        writer.delete_port(&node.ports[0]).await.unwrap();
        writer.save_node(&mut Node { state: ProvisionState::Enroll, ..node }).await.unwrap();
        writer.commit().await.unwrap();
    }

    pub(crate) async fn add(&self, node: &Node) {
        let mut writer = self.store.write().await.unwrap();
        writer.add_node(node).await.unwrap();
        writer.commit().await.unwrap();
    }

    pub(crate) async fn timeline(&self, kind: EventKind) -> Vec<String> {
        self.conductor.flush_events().await;
        let events = self.store.read().await.unwrap().timeline(NODE, 0, 10_000).await.unwrap();
        events.into_iter().filter(|(_, event)| event.kind == kind).map(|(_, event)| event.message).collect()
    }
}

/// An available node that boots from `mac`.
pub(crate) fn available(id: Uuid, settings: NodeSettings, mac: MacAddr) -> Node {
    let ports = vec![Port::new(id, mac, true, Timestamp::now())];
    Node { state: ProvisionState::Available, ports, ..Node::new(id, settings, Timestamp::now()) }
}

async fn enrol(store: &Store, settings: NodeSettings) {
    let pool = json!({"start": "198.18.2.10", "end": "198.18.2.19"});
    let network = json!({
        "name": "ctlplane", "cidr": "198.18.0.0/24", "pools": [{"start": ADDRESS, "end": "198.18.0.19"}],
        "dns": [], "ntp": [], "mtu": 1500, "external": false,
        "racks": [{"name": "r2", "cidr": "198.18.2.0/24", "pool": pool, "gateway": "198.18.2.1"}],
    });
    let mut writer = store.write().await.unwrap();
    writer.put_entry::<Network>(&serde_json::from_value(network).unwrap()).await.unwrap();
    writer.add_node(&available(NODE, settings, MAC)).await.unwrap();
    writer.commit().await.unwrap();
}

/// Answers every request with a few bytes, for the BMC to take for an ISO.
async fn serve_iso() -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\nconnection: close\r\n\r\niso")
                .await;
        }
    });
    address
}
