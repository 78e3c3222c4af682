//! The images, key, network and flavors that the mcp-k8s templates expect of a site.

use std::collections::BTreeSet;
use std::path::Path;

use crate::Site;

impl Site {
    /// `set` is the folder of its templates.
    pub fn supply_what_mcp_names(&self, set: &Path, add_image: impl Fn(&str)) {
        for image in ["ubuntu-vcp-2019", "cfg01-day01-2019", "system.foundation"] {
            add_image(image);
        }
        self.write("drive.iso", [7; 4096]);
        self.write("key.pub", "ssh-ed25519 AAAAC3Nz mcp\n");
        self.run("image import cfg01.genie-config-drive.iso drive.iso").succeeded();
        self.run("key add system_key_8133 key.pub").succeeded();
        self.run("network create public --cidr 198.51.100.0/24 --external --vlan 50").succeeded();
        let environment = std::fs::read_to_string(set.join("_heat_environments/eu-cloud.env")).unwrap();
        for flavor in
            BTreeSet::from_iter(environment.lines().filter_map(|line| Some(line.split_once("_flavor: ")?.1)))
        {
            self.run(&format!("flavor create {flavor}")).succeeded();
        }
    }
}
