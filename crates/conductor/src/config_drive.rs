//! The files on a deployed node's config drive.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use undercroft_model::{Attachment, MacAddr, Network, hostname};
use uuid::Uuid;

use crate::bonds::Bond;
use crate::network_data::{network_data, on_ctlplane};

/// What a deployed system learns about itself at its first boot.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Instance {
    pub id: Uuid,
    pub name: String,
    /// Added to `meta_data.json`, over the keys that are derived from the fields above.
    pub meta_data: Map<String, Value>,
    /// Its addresses besides the one on ctlplane.
    pub attachments: Vec<Attachment>,
    /// In place of what the addresses would give.
    pub network_data: Option<Value>,
    pub user_data: Option<String>,
    /// More files by path, over those that the fields above give.
    pub files: BTreeMap<String, String>,
}

impl Instance {
    /// `mac_on` finds the interface on a physical network.
    pub(crate) fn files(
        &self,
        network: &Network,
        address: Ipv4Addr,
        bonds: &[Bond],
        mac_on: impl Fn(&str) -> Result<MacAddr, String>,
    ) -> Result<BTreeMap<String, String>, String> {
        let mut meta_data = json!({"uuid": self.id, "name": self.name, "hostname": hostname(&self.name)});
        for (key, value) in &self.meta_data {
            meta_data[key] = value.clone();
        }
        let attachments = [&[on_ctlplane(network, address)?], &self.attachments[..]].concat();
        let network_data = match &self.network_data {
            Some(given) => given.clone(),
            None => network_data(&attachments, bonds, mac_on)?,
        };
        // TripleO's completion script takes its signal's id from this file, and stays silent without one.
        let ec2 = json!({"instance-id": self.id, "hostname": meta_data["hostname"], "local-ipv4": address});
        let files = [
            ("openstack/latest/meta_data.json", Some(meta_data.to_string())),
            ("openstack/latest/user_data", self.user_data.clone()),
            ("ec2/latest/meta-data.json", Some(ec2.to_string())),
        ];
        let own = files.into_iter().filter_map(|(path, content)| Some((path.to_owned(), content?)));
        let mut files = BTreeMap::from_iter(own.chain(self.files.clone()));
        // A client's drive may have dated folders too, which cloud-init prefers to `latest`.
        let folders = Vec::from_iter(
            files.keys().filter_map(|path| path.strip_suffix("/meta_data.json")).map(str::to_owned),
        );
        for folder in folders {
            files.entry(format!("{folder}/network_data.json")).or_insert_with(|| network_data.to_string());
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_static_on_the_interface_that_booted() {
        let network = json!({
            "name": "ctlplane", "cidr": "198.18.0.0/15", "pools": [], "gateway": "198.18.0.1",
            "dns": ["198.18.0.2"], "ntp": [], "mtu": 9000, "external": false,
        });
        let instance = Instance { name: "Web_1".into(), ..Instance::default() };
        let files = instance
            .files(&serde_json::from_value(network).unwrap(), Ipv4Addr::new(198, 18, 0, 9), &[], |_| {
                Ok(MacAddr([2; 6]))
            })
            .unwrap();
        let read = |path: &str| serde_json::from_str::<Value>(&files[path]).unwrap();

        let data = read("openstack/latest/network_data.json");
        assert_eq!(data["links"][0]["ethernet_mac_address"], "02:02:02:02:02:02");
        assert_eq!(data["networks"][0]["netmask"], "255.254.0.0");
        assert_eq!(data["networks"][0]["routes"][0]["gateway"], "198.18.0.1");
        assert_eq!(read("openstack/latest/meta_data.json")["hostname"], "web-1");
        assert!(!files.contains_key("openstack/latest/user_data"));
    }
}
