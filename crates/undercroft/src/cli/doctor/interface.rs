//! Whether the provisioning interface is as the configuration says.

use super::finding::{Check, Finding};
use crate::config::Ctlplane;
use crate::host::Interface;

pub(super) fn judge(ctlplane: &Ctlplane, interfaces: &[Interface]) -> Vec<Finding> {
    let (check, name, address) = (Check::Interface, &ctlplane.interface, ctlplane.address);
    let interface = match Interface::find(interfaces, name) {
        Ok(interface) => interface,
        Err(why) => return vec![check.failure(why, "correct `interface` in [ctlplane]")],
    };
    let mut findings = Vec::new();
    if !interface.is_up {
        findings.push(check.failure(format!("{name} is down"), format!("run `ip link set {name} up`")));
    } else if !interface.has_link {
        findings.push(check.warning(format!("{name} has no link"), "check its cable and its switch port"));
    }
    match interface.ipv4().find(|net| net.addr() == address.addr()) {
        None if ctlplane.floating => {
            findings.push(check.ok(format!("{name} does not have the floating address {address} just now")));
        }
        None => findings.push(check.failure(
            format!("{name} does not have the address {address}"),
            format!("add it in the system's network settings, or for now with `ip address add {address} dev {name}`"),
        )),
        Some(actual) if actual != address => findings.push(check.warning(
            format!("{name} has {actual}, but nodes are told {}", address.trunc()),
            "give `address` in [ctlplane] the same prefix",
        )),
        Some(_) if interface.leased.contains(&address.addr().into()) => findings.push(check.warning(
            format!("{address} is leased by DHCP"),
            "make it static, since deployed systems keep calling it",
        )),
        Some(_) => {}
    }
    if let Some(master) = &interface.master {
        let remedy = format!("move the address to {master}, and name that in [ctlplane]");
        findings
            .push(check.failure(format!("{name} is a port of {master}, which takes its packets"), remedy));
    }
    let mtu = ctlplane.network().mtu;
    if interface.mtu < mtu.into() {
        let message = format!("{name} has an MTU of {}, but nodes are told {mtu}", interface.mtu);
        findings.push(check.warning(message, "raise the interface's, or lower `mtu` in [ctlplane]"));
    }
    if findings.is_empty() {
        findings.push(check.ok(format!("{name} is up, with a link and the address {address}")));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::super::finding::Status;
    use super::*;
    use crate::host::sample;

    #[test]
    fn each_difference_from_the_configuration_is_named() {
        let section = "interface = 'eno2'\naddress = '198.18.0.1/24'\n\
                       pool = { start = '198.18.0.10', end = '198.18.0.20' }";
        let ctlplane: Ctlplane = toml::from_str(section).unwrap();
        let good = || sample("198.18.0.1/24");
        for (interface, status, words) in [
            (good(), Status::Ok, "is up"),
            (Interface { name: "eno1".into(), ..good() }, Status::Failure, "this machine has eno1"),
            (Interface { is_up: false, ..good() }, Status::Failure, "ip link set eno2 up"),
            (Interface { has_link: false, ..good() }, Status::Warning, "cable"),
            (sample("198.18.0.2/24"), Status::Failure, "ip address add 198.18.0.1/24 dev eno2"),
            (sample("198.18.0.1/16"), Status::Warning, "same prefix"),
            (Interface { master: Some("br0".into()), ..good() }, Status::Failure, "port of br0"),
            (Interface { mtu: 1400, ..good() }, Status::Warning, "MTU of 1400"),
        ] {
            let [finding] = &judge(&ctlplane, &[interface])[..] else { panic!("{words}") };
            finding.assert(status, words);
        }
    }
}
