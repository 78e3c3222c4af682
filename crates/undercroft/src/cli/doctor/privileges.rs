//! Whether the server has the capabilities that its ports need.

use std::fs;

use rustix::thread::CapabilitySet;

use super::finding::{Check, Finding};
use super::ports::Need;
use crate::data_dir::DataDir;
use crate::host::{self, Protocol};

const BIND: CapabilitySet = CapabilitySet::NET_BIND_SERVICE;
const RAW: CapabilitySet = CapabilitySet::NET_RAW;

pub(super) fn examine(needs: &[Need], data_dir: &DataDir, server: Option<u32>) -> Finding {
    let open_from = fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap_or_default();
    let open_from: u16 = open_from.trim().parse().unwrap_or(1024);
    let mut needed = CapabilitySet::empty();
    needed.set(BIND, needs.iter().any(|need| (1..open_from).contains(&need.address.port())));
    needed.set(RAW, needs.iter().any(|need| need.protocol == Protocol::Udp));

    let of_process = |pid| effective(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default());
    let (who, held) = match (server, host::unit().filter(|_| data_dir.other_owner().is_some())) {
        (Some(pid), _) => ("the running server", of_process(pid)),
        (None, Some(unit)) => ("the systemd unit", Some(granted(&unit))),
        (None, None) => ("this user", of_process(std::process::id())),
    };
    judge(needed, who, held)
}

fn effective(status: &str) -> Option<CapabilitySet> {
    let bits = status.lines().find_map(|line| line.strip_prefix("CapEff:"))?;
    u64::from_str_radix(bits.trim(), 16).ok().map(CapabilitySet::from_bits_retain)
}

fn granted(unit: &str) -> CapabilitySet {
    let lists = unit.lines().filter_map(|line| line.strip_prefix("AmbientCapabilities="));
    let names = lists.flat_map(str::split_whitespace);
    names.filter_map(|name| CapabilitySet::from_name(name.strip_prefix("CAP_")?)).collect()
}

fn judge(needed: CapabilitySet, who: &str, held: Option<CapabilitySet>) -> Finding {
    let check = Check::Privileges;
    let remedy = "run the server from our systemd unit, which grants it, or as root";
    match held.map(|held| needed.difference(held)) {
        _ if needed.is_empty() => check.ok("this configuration needs none"),
        None => check.warning(format!("cannot read the capabilities of {who}"), "run this with sudo"),
        Some(lacking) if lacking.contains(BIND) => {
            check.failure(format!("{who} lacks CAP_NET_BIND_SERVICE, for the ports below 1024"), remedy)
        }
        Some(lacking) if lacking.contains(RAW) => check.warning(
            format!("{who} lacks CAP_NET_RAW, so boots are slower and other DHCP servers go unnoticed"),
            remedy,
        ),
        Some(_) => {
            let names = Vec::from_iter(needed.iter_names().map(|(name, _)| format!("CAP_{name}")));
            check.ok(format!("{who} has {}", names.join(" and ")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::finding::Status;
    use super::*;

    #[test]
    fn our_unit_grants_just_what_dhcp_needs() {
        assert_eq!(granted(include_str!("../../../../../deploy/undercroft.service")), BIND | RAW);
    }

    #[test]
    fn the_ports_are_a_must_and_raw_sockets_a_help() {
        let with = |bits: &str| judge(BIND | RAW, "it", effective(&format!("Name:\tx\nCapEff:\t{bits}\n")));
        with("0000000000002400").assert(Status::Ok, "CAP_NET_BIND_SERVICE and CAP_NET_RAW");
        with("0000000000000400").assert(Status::Warning, "lacks CAP_NET_RAW");
        with("0000000000002000").assert(Status::Failure, "lacks CAP_NET_BIND_SERVICE");
        judge(CapabilitySet::empty(), "it", None).assert(Status::Ok, "needs none");
    }
}
