//! Servers on one PostgreSQL, each in a network namespace that is cabled to a lab's machines.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use undercroft_tests::{Ran, Site, binary, eventually};

use crate::postgres;

const FLOATING: &str = "198.18.0.1";
/// The lab gives up the advertised address, and the first few to the servers. Its BMCs are on its 127.0.0.1.
const REWIRE: &str = "ip address del 198.18.0.1/16 dev ctlplane
    ip address add 198.18.0.2/16 dev ctlplane
    ip route replace local 198.18.0.0/16 dev ctlplane src 198.18.0.2
    ip route add 198.18.0.0/29 dev ctlplane table local
    echo 1 > /proc/sys/net/ipv4/conf/ctlplane/route_localnet";
/// Takes a name, an address and the lab's process id. `cat` holds the namespace until we go away.
const HOST: &str = "PATH=$PATH:/usr/sbin
    ip link add ctlplane type veth peer name $0 netns $2
    ip link set lo up
    ip address flush dev lo
    ip address add $1/16 dev ctlplane
    ip link set ctlplane up
    echo 1 > /proc/sys/net/ipv4/conf/ctlplane/route_localnet
    ip route add 127.0.0.1 via 198.18.0.2
    echo ready
    exec cat";

/// Is killed when dropped.
struct Process(Child);

impl Process {
    /// Waits for its first line.
    fn ready(command: &mut Command) -> Self {
        let mut process = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "{command:?} failed");
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(super) struct Host {
    pub(super) name: String,
    address: String,
    server: Option<Process>,
    namespace: Process,
}

pub(super) struct Cluster {
    pub(super) hosts: Vec<Host>,
    /// A process in the lab's namespace, by which that can be named.
    anchor: Process,
    _lab: Process,
    database: postgres::Server,
    /// Only for its directory, and for what the machines show.
    pub(super) site: Site,
}

fn in_lab(site: &Site) -> Command {
    let mut command = site.command("lab exec --dir lab --");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command
}

impl Cluster {
    /// With a server for each of `groups`, which is its TOML list, and the first at the advertised address.
    pub(super) fn start(lab_options: &str, groups: &[&str]) -> Self {
        let mut site = Site::stopped("");
        site.token = "the-admin-token".into();
        let up = format!("lab up --no-server --json --machines sim --dir lab {lab_options}");
        let lab = Process::ready(site.command(&up).stderr(Stdio::null()));
        let anchor =
            Process::ready(in_lab(&site).args(["sh", "-ec", &format!("{REWIRE}; echo ready; exec cat")]));
        fs::create_dir(site.path("images")).unwrap();
        let mut cluster =
            Self { hosts: Vec::new(), anchor, _lab: lab, database: postgres::Server::start(), site };
        for groups in groups {
            let host = cluster.add_host(groups);
            symlink("../images", cluster.site.path(&format!("{}/images", cluster.hosts[host].name))).unwrap();
            cluster.start_server(host);
        }
        cluster.float_to(0);
        cluster
    }

    /// Its data directory lacks the shared images, and its server is not started.
    pub(super) fn add_host(&mut self, groups: &str) -> usize {
        let (index, site) = (self.hosts.len(), &self.site);
        let (name, address) = (format!("uc{index}"), format!("198.18.0.{}", index + 3));
        let lab = self.anchor.0.id().to_string();
        let namespace =
            Process::ready(in_lab(site).args(["unshare", "--net", "sh", "-ec", HOST, &name, &address, &lab]));
        Ran::from(in_lab(site).args(["ip", "link", "set", &name, "master", "ctlplane", "up"])).succeeded();
        fs::create_dir(site.path(&name)).unwrap();
        symlink("../lab/server/boot", site.path(&format!("{name}/boot"))).unwrap();
        site.write(&format!("{name}/site-key"), "the-site-key");
        site.write(&format!("{name}/admin-token"), &site.token);
        let config = format!(
            "data_dir = '{name}'\nlisten = '{address}:6385'\ndatabase = '{}'\ntls.enabled = false\n\
             cluster = {{ name = '{name}', groups = {groups} }}\nconductor.power_sync_interval = 1\n\
             [ctlplane]\ninterface = 'ctlplane'\naddress = '{FLOATING}/16'\nfloating = true\n\
             pool = {{ start = '198.18.0.10', end = '198.18.0.99' }}",
            self.database.url()
        );
        site.write(&format!("{name}.toml"), config);
        self.hosts.push(Host { name, address, server: None, namespace });
        index
    }

