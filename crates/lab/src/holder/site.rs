//! The site's own equipment, played by dnsmasq: a router that relays a rack's DHCP, and a DHCP server. Each
//! has a network namespace of its own, whose only cables lead to the lab's bridges.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;

use super::namespace;
use crate::addresses::{
    BRIDGE, PREFIX, RACK, RACK_GATEWAY, RACK_NETWORK, RACK_SITE_POOL, ROUTER, SERVER, SITE_DHCP, SITE_POOL,
};
use crate::directory::Directory;
use crate::options::Dhcp;
use crate::programs;

/// No configuration, no DNS, and no files. In the foreground it keeps its user, and so its death signal.
const DNSMASQ: [&str; 8] = [
    "--no-daemon",
    "--conf-file=/dev/null",
    "--port=0",
    "--no-resolv",
    "--no-hosts",
    "--leasefile-ro",
    "--log-facility=-",
    "--except-interface=lo",
];

/// Stops the equipment when dropped.
pub(super) struct Site {
    running: Vec<Child>,
    log: PathBuf,
}

struct Appliance {
    name: &'static str,
    /// Each is a bridge, and the appliance's address there. Its interface has the bridge's name.
    cables: Vec<(&'static str, String)>,
    routes: Vec<String>,
    dnsmasq: Vec<String>,
}

fn router(dhcp: Dhcp) -> Appliance {
    let servers = match dhcp {
        Dhcp::Proxy => vec![SERVER.to_string(), SITE_DHCP.into()],
        Dhcp::Full | Dhcp::Off => vec![SERVER.to_string()],
    };
    Appliance {
        name: "router",
        cables: vec![(BRIDGE, format!("{ROUTER}/{PREFIX}")), (RACK, format!("{RACK_GATEWAY}/24"))],
        routes: Vec::new(),
        dnsmasq: servers.iter().map(|server| format!("--dhcp-relay={RACK_GATEWAY},{server}")).collect(),
    }
}

fn dhcp_server() -> Appliance {
    Appliance {
        name: "dhcp",
        cables: vec![(BRIDGE, format!("{SITE_DHCP}/{PREFIX}"))],
        routes: vec![format!("route add {RACK_NETWORK} via {ROUTER}")],
        dnsmasq: vec![
            format!("--dhcp-range={},{}", SITE_POOL.0, SITE_POOL.1),
            format!("--dhcp-range=set:rack,{},{},255.255.255.0", RACK_SITE_POOL.0, RACK_SITE_POOL.1),
            format!("--dhcp-option=tag:rack,option:router,{RACK_GATEWAY}"),
            "--no-ping".into(),
        ],
    }
}

impl Site {
    /// The process must have one thread, and be in the lab's namespace.
    pub(super) fn start(dhcp: Dhcp, has_rack: bool, directory: &Directory) -> Result<Self> {
        let mut site = Self { running: Vec::new(), log: directory.site_log() };
        let appliances = [has_rack.then(|| router(dhcp)), (dhcp == Dhcp::Proxy).then(dhcp_server)];
        for appliance in appliances.iter().flatten() {
            let failed = || format!("cannot start the lab's {}", appliance.name);
            let child = namespace::in_another(|lab| appliance.start(lab, &site.log)).with_context(failed)?;
            site.running.push(child);
            let plug =
                |(bridge, _): &(&str, _)| format!("link set {} master {bridge} up", appliance.port(bridge));
            namespace::ip(&Vec::from_iter(appliance.cables.iter().map(plug))).with_context(failed)?;
        }
        Ok(site)
    }

    pub(super) fn check_alive(&mut self) -> Result<()> {
        for child in &mut self.running {
            if let Some(status) = child.try_wait()? {
                bail!("the lab's dnsmasq has ended ({status}): {}", fs::read_to_string(&self.log)?.trim());
            }
        }
        Ok(())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for child in &mut self.running {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Appliance {
    /// The lab's end of a cable.
    fn port(&self, bridge: &str) -> String {
        format!("{}-{bridge}", self.name)
    }

    /// Runs in the appliance's namespace, and `lab` is the path of the lab's.
    fn start(&self, lab: &str, log: &Path) -> Result<Child> {
        let cable = |(bridge, address): &(&str, String)| {
            [
                format!("link add {bridge} type veth peer name {} netns {lab}", self.port(bridge)),
                format!("address add {address} dev {bridge}"),
                format!("link set {bridge} up"),
            ]
        };
        namespace::ip(&Vec::from_iter(self.cables.iter().flat_map(cable).chain(self.routes.clone())))?;
        if self.cables.len() > 1 {
            fs::write("/proc/sys/net/ipv4/ip_forward", "1").context("cannot turn forwarding on")?;
        }
        let mut command = Command::new(programs::find("dnsmasq")?);
        command.args(DNSMASQ).args(&self.dnsmasq);
        command.args(self.cables.iter().map(|(bridge, _)| format!("--interface={bridge}")));
        let log = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        programs::die_with_us(&mut command, Signal::KILL);
        Ok(command.spawn()?)
    }
}
