//! A server and a node in two network namespaces, joined by a veth pair. Both vanish with the test.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

use parking_lot::Mutex;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use undercroft_model::{Digest, Event, EventKind, EventSink, MacAddr, Network, NextBoot, Pool, Rack};
use undercroft_netboot::{Asking, Config, Host, Hosts, Netboot, Rescue, Setup};
use uuid::Uuid;

pub(crate) const MAC: MacAddr = MacAddr([0x52, 0x54, 0, 0x12, 0x34, 0x56]);
pub(crate) const SECOND_MAC: MacAddr = MacAddr([0x52, 0x54, 0, 0x12, 0x34, 0x57]);
pub(crate) const SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub(crate) const NODE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 10);
pub(crate) const NODE_ID: Uuid = Uuid::from_u128(1);
/// Bounds a wait for something that must happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
const INSIDE: &str = "UNDERCROFT_TEST_IN_NAMESPACE";

/// Runs `body` by starting the calling test again, as root of new user and network namespaces.
pub(crate) fn isolated(body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    let mut again = Command::new("unshare");
    again.args(["--user", "--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    again.args(["--exact", "--include-ignored", thread::current().name().unwrap()]);
    again.env(INSIDE, "1").env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap()));
    assert!(run(&mut again, "util-linux").contains("1 passed"));
}

/// The output of a command that must succeed.
pub(crate) fn run(command: &mut Command, package: &str) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; install {package}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}

pub(crate) fn ip(arguments: &str) {
    run(Command::new("ip").args(arguments.split(' ')), "iproute2");
}

/// An inventory of one node.
pub(crate) struct OneNode {
    pub(crate) node: Mutex<Host>,
    pub(crate) media: Mutex<Option<Uuid>>,
    /// What the server has told it.
    pub(crate) told: Mutex<Vec<String>>,
}

impl OneNode {
    fn new() -> Self {
        let node = Host {
            node: NODE_ID,
            hostname: Some("node0".into()),
            address: Some(NODE),
            boot: NextBoot::Agent,
            secure_boot: false,
            mac: Some(MAC),
            loader: None,
            unclaimed: false,
        };
        Self { node: Mutex::new(node), media: Mutex::default(), told: Mutex::default() }
    }

    fn when(&self, matches: bool) -> Option<Host> {
        matches.then(|| self.node.lock().clone())
    }
}

impl Hosts for OneNode {
    fn by_mac(&self, mac: MacAddr) -> Option<Host> {
        self.when([MAC, SECOND_MAC].contains(&mac))
    }

    fn by_address(&self, address: Ipv4Addr) -> Option<Host> {
        self.when(address == NODE)
    }

    fn by_media(&self, token: Uuid) -> Option<Host> {
        self.when(*self.media.lock() == Some(token))
    }

    fn asking(&self, Asking { mac, guid, rack }: &Asking<'_>) {
        self.told.lock().push(format!("{mac} {guid:?} {rack:?}"));
    }

    fn rescue_fetched(&self, _: Uuid) {
        self.told.lock().push("rescue fetched".into());
    }
}

struct Sink(mpsc::Sender<Event>);

impl EventSink for Sink {
    fn record(&self, event: Event) {
        let _ = self.0.send(event);
    }
}

pub(crate) struct Site {
    pub(crate) boot_dir: TempDir,
    pub(crate) hosts: Arc<OneNode>,
    events: mpsc::Receiver<Event>,
    /// Holds the node's namespace until its standard input closes.
    node: Child,
    _runtime: Runtime,
}

impl Site {
    /// Serves on the new bridge `ctlplane`. The node's end, `eth0`, is up and has no address.
    pub(crate) fn start(adjust: impl FnOnce(&mut Config)) -> Result<Self, undercroft_netboot::Error> {
        assert!(env::var_os(INSIDE).is_some(), "a site must be started within `isolated`");
        let boot_dir = tempfile::tempdir().unwrap();
        let mut config = config(&boot_dir);
        adjust(&mut config);
        ip("link add ctlplane type bridge");
        ip(&format!("address add {SERVER}/24 dev ctlplane"));
        ip("link set ctlplane up");

        let (runtime, (sender, events)) = (Runtime::new().unwrap(), mpsc::channel());
        let hosts = Arc::new(OneNode::new());
        let netboot = runtime.block_on(Netboot::bind(config, hosts.clone(), Arc::new(Sink(sender))))?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind((SERVER, 8080))).unwrap();
        let routes = netboot
            .router()
            .merge(netboot.media_router())
            .into_make_service_with_connect_info::<SocketAddr>();
        runtime.spawn(axum::serve(listener, routes).into_future());
        runtime.spawn(netboot.run(CancellationToken::new()));

