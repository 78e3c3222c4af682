//! What a demo image takes from its config drive.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use undercroft_model::MacAddr;

type Files = BTreeMap<String, String>;

pub(super) struct Settings {
    pub hostname: String,
    pub instance_id: String,
    pub interface: Interface,
    /// The server's Metadata when it was deployed. A node that no stack deployed has none.
    pub metadata: Option<Map<String, Value>>,
    pub metadata_server: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Interface {
    pub mac: MacAddr,
    pub address: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
    pub mtu: u16,
}

impl Settings {
    pub(super) fn read(files: &Files) -> Result<Self> {
        let meta_data = json_file(files, "openstack/latest/meta_data.json")?;
        let ec2 = json_file(files, "ec2/latest/meta-data.json").unwrap_or_default();
        let network_data = json_file(files, "openstack/latest/network_data.json")?;
        let user_data = files.get("openstack/latest/user_data").map_or("", String::as_str);
        let metadata = written_file(user_data, "/var/lib/heat-cfntools/cfn-init-data");
        Ok(Self {
            hostname: field(&meta_data, "hostname")?,
            instance_id: field(&ec2, "instance-id").or_else(|_| field(&meta_data, "uuid"))?,
            interface: interface(&network_data).context("network_data.json is not usable")?,
            metadata: metadata
                .map(|text| serde_json::from_str(&text))
                .transpose()
                .context("bad cfn-init-data")?,
            metadata_server: written_file(user_data, "/var/lib/heat-cfntools/cfn-metadata-server"),
        })
    }
}

fn json_file(files: &Files, path: &str) -> Result<Value> {
    let text = files.get(path).with_context(|| format!("the config drive has no {path}"))?;
    serde_json::from_str(text).with_context(|| format!("the config drive's {path} is not JSON"))
}

fn field<T: DeserializeOwned>(object: &Value, key: &str) -> Result<T> {
    T::deserialize(&object[key]).with_context(|| format!("the config drive has no valid {key}"))
}

fn list<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    object[key].as_array().into_iter().flatten()
}

/// The first static IPv4 network, which is ctlplane.
fn interface(data: &Value) -> Result<Interface> {
    let network = list(data, "networks").find(|network| network["type"] == "ipv4");
    let network = network.context("it has no static IPv4 network")?;
    let link = list(data, "links").find(|link| link["id"] == network["link"]);
    let link = link.context("its network has no link")?;
    let default_route = list(network, "routes").find(|route| route["network"] == "0.0.0.0");
    Ok(Interface {
        mac: field(link, "ethernet_mac_address")?,
        address: Ipv4Net::with_netmask(field(network, "ip_address")?, field(network, "netmask")?)?,
        gateway: default_route.map(|route| field(route, "gateway")).transpose()?,
        mtu: field::<Option<u16>>(link, "mtu")?.unwrap_or(1500),
    })
}

/// What cloud-init's `write_files` would put at `path`. Undercroft writes its cloud-config as one line of
/// JSON, ahead of the template's own user data.
fn written_file(user_data: &str, path: &str) -> Option<String> {
    let config = user_data.lines().skip_while(|line| *line != "#cloud-config").nth(1)?;
    let config: Value = serde_json::from_str(config).ok()?;
    let file = list(&config, "write_files").find(|file| file["path"] == path)?;
    file["content"].as_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drive(user_data: &str) -> Files {
        let network_data = json!({
            "links": [{"id": "a", "type": "phy", "ethernet_mac_address": "52:54:00:1a:00:00", "mtu": 9000}],
            "networks": [{
                "id": "ctlplane", "link": "a", "type": "ipv4", "ip_address": "198.18.0.10", "netmask": "255.254.0.0",
                "routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "198.18.0.2"}],
            }],
        });
        Files::from([
            ("openstack/latest/meta_data.json".into(), json!({"uuid": "u", "hostname": "h"}).to_string()),
            ("openstack/latest/network_data.json".into(), network_data.to_string()),
            ("openstack/latest/user_data".into(), user_data.into()),
        ])
    }

    #[test]
    fn a_stacks_server_finds_its_address_and_metadata() {
        let config = json!({"write_files": [{"path": "/var/lib/heat-cfntools/cfn-init-data", "content": r#"{"a":1}"#}]});
        let user_data =
            format!("--b\r\nContent-Type: text/cloud-config\r\n\r\n#cloud-config\r\n{config}\r\n--b--");
        let settings = Settings::read(&drive(&user_data)).unwrap();
        assert_eq!(Value::Object(settings.metadata.unwrap()), json!({"a": 1}));
        let expected = Interface {
            mac: "52:54:00:1a:00:00".parse().unwrap(),
            address: "198.18.0.10/15".parse().unwrap(),
            gateway: Some(Ipv4Addr::new(198, 18, 0, 2)),
            mtu: 9000,
        };
        assert_eq!(settings.interface, expected);
    }

    #[test]
    fn other_user_data_is_no_metadata() {
        for user_data in ["", "#!/bin/sh\ntrue\n", "#cloud-config\npackages: [vim]\n"] {
            let settings = Settings::read(&drive(user_data)).unwrap();
            assert_eq!((&*settings.hostname, &*settings.instance_id, settings.metadata), ("h", "u", None));
        }
    }
}
