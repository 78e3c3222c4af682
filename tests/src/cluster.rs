//! Servers on one PostgreSQL, each in a network namespace that is cabled to a lab's machines.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{Ran, Site, binary, eventually, postgres};

const FLOATING: &str = "198.18.0.1";
/// The lab gives up the advertised address, and the first few to the servers. Its BMCs are on its 127.0.0.1.
const REWIRE: &str = "ip address del 198.18.0.1/16 dev ctlplane
    ip address add 198.18.0.2/16 dev ctlplane
    ip route replace local 198.18.0.0/16 dev ctlplane src 198.18.0.2
    ip route add 198.18.0.0/29 dev ctlplane table local
    echo 1 > /proc/sys/net/ipv4/conf/ctlplane/route_localnet";
/// Brings the database's socket onto the network, where a partition can reach it.
const RELAY: &str = "TCP-LISTEN:5432,bind=198.18.0.2,fork,nodelay,backlog=64";
const DATABASE: &str = "postgres://test@198.18.0.2/postgres?sslmode=disable";
const LOG_LINES_SHOWN: usize = 200;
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

    /// A death signal comes when the thread that started the process ends, so this uses one that never does.
    fn lasting(mut command: Command, log: File) -> Self {
        let (started, process) = mpsc::channel();
        thread::spawn(move || {
            started.send(Self(command.stderr(log).spawn().unwrap())).unwrap();
            loop {
                thread::park();
            }
        });
        process.recv().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Host {
    pub name: String,
    address: String,
    server: Mutex<Option<Process>>,
    namespace: Process,
}

pub struct Cluster {
    pub hosts: Vec<Host>,
    /// A process in the lab's namespace, by which that can be named.
    anchor: Process,
    _lab: Process,
    _relay: Process,
    _database: postgres::Server,
    /// Lines for each server's configuration.
    settings: String,
    /// Only for its directory, and for what the machines show.
    pub site: Site,
}

fn in_lab(site: &Site) -> Command {
    let mut command = site.command("lab exec --dir lab --");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command
}

impl Cluster {
    /// With a server for each of `groups`, which is its TOML list, and the first at the advertised address.
    pub fn start(lab_options: &str, settings: &str, groups: &[&str]) -> Self {
        let mut site = Site::stopped("");
        site.token = "the-admin-token".into();
        let up = format!("lab up --no-server --json --machines sim --dir lab {lab_options}");
        let mut lab = site.program("setpriv");
        let lab = Process::ready(
            lab.args(["--pdeathsig", "TERM"]).arg(binary()).args(up.split(' ')).stderr(Stdio::null()),
        );
        let anchor =
            Process::ready(in_lab(&site).args(["sh", "-ec", &format!("{REWIRE}; echo ready; exec cat")]));
        fs::create_dir(site.path("images")).unwrap();
        let database = postgres::Server::start();
        let socket = format!("UNIX-CONNECT:{}", database.socket().display());
        let mut relay = in_lab(&site);
        relay.args(["setpriv", "--pdeathsig", "KILL", "socat", RELAY, &socket]).stderr(Stdio::null());
        let mut cluster = Self {
            hosts: Vec::new(),
            anchor,
            _lab: lab,
            _relay: Process(relay.spawn().expect("install the package socat")),
            _database: database,
            settings: settings.into(),
            site,
        };
        for groups in groups {
            let host = cluster.add_host(groups);
            symlink("../images", cluster.site.path(&format!("{}/images", cluster.hosts[host].name))).unwrap();
            cluster.start_server(host);
        }
        cluster.float_to(0);
        cluster
    }

    /// Its data directory lacks the shared images, and its server is not started.
    pub fn add_host(&mut self, groups: &str) -> usize {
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
            "data_dir = '{name}'\nlisten = '{address}:6385'\ndatabase = '{DATABASE}'\ntls.enabled = false\n\
             cluster = {{ name = '{name}', groups = {groups} }}\n{}\n\
             [ctlplane]\ninterface = 'ctlplane'\naddress = '{FLOATING}/16'\nfloating = true\n\
             pool = {{ start = '198.18.0.10', end = '198.18.0.250' }}",
            self.settings
        );
        site.write(&format!("{name}.toml"), config);
        self.hosts.push(Host { name, address, server: Mutex::default(), namespace });
        index
    }

    fn on(&self, host: usize) -> Command {
        let mut command = in_lab(&self.site);
        command.args(["nsenter", "--net", "--target", &self.hosts[host].namespace.0.id().to_string()]);
        command
    }

    /// A command of the server's own machine, with its configuration.
    pub fn local(&self, host: usize, command: &str) -> Command {
        let mut local = self.on(host);
        // The server must not outlive a test that is killed.
        local.args(["setpriv", "--pdeathsig", "KILL"]).arg(binary());
        local.args([command, "--config", &format!("{}.toml", self.hosts[host].name)]);
        local
    }

    /// Kills the one before it, if that still runs.
    pub fn start_server(&self, host: usize) {
        drop(self.hosts[host].server.lock().unwrap().take());
        let name = &self.hosts[host].name;
        let (url, log) = (self.site.path(&format!("{name}/url")), format!("{name}.log"));
        let _ = fs::remove_file(&url);
        let output = File::options().create(true).append(true).open(self.site.path(&log)).unwrap();
        let mut server = Process::lasting(self.local(host, "serve"), output);
        eventually("the server listens", || {
            assert!(server.0.try_wait().unwrap().is_none(), "{}", self.site.read(&log));
            url.exists()
        });
        *self.hosts[host].server.lock().unwrap() = Some(server);
    }

    pub fn signal(&self, host: usize, signal: Signal) {
        let server = self.hosts[host].server.lock().unwrap();
        kill_process(Pid::from_child(&server.as_ref().unwrap().0), signal).unwrap();
    }

    pub fn is_running(&self, host: usize) -> bool {
        self.hosts[host].server.lock().unwrap().as_mut().unwrap().0.try_wait().unwrap().is_none()
    }

    /// What keepalived would find.
    pub fn is_ready(&self, host: usize) -> bool {
        Ran::from(self.curl(host, "/readyz").args(["--max-time", "2"])).code == Some(0)
    }

    /// Runs nft in the lab, whose bridge has a port named after each host.
    #[track_caller]
    pub fn nft(&self, command: &str) -> Ran {
        Ran::from(in_lab(&self.site).args(["nft", "--json", command])).succeeded()
    }

    /// Does what keepalived would.
    pub fn float_to(&self, host: usize) {
        for other in 0..self.hosts.len() {
            Ran::from(self.on(other).args(["ip", "address", "flush", "to", FLOATING])).succeeded();
        }
        Ran::from(self.on(host).args(["ip", "address", "add", FLOATING, "dev", "ctlplane"])).succeeded();
        Ran::from(in_lab(&self.site).args(["ip", "neighbour", "flush", "dev", "ctlplane"])).succeeded();
    }

    /// `undercroft` with these arguments, against one server's API.
    pub fn command(&self, host: usize, arguments: &str) -> Command {
        let mut command = in_lab(&self.site);
        // The limit only keeps a failure from hanging.
        command
            .args(["timeout", "600"])
            .arg(binary())
            .args(arguments.split_whitespace())
            .env("UNDERCROFT_URL", self.url(host));
        command
    }

    pub fn run(&self, host: usize, arguments: &str) -> Ran {
        Ran::from(&mut self.command(host, arguments))
    }

    #[track_caller]
    pub fn json(&self, host: usize, arguments: &str) -> Value {
        self.run(host, &format!("--json {arguments}")).json()
    }

    #[track_caller]
    pub fn get(&self, host: usize, path: &str) -> Value {
        Ran::from(&mut self.curl(host, path)).json()
    }

    #[track_caller]
    pub fn put(&self, host: usize, path: &str, body: Value) {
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
    pub fn conductor(&self, host: usize, node: &str) -> usize {
        let name = &self.json(host, &format!("node show {node}"))["conductor"];
        self.hosts.iter().position(|host| *name == *host.name).unwrap()
    }

    pub fn is_alive(&self, host: usize, other: usize) -> bool {
        self.get(host, &format!("/v1/conductors/{}", self.hosts[other].name))["alive"] == true
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for Host { name, .. } in self.hosts.iter().filter(|_| thread::panicking()) {
            let log = self.site.read(&format!("{name}.log"));
            let lines = Vec::from_iter(log.lines());
            eprintln!("--- {name}\n{}", lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"));
        }
    }
}