    fn on(&self, host: usize) -> Command {
        let mut command = in_lab(&self.site);
        command.args(["nsenter", "--net", "--target", &self.hosts[host].namespace.0.id().to_string()]);
        command
    }

    /// A command of the server's own machine, with its configuration.
    pub(super) fn local(&self, host: usize, command: &str) -> Command {
        let mut local = self.on(host);
        // The server must not outlive a test that is killed.
        local.args(["setpriv", "--pdeathsig", "KILL"]).arg(binary());
        local.args([command, "--config", &format!("{}.toml", self.hosts[host].name)]);
        local
    }

    pub(super) fn start_server(&mut self, host: usize) {
        let name = &self.hosts[host].name;
        let (url, log) = (self.site.path(&format!("{name}/url")), format!("{name}.log"));
        let _ = fs::remove_file(&url);
        let output = File::options().create(true).append(true).open(self.site.path(&log)).unwrap();
        let mut server = Process(self.local(host, "serve").stderr(output).spawn().unwrap());
        eventually("the server listens", || {
            assert!(server.0.try_wait().unwrap().is_none(), "{}", self.site.read(&log));
            url.exists()
        });
        self.hosts[host].server = Some(server);
    }

    pub(super) fn signal(&self, host: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.hosts[host].server.as_ref().unwrap().0), signal).unwrap();
    }

    /// Does what keepalived would.
    pub(super) fn float_to(&self, host: usize) {
        for other in 0..self.hosts.len() {
            Ran::from(self.on(other).args(["ip", "address", "flush", "to", FLOATING])).succeeded();
        }
        Ran::from(self.on(host).args(["ip", "address", "add", FLOATING, "dev", "ctlplane"])).succeeded();
        Ran::from(in_lab(&self.site).args(["ip", "neighbour", "flush", "dev", "ctlplane"])).succeeded();
    }

    /// `undercroft` with these arguments, against one server's API.
    pub(super) fn command(&self, host: usize, arguments: &str) -> Command {
        let mut command = in_lab(&self.site);
        command.arg(binary()).args(arguments.split_whitespace()).env("UNDERCROFT_URL", self.url(host));
        command
    }

    pub(super) fn run(&self, host: usize, arguments: &str) -> Ran {
        Ran::from(&mut self.command(host, arguments))
    }

    #[track_caller]
    pub(super) fn json(&self, host: usize, arguments: &str) -> Value {
        self.run(host, &format!("--json {arguments}")).json()
    }

    #[track_caller]
    pub(super) fn get(&self, host: usize, path: &str) -> Value {
        Ran::from(&mut self.curl(host, path)).json()
    }

    #[track_caller]
    pub(super) fn put(&self, host: usize, path: &str, body: Value) {
        Ran::from(self.curl(host, path).args(["-X", "PUT", "--json", &body.to_string()])).succeeded();
    }

    fn curl(&self, host: usize, path: &str) -> Command {
        let (mut curl, token) = (in_lab(&self.site), format!("X-Auth-Token: {}", self.site.token));
        curl.args(["curl", "-sSf", "-H", &token, "-H", "X-OpenStack-Ironic-API-Version: latest"]);
        curl.arg(self.url(host) + path);
        curl
    }

    fn url(&self, host: usize) -> String {
        format!("http://{}:6385", self.hosts[host].address)
    }

    /// The server that works on the node, or would, according to `host`.
    #[track_caller]
    pub(super) fn conductor(&self, host: usize, node: &str) -> usize {
        let name = &self.json(host, &format!("node show {node}"))["conductor"];
        self.hosts.iter().position(|host| *name == *host.name).unwrap()
    }

    pub(super) fn is_alive(&self, host: usize, other: usize) -> bool {
        self.get(host, &format!("/v1/conductors/{}", self.hosts[other].name))["alive"] == true
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for Host { name, .. } in self.hosts.iter().filter(|_| std::thread::panicking()) {
            eprintln!("--- {name}\n{}", self.site.read(&format!("{name}.log")));
        }
    }
}