        let site = Self { boot_dir, hosts, events, node: new_namespace(), _runtime: runtime };
        site.cable("port0", "eth0");
        ip("link set port0 master ctlplane");
        wait_until(|| {
            run(Command::new("ip").args(["link", "show", "ctlplane"]), "iproute2").contains("state UP")
        });
        Ok(site)
    }

    pub(crate) fn cable(&self, here: &str, there: &str) {
        ip(&format!("link add {here} up type veth peer name {there} address {MAC} netns {}", self.node.id()));
        self.on_node(|| ip(&format!("link set {there} up")));
    }

    /// Sockets and processes that `work` makes belong to the node's namespace.
    pub(crate) fn on_node<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = fs::File::open(format!("/proc/{}/ns/net", self.node.id())).unwrap();
        let enter_and_work = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join().unwrap())
    }

    pub(crate) fn give_node_its_address(&self) {
        self.on_node(|| ip(&format!("address add {NODE}/24 dev eth0")));
    }

    /// Writes a boot file in which no two blocks are alike.
    pub(crate) fn put(&self, name: &str, bytes: usize) -> Vec<u8> {
        let content: Vec<u8> = (0_u32..).flat_map(u32::to_le_bytes).take(bytes).collect();
        fs::write(self.boot_dir.path().join(name), &content).unwrap();
        content
    }

    /// Broadcasts `packet` from one of the node's interfaces, and returns the socket that would be answered.
    pub(crate) fn broadcast_dhcp(&self, interface: &str, packet: &[u8]) -> UdpSocket {
        let socket = self.on_node(|| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 68)).unwrap());
        socket2::SockRef::from(&socket).bind_device(Some(interface.as_bytes())).unwrap();
        socket.set_broadcast(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.send_to(packet, (Ipv4Addr::BROADCAST, 67)).unwrap();
        socket
    }

    /// The next event, which must be of this kind and hold this text.
    #[track_caller]
    pub(crate) fn expect(&self, kind: EventKind, text: &str) -> Event {
        let event = self.events.recv_timeout(PATIENCE).unwrap();
        assert!(event.kind == kind && event.message.contains(text), "wanted {kind} {text:?}, got {event:?}");
        event
    }
}

fn new_namespace() -> Child {
    let holder = Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
    wait_until(|| namespace(&holder.id().to_string()) != namespace("self"));
    holder
}

fn wait_until(ready: impl Fn() -> bool) {
    let step = Duration::from_millis(10);
    let tries = PATIENCE.as_millis() / step.as_millis();
    assert!((0..tries).inspect(|_| thread::sleep(step)).any(|_| ready()), "the network did not come up");
}

fn config(boot_dir: &TempDir) -> Config {
    let address = |last| Ipv4Addr::new(198, 18, 0, last);
    let in_rack = |last| Ipv4Addr::new(198, 18, 2, last);
    let (cidr, pool) = ("198.18.2.0/24".parse().unwrap(), Pool { start: in_rack(10), end: in_rack(20) });
    let [kernel, initrd] = ["operators-kernel", "operators-initrd"].map(|name| boot_dir.path().join(name));
    let rescue = Some(Rescue { kernel, initrd, kernel_args: vec!["console=ttyS0".into()] });
    Config {
        interface: "ctlplane".into(),
        address: SERVER,
        http_port: 8080,
        tls_port: 8443,
        pin: Digest::of(b"certificate"),
        network: Network {
            name: "ctlplane".into(),
            cidr: "198.18.0.0/24".parse().unwrap(),
            pools: vec![],
            gateway: Some(address(254)),
            dns: vec![address(2), address(3)],
            ntp: vec![address(4)],
            mtu: 1400,
            external: false,
            vlan: None,
            physical_network: None,
            racks: vec![Rack { name: "r2".into(), cidr, pool, gateway: in_rack(1) }],
        },
        setup: Setup { rescue, ..Setup::new(boot_dir.path().into()) },
        kernel_args: vec!["console=ttyS0".into()],
        router_advertisements: true,
        reply_delay: Duration::ZERO,
        tftp_block_size: None,
        floating: false,
    }
}
