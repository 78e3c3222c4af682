//! Lays an entry over a node. What the entry does not mention stays as it is.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use undercroft_model::{BAREMETAL, BmcUrl, Driver, Node, NodeSettings, Port, Properties};
use uuid::Uuid;

use super::bmc;
use super::entry::Entry;

pub(super) fn bmc_url(settings: &NodeSettings) -> Option<BmcUrl> {
    settings.bmc().ok().flatten().map(|access| access.url)
}

/// The node that `entry` makes of `stored`, or a new one.
pub(super) fn merged(entry: &Entry, stored: Option<&Node>, now: Timestamp) -> Result<Node, String> {
    let mut node = stored.cloned().unwrap_or_else(|| {
        let driver = entry.driver.unwrap_or_default();
        // No stack should take a fake node unasked.
        let resource_class = (driver != Driver::Fake).then(|| BAREMETAL.to_owned());
        let settings = NodeSettings { driver, resource_class, ..NodeSettings::default() };
        Node::new(entry.id.unwrap_or_else(Uuid::new_v4), settings, now)
    });
    let settings = overlaid(entry, &node.settings)?;
    let old = std::mem::replace(&mut node.settings, settings);
    node.follow_driver(&old).map_err(|error| error.to_string())?;
    follow_bmc(&mut node, old, entry)?;
    for listed in &entry.ports {
        if node.ports.iter().all(|port| port.mac != listed.mac) {
            node.ports.push(Port::new(node.id, listed.mac, true, now));
        }
        for port in node.ports.iter_mut().filter(|port| port.mac == listed.mac) {
            port.pxe_enabled = listed.pxe_enabled.unwrap_or(port.pxe_enabled);
            port.physical_network = listed.physical_network.clone().or(port.physical_network.take());
        }
    }
    Ok(node)
}

fn overlaid(entry: &Entry, old: &NodeSettings) -> Result<NodeSettings, String> {
    let suggested = entry.suggested_driver.filter(|_| bmc_url(old).is_none());
    let driver = entry.driver.or(suggested).unwrap_or(old.driver);
    let mut document = json!(old);
    for (section, key, value) in &entry.settings {
        match *section {
            "" => document[key] = value.clone(),
            "driver_info" => {}
            section => document[section][key] = value.clone(),
        }
    }
    document["driver_info"] = driver_info(entry, old, driver)?.into();
    let mut settings: NodeSettings =
        serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
    settings.driver = driver;
    settings.name = entry.name.clone().or(settings.name);
    settings.traits.extend(entry.traits.iter().cloned());
    set_capabilities(&mut settings.properties, &entry.capabilities);
    settings.validate().map_err(|error| error.to_string())?;
    Ok(settings)
}

fn driver_info(entry: &Entry, old: &NodeSettings, driver: Driver) -> Result<Map<String, Value>, String> {
    let mut given = entry.section("driver_info");
    given.extend(entry.bmc.driver_info(driver)?);
    if driver == Driver::Redfish {
        bmc::adopt_vendor_keys(&mut given);
    }
    let Value::Object(mut info) = json!(old.driver_info) else { return Ok(given) };
    if driver != old.driver {
        info.retain(|key, _| !key.starts_with(&format!("{}_", old.driver)));
    }
    // An address without a port means the usual port, and not the stored one.
    if given.contains_key("ipmi_address") {
        info.shift_remove("ipmi_port");
    }
    info.extend(given);
    Ok(info)
}

fn set_capabilities(properties: &mut Properties, given: &[(String, String)]) {
    let old = Vec::from_iter(properties.capability_pairs());
    let mut pairs = old.clone();
    for (index, (name, value)) in given.iter().enumerate() {
        if given.iter().take(index).any(|(earlier, _)| earlier == name) {
            continue;
        }
        match pairs.iter_mut().find(|(other, _)| other == name) {
            Some(pair) => pair.1 = value,
            None => pairs.push((name, value)),
        }
    }
    if pairs != old {
        let pairs = Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}:{value}")));
        properties.capabilities = Some(pairs.join(","));
    }
}

/// Another spelling of the same BMC is no change. Another BMC has another certificate and identity.
fn follow_bmc(node: &mut Node, old: NodeSettings, entry: &Entry) -> Result<(), String> {
    let (before, after) = (bmc_url(&old), bmc_url(&node.settings));
    let (old, info) = (old.driver_info, &mut node.settings.driver_info);
    if before == after {
        if node.settings.driver == Driver::Ipmi {
            (info.ipmi_address, info.ipmi_port) = (old.ipmi_address, old.ipmi_port);
        } else if after.is_some() {
            (info.redfish_address, info.redfish_system_id) = (old.redfish_address, old.redfish_system_id);
        }
        return Ok(());
    }
    node.findings.bmc_identity = Default::default();
    let same_peer =
        before.as_ref().zip(after.as_ref()).is_some_and(|(a, b)| (&a.host, a.port) == (&b.host, b.port));
    if !same_peer && !entry.section("driver_info").contains_key("redfish_fingerprint") {
        info.redfish_fingerprint = None;
    }
    after.map_or(Ok(()), |url| bmc::check_host(&url.host))
}
