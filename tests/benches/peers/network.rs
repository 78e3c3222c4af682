//! A provisioning network whose other end is in a namespace of the clients', and a server with 10,000 nodes on it.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::json;
use undercroft_tests::{Site, eventually};

use crate::measure::{Daemon, sh, sh_in};

pub(crate) const SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub(crate) const NODES: u16 = 10_000;
const CTLPLANE: &str = "[conductor]\npower_sync_interval = 0\n[ctlplane]\ninterface = 'ctlplane'\n\
                        address = '198.18.0.1/16'\npool = { start = '198.18.1.0', end = '198.18.99.0' }\n";

pub(crate) fn mac(index: u16) -> String {
    format!("02:00:00:00:{:02x}:{:02x}", index / 256, index % 256)
}

pub(crate) fn address(index: u16) -> Ipv4Addr {
    (u32::from(SERVER) + 255 + u32::from(index)).into()
}

/// The clients' namespace, which lasts as long as this does. They have 198.18.0.2 and the first 256 nodes' addresses.
pub(crate) struct Clients {
    namespace: String,
    _holder: Daemon,
}

impl Clients {
    pub(crate) fn cable() -> Self {
        let mut holder = Daemon::start(Command::new("unshare").args(["--net", "sleep", "infinity"]));
        let (pid, namespace) = (holder.pid(), format!("/proc/{}/ns/net", holder.pid()));
        let own = std::fs::read_link("/proc/self/ns/net").unwrap();
        eventually("it has its namespace", || std::fs::read_link(&namespace).unwrap() != own);
        sh(&format!(
            "ip link add ctlplane type veth peer name client netns {pid}
             ip address add {SERVER}/16 dev ctlplane; ip link set ctlplane up
             nsenter --net={namespace} sh -ec 'ip address add 198.18.0.2/16 dev client; ip link set client up
                 ip link set lo up; ip route add local 198.18.1.0/24 dev lo'
             ip route add 198.18.1.0/24 via 198.18.0.2"
        ));
        Self { namespace, _holder: holder }
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.namespace)).arg(program);
        command
    }

    /// Moves the calling thread there.
    pub(crate) fn enter(&self) {
        let namespace = File::open(&self.namespace).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }
}

impl Drop for Clients {
    /// The kernel would take its time, and the next benchmark needs the name.
    fn drop(&mut self) {
        sh("ip link delete ctlplane");
    }
}

/// A stopped server whose nodes all have an address, and are to boot the agent. Their BMCs are never asked.
pub(crate) fn booting_site() -> Site {
    let mut site = Site::stopped(CTLPLANE);
    site.run("ramdisk build --data-dir data").succeeded();
    site.restart();
    let node = |index| {
        json!({
            "name": format!("n{index}"), "mac": [mac(index)], "pm_type": "ipmi", "pm_addr": "127.0.0.1",
            "pm_port": 10_000 + index, "pm_user": "admin", "pm_password": "unused",
        })
    };
    site.write("nodes.json", json!({"nodes": Vec::from_iter((0..NODES).map(node))}).to_string());
    site.run("node import nodes.json").succeeded();
    site.stop();
    let reserve = format!(
        "UPDATE node SET next_boot = 'agent'; INSERT INTO address (network, address, node_id) \
         SELECT 'ctlplane', {} + substr(name, 2), id FROM node",
        u32::from(address(0))
    );
    sh_in(&site, &format!("sqlite3 data/undercroft.db \"{reserve}\""));
    site
}
