//! Whether each port that the server needs is free, or the server's already.

use std::net::{Ipv4Addr, SocketAddr};

use undercroft_netboot::DhcpMode;

use super::finding::{Check, Finding};
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::host::{Interface, Listener, Protocol};
use crate::server::USUAL_LISTEN;

pub(super) struct Need {
    purpose: &'static str,
    pub(super) protocol: Protocol,
    pub(super) address: SocketAddr,
    /// The interface that the socket is tied to.
    interface: Option<String>,
    /// The setting that moves it. Firmware knows only the standard ports.
    key: Option<&'static str>,
}

pub(super) struct Seen<'a> {
    pub(super) interfaces: &'a [Interface],
    pub(super) listeners: &'a [Listener],
    /// Whether its addresses may be on another server.
    pub(super) floating: bool,
    /// Its process id, if it runs.
    pub(super) server: Option<u32>,
}

pub(super) fn needs(config: &Config, data_dir: &DataDir, is_running: bool) -> Vec<Need> {
    let tcp = |purpose, address, key| Need {
        purpose,
        protocol: Protocol::Tcp,
        address,
        interface: None,
        key: Some(key),
    };
    // The server may have been given --listen.
    let announced = data_dir.local_server().ok().filter(|_| is_running);
    let announced = announced.and_then(|(url, _)| url.split_once("://")?.1.parse().ok());
    let mut needs =
        vec![tcp("the API", announced.or(config.listen).unwrap_or(USUAL_LISTEN.into()), "`listen`")];
    let Some((ctlplane, setup)) = config.ctlplane.as_ref().zip(config.boot_setup(data_dir)) else {
        return needs;
    };
    let udp = |purpose, address: Ipv4Addr, port: u16| Need {
        purpose,
        protocol: Protocol::Udp,
        address: (address, port).into(),
        interface: Some(ctlplane.interface.clone()),
        key: None,
    };
    if setup.dhcp != DhcpMode::Off {
        needs.extend([udp("DHCP", Ipv4Addr::UNSPECIFIED, 67), udp("TFTP", ctlplane.address.addr(), 69)]);
    }
    if setup.dhcp == DhcpMode::Proxy {
        needs.push(udp("proxyDHCP", Ipv4Addr::UNSPECIFIED, 4011));
    }
    needs.push(tcp("boot files", ctlplane.http(), "`http_port` in [ctlplane]"));
    needs.push(tcp("agents", ctlplane.tls(), "`tls_port` in [ctlplane]"));
    needs.extend(setup.media.map(|media| tcp("virtual media", media, "`listen` in [virtual_media]")));
    needs
}

pub(super) fn judge(need: &Need, seen: &Seen<'_>) -> Finding {
    let (check, Need { purpose, protocol, address, .. }) = (Check::Ports, need);
    let port = format!("{protocol} {address}, for {purpose},");
    let ip = address.ip();
    let is_ours = seen.interfaces.iter().flat_map(|it| &it.addresses).any(|net| net.addr() == ip);
    if !is_ours && !seen.floating && !ip.is_unspecified() && !ip.is_loopback() {
        let remedy = format!("give an interface the address {ip}, or correct the configuration");
        return check.failure(format!("{port} is on an address that this machine lacks"), remedy);
    }
    let holder = seen.listeners.iter().find(|it| it.blocks(*protocol, *address, need.interface.as_deref()));
    let remedy = match need.key {
        Some(key) => format!("stop that program, or change {key}"),
        None => "stop that program, or tie it to other interfaces".into(),
    };
    match (holder.map(|holder| &holder.process), seen.server) {
        (None, None) => check.ok(format!("{port} is free")),
        (None, Some(_)) => check.failure(
            format!("{port} is free, but the running server does not serve it"),
            "restart the server, so that it reads the configuration",
        ),
        (Some(Some((_, pid))), Some(server)) if *pid == server => check.ok(format!("{port} is the server's")),
        (Some(Some((name, pid))), _) => {
            check.failure(format!("{port} is held by {name} (process {pid})"), remedy)
        }
        // A process with capabilities hides its sockets even from its own user.
        (Some(None), Some(_)) => {
            check.ok(format!("{port} is in use, and only root can see if by the server"))
        }
        (Some(None), None) => {
            check.failure(format!("{port} is held by a program that only root can see"), remedy)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::finding::Status;
    use super::*;
    use crate::host::sample;

    #[test]
    fn a_port_is_free_the_servers_or_held_by_a_named_program() {
        let (address, interface) = ("198.18.0.1:69".parse().unwrap(), Some("eno2".into()));
        let need = Need { purpose: "TFTP", protocol: Protocol::Udp, address, interface, key: None };
        let named = r#"udp UNCONN 0 0 0.0.0.0:69 0.0.0.0:* users:(("dnsmasq",pid=7,fd=3))"#;
        for (own, socket, server, status, words) in [
            ("198.18.0.1/24", "", None, Status::Ok, "is free"),
            ("198.18.0.1/24", "", Some(7), Status::Failure, "restart"),
            ("198.18.0.1/24", named, Some(7), Status::Ok, "the server's"),
            ("198.18.0.1/24", named, Some(8), Status::Failure, "dnsmasq (process 7)"),
            ("198.18.0.1/24", "udp UNCONN 0 0 *:69 *:*", None, Status::Failure, "only root"),
            ("198.18.0.2/24", "", None, Status::Failure, "this machine lacks"),
        ] {
            let listeners = Vec::from_iter(Listener::parse(socket));
            judge(
                &need,
                &Seen { interfaces: &[sample(own)], listeners: &listeners, floating: false, server },
            )
            .assert(status, words);
        }
    }
}
